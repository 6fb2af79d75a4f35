//! Finds the pods that must go for one pod to fit on one node.
//!
//! It asks the filters what is in the way, removes the cheapest such pod, and asks again; at a dead end
//! it puts that pod back and tries the next. Any plan must remove one of the pods in the way, so none is
//! missed, and it makes no difference on which node they are.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::Time;

use super::gangs;
use crate::cache::{Cache, EvictionCost, NodeId, NodeSet, Refusal, Txn};
use crate::framework::{Blocker, Blockers, Diagnosis, Filters, Reason};
use crate::model::{Key, Name, OwnerKind, Pod};

/// How many sets of pods are tried for one node. That is all of them when nine pods or fewer could go.
pub(super) const MAX_STEPS: usize = 512;
/// Pricing so many members of a gang costs about as much as a step.
const COMPANIONS_PER_STEP: usize = 4;
/// How long after its grace period a pod that is still there counts as stuck.
pub(super) const STUCK_AFTER: Duration = Duration::from_secs(10);

/// What a search may do.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent permissions")]
pub(super) struct Rules<'a> {
    pub(super) pod: &'a Pod,
    pub(super) filters: &'a Filters,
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
    /// Whether only pods on the plan's own node may go. Extenders know of no other plans.
    pub(super) is_local: bool,
}

impl Rules<'_> {
    /// A mirror pod only stands for one that its kubelet would go on running.
    pub(super) fn may_be_victim(&self, cache: &Cache, pod: &Pod) -> bool {
        pod.priority < self.pod.priority
            && !pod.is_system_critical()
            && !pod.is_owned_by(OwnerKind::Node)
            && gangs::may_lose(cache, pod, self.pod)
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
    pub(super) cost: Option<EvictionCost>,
    pub(super) breaks_budget: bool,
    /// Whether some running pod has required affinity to it.
    pub(super) is_needed: bool,
    /// How many members of its gang would have to go with it.
    companions: usize,
}

