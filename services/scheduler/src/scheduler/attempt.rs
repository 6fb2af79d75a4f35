//! One attempt to place a pod, and everything that is told of how it ended.

use std::sync::Arc;
use std::time::Instant;

use plimsoll_engine::Turn;
use plimsoll_protos::v1;
use plimsoll_runtime::telemetry::TraceParent;
use prost::Message;
use tracing::Span;

use crate::decisions::Decisions;
use crate::events::Events;
use crate::metrics::{Ending, Metrics};

#[derive(Debug)]
pub(super) struct Attempt {
    pub(super) turn: Turn,
    /// Without its candidates.
    pub(super) record: v1::Decision,
    /// Those, encoded. As messages they are a hundred allocations, which are dear to free once they are cold.
    candidates: Vec<u8>,
    pub(super) started: Instant,
    pub(super) span: Span,
}

impl Attempt {
    pub(super) fn new(turn: Turn, mut record: v1::Decision, started: Instant, span: Span) -> Self {
        let candidates =
            v1::Decision { candidates: std::mem::take(&mut record.candidates), ..Default::default() };
        Self { turn, record, candidates: candidates.encode_to_vec(), started, span }
    }
}

/// Those who hear of each attempt.
pub(crate) struct Audience {
    pub(crate) decisions: Arc<Decisions>,
    pub(crate) events: Events,
    pub(crate) metrics: Metrics,
}

impl Audience {
    pub(super) fn bound(&self, attempt: &Attempt) {
        self.events.scheduled(&attempt.turn.pod, &attempt.record.node);
        self.end(attempt, &attempt.record, Ending::Scheduled);
    }

    pub(super) fn unschedulable(&self, attempt: &Attempt) {
        self.end(attempt, &attempt.record, Ending::Unschedulable);
    }

    pub(super) fn bind_failed(&self, attempt: &Attempt, message: &str) {
        tracing::warn!(pod = %attempt.turn.pod.key, "{message}");
        let record = v1::Decision {
            outcome: v1::Outcome::BindFailed.into(),
            message: message.into(),
            ..attempt.record.clone()
        };
        self.end(attempt, &record, Ending::Error);
    }

    fn end(&self, attempt: &Attempt, record: &v1::Decision, ending: Ending) {
        tracing::debug!(pod = %attempt.turn.pod.key, trace_id = record.trace_id, "{}", record.message);
        attempt.span.record("outcome", record.outcome().as_str_name()).record("reason", &record.message);
        self.metrics.ended(&attempt.turn, ending, attempt.started.elapsed());
        self.decisions.record(record, &attempt.candidates, TraceParent::of(&attempt.span));
    }
}
