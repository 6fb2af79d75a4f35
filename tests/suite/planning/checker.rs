//! Judges an outcome from the objects themselves. It shares no code with the engine or the plan.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use plimsoll_load::Time;
use plimsoll_plan::{Plan, Question};
use plimsoll_sandbox::devices::items;
use plimsoll_sandbox::objects::With;
use plimsoll_sandbox::planning::{Estate, Resident};
use serde_json::{Value, json};

use super::{DAY, STEP};
use crate::support::assert_fails;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub(super) struct Checker<'a>(&'a Estate);

/// A Pod, the Node that it is planned on, and its entry in the outcome.
struct Seated<'a> {
    pod: &'a Value,
    node: &'a Value,
    entry: &'a Value,
}

fn label<'a>(object: &'a Value, key: &Value) -> &'a Value {
    &object["metadata"]["labels"][key.as_str().unwrap_or_default()]
}

fn has_labels(object: &Value, labels: &Value) -> bool {
    labels.as_object().into_iter().flatten().all(|(key, value)| label(object, &json!(key)) == value)
}

fn tolerates(pod: &Value, node: &Value) -> bool {
    let tolerations = items(&pod["spec"]["tolerations"]);
    items(&node["spec"]["taints"])
        .iter()
        .all(|taint| tolerations.iter().any(|it| it["key"].is_null() || it["key"] == taint["key"]))
}

impl<'a> Checker<'a> {
    pub(super) fn new(estate: &'a Estate) -> Self {
        Self(estate)
    }

    fn all(&self, kind: &'static str) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.0.objects.iter().filter(move |object| object["kind"] == kind)
    }