impl Removal {
    pub(super) fn budget(&self) -> Option<Key> {
        match &self.cost {
            Some(EvictionCost::Budget(budget) | EvictionCost::Barred(budget)) => Some(budget.clone()),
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
    rules: Rules<'a>,
    node: NodeId,
    removed: Vec<Removal>,
    /// Pods whose removal has been tried in an earlier branch.
    spared: Vec<Key>,
    steps: usize,
    /// How many members of gangs have been priced along with others.
    companions: usize,
    failure: Failure,
}

/// Leaves `txn` as it was, and adds the steps that it took to `steps`.
pub(super) fn search(
    txn: &mut Txn,
    rules: Rules,
    node: NodeId,
    steps: &mut usize,
) -> Result<Vec<Removal>, Failure> {
    let mut search = Search::new(rules, node);
    let txn = &mut txn.begin();
    let is_found = search.descend(txn);
    if is_found {
        search.reprieve(txn);
    }
    let is_found = is_found && search.complete_gangs(txn);
    *steps += search.steps + search.companions / COMPANIONS_PER_STEP;
    if !is_found {
        return Err(search.failure);
    }
    let mut diagnosis = Diagnosis::new(NodeSet::only(node));
    rules.filters.run_without_nominees(txn, rules.pod, &mut diagnosis);
    if diagnosis.remaining().is_empty() { Err(search.failure) } else { Ok(search.removed) }
}

/// The removal of just these pods, if each may go and the pod then fits. Those that have gone already are passed over.
pub(super) fn search_within(
    txn: &mut Txn,
    rules: Rules,
    node: NodeId,
    pods: &[Arc<Pod>],
) -> Option<Vec<Removal>> {
    let (mut chosen, txn) = (Search::new(rules, node), &mut txn.begin());
    for wanted in pods {
        if let Some((pod, node)) = txn.pods.get(&wanted.key).filter(|(pod, _)| pod.uid == wanted.uid) {
            let removal = chosen.price(txn, Blocker { pod: pod.clone(), node, amount: 0 })?;
            chosen.removed.push(removal);
            txn.remove_pod(&wanted.key);
        }
    }
    chosen.complete_gangs(txn).then_some(())?;
    let awaited = search(txn, Rules { may_evict: false, ..rules }, node, &mut 0).ok()?;
    chosen.removed.extend(awaited);
    Some(chosen.removed)
}

impl<'a> Search<'a> {
    fn new(rules: Rules<'a>, node: NodeId) -> Self {
        Self {
            rules,
            node,
            removed: Vec::new(),
            spared: Vec::new(),
            steps: 0,
            companions: 0,
            failure: Failure::default(),
        }
    }

    /// Returns whether the pod fits. If so, `txn` lacks the pods that it took.
    fn descend(&mut self, txn: &mut Txn) -> bool {
        if self.steps + self.companions / (COMPANIONS_PER_STEP * 16) >= MAX_STEPS {
            self.failure.is_exhausted = true;
            return false;
        }
        self.steps += 1;
        let Rules { pod, filters, .. } = self.rules;
        let rejected = filters.run_filters(txn, pod, NodeSet::only(self.node)).rejected;
        let Some(first) = rejected.first() else { return true };
        if rejected.iter().all(|each| each.reason.is_resolvable) && !filters.rule_out(txn, pod, self.node) {
            let blockers = filters.blockers(txn, pod, self.node, first.filter);
            if self.try_each(txn, blockers) {
                return true;
            }
        }
        self.failure.reason.get_or_insert_with(|| first.reason.clone());
        false
    }

    fn try_each(&mut self, txn: &mut Txn, Blockers { pods, needed }: Blockers) -> bool {
        let mut options: Vec<_> =
            pods.into_iter().filter_map(|blocker| self.price_with_gang(txn, blocker)).collect();
        if self.is_beyond_budgets(txn, &options, needed) {
            self.failure.met_budget = true;
            return false;
        }
        options.sort_by_cached_key(|option| self.reluctance(option, needed));
        let mut on_offer: i128 = options.iter().map(|option| i128::from(option.blocker.amount)).sum();
        let spared_before = self.spared.len();
        for option in options {
            if on_offer < needed.into() || self.failure.is_exhausted {
                break;
            }
            let (key, amount) = (option.blocker.pod.key.clone(), option.blocker.amount);
            let mut trial = txn.begin();
            trial.remove_pod(&key);
            self.removed.push(option);
            if self.descend(&mut trial) {
                trial.commit();
                return true;
            }
            self.removed.pop();
            self.spared.push(key);
            on_offer -= i128::from(amount);
        }
        self.spared.truncate(spared_before);
        false
    }

    /// Whether they would be enough, but the most that their budgets let go is not.
    fn is_beyond_budgets(&self, cache: &Cache, options: &[Removal], needed: i64) -> bool {
        if self.rules.may_break_budgets {
            return false;
        }
        let mut guarded = BTreeMap::<&Key, Vec<i128>>::new();
        for option in options {
            if let Some(EvictionCost::Budget(budget)) = &option.cost {
                guarded.entry(budget).or_default().push(option.blocker.amount.into());
            }
        }
        let all: i128 = options.iter().map(|option| i128::from(option.blocker.amount)).sum();
        let withheld = guarded.into_iter().flat_map(|(budget, mut amounts)| {
            amounts.sort_unstable_by_key(|amount| Reverse(*amount));
            amounts.into_iter().skip(left(cache, budget, &self.removed))
        });
        (all - withheld.sum::<i128>()..all).contains(&(i128::from(needed) - 1))
    }

    /// The same as [`price`](Self::price), but not for a member that would take along others which may not go.
    fn price_with_gang(&mut self, cache: &Cache, blocker: Blocker) -> Option<Removal> {
        let removal = self.price(cache, blocker)?;
        let pod = &removal.blocker.pod;
        let Some(member) = cache.membership(&pod.key).filter(|_| removal.cost.is_some()) else {
            return Some(removal);
        };
        let (companions, before) =
            (gangs::companions(cache, &member.gang, Some(&pod.key)), self.removed.len());
        self.removed.push(Removal { companions: companions.len(), ..removal });
        let may_go = self.add_all(cache, companions);
        self.removed.drain(before..).next().filter(|_| may_go)
    }

    /// Adds pods to the plan, and returns whether they may all go.
    fn add_all(&mut self, cache: &Cache, pods: Vec<Blocker>) -> bool {
        self.companions += pods.len();
        pods.into_iter().all(|pod| self.price(cache, pod).map(|removal| self.removed.push(removal)).is_some())
    }

    /// Adds the rest of each gang that the plan takes below its minimum. Returns whether the plan still stands.
    fn complete_gangs(&mut self, txn: &mut Txn) -> bool {
        let victims = self.removed.iter().filter(|removal| removal.cost.is_some());
        let hurt: BTreeSet<_> =
            victims.filter_map(|it| Some(txn.membership(&it.blocker.pod.key)?.gang.clone())).collect();
        let before = self.removed.len();
        self.spared.clear();
        if !hurt.iter().all(|gang| self.add_all(txn, gangs::companions(txn, gang, None))) {
            return false;
        }
        self.removed[before..].iter().for_each(|removal| txn.remove_pod(&removal.blocker.pod.key));
        self.removed.len() == before || self.rules.filters.fits(txn, self.rules.pod, NodeSet::only(self.node))
    }

    /// What it would mean to do without a pod; `None` if that may not be.
    fn price(&mut self, cache: &Cache, blocker: Blocker) -> Option<Removal> {
        let (now, pod) = (self.rules.now, &blocker.pod.clone());
        let is_out_of_reach = self.rules.is_local && blocker.node != self.node;
        if is_out_of_reach || self.spared.contains(&pod.key) || cache.nominees.contains(&pod.key) {
            return None;
        }
        if let Some(leaves_at) = cache.disruptions.leaves_at(pod, now) {
            let is_awaited = now < leaves_at + STUCK_AFTER && leaves_at <= self.rules.horizon;
            return is_awaited.then_some(Removal {
                blocker,
                leaves_at,
                cost: None,
                breaks_budget: false,
                is_needed: false,
                companions: 0,
            });
        }
        if !self.rules.may_evict || !self.rules.may_be_victim(cache, pod) {
            return None;
        }
        let cost = cache.disruptions.cost(pod, self.rules.may_delete);
        if let EvictionCost::Refused(refusal) = cost {
            if !self.failure.may_pass() {
                self.failure.refusal = Some(refusal);
            }
            return None;
        }
        let breaks_budget = is_over_budget(cache, &cost, &self.removed);
        self.failure.met_budget |= breaks_budget;
        (self.rules.may_break_budgets || !breaks_budget).then(|| Removal {
            leaves_at: now + pod.life.grace_period,
            cost: Some(cost),
            breaks_budget,
            is_needed: cache.is_needed(pod, blocker.node),
            companions: 0,
            blocker,
        })
    }

    /// Orders pods by how much we would rather keep them. It ends in the name, so a restart chooses alike.
    fn reluctance(&self, option: &Removal, needed: i64) -> impl Ord + use<> {
        let Blocker { pod, amount, .. } = &option.blocker;
        let as_victim = option.cost.as_ref().map(|_| {
            let harm = (is_last_resort(pod), option.breaks_budget);
            (harm, !self.rules.recorded.contains(&pod.uid), pod.priority, option.companions, *amount < needed)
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
    fn reprieve(&mut self, txn: &mut Txn) {
        let mut removed = std::mem::take(&mut self.removed);
        removed.sort_by_cached_key(|removal| Reverse(self.reluctance(removal, 0)));
        // A pod that stays can raise the least count of a spread, and so let another stay.
        loop {
            let before = removed.len();
            removed.retain(|Removal { blocker, .. }| {
                let mut trial = txn.begin();
                trial.assume(blocker.pod.clone(), blocker.node);
                let can_stay = self.rules.filters.fits(&trial, self.rules.pod, NodeSet::only(self.node));
                if can_stay {
                    trial.commit();
                }
                !can_stay
            });
            if removed.len() == before {
                break;
            }
        }
        for index in 0..removed.len() {
            removed[index].breaks_budget =
                removed[index].cost.as_ref().is_some_and(|cost| is_over_budget(txn, cost, &removed[..index]));
        }
        self.removed = removed;
    }
}

fn is_over_budget(cache: &Cache, cost: &EvictionCost, after: &[Removal]) -> bool {
    match cost {
        EvictionCost::Budget(budget) => left(cache, budget, after) == 0,
        EvictionCost::Barred(_) => true,
        EvictionCost::Free | EvictionCost::Refused(_) => false,
    }
}

/// How many more disruptions a budget allows after these.
fn left(cache: &Cache, budget: &Key, after: &[Removal]) -> usize {
    let spent = after
        .iter()
        .filter(|removal| matches!(&removal.cost, Some(EvictionCost::Budget(own)) if own == budget));
    cache.disruptions.left(budget).saturating_sub(spent.count())
}
