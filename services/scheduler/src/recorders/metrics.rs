//! kube-scheduler's metrics, which dashboards already read, and our own about evictions.

use std::time::Duration;

use plimsoll_engine::{QueueSummary, QueuedPod};
use plimsoll_runtime::Clock;
use plimsoll_runtime::metrics::{Counter, Gauge, Labelled, Registry, register};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Metric;

use super::load_metrics::LoadMetrics;
use crate::settings::SchedulerNames;

type Histograms<const N: usize> = Family<[(&'static str, &'static str); N], Histogram>;

/// How an attempt ended.
#[derive(Clone, Copy)]
pub(crate) enum Ending {
    Scheduled,
    Unschedulable,
    Error,
}

impl Ending {
    fn labels(self, profile: &'static str) -> [(&'static str, &'static str); 2] {
        [("profile", profile), ("result", ["scheduled", "unschedulable", "error"][self as usize])]
    }
}

pub(crate) struct Metrics {
    clock: Clock,
    names: SchedulerNames,
    attempts: Labelled<Counter, 2>,
    attempt_duration: Histograms<2>,
    stage_duration: Histograms<3>,
    algorithm_duration: Histogram,
    attempts_per_pod: Histogram,
    pod_duration: Histograms<1>,
    pending: Labelled<Gauge>,
    incoming: Labelled<Counter, 2>,
    unschedulable: Labelled<Gauge, 2>,
    preemptions: Counter,
    victims: Histogram,
    evictions: Labelled<Counter>,
    blocked_by_budget: Gauge,
    moves: Labelled<Counter>,
    pub(crate) incurable: Gauge,
    pub(crate) collisions: Counter,
    pub(crate) load: LoadMetrics,
}

fn doubling(first: f64, buckets: u16) -> Histogram {
    Histogram::new(exponential_buckets(first, 2.0, buckets))
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub(crate) fn new(registry: &mut Registry, names: SchedulerNames, clock: Clock) -> Self {
        let metrics = Self {
            attempts: register(registry, "scheduler_schedule_attempts", "Attempts to schedule pods"),
            attempt_duration: add(
                registry,
                "scheduler_scheduling_attempt_duration_seconds",
                "The time of an attempt, with its binding",
                Family::new_with_constructor(|| doubling(0.001, 15)),
            ),
            stage_duration: add(
                registry,
                "scheduler_framework_extension_point_duration_seconds",
                "The time of each stage of an attempt",
                Family::new_with_constructor(|| doubling(0.0001, 12)),
            ),
            unschedulable: register(
                registry,
                "scheduler_unschedulable_pods",
                "Parked pods, by each filter that rejected them",
            ),
            algorithm_duration: add(
                registry,
                "scheduler_scheduling_algorithm_duration_seconds",
                "The time of a decision",
                doubling(0.001, 15),
            ),
            attempts_per_pod: add(
                registry,
                "scheduler_pod_scheduling_attempts",
                "The attempts that a pod took",
                doubling(1.0, 5),
            ),
            pod_duration: add(
                registry,
                "scheduler_pod_scheduling_sli_duration_seconds",
                "The time from a pod's first attempt to its binding",
                Family::new_with_constructor(|| doubling(0.01, 20)),
            ),
            pending: register(registry, "scheduler_pending_pods", "Pods that wait, by queue"),
            incoming: register(
                registry,
                "scheduler_queue_incoming_pods",
                "Pods that have entered each queue, by event",
            ),
            preemptions: register(
                registry,
                "scheduler_preemption_attempts",
                "Attempts that found no node, and went on to preemption",
            ),
            victims: add(
                registry,
                "scheduler_preemption_victims",
                "The victims of each plan",
                doubling(1.0, 7),
            ),
            evictions: register(registry, "plimsoll_scheduler_evictions", "Evictions of victims, by result"),
            blocked_by_budget: register(
                registry,
                "plimsoll_scheduler_preemptors_blocked_by_budget",
                "Pods that a disruption budget keeps from preempting",
            ),
            moves: register(registry, "plimsoll_scheduler_moves", "Evictions for rebalancing, by result"),
            incurable: register(
                registry,
                "plimsoll_scheduler_incurable_nodes",
                "Nodes that rebalancing cannot cure",
            ),
            collisions: register(
                registry,
                "plimsoll_scheduler_collisions",
                "Pods that another scheduler has bound to room that was taken",
            ),
            load: LoadMetrics::new(registry, clock.clone()),
            clock,
            names,
        };
        // A rate needs its series to exist before the first event.
        for ending in [Ending::Scheduled, Ending::Unschedulable, Ending::Error] {
            for profile in names.iter() {
                metrics.attempts.get_or_create(&ending.labels(profile)).inc_by(0);
            }
        }
        metrics
    }

    pub(crate) fn stage(&self, profile: &'static str, stage: &'static str, succeeded: bool, took: Duration) {
        let status = if succeeded { "Success" } else { "Error" };
        let labels = [("profile", profile), ("extension_point", stage), ("status", status)];
        self.stage_duration.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub(crate) fn planned(&self, victims: usize) {
        if victims > 0 {
            self.victims.observe(victims as f64);
        }
    }

    pub(crate) fn evicted(&self, result: &'static str) {
        self.evictions.get_or_create(&[("result", result)]).inc();
    }

    pub(crate) fn moved(&self, result: &'static str) {
        self.moves.get_or_create(&[("result", result)]).inc();
    }

    pub(crate) fn decided(&self, took: Duration) {
        self.algorithm_duration.observe(took.as_secs_f64());
    }

    pub(crate) fn ended(&self, profile: &'static str, queued: &QueuedPod, ending: Ending, took: Duration) {
        self.attempts.get_or_create(&ending.labels(profile)).inc();
        self.attempt_duration.get_or_create(&ending.labels(profile)).observe(took.as_secs_f64());
        self.preemptions.inc_by(matches!(ending, Ending::Unschedulable).into());
        if matches!(ending, Ending::Scheduled) {
            let labels = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13", "14"];
            let attempts = labels.get(queued.attempt as usize).unwrap_or(&"15+");
            self.attempts_per_pod.observe(queued.attempt.into());
            self.pod_duration
                .get_or_create(&[("attempts", attempts)])
                .observe(self.clock.now().since(queued.first_tried_at).as_secs_f64());
        }
    }

    pub(crate) fn set_queue(&self, queue: &QueueSummary, gated: usize) {
        for (name, pods) in [
            ("active", queue.active),
            ("backoff", queue.backoff),
            ("unschedulable", queue.unschedulable),
            ("gated", gated),
        ] {
            self.pending.get_or_create(&[("queue", name)]).set(pods as i64);
        }
        for (&(queue, event), &total) in &queue.incoming {
            let counter = self.incoming.get_or_create(&[("queue", queue), ("event", event)]);
            counter.inc_by(total - counter.get());
        }
        self.blocked_by_budget.set(queue.blocked_by_budget as i64);
        self.unschedulable.clear();
        for ((profile, filter), &pods) in &queue.rejected_in {
            let labels = [("profile", self.names.of(profile.as_ref())), ("plugin", *filter)];
            self.unschedulable.get_or_create(&labels).set(pods as i64);
        }
    }
}
