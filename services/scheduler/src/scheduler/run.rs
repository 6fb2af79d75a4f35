//! The loop: it takes turns between inputs, decisions and answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::OptionFuture;
use futures::stream::FuturesUnordered;
use plimsoll_engine::LoadData;
use plimsoll_load::Policy;
use plimsoll_runtime::{Check, ticker};
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::Scheduler;
use crate::binding::{CallKind, Event, Reply};
use crate::dispatcher::{Completed, STALLED_AFTER};
use crate::fence::Fence;
use crate::grpc::Question;
use crate::watches::{Freshness, Input, SampleTraces};

/// How many inputs are taken in before decisions get a turn, and the other way round.
const INPUTS: usize = 1024;
const DECISIONS: usize = 16;
/// The metrics of each node are brought up to date at about this many a second.
const SUMMARISED: usize = 500;

/// While pods wait for a decision, each question is followed by this many times its length without one.
const QUIET: u32 = 49;
const MAX_QUIET: Duration = Duration::from_secs(1);

/// How long calls may go on at shutdown, before the Lease is handed back. Only an extender's can take longer.
const DRAIN: Duration = Duration::from_millis(10_500);

/// What the scheduler's task listens to.
pub(crate) struct Sources {
    pub(crate) inputs: mpsc::Receiver<Input>,
    pub(crate) questions: mpsc::Receiver<Question>,
    pub(crate) freshness: Freshness,
    pub(crate) relist_pods: Arc<Notify>,
    pub(crate) relist_claims: Arc<Notify>,
    pub(crate) relist_nodes: Arc<Notify>,
    pub(crate) policy: watch::Receiver<Policy>,
    pub(crate) traces: SampleTraces,
    pub(crate) load_check: Check,
    pub(crate) rebalancing_check: Check,
    pub(crate) rules_check: Check,
    pub(crate) devices_check: Check,
}

impl Scheduler {
    pub(crate) async fn run(
        mut self,
        mut sources: Sources,
        fence: Option<Fence>,
        shutdown: CancellationToken,
    ) {
        let (mut ticker, mut batch) = (ticker(Duration::from_secs(1)), Vec::new());
        let (mut led, mut quiet_until) = (!self.leader.is_elected(), Instant::now());
        let mut fencing = FuturesUnordered::new();
        loop {
            let leads = self.leader.holds();
            if std::mem::replace(&mut led, leads) != leads {
                fencing.clear();
                if leads {
                    fencing.push(OptionFuture::from(fence.as_ref().map(Fence::raise)));
                }
                self.step(Event::LeaderChanged);
            }
            let (is_working, mut decided) =
                (leads && fencing.is_empty() && sources.freshness.is_current(), 0);
            if is_working && self.dispatcher.pause().is_none() {
                while decided < DECISIONS && self.schedule_one(&sources.traces) {
                    decided += 1;
                }
                self.send_due();
                if decided > 0 {
                    // The calls, and the Lease, may share this thread.
                    tokio::task::yield_now().await;
                }
            }
            self.recorders.events.yield_to_binds(is_working && self.dispatcher.has_backlog());
            let due_in = if is_working { self.due_in(decided > 0) } else { None };
            let is_idle = decided == 0 && due_in != Some(Duration::ZERO) && sources.inputs.is_empty();
            let review_in = if sources.freshness.has_synced() { self.review(is_idle) } else { None };
            let due_in = due_in.into_iter().chain(review_in).min();
            tokio::select! {
                () = shutdown.cancelled() => break,
                Some(_) = fencing.next() => {
                    sources.freshness.take_over(Instant::now());
                    sources.relist_pods.notify_one();
                    sources.relist_claims.notify_one();
                }
                1.. = sources.inputs.recv_many(&mut batch, INPUTS) => self.take_inputs(&mut batch, &mut sources.freshness),
                Some(completed) = self.dispatcher.completed() => self.take_completed(completed),
                Some(answered) = self.consulting.answered() => {
                    if is_working && self.leader.holds() {
                        self.resume(answered, &sources.traces);
                    } else {
                        self.engine.abandon(&answered.0);
                    }
                }
                Some(question) = sources.questions.recv(), if decided == 0 || Instant::now() >= quiet_until => {
                    if sources.freshness.has_synced() {
                        let asked_at = Instant::now();
                        self.reply(question);
                        quiet_until = Instant::now() + (asked_at.elapsed() * QUIET).min(MAX_QUIET);
                    }
                }
                Ok(()) = sources.policy.changed() => {
                    self.engine.set_policy(sources.policy.borrow().clone(), self.clock.now());
                    // The keys of the annotations spell the windows.
                    sources.relist_nodes.notify_one();
                }
                _ = ticker.tick() => self.tick(&sources, is_working),
                () = pause(due_in) => {}
            }
        }
        if let Some(reviewer) = self.reviewer.take().filter(|_| sources.freshness.has_synced()) {
            reviewer.finish(&self.engine, self.clock.now());
        }
        let drain = async {
            while let Some(completed) = self.dispatcher.completed().await {
                self.take_completed(completed);
            }
        };
        let _ = tokio::time::timeout(DRAIN, drain).await;
    }

