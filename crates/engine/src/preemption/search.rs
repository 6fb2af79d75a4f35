//! Finds the pods that must go for one pod to fit on one node.
//!
//! It asks the filters what is in the way, removes the cheapest such pod, and asks again; at a dead end
//! it puts that pod back and tries the next. Any plan must remove one of the pods in the way, so none is
//! missed, and it makes no difference on which node they are.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_load::Time;

use super::Refusal;
use super::ledger::{Ledger, Toll};
use crate::cluster::{Cluster, NodeId, NodeSet};
use crate::filters::{self, Blocker, Reason};
use crate::model::{Key, Name, OwnerKind, Pod};

/// How many sets of pods are tried for one node. That is all of them when nine pods or fewer could go.
pub(super) const MAX_STEPS: usize = 512;
/// How long after its grace period a pod that is still there counts as stuck.
pub(super) const STUCK_AFTER: Duration = Duration::from_secs(10);

/// What a search may do.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent permissions")]
pub(super) struct Rules<'a> {
    pub(super) pod: &'a Pod,
    pub(super) ledger: &'a Ledger,
    /// The UIDs of the victims of the pod's standing plan.
    pub(super) recorded: &'a [Name],
    pub(super) now: Time,
    /// Pods that will not be gone by this time are not waited for.
    pub(super) horizon: Time,
    pub(super) may_evict: bool,
    pub(super) may_break_budgets: bool,
    /// Whether a victim is deleted if its eviction is refused.
    pub(super) may_delete: bool,
    /// Whether the pods that are [the last resort](is_last_resort) may go.
    pub(super) is_desperate: bool,
}

impl Rules<'_> {
    /// A mirror pod only stands for one that its kubelet would go on running, and a group may be of no use
    /// without one of its members.
    pub(super) fn may_be_victim(&self, cluster: &Cluster, pod: &Pod) -> bool {
        pod.priority < self.pod.priority
            && !pod.is_system_critical()
            && !pod.is_owned_by(OwnerKind::Node)
            && !cluster.extras(pod).is_in_group
            && (self.is_desperate || !is_last_resort(pod))
    }
}

/// A DaemonSet's pod has no other node to go to.
pub(super) fn is_last_resort(pod: &Pod) -> bool {
    pod.is_owned_by(OwnerKind::DaemonSet)
}

/// A pod that a plan does without.
#[derive(Clone, Debug)]
pub(super) struct Removal {
    pub(super) blocker: Blocker,
    pub(super) leaves_at: Time,
    /// `None` if it is leaving anyway.
    pub(super) toll: Option<Toll>,
    pub(super) breaks_budget: bool,
    /// Whether some running pod has required affinity to it.
    pub(super) is_needed: bool,
}

impl Removal {
    pub(super) fn budget(&self) -> Option<Key> {
        match &self.toll {
            Some(Toll::Budget(budget) | Toll::Barred(budget)) => Some(budget.clone()),
            _ => None,
        }
    }
}

/// Why a node has no plan.
#[derive(Debug, Default)]
pub(super) struct Failure {
    /// What was still in the way at the first dead end.
    pub(super) reason: Option<Reason>,
    /// Whether a budget ruled out some pod.
    pub(super) met_budget: bool,
    /// Why some pod's eviction was refused, if not for a budget.
    pub(super) refusal: Option<Refusal>,
    pub(super) is_exhausted: bool,
}

impl Failure {
    /// Whether it rests on an eviction that may well work when it is tried again.
    pub(super) fn may_pass(&self) -> bool {
        matches!(self.refusal, Some(Refusal::Failed(_)))
    }
}

struct Search<'a> {
    cluster: &'a mut Cluster,
    rules: Rules<'a>,
    node: NodeId,
    only: NodeSet,
    removed: Vec<Removal>,
    /// Pods whose removal has been tried in an earlier branch.
    spared: Vec<Key>,
    steps: usize,
    failure: Failure,
}

/// Leaves the cluster as it was, and adds the steps that it took to `steps`.
pub(super) fn search(
    cluster: &mut Cluster,
    rules: Rules,
    node: NodeId,
    steps: &mut usize,
) -> Result<Vec<Removal>, Failure> {
    let (removed, spared, failure) = Default::default();
    let mut search = Search {
        cluster,
        rules,
        node,
        only: [node].into_iter().collect(),
        removed,
        spared,
        steps: 0,
        failure,
    };
    let is_found = search.descend() && {
        search.reprieve();
        !filters::without_nominees(search.cluster, rules.pod, search.only.clone()).remaining().is_empty()
    };
    *steps += search.steps;
    for Removal { blocker, .. } in &search.removed {
        search.cluster.pods.insert(blocker.pod.clone(), blocker.node);
    }
    if is_found { Ok(search.removed) } else { Err(search.failure) }
}

