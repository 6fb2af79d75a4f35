//! The one task that owns the scheduler's state. It never waits on a call: requests run beside it.

mod attempt;
mod beside;
mod binding;
mod evicting;
mod freshness;
mod moving;
mod pending;
mod requests;
mod slots;
mod spans;
mod write_health;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use attempt::Attempt;
pub(crate) use attempt::Audience;
pub(crate) use freshness::Freshness;
use pending::Pending;
use plimsoll_engine::model::Key;
use plimsoll_engine::{Engine, LoadData, Stage, StorageUpdate, Update};
use plimsoll_load::Policy;
use plimsoll_runtime::telemetry::{is_traced, trace_id};
use plimsoll_runtime::{Check, ticker};
use requests::{Answer, Requests};
use rustc_hash::{FxHashMap, FxHashSet};
use slots::STALLED_AFTER;
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;
use tracing::field::Empty;
pub(crate) use write_health::WriteHealth;

use crate::api::Writer;
use crate::convert;
use crate::input::Input;
use crate::inspect::Question;
use crate::record::{describe, propose};
use crate::shadow::Shadow;
use crate::stream::SampleTraces;

/// How many inputs are taken in before decisions get a turn, and the other way round.
const INPUTS: usize = 1024;
const DECISIONS: usize = 16;
/// The metrics of each node are brought up to date at about this many a second.
const SUMMARISED: usize = 500;

pub(crate) struct Scheduler {
    engine: Engine,
    writer: Writer,
    audience: Audience,
    pending: FxHashMap<Key, Pending>,
    gated: FxHashSet<Key>,
    awaiting_claims: FxHashSet<Key>,
    requests: Requests,
    /// The pods that wait for other schedulers.
    foreign: FxHashSet<Key>,
    shadow: Option<Shadow>,
    write_health: WriteHealth,
    is_moving: bool,
    ticks_to_summary: usize,
}

/// Where the scheduler's knowledge comes from.
pub(crate) struct Sources {
    pub(crate) inputs: mpsc::Receiver<Input>,
    pub(crate) freshness: Freshness,
    pub(crate) relist_pods: Arc<Notify>,
    pub(crate) relist_nodes: Arc<Notify>,
    pub(crate) policy: watch::Receiver<Policy>,
    pub(crate) traces: SampleTraces,
    pub(crate) load_check: Check,
    pub(crate) rebalancing_check: Check,
}

impl Scheduler {
    pub(crate) fn new(
        engine: Engine,
        writer: Writer,
        audience: Audience,
        shadow: Option<Shadow>,
        write_health: WriteHealth,
    ) -> Self {
        let (pending, gated, awaiting_claims, requests, foreign) = Default::default();
        Self {
            engine,
            writer,
            audience,
            pending,
            gated,
            awaiting_claims,
            requests,
            foreign,
            shadow,
            write_health,
            is_moving: false,
            ticks_to_summary: 0,
        }
    }

    pub(crate) async fn run(mut self, mut sources: Sources, shutdown: CancellationToken) {
        let (mut ticker, mut batch) = (ticker(Duration::from_secs(1)), Vec::new());
        let mut led = !self.writer.mandate.is_elected();
        loop {
            let leads = self.writer.mandate.holds();
            if std::mem::replace(&mut led, leads) != leads {
                if leads {
                    sources.freshness.take_over(Instant::now());
                    sources.relist_pods.notify_one();
                }
                self.release_unsent();
            }
            let (is_working, mut decided) = (leads && sources.freshness.is_current(), 0);
            if is_working && self.writer.binds.throttle.left().is_none() {
                decided = (0..DECISIONS).take_while(|_| self.schedule_one(&sources.traces)).count();
                self.send_due();
                if decided > 0 {
                    // The requests, and the Lease, may share this thread.
                    tokio::task::yield_now().await;
                }
            }
            self.audience.events.yield_to_binds(is_working && self.requests.has_backlog());
            let due_in = self.due_in(decided > 0).filter(|_| is_working);
            tokio::select! {
                () = shutdown.cancelled() => break,
                1.. = sources.inputs.recv_many(&mut batch, INPUTS) => self.take_inputs(&mut batch, &mut sources.freshness),
                Some(answer) = self.requests.answer() => self.take_answer(answer),
                Ok(()) = sources.policy.changed() => {
                    self.engine.set_policy(sources.policy.borrow().clone(), self.writer.clock.now());
                    // The keys of the annotations spell the windows.
                    sources.relist_nodes.notify_one();
                }
                _ = ticker.tick() => self.tick(&sources, is_working),
                () = pause(due_in) => {}
            }
        }
        while let Some(answer) = self.requests.answer().await {
            self.take_answer(answer);
        }
    }

    /// How soon there may be a pod to decide for, if nothing happens before.
    fn due_in(&self, has_just_decided: bool) -> Option<Duration> {
        self.writer.binds.throttle.left().or_else(|| {
            let due_in = self.engine.due_at()?.since(self.writer.clock.now());
            // A pod that is due and was not taken waits for a slot. An answer frees one, and so does a stall.
            let lacks_a_slot = due_in.is_zero() && !has_just_decided && self.requests.are_binds_under_way();
            Some(if lacks_a_slot { STALLED_AFTER / 10 } else { due_in })
        })
    }