    /// Gives the trial a turn if nothing else waits. Returns how soon it wants the next.
    fn review(&mut self, is_idle: bool) -> Option<Duration> {
        let reviewer = self.reviewer.as_mut()?;
        if is_idle {
            reviewer.work(&mut self.engine, self.clock.now());
        }
        Some(reviewer.due_in())
    }

    fn send_due(&mut self) {
        for kind in CallKind::ALL {
            while let Some(pod) = self.dispatcher.take(kind) {
                self.step(Event::MayCall(kind, pod));
            }
        }
    }

    /// How soon there may be a pod to decide for, if nothing happens before.
    fn due_in(&self, has_just_decided: bool) -> Option<Duration> {
        self.dispatcher.pause().or_else(|| {
            let due_in = self.engine.due_at()?.since(self.clock.now());
            // A pod that is due and was not taken waits for extenders or a slot. A stall frees a slot unannounced.
            let is_busy = self.dispatcher.are_binds_under_way() || self.consulting.is_open();
            Some(if due_in.is_zero() && !has_just_decided && is_busy { STALLED_AFTER / 10 } else { due_in })
        })
    }

    fn take_completed(&mut self, completed: Completed) {
        match completed {
            Completed::ForPod(event, took) => {
                if let Event::Answered(answer) = &event {
                    self.write_health.observe(&answer.reply);
                    if let Reply::Bind(attempt, result) = &answer.reply {
                        self.recorders.metrics.stage(attempt.record.scheduler, "Bind", result.is_ok(), took);
                    }
                }
                self.step(event);
            }
            Completed::Moves(results) => self.take_moves(results),
        }
    }

    fn tick(&mut self, sources: &Sources, is_working: bool) {
        self.engine.advance(self.clock.now());
        if !self.leader.holds() {
            self.write_health.reset();
        }
        self.step(Event::Tick);
        if let Some(reviewer) = &mut self.reviewer {
            reviewer.hand_in(self.clock.now());
        }
        if self.foreign.is_empty() {
            self.foreign.shrink_to_fit();
        }
        let policy = sources.policy.borrow();
        if is_working && !self.in_shadow {
            self.make_moves(&policy);
        }
        if !policy.rebalancing.enabled || self.in_shadow {
            self.report_idle(&sources.rebalancing_check, "off");
        } else if is_working {
            self.report_incurable(&sources.rebalancing_check);
        } else {
            self.report_idle(&sources.rebalancing_check, "left to the leader");
        }
        self.ticks_to_summary = self.ticks_to_summary.checked_sub(1).unwrap_or_else(|| {
            let load = self.engine.load_summary();
            let ticks = load.per_node.len() / SUMMARISED;
            if is_working && !self.in_shadow {
                self.recorders.tell_of_hot_nodes(&self.engine, &load.per_node, self.clock.now());
            }
            self.recorders.metrics.load.set(load);
            ticks
        });
        self.recorders.metrics.set_queue(&self.engine.queue_summary(), self.gated.len());
        self.report_rules(&sources.rules_check);
        self.report_devices(&sources.devices_check);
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
