//! One attempt to place one pod: filter, and then rank or preempt.

use std::time::Duration;

use fastrand::Rng;
use plimsoll_load::{Policy, Time};

use super::message::{refused, unavailable};
use super::{
    Advice, Decision, Diagnosis, Inquiry, NarrowContext, NodeExcess, Outcome, Place, PostFilterResult,
    Preemptor, Ranking, Reason, Rejection, SchedulerProfile, Wait,
};
use crate::cache::{Cache, NodeId, NodeSet, Txn};
use crate::model::Pod;

/// How many nodes a decision shows.
const CANDIDATES: usize = 10;
/// How many figures over their limits a decision shows.
const EXCESSES: usize = 10;
/// How soon a pod is tried again whose filters have run out of steps.
const RESUME_AFTER: Duration = Duration::from_secs(1);
const SET_ASIDE: Reason =
    Reason::unresolvable("node(s) were set aside to try another arrangement of the gang");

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

/// How a pod is tried as one member of a gang. Room is then made for all members together, and not by the cycle.
#[derive(Clone, Copy)]
pub(crate) struct AsMember<'a> {
    pub(crate) nominated: Option<NodeId>,
    /// The only nodes that it may take.
    pub(crate) among: Option<&'a NodeSet>,
    /// Whether it takes a node although a soft filter would hold it.
    pub(crate) is_unheld: bool,
}

pub(crate) struct SchedulingCycle<'a> {
    pub(crate) profile: &'a SchedulerProfile,
    pub(crate) policy: &'a Policy,
    pub(crate) pod: &'a Pod,
    /// The dead end that a pod like this one has just come to.
    pub(crate) precedent: Option<&'a PostFilterResult>,
    /// What its extenders have said so far. With `None` they are left out.
    pub(crate) advice: Option<&'a Advice>,
    pub(crate) member: Option<AsMember<'a>>,
    pub(crate) now: Time,
}

impl<'a> SchedulingCycle<'a> {
    pub(crate) fn new(profile: &'a SchedulerProfile, policy: &'a Policy, pod: &'a Pod, now: Time) -> Self {
        Self { profile, policy, pod, precedent: None, advice: None, member: None, now }
    }

    /// Decides, and leaves in `txn` what the decision takes from others: the reservations of a pod that is placed,
    /// or the victims of one that is nominated. `lap` is called as each stage ends.
    pub(crate) fn run(&self, txn: &mut Txn, rng: &mut Rng, lap: &mut dyn FnMut(Stage)) -> Decision {
        let mut decision = self.select(txn, rng, lap);
        match &mut decision.outcome {
            Outcome::Place(place) => {
                match txn.nodes.id(&place.node).map(|node| self.profile.reserve(txn, self.pod, node)) {
                    Some(Ok(reserved)) => {
                        (place.claims, place.devices) = (reserved.volumes, reserved.devices)
                    }
                    Some(Err(error)) => decision.outcome = Outcome::Wait(Wait::error(error)),
                    None => {}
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
            return Ok(self.decision(txn, Outcome::Wait(Wait::error(failure)), Vec::new()));
        }
        let nominated = self.member.map_or_else(|| txn.nominated_node(&pod.key), |member| member.nominated);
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
        if let Some(failure) = diagnosis.failure.take() {
            return Ok(self.decision(txn, Outcome::Wait(Wait::error(failure)), Vec::new()));
        }
        if let Some(among) = self.member.and_then(|member| member.among) {
            diagnosis.begin("Gang");
            diagnosis.keep_only(SET_ASIDE, among);
        }
        if let Some(advice) = advice.filter(|_| txn.extras(pod).extenders.judge_nodes) {
            advice.narrow(txn, &mut diagnosis)?;
        }
        let context = NarrowContext { cache: txn, pod, nominated, scores: &profile.scores, now };
        profile.run_soft_filters(context, &mut diagnosis);
        if diagnosis.is_held() && self.member.is_some_and(|member| member.is_unheld) {
            diagnosis.relent();
        }
        lap(Stage::Filter);

        let ranking = Ranking { scores: &profile.scores, cache: txn, pod, advice };
        let candidates = ranking.best(diagnosis.remaining(), CANDIDATES, rng);
        let chosen = candidates.first().and_then(|best| txn.nodes.id(&best.node));
        let rejections = diagnosis.rejections();
        let outcome = match chosen {
            Some(node) => Outcome::Place(Place {
                node: txn.nodes.name(node).clone(),
                claims: Vec::new(),
                devices: Vec::new(),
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
        let wait = Wait { releases: self.profile.leftovers(cache, self.pod, &[]), ..wait };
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
        let (releases, recorded) =
            (profile.leftovers(txn, pod, rejections), &txn.nominees.victims(&pod.key).to_vec());
        let preemptor = Preemptor {
            pod,
            diagnosis,
            filters: &profile.filters,
            nominated,
            recorded,
            precedent,
            advice,
            now,
        };
        let may_preempt = releases.is_empty() && self.member.is_none() && !diagnosis.is_incomplete;
        let result = match profile.post_filter.as_ref().filter(|_| may_preempt) {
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
        let remark = result.remark.map(|remark| format!("preemption: {remark}"));
        let sentences = [tally].into_iter().chain(remark).chain(diagnosis.details());
        let resumes_at = diagnosis.is_incomplete.then(|| now + RESUME_AFTER);
        Ok(Wait {
            until: diagnosis.held_until.into_iter().chain(result.until).chain(resumes_at).min(),
            nomination: result.nomination,
            releases,
            is_held: diagnosis.is_held(),
            dead_end,
            ..Wait::new(sentences.collect::<Vec<_>>().join(" "), waits_on)
        })
    }

    fn decision(&self, cache: &Cache, outcome: Outcome, rejections: Vec<Rejection>) -> Decision {
        Decision { rejections, ..Decision::without_nodes(cache, self.pod, outcome) }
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