    fn find(&self, kind: &'static str, namespace: &Value, name: &Value) -> Result<&'a Value> {
        let is_it =
            |it: &&Value| it["metadata"]["name"] == *name && it["metadata"]["namespace"] == *namespace;
        self.all(kind).find(is_it).with_context(|| format!("there is no {kind} {name}"))
    }

    pub(super) fn check(&self, outcome: &Value) -> Result<()> {
        let mut seated = Vec::new();
        for entry in items(&outcome["pods"]) {
            let (pod, node) = (
                self.find("Pod", &entry["namespace"], &entry["name"])?,
                self.find("Node", &Value::Null, &entry["node"])?,
            );
            ensure!(
                items(&outcome["nodeNames"]).contains(&entry["node"]),
                "{entry} is on a node that is not kept"
            );
            seated.push(Seated { pod, node, entry });
        }
        ensure!(outcome["nodes"] == items(&outcome["nodeNames"]).len());
        for pod in self.all("Pod") {
            let is_daemon = pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet";
            let home = &pod["spec"]["nodeName"];
            let places: Vec<_> =
                seated.iter().filter(|it| std::ptr::eq(it.pod, pod)).map(|it| &it.entry["node"]).collect();
            let expected = usize::from(!is_daemon || items(&outcome["nodeNames"]).contains(home));
            ensure!(
                places.len() == expected && (!is_daemon || places.iter().all(|it| *it == home)),
                "{} has the places {places:?}",
                pod["metadata"]["name"]
            );
        }
        seated
            .iter()
            .try_for_each(|own| self.check_pod(own, &seated, outcome).with_context(|| own.entry.to_string()))
    }

    fn check_pod(
        &self,
        &Seated { pod, node, entry }: &Seated,
        all: &[Seated],
        outcome: &Value,
    ) -> Result<()> {
        let (spec, namespace) = (&pod["spec"], &pod["metadata"]["namespace"]);
        let sum = |key: &str| {
            all.iter()
                .filter(|it| it.entry["node"] == entry["node"])
                .filter_map(|it| it.entry[key].as_i64())
                .sum::<i64>()
        };
        ensure!(
            node["status"]["allocatable"]["cpu"] == "7900m"
                && sum("cpuMillicores") <= 7900
                && sum("memoryBytes") <= 30 << 30,
            "its node is overcommitted"
        );
        ensure!(has_labels(node, &spec["nodeSelector"]), "it does not select its node");
        ensure!(tolerates(pod, node), "it does not tolerate its node");

        let matching = |term: &Value, domain: &Value| {
            let is_covered = |it: &Value| {
                if term["namespaces"].is_null() {
                    it == namespace
                } else {
                    items(&term["namespaces"]).contains(it)
                }
            };
            let matches = |it: &&Seated| {
                is_covered(&it.entry["namespace"])
                    && has_labels(it.pod, &term["labelSelector"]["matchLabels"])
            };
            all.iter().filter(matches).filter(|it| label(it.node, &term["topologyKey"]) == domain).count()
        };
        let near = |term: &Value| matching(term, label(node, &term["topologyKey"]));
        ensure!(
            items(&spec["affinity"]["podAntiAffinity"][REQUIRED]).iter().all(|term| near(term) == 1),
            "it is beside a replica"
        );
        ensure!(
            items(&spec["affinity"]["podAffinity"][REQUIRED]).iter().all(|term| near(term) > 0),
            "it is far from its neighbour"
        );
        for term in items(&spec["topologySpreadConstraints"]) {
            let kept =
                self.all("Node").filter(|it| items(&outcome["nodeNames"]).contains(&it["metadata"]["name"]));
            let fewest = kept.map(|it| matching(term, label(it, &term["topologyKey"]))).min();
            ensure!(Some(near(term) - 1) <= fewest, "its spread is skewed");
        }
        for volume in items(&spec["volumes"]) {
            let claim =
                self.find("PersistentVolumeClaim", namespace, &volume["persistentVolumeClaim"]["claimName"])?;
            let volume = self.find("PersistentVolume", &Value::Null, &claim["spec"]["volumeName"])?;
            let test =
                &volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"][0];
            ensure!(
                items(&test["values"]).contains(label(node, &test["key"])),
                "its volume is in another zone"
            );
        }
        let declared = &spec["containers"][0]["resources"]["requests"]["cpu"];
        let has_hpa = self.find("HorizontalPodAutoscaler", namespace, label(pod, &json!("app"))).is_ok();
        ensure!(
            !has_hpa || *declared == format!("{}m", entry["cpuMillicores"]),
            "its HPA relies on its request"
        );
        Ok(())
    }

    /// How many times a node is above 90% at one of these times, if the pods use what they really do.
    pub(super) fn hot_steps(&self, outcome: &Value, times: &[Time]) -> usize {
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for entry in items(&outcome["pods"]) {
            let resident = self
                .0
                .residents
                .iter()
                .find(|it| entry["name"] == it.name && entry["namespace"] == it.namespace);
            nodes.entry(entry["node"].as_str()).or_default().extend(resident);
        }
        let is_hot = |residents: &[&Resident], time| {
            let uses = residents.iter().map(|resident| self.0.uses(resident, time));
            let (cpu, memory) = uses.fold((Estate::SYSTEM.cpu, Estate::SYSTEM.memory), |sum, it| {
                (sum.0 + it.cpu, sum.1 + it.memory)
            });
            cpu > 0.9 * Estate::CAPACITY.cpu || memory > 0.9 * Estate::CAPACITY.memory
        };
        nodes.values().map(|residents| times.iter().filter(|time| is_hot(residents, **time)).count()).sum()
    }
}

fn plan(estate: &Estate) -> Result<Value> {
    Ok(json!(Plan::make(
        &estate.snapshot(Time::from_millis(1_800_057_600_000), 3 * DAY, 3 * STEP)?,
        &Question::default()
    )?))
}

#[test]
fn the_plans_of_many_clusters_keep_every_constraint() -> Result<()> {
    for seed in 1..=12 {
        let estate = Estate::generate(9 + seed as usize, 60 + 8 * seed as usize, seed)?;
        let plan = plan(&estate)?;
        ["placed", "sized"]
            .iter()
            .try_for_each(|it| Checker::new(&estate).check(&plan[it]))
            .with_context(|| format!("seed {seed}"))?;
    }
    Ok(())
}

#[test]
fn the_checker_sees_each_kind_of_violation() -> Result<()> {
    let estate = Estate::generate(20, 120, 7)?;
    let (checker, sound) = (Checker::new(&estate), plan(&estate)?["sized"].take());
    // The workloads are named in the order of their traits. `node-01` is of the batch pool, and in the zone of `node-04`.
    for (app, node, cpu, complaint) in [
        ("api", "node-04", 7000, "overcommitted"),
        ("api", "node-01", 0, "does not tolerate"),
        ("renderer", "node-04", 0, "does not select"),
        ("gateway", "node-04", 0, "beside a replica"),
        ("web", "node-04", 0, "spread is skewed"),
        ("store-1", "node-04", 0, "volume is in another zone"),
        ("store", "node-04", 0, "far from its neighbour"),
        ("agent", "node-04", 0, "has the places"),
        ("auth", "node-04", 0, "its HPA relies"),
    ] {
        let mut outcome = sound.clone();
        let pods = outcome["pods"].as_array_mut().into_iter().flatten();
        for pod in pods.filter(|it| it["name"].as_str().is_some_and(|name| name.starts_with(app))) {
            *pod = pod.take().with(json!({"node": node, "cpuMillicores": cpu, "memoryBytes": 0}));
        }
        let checked = checker.check(&outcome);
        assert_fails(checked, complaint);
    }
    Ok(())
}
