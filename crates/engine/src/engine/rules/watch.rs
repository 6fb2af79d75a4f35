//! Follows kube-scheduler's pods from their arrival to their binding.
//!
//! It decides for pods in the order in which they arrive, but binds several at once, so the bindings come in
//! another. A placement is a surprise only if it is one in both orders.

use std::collections::BTreeSet;
use std::mem;

use plimsoll_load::Policy;
use rustc_hash::FxHashMap;

use super::evidence::{Evidence, UnknownRule};
use super::sighting::{Sighting, Sign};
use crate::engine::state::Engine;
use crate::framework::Profiles;
use crate::model::{Key, Placement};
use crate::plugins::registry;

/// How many pods may be bound ahead of one, before that one is no longer waited for.
const MAX_AHEAD: usize = 64;

/// A pod's place in the order of arrival.
type Turn = u64;

/// Compares kube-scheduler's placements with the rules that an engine has.
#[derive(Debug)]
pub struct RuleWatch {
    /// Free of the policy, which kube-scheduler knows nothing of.
    profiles: Profiles,
    turns: FxHashMap<Key, Turn>,
    waiting: BTreeSet<Turn>,
    next: Turn,
    /// While the pods before this turn waited, a pod was placed that kube-scheduler may not have seen.
    undisturbed_from: Turn,
    /// The pods that are bound while an earlier one is not, each with what it shows in the order of binding.
    ahead: Vec<(Turn, Placement, Option<Sign>)>,
    evidence: Evidence,
}

impl RuleWatch {
    /// One that goes by the engine's configuration.
    pub fn new(engine: &Engine) -> Self {
        Self {
            profiles: registry::profiles(&engine.configuration, &Policy::default()),
            turns: FxHashMap::default(),
            waiting: BTreeSet::new(),
            next: 0,
            undisturbed_from: 0,
            ahead: Vec::new(),
            evidence: Evidence::default(),
        }
    }

    /// A pod waits for kube-scheduler's first attempt.
    pub fn arrived(&mut self, pod: &Key) {
        if !self.turns.contains_key(pod) {
            self.turns.insert(pod.clone(), self.next);
            self.waiting.insert(self.next);
            self.next += 1;
        }
    }

    /// A pod no longer waits for that, and has not been bound.
    pub fn left(&mut self, pod: &Key) {
        self.take_turn(pod);
    }

    /// Something has happened that kube-scheduler may not have seen in time: a pod has gone, or the engine has
    /// placed one.
    pub fn disturbed(&mut self) {
        self.undisturbed_from = self.next;
    }

    /// Another scheduler has bound a pod. Call this before the engine is told.
    pub fn bound(&mut self, engine: &mut Engine, placement: &Placement) {
        let Placement { pod, node } = placement;
        let Some(turn) = self.take_turn(&pod.key) else { return self.disturbed() };
        // Volumes come through other watches, and extenders are asked only about the engine's own pods.
        let is_telling = !pod.is_pinned()
            && pod.volumes.is_empty()
            && !pod.has_resource_claims
            && pod
                .requests
                .other
                .iter()
                .all(|(resource, _)| engine.cache.devices.class_for(resource).is_none())
            && !engine.extras(pod).extenders.judge_nodes;
        let sighting = (is_telling && turn >= self.undisturbed_from)
            .then(|| Sighting::of(&self.profiles, &mut engine.cache.begin(), placement))
            .flatten();
        if let Some(sighting) = &sighting {
            self.evidence.see_passed_over(&engine.cache, sighting);
        }
        if !pod.is_pinned() {
            self.evidence.see_used(node);
        }
        self.ahead.push((turn, placement.clone(), sighting.map(|sighting| sighting.sign)));

        let last = self.ahead.iter().map(|(turn, ..)| *turn).fold(turn, Turn::max);
        if self.waiting.first().is_none_or(|first| *first > last) {
            self.settle(engine, placement);
        } else if self.ahead.len() > MAX_AHEAD {
            self.waiting = self.waiting.split_off(&last);
            self.ahead.clear();
        }
    }

    fn take_turn(&mut self, pod: &Key) -> Option<Turn> {
        let turn = self.turns.remove(pod)?;
        if self.turns.is_empty() {
            self.turns.shrink_to(MAX_AHEAD);
        }
        self.waiting.remove(&turn);
        Some(turn)
    }

    /// Looks at the surprises again in the order of arrival, from the last pod back. `latest` is not yet in the cache.
    fn settle(&mut self, engine: &mut Engine, latest: &Placement) {
        let (mut batch, mut txn) = (mem::take(&mut self.ahead), engine.cache.begin());
        let is_alone = batch.len() == 1;
        if let Some(node) = txn.nodes.existing(&latest.node).filter(|_| !is_alone) {
            txn.assume(latest.pod.clone(), node);
        }
        batch.sort_unstable_by_key(|(turn, ..)| *turn);
        for (_, placement, sign) in batch.into_iter().rev() {
            txn.remove_pod(&placement.pod.key);
            let sign = match sign {
                Some(Sign::Expected) | None => sign,
                _ if is_alone => sign,
                _ => Sighting::of(&self.profiles, &mut txn, &placement).map(|sighting| sighting.sign),
            };
            if let Some(sign) = sign {
                self.evidence.add(sign);
            }
        }
        self.evidence.prove_snubs(txn.nodes.all.len());
    }

    /// How many of the latest placements the answer rests on.
    pub fn compared(&self) -> usize {
        self.evidence.len()
    }

    /// What those show.
    pub fn unknown_rules(&self) -> Vec<UnknownRule> {
        self.evidence.unknown_rules()
    }
}
