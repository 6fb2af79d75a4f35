//! Judges the cluster's pods and claims. It shares no code with the scheduler, and knows only what the flow makes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

use super::site::{GUARDED, Host, MILLICORES, SIZED, ZONES};
use crate::devices::items;
use crate::objects::condition;

/// The label with the number of pods in a gang, or in a group that must be spread.
pub(super) const PEERS: &str = "peers";
/// The label of a gang that has a member which no node could hold.
pub(super) const HOPELESS: &str = "hopeless";
pub(super) const GANG: &str = "scheduling.x-k8s.io/pod-group";

/// Something that must always hold, or hold again once the faults are over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    Requests,
    NodeSelector,
    HostPorts,
    AntiAffinity,
    Spread,
    Budget,
    DeviceGivenOnce,
    DeviceOnItsNode,
    GangHeldBack,
    GangWhole,
    Restorable,
    NotStranded,
    LoadRemembered,
}

#[derive(Debug)]
pub(super) struct Violation(pub(super) Rule, pub(super) String);

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is violated: {}", self.0, self.1)
    }
}

impl std::error::Error for Violation {}

pub(super) type Verdict = Result<(), Violation>;

fn require(holds: bool, rule: Rule, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(Violation(rule, otherwise())) }
}

pub(super) fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub(super) fn label<'a>(pod: &'a Value, key: &str) -> Option<&'a str> {
    pod["metadata"]["labels"][key].as_str()
}

pub(super) fn node(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

pub(super) fn millicores(pod: &Value) -> u64 {
    let text = pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].as_str().unwrap_or("0");
    let whole = || text.parse::<u64>().map(|cores| cores * 1000);
    text.strip_suffix('m').map_or_else(whole, str::parse).unwrap_or(u64::MAX / 1000)
}

fn peers(pod: &Value) -> usize {
    label(pod, PEERS).and_then(|count| count.parse().ok()).unwrap_or(0)
}

fn is_staying(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null()
}

/// Each device of a claim, as its node and its name.
fn devices(claim: &Value) -> impl Iterator<Item = (&str, &str)> {
    let results = items(&claim["status"]["allocation"]["devices"]["results"]);
    results.iter().filter_map(|result| result["pool"].as_str().zip(result["device"].as_str()))
}

/// Objects by their names, as they were at one moment.
#[derive(Default)]
pub(super) struct Snapshot(pub(super) BTreeMap<String, Value>);

impl FromIterator<Value> for Snapshot {
    fn from_iter<I: IntoIterator<Item = Value>>(objects: I) -> Self {
        Self(objects.into_iter().map(|object| (name(&object).to_owned(), object)).collect())
    }
}

impl Snapshot {
    fn of_app<'a>(&'a self, app: Option<&'a str>) -> impl Iterator<Item = &'a Value> {
        self.0.values().filter(move |pod| label(pod, "app") == app)
    }

    /// What must hold of one pod at every moment.
    pub(super) fn check_pod(&self, pod: &Value) -> Verdict {
        check_restorable(pod)?;
        let Some(on) = node(pod) else { return Ok(()) };
        require(label(pod, HOPELESS).is_none(), Rule::GangHeldBack, || {
            format!("{} is bound, and its gang can never be", name(pod))
        })?;
        let host = Host::named(on)
            .ok_or_else(|| Violation(Rule::NodeSelector, format!("{} is on {on}", name(pod))))?;
        self.check_fit(pod, host)?;
        if pod["spec"]["topologySpreadConstraints"].is_null() {
            return Ok(());
        }
        // Binds land in any order, so the skew may pass 1 for a while. But no zone may ever get more than its share.
        let zones =
            self.of_app(label(pod, "app")).filter_map(|peer| Host::named(node(peer)?)).map(Host::zone);
        let together = zones.filter(|zone| *zone == host.zone()).count();
        require(together <= peers(pod) / ZONES, Rule::Spread, || {
            format!("{together} of {} are in the zone of {}", peers(pod), name(pod))
        })
    }

