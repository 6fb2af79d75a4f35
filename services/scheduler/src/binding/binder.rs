//! The state machine's one entry.

use plimsoll_engine::Engine;
use plimsoll_engine::model::Key;
use plimsoll_load::Time;
use rustc_hash::{FxHashMap, FxHashSet};

use super::pending::PendingPods;
use super::step::Step;
use super::{Effect, Event};

#[derive(Debug)]
pub(crate) struct Binder<R>(PendingPods<R>);

impl<R: Clone> Binder<R> {
    pub(crate) fn new() -> Self {
        Self(PendingPods {
            by_key: FxHashMap::default(),
            awaiting_claims: FxHashSet::default(),
            awaiting_tick: FxHashSet::default(),
            companions: FxHashMap::default(),
        })
    }

    /// Whether the pod is ours to place, and not yet seen with a node.
    pub(crate) fn follows(&self, pod: &Key) -> bool {
        self.0.by_key.contains_key(pod)
    }

    /// Takes in one event, and tells the engine what it means for pods and their charges.
    pub(crate) fn step(&mut self, engine: &mut Engine, event: Event<R>, now: Time) -> Vec<Effect<R>> {
        let mut step = Step { pods: &mut self.0, engine, now, effects: Vec::new() };
        match event {
            Event::Pending(observed) => step.observe(observed),
            Event::Placed(placement) => step.observe_placed(placement),
            Event::Gone(key) => step.observe_gone(key),
            Event::Decided(decided) => step.follow(decided),
            Event::DecidedTogether(members) => step.follow_together(members),
            Event::MayCall(kind, key) => step.call(kind, &key),
            Event::Answered(answer) => step.take_answer(answer),
            Event::Evicted { preemptor, victim, result } => step.take_eviction(preemptor, victim, result),
            Event::StorageChanged => step.check_claims(),
            Event::LeaderChanged => step.release_unsent(),
            Event::Tick => step.tick(),
        }
        step.effects
    }
}
