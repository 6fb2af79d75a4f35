//! Reviews pods and measures heat in short steps, so that the caller decides when there is time for it.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::Time;
use plimsoll_load::trial::{Diversion, Tally};
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::diversions::Diversions;
use super::site::View;
use super::survey::Survey;
use crate::cache::LoadData;
use crate::engine::review::{Review, Verdict, decide_again};
use crate::engine::state::Engine;
use crate::framework::Outcome;
use crate::model::{Key, OwnerKind, Placement, Pod};
use crate::planners::Scheduling;

/// How many pods may wait for a review, and how many are reviewed at once.
pub(super) const WAITING: usize = 512;
pub(super) const BATCH: usize = 4;
/// By then a pod shows in its node's load, and the cluster is no longer as its scheduler saw it.
const PATIENCE: Duration = Duration::from_secs(15);
/// Nothing is assumed of a longer time between two measurements.
const MAX_GAP: Duration = Duration::from_mins(1);

/// Gathers the evidence for or against moving other schedulers' pods to Plimsoll.
#[derive(Debug, Default)]
pub struct Trial {
    /// Each with the time at which it was seen bound.
    waiting: VecDeque<(Placement, Time)>,
    diversions: Diversions,
    /// Hashes of the keys of the pods that Plimsoll has placed.
    own: FxHashSet<u64>,
    measured_at: Option<Time>,
    survey: Option<Survey>,
    tally: Tally,
}

impl Trial {
    /// Another scheduler has bound a pod. One that could run on only one node gets no review.
    pub fn bound(&mut self, placement: &Placement, now: Time) {
        if placement.pod.is_pinned() {
            return;
        }
        if self.waiting.len() >= WAITING {
            self.waiting.pop_front();
            self.tally.passed_over += 1;
        }
        self.waiting.push_back((placement.clone(), now));
    }

    /// Says whether the pod of this name is one that Plimsoll has placed. One that is gone is not.
    pub fn set_own(&mut self, pod: &Key, is_own: bool) {
        if is_own {
            self.own.insert(FxBuildHasher.hash_one(pod));
        } else {
            self.own.remove(&FxBuildHasher.hash_one(pod));
        }
    }

    /// Whether any pod waits for a review.
    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Reviews the few pods that have waited longest, each on the cluster as it was without it and the later ones.
    pub fn review(&mut self, engine: &mut Engine, now: Time) -> Vec<(Placement, Review)> {
        let late = self.waiting.iter().take_while(|(_, bound_at)| now.since(*bound_at) > PATIENCE).count();
        self.tally.passed_over += self.waiting.drain(..late).count() as u64;
        // A member of a gang may cost a decision for each of the others, so it ends its batch.
        let few = self.waiting.len().min(BATCH);
        let member = self.waiting.range(..few).position(|(it, _)| engine.gang_of(&it.pod.key).is_some());
        let batch = self.waiting.drain(..member.map_or(few, |index| index + 1));
        let batch: Vec<_> = batch.map(|(placement, _)| placement).collect();

        let Engine { policy, profiles, cache, foreign_gangs, rng, .. } = engine;
        let (mut txn, mut scheduling) = (cache.begin(), Scheduling { profiles, policy, rng, now });
        self.waiting.iter().for_each(|(later, _)| txn.remove_pod(&later.pod.key));
        let mut reviews = Vec::new();
        for placement in batch.iter().rev() {
            txn.remove_pod(&placement.pod.key);
            let decision = decide_again(&mut txn, &mut scheduling, foreign_gangs, &placement.pod);
            reviews.push((placement.clone(), Review::of(&txn, placement, decision)));
        }
        reviews.reverse();
        self.tally.forgotten += self.diversions.choose(&mut txn, &mut scheduling, foreign_gangs, &batch);
        drop(txn);
        // Or the next pod of our own would pay for it.
        cache.refresh_load(policy, now);

        for (placement, review) in &reviews {
            count(&mut self.tally, &placement.pod.key, review);
        }
        reviews
    }

    /// Takes a short step in measuring the heat. Each node that is hot counts as having been so since the last
    /// measurement began.
    pub fn measure(&mut self, engine: &Engine, now: Time) {
        let Engine { cache, policy, .. } = engine;
        let mut survey = self.survey.take().unwrap_or_else(|| {
            let lasted = self.measured_at.replace(now).map(|last| now.since(last));
            let lasted = lasted.filter(|lasted| *lasted <= MAX_GAP && cache.load.data != LoadData::None);
            let hours = lasted.unwrap_or_default().as_secs_f64() / 3600.0;
            self.tally.watched += hours;
            Survey::new(cache, &self.diversions, hours)
        });
        let is_theirs = |pod: &Pod| {
            let belongs_to_node = pod.is_pinned() || pod.is_owned_by(OwnerKind::Node);
            !belongs_to_node && !self.own.contains(&FxBuildHasher.hash_one(&pod.key))
        };
        survey.step(View { cache, policy, now }, &mut self.tally, is_theirs);
        if survey.is_done() {
            self.diversions.forget(&survey.gone);
        } else {
            self.survey = Some(survey);
        }
    }

    /// Whether a measurement has begun, and needs more steps.
    pub fn is_measuring(&self) -> bool {
        self.survey.is_some()
    }

    /// What has been counted since this was last called.
    pub fn take_tally(&mut self) -> Option<Tally> {
        Some(mem::take(&mut self.tally)).filter(|tally| *tally != Tally::default())
    }

    /// The running pods that Plimsoll would have put elsewhere, the oldest first.
    pub fn diversions(&self) -> Vec<Arc<Diversion>> {
        self.diversions.iter().map(|(_, diversion)| diversion.clone()).collect()
    }

    /// Takes over those of an earlier process. The engine must know every pod.
    pub fn inherit(&mut self, engine: &Engine, diversions: &[Arc<Diversion>]) {
        self.tally.forgotten += self.diversions.inherit(&engine.cache, diversions);
    }
}

fn count(tally: &mut Tally, pod: &Key, review: &Review) {
    let name = [pod.to_string()];
    tally.pods += 1;
    tally.without_data += u64::from(review.decision.load_data == LoadData::None);
    let group = match review.verdict {
        Verdict::Agreed => &mut tally.agreed,
        Verdict::Differed => &mut tally.differed,
        Verdict::Held => &mut tally.held,
        Verdict::Unsupported => &mut tally.unsupported,
        Verdict::Unplaced => &mut tally.unplaced,
    };
    group.add(1, &name);
    if review.excess.is_some() {
        tally.over_limit.add(1, &name);
        if matches!(&review.decision.outcome, Outcome::Place(place) if place.relaxed.is_none()) {
            tally.avoidable.add(1, &name);
        }
    }
    if let Some(levels) = review.cpu {
        tally.compared += 1;
        tally.cpu.iter_mut().zip(levels).for_each(|(sum, level)| *sum += level);
    }
    if let Some(both) = review.stacking {
        tally.replicas += 1;
        for (sum, stacking) in tally.stacked.iter_mut().zip(both) {
            sum.by_node += u64::from(stacking.by_node);
            sum.by_zone += u64::from(stacking.by_zone);
        }
    }
}
