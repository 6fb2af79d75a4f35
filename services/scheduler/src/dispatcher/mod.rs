//! Makes every write to the API server, each kind within its own limit, beside the scheduler's task.

mod deletions;
mod devices;
mod evict;
mod rate_limit;
mod slots;
mod write_health;
mod writer;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use plimsoll_engine::Move;
use plimsoll_engine::model::{Key, Pod};
pub(crate) use rate_limit::RateLimit;
use rustc_hash::FxHashSet;
pub(crate) use slots::STALLED_AFTER;
use slots::{Flow, Saturated, Slots};
use tokio::task::JoinSet;
use tracing::{Instrument, info_span};
pub(crate) use write_health::WriteHealth;
pub(crate) use writer::{BASIC_RIGHTS, DEVICE_RIGHTS, EVICT, FURTHER_RIGHTS, Writer};

use crate::binding::{Answer, ApiCall, CallKind, Event, EvictionError, ObservedPod, Removal, Reply};
use crate::recorders::AttemptRecord;

type Record = Arc<AttemptRecord>;

/// A call that has ended.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "the largest is the usual one")]
pub(crate) enum Completed {
    /// One for a pending pod, with the time that it took.
    ForPod(Event<Record>, Duration),
    Moves(Vec<(Move, Result<Removal, EvictionError>)>),
}

/// The pods for which a call of one kind is due, and those under way.
struct Line {
    due: VecDeque<(Key, Flow)>,
    listed: FxHashSet<Key>,
    slots: Slots,
}

pub(crate) struct Dispatcher {
    writer: Writer,
    limit: Option<RateLimit>,
    /// By [`CallKind`].
    lines: [Line; 3],
    tasks: JoinSet<Completed>,
}

impl Dispatcher {
    pub(crate) fn new(writer: Writer, limit: Option<RateLimit>) -> Self {
        let line = |kind| {
            let slots = Slots::new(if kind == CallKind::Bind { 64 } else { 16 });
            Line { due: VecDeque::new(), listed: FxHashSet::default(), slots }
        };
        Self { writer, limit, lines: CallKind::ALL.map(line), tasks: JoinSet::new() }
    }

    /// What is left of a pause that the API server has asked for, or that the limit on requests does. It holds up
    /// every write.
    pub(crate) fn pause(&self) -> Option<Duration> {
        self.writer.binds.throttle.left().max(self.limit.as_ref().and_then(|limit| limit.wait_after(0)))
    }

    pub(crate) fn list(&mut self, kind: CallKind, pod: &Pod) {
        let line = &mut self.lines[kind as usize];
        if line.listed.insert(pod.key.clone()) {
            line.due.push_back((pod.key.clone(), Flow::of(pod)));
        }
    }

    /// The next pod in line for whose call there is room.
    pub(crate) fn take(&mut self, kind: CallKind) -> Option<Key> {
        let Line { due, listed, slots } = &mut self.lines[kind as usize];
        if due.is_empty() || !slots.has_room(0) {
            return None;
        }
        let saturated = match kind {
            // It has had to wait for its share before it was decided.
            CallKind::Bind => Saturated::default(),
            CallKind::Report if self.writer.reports.throttle.left().is_some() => return None,
            CallKind::Report | CallKind::Evict => slots.saturated(std::iter::empty()),
        };
        let (key, _) = due.remove(due.iter().position(|(_, flow)| saturated.admits(*flow))?)?;
        listed.remove(&key);
        Some(key)
    }

    /// Whether a new placement could be bound without waiting. One that waited would go stale.
    pub(crate) fn can_bind(&self) -> bool {
        let line = &self.lines[CallKind::Bind as usize];
        line.slots.has_room(line.due.len())
            && self.limit.iter().all(|limit| limit.wait_after(line.due.len()).is_none())
    }

    /// Those whose placements could not, all the same.
    pub(crate) fn saturated(&self) -> Saturated {
        let line = &self.lines[CallKind::Bind as usize];
        line.slots.saturated(line.due.iter().map(|(_, flow)| *flow))
    }

    pub(crate) fn are_binds_under_way(&self) -> bool {
        !self.lines[CallKind::Bind as usize].slots.is_idle()
    }

    /// Whether the API server has many binds or evictions to answer.
    pub(crate) fn has_backlog(&self) -> bool {
        [CallKind::Bind, CallKind::Evict]
            .into_iter()
            .any(|kind| self.lines[kind as usize].slots.has_backlog())
    }

