//! What is kept of one attempt to place a pod, until it has ended.

use std::time::Instant;

use plimsoll_engine::QueuedPod;
use plimsoll_protos::{Comparison, v1};
use plimsoll_runtime::telemetry::is_traced;

use tracing::Span;

#[derive(Debug)]
pub(crate) struct AttemptRecord {
    pub(super) queued: QueuedPod,
    /// Without its candidates.
    pub(super) decision: v1::Decision,
    /// Those and their ranking, encoded. As messages they are a hundred allocations, which are dear to free once
    /// they are cold.
    pub(super) scores: Vec<u8>,
    pub(super) started: Instant,
    pub(crate) span: Span,
    /// Why its node was chosen, if it is traced.
    pub(super) choice: Option<String>,
    /// The pod's `schedulerName`.
    pub(crate) scheduler: &'static str,
    pub(crate) is_bound_by_extender: bool,
}

impl AttemptRecord {
    pub(crate) fn new(
        queued: QueuedPod,
        mut decision: v1::Decision,
        ranking: &v1::Ranking,
        scores: Vec<u8>,
        started: Instant,
        span: Span,
        scheduler: &'static str,
    ) -> Self {
        let choice = is_traced(&span).then(|| Comparison::new(&decision, ranking).choice());
        decision.candidates = Vec::new();
        Self { queued, decision, scores, started, span, choice, scheduler, is_bound_by_extender: false }
    }

    pub(crate) fn bound_by_extender(self, is_bound_by_extender: bool) -> Self {
        Self { is_bound_by_extender, ..self }
    }

    pub(crate) fn trace_id(&self) -> &str {
        &self.decision.trace_id
    }
}
