//! One attempt to place one pod: filter, and then rank or preempt.

use fastrand::Rng;
use plimsoll_load::{Policy, Time};

use super::message::{refused, unavailable};
use super::{
    Advice, Decision, Diagnosis, Inquiry, NarrowContext, NodeExcess, Outcome, Place, PostFilterResult,
    Preemptor, Ranking, Rejection, SchedulerProfile, Wait,
};
use crate::cache::{Cache, NodeId, Txn};
use crate::model::Pod;

/// How many nodes a decision shows.
const CANDIDATES: usize = 10;
/// How many figures over their limits a decision shows.
const EXCESSES: usize = 10;

/// A part of the work of deciding, named for kube-scheduler's extension point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Checks of the pod as a whole.
    PreFilter,
    /// Rejecting nodes.
    Filter,
    /// Ranking the rest.
    Score,
    /// Looking for pods to evict, when none is left.
    PostFilter,
}

impl Stage {
    /// The name in metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::PreFilter => "PreFilter",
            Self::Filter => "Filter",
            Self::Score => "Score",
            Self::PostFilter => "PostFilter",
        }
    }
}

pub(crate) struct SchedulingCycle<'a> {
    pub(crate) profile: &'a SchedulerProfile,
    pub(crate) policy: &'a Policy,
    pub(crate) pod: &'a Pod,
    /// The dead end that a pod like this one has just come to.
    pub(crate) precedent: Option<&'a PostFilterResult>,
    /// What its extenders have said so far. With `None` they are left out.
    pub(crate) advice: Option<&'a Advice>,
    pub(crate) now: Time,
}