impl Search<'_> {
    fn descend(&mut self) -> bool {
        if self.steps == MAX_STEPS {
            self.failure.is_exhausted = true;
            return false;
        }
        self.steps += 1;
        let pod = self.rules.pod;
        let rejected = filters::sift(self.cluster, pod, self.only.clone()).rejected;
        let Some(first) = rejected.first() else { return true };
        if rejected.iter().all(|it| it.reason.is_curable)
            && filters::has_partners(self.cluster, pod, &self.only)
        {
            let blockers = filters::blockers(self.cluster, pod, self.node, first.filter);
            if self.try_each(blockers.pods, blockers.needed) {
                return true;
            }
        }
        self.failure.reason.get_or_insert_with(|| first.reason.clone());
        false
    }

    fn try_each(&mut self, blockers: Vec<Blocker>, needed: i64) -> bool {
        let mut options: Vec<_> = blockers.into_iter().filter_map(|blocker| self.price(blocker)).collect();
        if self.is_beyond_budgets(&options, needed) {
            self.failure.met_budget = true;
            return false;
        }
        options.sort_by_cached_key(|option| self.reluctance(option, needed));
        let mut on_offer: i128 = options.iter().map(|it| i128::from(it.blocker.amount)).sum();
        let spared_before = self.spared.len();
        for option in options {
            if on_offer < needed.into() || self.failure.is_exhausted {
                break;
            }
            let Blocker { pod, node, amount } = option.blocker.clone();
            self.cluster.pods.remove(&pod.key);
            self.removed.push(option);
            if self.descend() {
                return true;
            }
            self.removed.pop();
            self.spared.push(pod.key.clone());
            self.cluster.pods.insert(pod, node);
            on_offer -= i128::from(amount);
        }
        self.spared.truncate(spared_before);
        false
    }

    /// Whether they would be enough, but the most that their budgets let go is not.
    fn is_beyond_budgets(&self, options: &[Removal], needed: i64) -> bool {
        if self.rules.may_break_budgets {
            return false;
        }
        let mut guarded = BTreeMap::<&Key, Vec<i128>>::new();
        for option in options {
            if let Some(Toll::Budget(budget)) = &option.toll {
                guarded.entry(budget).or_default().push(option.blocker.amount.into());
            }
        }
        let all: i128 = options.iter().map(|option| i128::from(option.blocker.amount)).sum();
        let withheld = guarded.into_iter().flat_map(|(budget, mut amounts)| {
            amounts.sort_unstable_by_key(|amount| Reverse(*amount));
            amounts.into_iter().skip(self.left(budget, &self.removed))
        });
        (all - withheld.sum::<i128>()..all).contains(&(i128::from(needed) - 1))
    }

    /// What it would mean to do without a pod; `None` if that may not be.
    fn price(&mut self, blocker: Blocker) -> Option<Removal> {
        let (Rules { ledger, now, .. }, pod) = (self.rules, &blocker.pod.clone());
        if self.spared.contains(&pod.key) || self.cluster.nominees.contains(&pod.key) {
            return None;
        }
        if let Some(leaves_at) = ledger.leaves_at(pod, now) {
            let is_awaited = now < leaves_at + STUCK_AFTER && leaves_at <= self.rules.horizon;
            return is_awaited.then_some(Removal {
                blocker,
                leaves_at,
                toll: None,
                breaks_budget: false,
                is_needed: false,
            });
        }
        if !self.rules.may_evict || !self.rules.may_be_victim(self.cluster, pod) {
            return None;
        }
        let toll = ledger.toll(pod, self.rules.may_delete);
        if let Toll::Refused(refusal) = toll {
            if !self.failure.may_pass() {
                self.failure.refusal = Some(refusal);
            }
            return None;
        }
        let breaks_budget = self.breaks_budget(&toll, &self.removed);
        self.failure.met_budget |= breaks_budget;
        (self.rules.may_break_budgets || !breaks_budget).then(|| Removal {
            leaves_at: now + pod.life.grace_period,
            toll: Some(toll),
            breaks_budget,
            is_needed: self.cluster.is_needed(pod, blocker.node),
            blocker,
        })
    }

    fn breaks_budget(&self, toll: &Toll, after: &[Removal]) -> bool {
        match toll {
            Toll::Budget(budget) => self.left(budget, after) == 0,
            Toll::Barred(_) => true,
            Toll::Free | Toll::Refused(_) => false,
        }
    }

    /// How many more disruptions a budget allows after these.
    fn left(&self, budget: &Key, after: &[Removal]) -> usize {
        let spent = after.iter().filter(|it| matches!(&it.toll, Some(Toll::Budget(own)) if own == budget));
        self.rules.ledger.left(budget).saturating_sub(spent.count())
    }

    /// Orders pods by how much we would rather keep them. It ends in the name, so a restart chooses alike.
    fn reluctance(&self, option: &Removal, needed: i64) -> impl Ord + use<> {
        let Blocker { pod, amount, .. } = &option.blocker;
        let as_victim = option.toll.as_ref().map(|_| {
            let harm = (is_last_resort(pod), option.breaks_budget);
            (harm, !self.rules.recorded.contains(&pod.uid), pod.priority, *amount < needed)
        });
        (
            as_victim,
            option.leaves_at,
            option.is_needed,
            Reverse(pod.life.started_at.unwrap_or(Time::MAX)),
            pod.key.clone(),
        )
    }

    /// Puts back every pod that can stay after all, the dearest first.
    fn reprieve(&mut self) {
        let mut removed = std::mem::take(&mut self.removed);
        removed.sort_by_cached_key(|removal| Reverse(self.reluctance(removal, 0)));
        // A pod that stays can raise the least count of a spread, and so let another stay.
        loop {
            let before = removed.len();
            removed.retain(|Removal { blocker, .. }| {
                self.cluster.pods.insert(blocker.pod.clone(), blocker.node);
                filters::sift(self.cluster, self.rules.pod, self.only.clone()).remaining().is_empty()
                    && self.cluster.pods.remove(&blocker.pod.key).is_some()
            });
            if removed.len() == before {
                break;
            }
        }
        for index in 0..removed.len() {
            removed[index].breaks_budget =
                removed[index].toll.as_ref().is_some_and(|toll| self.breaks_budget(toll, &removed[..index]));
        }
        self.removed = removed;
    }
}
