//! Asks the engine: for the next pod's node, and for what users want to know.

use std::sync::Arc;

use plimsoll_engine::{Answer, Attempt, Consultation, Decision, Outcome, QueuedPod};
use plimsoll_load::Time;
use plimsoll_runtime::telemetry::{is_traced, trace_id};

use super::Scheduler;
use super::stopwatch::Stopwatch;
use crate::binding::{Decided, Event};
use crate::grpc::{Question, View};
use crate::recorders::{AttemptRecord, record, spans};
use crate::watches::SampleTraces;

impl Scheduler {
    /// Returns whether there was a pod to try.
    pub(super) fn schedule_one(&mut self, traces: &SampleTraces) -> bool {
        let now = self.clock.now();
        if self.engine.due_at().is_none_or(|at| at > now) || !self.dispatcher.can_bind() {
            return false;
        }
        // A pod that must wait for its extenders' turn is not passed, or one behind it could take its room.
        if self.consulting.is_open()
            && self.engine.next_pod(now).is_none_or(|(pod, extras)| !self.consulting.admits(pod, extras))
        {
            return false;
        }
        let (mut stopwatch, saturated) = (Stopwatch::start(), self.dispatcher.saturated());
        let attempt = self.engine.attempt_next_if(
            now,
            |pod, extras| saturated.admits_pod(pod) && self.consulting.admits(pod, extras),
            |stage| stopwatch.lap(stage),
        );
        let was_tried = attempt.is_some();
        self.go_on(attempt, stopwatch, now, traces);
        was_tried
    }

    /// Takes an attempt up again with its extenders' answer.
    pub(super) fn resume(
        &mut self,
        (consultation, mut stopwatch, answer): (Consultation, Stopwatch, Answer),
        traces: &SampleTraces,
    ) {
        let now = self.clock.now();
        stopwatch.resume();
        let attempt = self.engine.resume(consultation, answer, now, |stage| stopwatch.lap(stage));
        self.go_on(attempt, stopwatch, now, traces);
    }

    fn go_on(&mut self, attempt: Option<Attempt>, stopwatch: Stopwatch, now: Time, traces: &SampleTraces) {
        match attempt {
            Some(Attempt::Decided(queued, decision)) => {
                let decided = self.record(queued, decision, stopwatch, now, traces);
                self.step(Event::Decided(decided));
            }
            Some(Attempt::Together(members)) => {
                // The first member's record has the time that the whole gang took.
                let stopwatches = [stopwatch].into_iter().chain(std::iter::repeat_with(Stopwatch::start));
                let record =
                    |((queued, decision), stopwatch)| self.record(queued, decision, stopwatch, now, traces);
                let members = members.into_iter().zip(stopwatches).map(record).collect();
                self.step(Event::DecidedTogether(members));
            }
            Some(Attempt::Consulting(consultation)) => self.consulting.open(consultation, stopwatch),
            _ => drop(stopwatch.span.record("outcome", "YIELDED")),
        }
    }

    fn record(
        &mut self,
        queued: QueuedPod,
        decision: Decision,
        stopwatch: Stopwatch,
        now: Time,
        traces: &SampleTraces,
    ) -> Decided<Arc<AttemptRecord>> {
        let pod = queued.pod.clone();
        let (scheduler, metrics) = (self.scheduler_of(&pod), &self.recorders.metrics);
        metrics.decided(stopwatch.started.elapsed());
        stopwatch.stages().for_each(|(stage, took)| metrics.stage(scheduler, stage.name(), true, took));

        if matches!(decision.outcome, Outcome::Place(_)) {
            self.rule_watch.disturbed();
        }
        let decided_at = stopwatch.now();
        let Stopwatch { span, started, resumed, laps, .. } = stopwatch;
        let mut described = record::describe(&pod, queued.attempt, &decision, trace_id(&span), now);
        let queued_at = self.recorders.history(&pod.key).map_or(resumed, |history| {
            history.scheduler = scheduler;
            described.evicted = history.victims.evicted(&self.engine);
            std::mem::replace(&mut history.queued_at, decided_at)
        });
        let ranking = record::ranking(&decision);
        let scores = record::encoded_scores(&decision, &ranking);
        if is_traced(&span) {
            described.candidates = record::candidates(&decision);
            let node = if described.node.is_empty() { &described.nominated_node } else { &described.node };
            span.record("namespace", &described.namespace)
                .record("pod", &described.pod)
                .record("node", node)
                .record("attempt", queued.attempt);
            if let Some(sample) = traces.get(node) {
                sample.link_from(&span);
            }
            spans::record_stages(&span, &described, &ranking, queued_at, resumed, &laps);
        }
        let record = AttemptRecord::new(queued, described, &ranking, scores, started, span, scheduler)
            .bound_by_extender(self.engine.extras(&pod).extenders.bind);
        Decided { pod, outcome: decision.outcome, record: Arc::new(record) }
    }

    pub(super) fn reply(&mut self, question: Question) {
        let Self { engine, rules, clock, .. } = self;
        question(View { engine, rules, now: clock.now() });
    }
}