    fn take_inputs(&mut self, inputs: &mut Vec<Input>, freshness: &mut Freshness) {
        let mut claims_may_be_bound = false;
        for input in inputs.drain(..) {
            match input {
                Input::Update(Update::Placed(placement)) if self.foreign.contains(&placement.pod.key) => {
                    self.see_foreign_bound(&placement, freshness.has_synced());
                }
                Input::Update(update) => {
                    match &update {
                        Update::Placed(placement) => self.forget(&placement.pod.key, Some(placement)),
                        Update::PodGone(key) => self.forget(key, None),
                        Update::Storage(StorageUpdate::Claim(..) | StorageUpdate::Volume(..)) => {
                            claims_may_be_bound = true
                        }
                        _ => {}
                    }
                    self.engine.apply(update);
                }
                Input::Pending(seen) => self.see_pending(*seen),
                Input::Foreign(key, update) => self.see_foreign(key, update),
                Input::Question(question) if freshness.has_synced() => self.reply(question),
                Input::Question(_) => {}
                Input::Gated(key) => {
                    self.forget(&key, None);
                    self.engine.apply(Update::PodGone(key.clone()));
                    self.gated.insert(key);
                }
                Input::Behind(source) => freshness.fall_behind(source),
                Input::Synced(source, as_of) => freshness.sync(&source, as_of),
            }
        }
        if claims_may_be_bound {
            self.check_claims();
        }
    }

    fn reply(&mut self, question: Question) {
        let now = self.writer.clock.now();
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
                drop(answer.send(propose(&pod, &decision, now)))
            }
            Question::Shadow(answer) => drop(answer.send(self.shadow.as_ref().map(|it| it.report.clone()))),
            Question::Stacking(answer) => drop(answer.send(self.shadow.as_ref().map(|it| it.stacking))),
        }
    }

    fn take_answer(&mut self, answer: Answer) {
        match answer {
            Answer::Written(written) => self.take_write(written),
            Answer::Evicted(evicted) => self.take_eviction(evicted),
            Answer::Moved(results) => self.take_moves(results),
        }
    }

    /// Returns whether there was a decision to make.
    fn schedule_one(&mut self, traces: &SampleTraces) -> bool {
        let (clock, started) = (SystemTime::now(), Instant::now());
        let now = self.writer.clock.from_ours(clock.into());
        if self.engine.due_at().is_none_or(|at| at > now) || !self.requests.can_bind() {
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
        let (metrics, mut laps, mut lapped) = (&self.audience.metrics, Vec::new(), Duration::ZERO);
        let lap = |stage: Stage| {
            let before = std::mem::replace(&mut lapped, started.elapsed());
            metrics.stage(stage.name(), true, lapped.saturating_sub(before));
            laps.push((stage, clock + lapped));
        };
        let saturated = self.requests.saturated();
        let Some((turn, decision)) = self.engine.schedule_next_if(now, |pod| saturated.admits_pod(pod), lap)
        else {
            span.record("outcome", "YIELDED");
            return false;
        };
        metrics.decided(started.elapsed());

        let mut record = describe(&turn.pod, turn.attempt, &decision, trace_id(&span), now);
        let queued_at = self.pending.get_mut(&turn.pod.key).map_or(clock, |it| {
            record.evicted.clone_from(&it.evictions.done);
            std::mem::replace(&mut it.queued_at, clock + lapped)
        });
        if is_traced(&span) {
            let node = if record.node.is_empty() { &record.nominated_node } else { &record.node };
            span.record("namespace", &record.namespace)
                .record("pod", &record.pod)
                .record("node", node)
                .record("attempt", turn.attempt);
            traces.get(node).inspect(|sample| sample.link_from(&span));
            spans::record_stages(&span, &record, queued_at, clock, &laps);
        }
        self.follow(Attempt::new(turn, record, started, span), decision.outcome);
        true
    }

    fn tick(&mut self, sources: &Sources, is_working: bool) {
        self.engine.advance(self.writer.clock.now());
        if !self.writer.mandate.holds() {
            self.write_health.reset();
        }
        self.check_claims();
        if self.pending.capacity() > 1024 + 8 * self.pending.len() {
            self.pending.shrink_to_fit();
        }
        if self.foreign.is_empty() {
            self.foreign.shrink_to_fit();
        }
        for pending in self.pending.values() {
            if let Some(lane) = pending.due() {
                self.requests.list(lane, &pending.seen.pod);
            }
        }
        let rebalancing = sources.policy.borrow().rebalancing;
        let is_off = !rebalancing.enabled || self.shadow.is_some();
        let idle = if is_off { Some("off") } else { (!is_working).then_some("left to the leader") };
        if idle.is_none() {
            self.rebalance(rebalancing.dry_run);
        }
        self.report_incurable(&sources.rebalancing_check, idle);
        self.ticks_to_summary = self.ticks_to_summary.checked_sub(1).unwrap_or_else(|| {
            let load = self.engine.load_summary();
            let ticks = load.per_node.len() / SUMMARISED;
            self.audience.metrics.load.set(load);
            ticks
        });
        self.audience.metrics.set_queue(&self.engine.queue_summary(), self.gated.len());
        match self.engine.load_data() {
            _ if !sources.freshness.has_synced() => {}
            LoadData::Live => sources.load_check.pass("placing by live load"),
            LoadData::Annotations => sources.load_check.pass("placing by the load in annotations"),
            LoadData::None => {
                sources.load_check.fail("no node has fresh load data, so pods are placed by their requests")
            }
        }
    }
}

/// Ends after `duration`, or never.
async fn pause(duration: Option<Duration>) {
    match duration {
        // A timer would cost a millisecond.
        Some(Duration::ZERO) => tokio::task::yield_now().await,
        Some(duration) => tokio::time::sleep(duration).await,
        None => std::future::pending().await,
    }
}