impl SchedulingCycle<'_> {
    /// Decides, and leaves in `txn` what the decision takes from others: the reservations of a pod that is placed,
    /// or the victims of one that is nominated. `lap` is called as each stage ends.
    pub(crate) fn run(&self, txn: &mut Txn, rng: &mut Rng, lap: &mut dyn FnMut(Stage)) -> Decision {
        let mut decision = self.select(txn, rng, lap);
        match &mut decision.outcome {
            Outcome::Place(place) => {
                if let Some(node) = txn.nodes.id(&place.node) {
                    place.claims = self.profile.reserve(txn, self.pod, node);
                }
            }
            Outcome::Wait(wait) => {
                for victim in wait.nomination.iter().flat_map(|nomination| &nomination.victims) {
                    txn.doom(victim);
                }
            }
        }
        decision
    }

    /// Decides, and leaves `txn` as it was.
    pub(crate) fn select(&self, txn: &mut Txn, rng: &mut Rng, lap: &mut dyn FnMut(Stage)) -> Decision {
        let pod = &*self.profile.complete(txn, self.pod);
        SchedulingCycle { pod, ..*self }.try_to_select(txn, rng, lap).unwrap_or_else(|inquiry| {
            let wait = Outcome::Wait(Wait::new(String::new(), Vec::new()));
            Decision { inquiry: Some(inquiry), ..self.decision(txn, wait, Vec::new()) }
        })
    }

    fn try_to_select(
        &self,
        txn: &mut Txn,
        rng: &mut Rng,
        lap: &mut dyn FnMut(Stage),
    ) -> Result<Decision, Inquiry> {
        let Self { profile, policy, pod, advice, now, .. } = *self;
        if let Some(failure) = advice.and_then(|advice| advice.failure.clone()) {
            let wait = Wait { is_error: true, ..Wait::new(failure, Vec::new()) };
            return Ok(self.decision(txn, Outcome::Wait(wait), Vec::new()));
        }
        let nominated = txn.nominated_node(&pod.key);
        // A nominee's own estimate must not count against its node.
        let txn = &mut txn.begin();
        if nominated.is_some() {
            txn.remove_pod(&pod.key);
        }
        txn.refresh_load(policy, now);
        // Room that is held for a pod that this one outranks is there to be had.
        let txn = &mut txn.without(&txn.nominees.yielding_to(pod));

        let pre_filtered = profile.filters.pre_filter(txn, pod);
        lap(Stage::PreFilter);
        if let Err(rejection) = pre_filtered {
            return Ok(self.refuse(txn, rejection));
        }

        let mut diagnosis = profile.filters.run_filters(txn, pod, txn.nodes.all.clone());
        profile.filters.run_without_nominees(txn, pod, &mut diagnosis);
        if let Some(advice) = advice.filter(|_| txn.extras(pod).extenders.judge_nodes) {
            advice.narrow(txn, &mut diagnosis)?;
        }
        let context = NarrowContext { cache: txn, pod, nominated, scores: &profile.scores, now };
        profile.run_soft_filters(context, &mut diagnosis);
        lap(Stage::Filter);

        let ranking = Ranking { scores: &profile.scores, cache: txn, pod, advice };
        let candidates = ranking.best(diagnosis.remaining(), CANDIDATES, rng);
        let chosen = candidates.first().and_then(|best| txn.nodes.id(&best.node));
        let rejections = diagnosis.rejections();
        let outcome = match chosen {
            Some(node) => Outcome::Place(Place {
                node: txn.nodes.name(node).clone(),
                claims: Vec::new(),
                relaxed: diagnosis.relaxed(node),
            }),
            None => Outcome::Wait(self.wait(txn, &diagnosis, &rejections, nominated)?),
        };
        lap(if chosen.is_some() { Stage::Score } else { Stage::PostFilter });
        Ok(Decision {
            feasible: diagnosis.remaining().len(),
            candidates,
            expected: chosen.and_then(|node| txn.load.expected(pod, node)),
            excesses: excesses(txn, &diagnosis, chosen),
            ..self.decision(txn, outcome, rejections)
        })
    }

    fn refuse(&self, cache: &Cache, rejection: Rejection) -> Decision {
        let wait = Wait::new(refused(rejection.nodes, &rejection.reason), vec![rejection.filter]);
        self.decision(cache, Outcome::Wait(wait), vec![rejection])
    }

    fn wait(
        &self,
        txn: &mut Txn,
        diagnosis: &Diagnosis,
        rejections: &[Rejection],
        nominated: Option<NodeId>,
    ) -> Result<Wait, Inquiry> {
        let Self { profile, pod, precedent, now, .. } = *self;
        let advice = self.advice.filter(|_| txn.extras(pod).extenders.judge_victims);
        let preemptor =
            Preemptor { pod, diagnosis, filters: &profile.filters, nominated, precedent, advice, now };
        let result = match &profile.post_filter {
            Some(plugin) => plugin.post_filter(&mut txn.begin(), preemptor),
            None => PostFilterResult::default(),
        };
        if let Some(inquiry) = result.inquiry {
            return Err(inquiry);
        }
        let dead_end = result.is_dead_end.then(|| result.clone().into());
        let reasons = rejections.iter().map(|rejection| (rejection.reason.as_str(), rejection.nodes));
        let tally = unavailable(txn.nodes.all.len(), reasons);
        let mut waits_on: Vec<_> =
            rejections.iter().map(|rejection| rejection.filter).chain(result.waits_on).collect();
        waits_on.dedup();
        Ok(Wait {
            message: match result.remark {
                Some(remark) => format!("{tally} preemption: {remark}"),
                None => tally,
            },
            until: diagnosis.held_until.into_iter().chain(result.until).min(),
            nomination: result.nomination,
            is_error: false,
            is_held: diagnosis.is_held(),
            waits_on,
            dead_end,
        })
    }

    fn decision(&self, cache: &Cache, outcome: Outcome, rejections: Vec<Rejection>) -> Decision {
        Decision {
            outcome,
            nodes: cache.nodes.all.len(),
            feasible: 0,
            rejections,
            candidates: Vec::new(),
            load_data: cache.load.data,
            estimate: cache.load.estimate(self.pod),
            expected: None,
            excesses: Vec::new(),
            inquiry: None,
        }
    }
}

/// Some of the nodes that fit but are over a limit, the chosen one first.
fn excesses(cache: &Cache, diagnosis: &Diagnosis, chosen: Option<NodeId>) -> Vec<NodeExcess> {
    let over = diagnosis.fitting().intersection(&cache.load.over);
    let shown = chosen.into_iter().chain(over.iter().filter(|node| Some(*node) != chosen));
    let excesses = shown.filter_map(|node| {
        let (excess, sampled_at) = cache.load.states.get(node).excess?;
        Some((cache.nodes.name(node).clone(), excess, sampled_at))
    });
    excesses.take(EXCESSES).collect()
}
