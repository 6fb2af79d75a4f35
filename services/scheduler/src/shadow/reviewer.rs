//! The trial's part in the scheduler's task, which gives it only time to spare.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use plimsoll_engine::model::Placement;
use plimsoll_engine::{Engine, Review, Trial, Verdict};
use plimsoll_load::Time;
use plimsoll_runtime::metrics::{Counter, Labelled, Registry, register};
use prost::Message;

use super::Keeper;
use crate::recorders::{Decisions, record};

/// Where pods are placed, each step is followed by this many times its length without one.
const REST: u32 = 9;
/// A whole measurement is followed by this many times its cost, within the limits below.
const MEASURE_REST: u32 = 99;
const MEASURE_EVERY: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(30)];

pub(crate) struct Reviewer {
    pub(crate) trial: Trial,
    keeper: Arc<Keeper>,
    decisions: Arc<Decisions>,
    rests_until: Instant,
    measure_at: Instant,
    /// What the measurement under way has cost so far.
    measured_for: Duration,
    pods: Labelled<Counter, 2>,
}

impl Reviewer {
    pub(crate) fn new(keeper: Arc<Keeper>, decisions: Arc<Decisions>, registry: &mut Registry) -> Self {
        let help = "Pods that other schedulers have placed, by what Plimsoll would have done";
        Self {
            trial: Trial::default(),
            keeper,
            decisions,
            rests_until: Instant::now(),
            measure_at: Instant::now(),
            measured_for: Duration::ZERO,
            pods: register(registry, "plimsoll_scheduler_shadow_pods", help),
        }
    }

    pub(crate) fn in_shadow(&self) -> bool {
        self.keeper.in_shadow
    }

    /// How soon [`work`](Self::work) has something to do.
    pub(crate) fn due_in(&self) -> Duration {
        let due_at =
            if self.trial.has_waiting() { self.rests_until } else { self.rests_until.max(self.measure_at) };
        due_at.saturating_duration_since(Instant::now())
    }

    /// Takes one short step, if any is due.
    pub(crate) fn work(&mut self, engine: &mut Engine, now: Time) {
        if !self.due_in().is_zero() {
            return;
        }
        let started = Instant::now();
        if started >= self.measure_at {
            self.measure(engine, now);
        } else {
            // A standby reviews too, to have what its leader has not stored when it takes over.
            let reviews = self.trial.review(engine, now);
            reviews
                .iter()
                .filter(|_| self.keeper.leads())
                .for_each(|(placement, review)| self.record(placement, review, now));
        }
        if !self.trial.is_measuring() {
            self.hand_in(now);
        }
        if !self.in_shadow() {
            self.rests_until = Instant::now() + started.elapsed() * REST;
        }
    }

    fn measure(&mut self, engine: &Engine, now: Time) {
        let started = Instant::now();
        if !self.trial.is_measuring() {
            self.keeper.exchange_diversions(&mut self.trial, engine);
        }
        self.trial.measure(engine, now);
        self.measured_for += started.elapsed();
        if !self.trial.is_measuring() {
            let [least, most] = MEASURE_EVERY;
            self.measure_at = started + (mem::take(&mut self.measured_for) * MEASURE_REST).clamp(least, most);
        }
    }

    /// Pods are passed over when there is no time for work, and that must be told too.
    pub(crate) fn hand_in(&mut self, now: Time) {
        if let Some(tally) = self.trial.take_tally() {
            self.keeper.note(tally, now);
        }
    }

    pub(crate) fn finish(mut self, engine: &Engine, now: Time) {
        self.keeper.exchange_diversions(&mut self.trial, engine);
        self.hand_in(now);
    }

    fn record(&self, Placement { pod, node }: &Placement, review: &Review, now: Time) {
        let mut proposal = record::propose(pod, &review.decision, now);
        proposal.actual_node = node.to_string();
        self.decisions.record(&proposal, &record::ranking(&review.decision).encode_to_vec(), None);
        let verdict = match review.verdict {
            Verdict::Agreed => "agreed",
            Verdict::Differed => "differed",
            Verdict::Held => "held",
            Verdict::Unsupported => "unsupported",
            _ => "unplaced",
        };
        let actual = if review.excess.is_some() { "over_limit" } else { "within_limits" };
        self.pods.get_or_create(&[("verdict", verdict), ("actual", actual)]).inc();
    }
}