    pub(crate) fn send(&mut self, call: ApiCall<Record>) {
        let (kind, flow) = match &call {
            ApiCall::Reserve { pod, .. } | ApiCall::Claim { pod, .. } | ApiCall::Bind { pod, .. } => {
                (CallKind::Bind, Flow::of(&pod.pod))
            }
            ApiCall::Report { pod, .. } | ApiCall::Release { pod, .. } => {
                (CallKind::Report, Flow::of(&pod.pod))
            }
            ApiCall::Evict { victim, .. } => (CallKind::Evict, Flow::of(&victim.pod)),
        };
        let (writer, wait) = (self.writer.clone(), self.limit.as_mut().and_then(RateLimit::reserve));
        self.start(kind, flow, async move {
            OptionFuture::from(wait.map(tokio::time::sleep)).await;
            let started = Instant::now();
            Completed::ForPod(perform(&writer, call).await, started.elapsed())
        });
    }

    /// Evicts the pods one at a time.
    pub(crate) fn send_moves(&mut self, moves: Vec<Move>) {
        let writer = self.writer.clone();
        self.start(CallKind::Evict, Flow::default(), async move {
            let mut results = Vec::new();
            for moved in moves {
                let span = info_span!("rebalance", pod = %moved.victim.pod.key, node = %moved.victim.node);
                let result = writer.evict(&moved.victim, None).instrument(span).await;
                results.push((moved, result.map(|()| Removal::Evicted)));
            }
            Completed::Moves(results)
        });
    }

    fn start(&mut self, kind: CallKind, flow: Flow, call: impl Future<Output = Completed> + Send + 'static) {
        self.lines[kind as usize].slots.take(self.tasks.spawn(call).id(), flow);
    }

    /// The next call to end; `None` if none is under way, or one has panicked and so is stopping the service.
    pub(crate) async fn completed(&mut self) -> Option<Completed> {
        let (task, completed) = self.tasks.join_next_with_id().await?.ok()?;
        for line in &mut self.lines {
            line.slots.free(&task);
        }
        Some(completed)
    }
}

async fn perform(writer: &Writer, call: ApiCall<Record>) -> Event<Record> {
    let answered = |ObservedPod { pod, version, .. }, reply| Event::Answered(Answer { pod, version, reply });
    match call {
        ApiCall::Reserve { pod, attempt, devices } => {
            let span = info_span!(parent: &attempt.record.span, "reserve devices");
            let reserved = writer.reserve_devices(&pod, &devices).instrument(span).await;
            answered(pod, Reply::Reserve(reserved))
        }
        ApiCall::Release { pod, releases } => {
            let result = writer.release_devices(&pod.pod, &releases).await;
            if let Err(error) = &result {
                tracing::warn!(pod = %pod.pod.key, %error, "the pod's ResourceClaims were not released");
            }
            answered(pod, Reply::Release(releases, result))
        }
        ApiCall::Claim { pod, attempt, claims } => {
            let span = info_span!(parent: &attempt.record.span, "claim volumes");
            writer.nominate(&pod, &attempt.node).instrument(span.clone()).await;
            answered(pod, Reply::Claim(writer.claim_volumes(&attempt.node, &claims).instrument(span).await))
        }
        ApiCall::Bind { pod, attempt } => {
            let span = info_span!(parent: &attempt.record.span, "bind");
            let (node, trace_id) = (&attempt.node, attempt.record.trace_id());
            let result = if attempt.record.is_bound_by_extender {
                writer.bind_through_extender(&pod, node, trace_id).instrument(span).await
            } else {
                writer.bind(&pod, node, trace_id).instrument(span).await
            };
            answered(pod, Reply::Bind(attempt, result))
        }
        ApiCall::Report { pod, report } => {
            let result = writer.report(&pod, &report).await;
            if let Some(error) =
                result.as_ref().err().filter(|error| !matches!(error.code(), Some(404 | 409)))
            {
                tracing::warn!(pod = %pod.pod.key, %error, "the pod's condition was not written");
            }
            answered(pod, Reply::Report(result))
        }
        ApiCall::Evict { preemptor, victim, record } => {
            let span =
                info_span!(parent: &record.span, "evict", victim = %victim.pod.key, victim.breaks_budget);
            let writer = Writer { scheduler: record.scheduler, ..writer.clone() };
            let result = writer.preempt(&victim).instrument(span).await;
            Event::Evicted { preemptor, victim, result }
        }
    }
}
