//! Keeps Plimsoll's taints on Nodes, without ever losing another writer's.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Taint};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use plimsoll_client::Lenient;
use plimsoll_load::budget::Planner;
use plimsoll_load::taints::{Condition, Subject, TaintSet, is_ours, plan_in_pools};
use plimsoll_load::text;
use plimsoll_load::{Policy, Time};
use plimsoll_runtime::kubernetes::CallError;
use plimsoll_runtime::lease::LeaderGuard;
use plimsoll_runtime::{Check, Clock};
use serde_json::json;

/// How long after a write the next for that Node waits, unless the watch shows a new version first.
const RETRY: Duration = Duration::from_secs(15);

struct Seen {
    version: String,
    ours: TaintSet,
    theirs: Vec<Taint>,
    conditions: Vec<Condition>,
    /// By condition: its heartbeat as the node's clock has dated it, and when we first saw that.
    heartbeats: HashMap<String, (Time, Time)>,
    /// What a write that the watch does not show yet has set, and when.
    written: Option<(TaintSet, Time)>,
}

pub(crate) struct Tainter {
    pub(crate) policy: Policy,
    clock: Clock,
    leader: LeaderGuard,
    nodes: HashMap<String, Seen>,
    check: Check,
}

impl Tainter {
    pub(crate) fn new(policy: Policy, clock: Clock, leader: LeaderGuard, check: Check) -> Self {
        check.pass("none is withheld");
        Self { policy, clock, leader, nodes: HashMap::new(), check }
    }

    pub(crate) fn observe(&mut self, node: Node) {
        let (name, version) = (node.name_any(), node.resource_version().unwrap_or_default());
        let taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
        let (ours, theirs): (Vec<_>, _) = taints.into_iter().partition(|taint| is_ours(&taint.key));
        let (now, before) = (self.clock.now(), self.nodes.remove(&name).map(|seen| seen.heartbeats));
        let (mut conditions, mut heartbeats) = (Vec::new(), HashMap::new());
        for condition in node.status.and_then(|status| status.conditions).into_iter().flatten() {
            let heartbeat_at = condition.last_heartbeat_time.map(|dated| {
                let dated = Time::from(dated.0);
                let seen_at =
                    first_seen(dated, before.as_ref().and_then(|all| all.get(&condition.type_)), now);
                heartbeats.insert(condition.type_.clone(), (dated, seen_at));
                seen_at
            });
            conditions.push(Condition { kind: condition.type_, status: condition.status, heartbeat_at });
        }
        let ours = ours.into_iter().map(|taint| (taint.key, taint.effect)).collect();
        self.nodes.insert(name, Seen { version, ours, theirs, conditions, heartbeats, written: None });
    }

    pub(crate) fn forget(&mut self, node: &str) {
        self.nodes.remove(node);
    }

    /// The writes to start now: at most `room`, and each paid for out of the planner's budget.
    pub(crate) fn writes(
        &mut self,
        client: &Client,
        planner: &mut Planner,
        room: usize,
    ) -> Vec<impl Future<Output = (String, Result<(), CallError>)> + use<>> {
        let (now, taints) = (self.clock.now(), &self.policy.taints);
        if !taints.overloaded
            && taints.conditions.is_empty()
            && self.nodes.values().all(|node| node.ours.is_empty())
        {
            self.check.pass("none is withheld");
            return Vec::new();
        }
        for seen in self.nodes.values_mut() {
            seen.written.take_if(|(_, at)| now.since(*at) >= RETRY);
        }
        let subjects = self.nodes.iter().map(|(name, seen)| {
            // A taint that is on its way already takes up its part of the share.
            let on_its_way =
                seen.written.as_ref().map(|(taints, _)| taints).filter(|taints| !taints.is_empty());
            Subject {
                name,
                taints: on_its_way.unwrap_or(&seen.ours),
                conditions: &seen.conditions,
                load: planner.load(name),
            }
        });
        let changes =
            plan_in_pools(&self.policy, |node| planner.policy_of(node), &subjects.collect::<Vec<_>>(), now);
        match changes.withheld {
            0 => self.check.pass("none is withheld"),
            nodes => self.check.fail(format!(
                "taints.maxShare withholds a taint from {}",
                text::count(nodes as u64, "Node")
            )),
        }
        let start = |(name, taints): (String, TaintSet)| {
            let seen =
                self.nodes.get_mut(&name).filter(|seen| seen.written.is_none() && planner.spend(now))?;
            let ours = taints.iter().map(|(key, effect)| Taint {
                key: key.clone(),
                effect: effect.clone(),
                ..Taint::default()
            });
            // The list is replaced whole, so the version makes sure that nobody has added to it.
            let patch = json!({"metadata": {"resourceVersion": seen.version}, "spec": {"taints": seen.theirs.iter().cloned().chain(ours).collect::<Vec<_>>()}});
            seen.written = Some((taints, now));
            let (api, leader) = (Api::<Lenient<Node>>::all(client.clone()), self.leader.clone());
            Some(async move {
                let result =
                    leader.call(api.patch(&name, &PatchParams::default(), &Patch::Merge(patch))).await;
                (name, result.map(drop))
            })
        };
        changes.writes.into_iter().filter_map(start).take(room).collect()
    }
}

/// A heartbeat that changes before our eyes is new, whatever the node's clock says.
fn first_seen(dated: Time, before: Option<&(Time, Time)>, now: Time) -> Time {
    match before {
        Some((earlier, seen_at)) if *earlier == dated => *seen_at,
        Some(_) => now,
        None => dated.min(now),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heartbeat_ages_from_when_it_was_seen_to_change() {
        let [slow, then, now, fast] = [1000, 5000, 6000, 9000].map(Time::from_millis);
        assert_eq!([first_seen(slow, None, now), first_seen(fast, None, now)], [slow, now]);
        assert_eq!(first_seen(slow + RETRY, Some(&(slow, slow)), now), now);
        assert_eq!(first_seen(fast, Some(&(fast, then)), now), then);
    }
}
