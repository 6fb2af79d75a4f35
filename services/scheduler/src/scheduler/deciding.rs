//! Asks the engine: for the next pod's node, and for what users want to know.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use plimsoll_engine::Stage;
use plimsoll_kube::convert;
use plimsoll_runtime::telemetry::{is_traced, trace_id};
use tracing::field::Empty;

use super::Scheduler;
use crate::binding::Event;
use crate::grpc::Question;
use crate::recorders::{AttemptRecord, record, spans};
use crate::watches::SampleTraces;

impl Scheduler {
    /// Returns whether there was a decision to make.
    pub(super) fn schedule_one(&mut self, traces: &SampleTraces) -> bool {
        let (clock, started) = (SystemTime::now(), Instant::now());
        let now = self.clock.from_ours(clock.into());
        if self.engine.due_at().is_none_or(|at| at > now) || !self.dispatcher.can_bind() {
            return false;
        }
        let span = tracing::info_span!(
            "schedule",
            namespace = Empty,
            pod = Empty,
            node = Empty,
            attempt = Empty,
            outcome = Empty,
            reason = Empty
        );
        let (metrics, mut laps, mut lapped) = (&self.recorders.metrics, Vec::new(), Duration::ZERO);
        let lap = |stage: Stage| {
            let before = std::mem::replace(&mut lapped, started.elapsed());
            metrics.stage(stage.name(), true, lapped.saturating_sub(before));
            laps.push((stage, clock + lapped));
        };
        let saturated = self.dispatcher.saturated();
        let Some((queued, decision)) =
            self.engine.schedule_next_if(now, |pod| saturated.admits_pod(pod), lap)
        else {
            span.record("outcome", "YIELDED");
            return false;
        };
        metrics.decided(started.elapsed());

        let pod = queued.pod.clone();
        let mut described = record::describe(&pod, queued.attempt, &decision, trace_id(&span), now);
        let queued_at = self.recorders.history(&pod.key).map_or(clock, |history| {
            described.evicted.clone_from(&history.evicted);
            std::mem::replace(&mut history.queued_at, clock + lapped)
        });
        if is_traced(&span) {
            let node = if described.node.is_empty() { &described.nominated_node } else { &described.node };
            span.record("namespace", &described.namespace)
                .record("pod", &described.pod)
                .record("node", node)
                .record("attempt", queued.attempt);
            if let Some(sample) = traces.get(node) {
                sample.link_from(&span);
            }
            spans::record_stages(&span, &described, queued_at, clock, &laps);
        }
        let record =
            Arc::new(AttemptRecord::new(queued, described, &record::ranking(&decision), started, span));
        self.step(Event::Decided { pod, outcome: decision.outcome, record });
        true
    }

    pub(super) fn reply(&mut self, question: Question) {
        let (now, shadow) = (self.clock.now(), self.shadow.as_ref());
        // The caller may have given up.
        match question {
            Question::Nodes(answer) => {
                self.engine.advance(now);
                drop(answer.send(self.engine.load_summary().per_node));
            }
            Question::Rehearse(object, answer) => {
                let mut pod = convert::pod(&object, now);
                pod.life.waiting_since = now;
                let decision = self.engine.decide_with(&pod, convert::extras(&object), now);
                drop(answer.send((record::propose(&pod, &decision, now), record::ranking(&decision))));
            }
            Question::Shadow(answer) => drop(answer.send(shadow.map(|shadow| shadow.report.clone()))),
            Question::Stacking(answer) => drop(answer.send(shadow.map(|shadow| shadow.stacking))),
        }
    }
}