    fn check_fit(&self, pod: &Value, host: Host) -> Verdict {
        let port = |pod: &Value| pod["spec"]["containers"][0]["ports"][0]["hostPort"].as_u64();
        let repels = |from: &Value, to: &Value| {
            let terms = &from["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
            terms[0]["labelSelector"]["matchLabels"]["app"] == to["metadata"]["labels"]["app"]
        };
        let (own, on, mut total) = (name(pod), host.name(), millicores(pod));
        for other in self.0.values().filter(|other| node(other) == Some(&on) && name(other) != own) {
            let both = || format!("{own} and {} are on {on}", name(other));
            require(port(pod).is_none() || port(pod) != port(other), Rule::HostPorts, both)?;
            require(!repels(pod, other) && !repels(other, pod), Rule::AntiAffinity, both)?;
            total += millicores(other);
        }
        require(total <= MILLICORES, Rule::Requests, || {
            format!("with {own}, {on} has {total} millicores requested")
        })?;
        let is_suited = pod["spec"]["nodeSelector"]["disk"] != "ssd" || host.has_ssd();
        require(is_suited, Rule::NodeSelector, || format!("{own} is on {on}, which has no SSD"))
    }

    /// Once this has held it must go on holding, since nothing but the scheduler ends those pods.
    pub(super) fn check_budget(&self) -> Verdict {
        let is_ready = |pod: &&Value| is_staying(pod) && condition(pod, "Ready")["status"] == "True";
        let ready = self.of_app(Some(GUARDED.0)).filter(is_ready).count();
        require(ready >= GUARDED.1, Rule::Budget, || format!("only {ready} of the guarded pods are Ready"))
    }

    /// What must hold of the claims at every moment.
    pub(super) fn check_claims(&self) -> Verdict {
        let mut holders = BTreeMap::new();
        for (device, claim) in
            self.0.values().flat_map(|claim| devices(claim).map(|device| (device, name(claim))))
        {
            if let Some(other) = holders.insert(device, claim) {
                return Err(Violation(
                    Rule::DeviceGivenOnce,
                    format!("{claim} and {other} both have {device:?}"),
                ));
            }
        }
        Ok(())
    }

    /// What must come to hold of the pods once nothing changes any more. A pod's claim has the pod's name.
    pub(super) fn check_at_rest(&self, claims: &Self) -> Verdict {
        let taken: BTreeSet<_> = claims.0.values().flat_map(devices).collect();
        let has_device =
            |host: Host| taken.iter().filter(|(pool, _)| *pool == host.name()).count() < host.devices();
        for pod in self.0.values().filter(|pod| is_staying(pod)) {
            let (own, claim) = (name(pod), claims.0.get(name(pod)));
            let pool = claim.and_then(|claim| Some(devices(claim).next()?.0));
            let describe = || format!("{own} is on {:?}, and its device on {pool:?}", node(pod));
            require(claim.is_none() || pool == node(pod), Rule::DeviceOnItsNode, describe)?;
            let waits = |why: &str| format!("{own} is Pending, {why}: {}", pod["status"]);
            match (node(pod), label(pod, GANG)) {
                (Some(_), _) => {}
                (None, Some(gang)) => {
                    let may_wait =
                        label(pod, HOPELESS).is_some() || self.of_app(Some(gang)).count() < peers(pod);
                    require(may_wait, Rule::GangWhole, || waits("although its gang has room"))?;
                }
                (None, None) => {
                    let mut hosts = Host::all().filter(|host| claim.is_none() || has_device(*host));
                    if let Some(host) = hosts.find(|host| self.check_fit(pod, *host).is_ok()) {
                        return Err(Violation(
                            Rule::NotStranded,
                            waits(&format!("but fits on {}", host.name())),
                        ));
                    }
                }
            }
        }
        Ok(())
    }
}

/// A pod that requests something else than it has declared must say what that was.
fn check_restorable(pod: &Value) -> Verdict {
    if label(pod, "app") != Some(SIZED.0) || millicores(pod) == SIZED.1 {
        return Ok(());
    }
    let noted = pod["metadata"]["annotations"]["plimsoll.dev/sizes"].as_str().unwrap_or_default();
    let record: Value = noted.parse().unwrap_or_default();
    let is_original = |entry: &Value| entry["resource"] == "cpu" && entry["declared"] == SIZED.1;
    require(items(&record["requests"]).iter().any(is_original), Rule::Restorable, || {
        format!("{} requests {}m, and its record is {noted:?}", name(pod), millicores(pod))
    })
}

#[cfg(test)]
mod tests;
