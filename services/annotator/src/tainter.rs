//! Keeps Plimsoll's taints on Nodes, without ever losing another writer's.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Taint};
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use plimsoll_load::budget::Planner;
use plimsoll_load::taints::{Condition, Subject, TaintSet, is_ours, plan_in_pools};
use plimsoll_load::{Policy, Time};
use plimsoll_runtime::kubernetes::CallError;
use plimsoll_runtime::lease::Mandate;
use plimsoll_runtime::{Check, now};
use serde_json::json;

/// How long after a write the next for that Node waits, unless the watch shows a new version first.
const RETRY: Duration = Duration::from_secs(15);

struct Seen {
    version: String,
    ours: TaintSet,
    theirs: Vec<Taint>,
    conditions: Vec<Condition>,
    /// What a write that the watch does not show yet has set, and when.
    written: Option<(TaintSet, Time)>,
}

pub(crate) struct Tainter {
    pub(crate) policy: Policy,
    mandate: Mandate,
    nodes: HashMap<String, Seen>,
    check: Check,
}

impl Tainter {
    pub(crate) fn new(policy: Policy, mandate: Mandate, check: Check) -> Self {
        check.pass("none is withheld");
        Self { policy, mandate, nodes: HashMap::new(), check }
    }

    pub(crate) fn observe(&mut self, node: Node) {
        let (name, version) = (node.name_any(), node.resource_version().unwrap_or_default());
        let taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
        let (ours, theirs): (Vec<_>, _) = taints.into_iter().partition(|taint| is_ours(&taint.key));
        let conditions =
            node.status.and_then(|status| status.conditions).into_iter().flatten().map(|it| Condition {
                kind: it.type_,
                status: it.status,
                heartbeat_at: it.last_heartbeat_time.map(|at| at.0.into()),
            });
        let ours = ours.into_iter().map(|taint| (taint.key, taint.effect)).collect();
        self.nodes
            .insert(name, Seen { version, ours, theirs, conditions: conditions.collect(), written: None });
    }

    pub(crate) fn forget(&mut self, node: &str) {
        self.nodes.remove(node);
    }

    /// The writes to start now: at most `room`, and each paid for out of the planner's budget.
    pub(crate) fn writes(
        &mut self,
        api: &Api<Node>,
        planner: &mut Planner,
        room: usize,
    ) -> Vec<impl Future<Output = (String, Result<(), CallError>)> + use<>> {
        let (now, taints) = (now(), &self.policy.taints);
        if !taints.overloaded
            && taints.conditions.is_empty()
            && self.nodes.values().all(|it| it.ours.is_empty())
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
            nodes => self
                .check
                .fail(format!("{nodes} Nodes deserve a taint and have none, because of taints.maxShare")),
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
            let (api, mandate) = (api.clone(), self.mandate.clone());
            Some(async move {
                let result =
                    mandate.call(api.patch(&name, &PatchParams::default(), &Patch::Merge(patch))).await;
                (name, result.map(drop))
            })
        };
        changes.writes.into_iter().filter_map(start).take(room).collect()
    }
}
