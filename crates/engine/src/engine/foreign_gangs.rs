//! Whether Plimsoll would have placed a gang that another scheduler is placing.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::Time;
use rustc_hash::FxHashMap;

use crate::cache::{Cache, Txn, trim};
use crate::framework::Decision;
use crate::model::{GangKey, Key, Pod};
use crate::planners::Scheduling;
use crate::planners::gangs::{self, Readiness, Roster};
use crate::plugins::forget_allocations;

/// A plan costs a decision for every member, so it also serves the members that are reviewed within this time.
const PLAN_LASTS: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct ForeignGangs {
    /// Each member as it was before it had a node.
    members: FxHashMap<Key, Arc<Pod>>,
    /// When each gang was planned, and why it would have waited.
    plans: FxHashMap<GangKey, (Time, Option<Decision>)>,
}

impl ForeignGangs {
    /// Takes note of a pod that waits for another scheduler, if it is a member of a gang.
    pub(super) fn note(&mut self, cache: &Cache, pod: &Arc<Pod>) {
        if cache.membership(&pod.key).is_some() {
            self.members.insert(pod.key.clone(), pod.clone());
        }
    }

    pub(super) fn forget(&mut self, pod: &Key) {
        if self.members.remove(pod).is_some() {
            trim(&mut self.members);
        }
    }

    /// The decision for the pod alone, unless it has a gang that would have kept it waiting. `txn` lacks the pod, and
    /// is left as it was.
    pub(super) fn decide(&mut self, txn: &mut Txn, scheduling: &mut Scheduling, pod: &Pod) -> Decision {
        self.wait(txn, scheduling, pod).unwrap_or_else(|| scheduling.decide(txn, pod))
    }

    fn wait(&mut self, txn: &mut Txn, scheduling: &mut Scheduling, pod: &Pod) -> Option<Decision> {
        let gang = txn.membership(&pod.key)?.gang.clone();
        // A gang that needs victims waits whether it finds any or not, so none are searched for.
        let own = Arc::new(Pod { never_preempts: true, ..pod.clone() });
        let has_no_node = |key: &Key| txn.pods.get(key).is_none() || txn.nominees.contains(key);
        let pending = |key: &Key| {
            let known = if *key == own.key { &own } else { self.members.get(key)? };
            has_no_node(key).then(|| known.clone())
        };
        match gangs::readiness(txn, &gang, pending) {
            Readiness::Running => None,
            Readiness::Waiting(reason) => Some(Readiness::refusal(txn, pod, reason)),
            Readiness::Ready(roster) => {
                let now = scheduling.now;
                self.plans.retain(|_, (at, _)| (*at..*at + PLAN_LASTS).contains(&now));
                let planned = || (now, plan_again(&mut txn.begin(), scheduling, &roster));
                self.plans.entry(gang).or_insert_with(planned).1.clone()
            }
        }
    }
}

fn plan_again(txn: &mut Txn, scheduling: &mut Scheduling, roster: &Roster) -> Option<Decision> {
    roster.pending.iter().for_each(|member| forget_allocations(txn, member));
    gangs::plan(txn, scheduling, roster).wait
}
