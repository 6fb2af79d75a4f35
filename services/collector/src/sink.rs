//! Where every source's readings go: checked, counted, and queued for the bus.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use plimsoll_load::{Fraction, PerSignal, Sample, Source, Time};
use plimsoll_protos::v1;
use plimsoll_runtime::bus::{Letter, Outbox, SAMPLES, Stream};
use plimsoll_runtime::metrics::{Counter, Labelled, Registry, register};
use plimsoll_runtime::now;
use plimsoll_runtime::telemetry::TraceParent;
use prost::Message;
use tracing::Span;

use crate::gaps::{Gap, Gaps};
use crate::snapshot::Measurement;

pub(crate) struct Outgoing {
    sample: Sample,
    watts: Option<f64>,
    machine: String,
}

impl Letter for Outgoing {
    const STREAM: Stream = SAMPLES;

    fn subject(&self) -> String {
        SAMPLES.sharded_subject(&self.sample.node)
    }

    fn encode(&self) -> Vec<u8> {
        let sample = v1::Sample { watts: self.watts, ..v1::Sample::new(&self.sample, now()) };
        let machine = v1::Machines::new([(self.sample.source, self.machine.as_str())]);
        [sample.encode_to_vec(), machine.encode_to_vec()].concat()
    }
}

#[derive(Clone)]
pub(crate) struct Metrics {
    dropped: Labelled<Counter, 2>,
    failures: Labelled<Counter>,
    pub(crate) gaps: Arc<Gaps>,
}

impl Metrics {
    pub(crate) fn new(registry: &mut Registry) -> Self {
        Self {
            gaps: Arc::new(Gaps::new()),
            dropped: register(
                registry,
                "plimsoll_collector_readings_dropped",
                "Readings that were malformed or out of range, or whose counter was reset",
            ),
            failures: register(
                registry,
                "plimsoll_collector_failures",
                "Reads, scrapes and queries that failed",
            ),
        }
    }
}

/// One source's way to the bus.
pub(crate) struct Sink {
    source: Source,
    outbox: Arc<Outbox<Outgoing>>,
    metrics: Metrics,
    trace_interval: Duration,
    /// When each node was last traced, and when the nodes that have gone were last dropped.
    traced: Mutex<(HashMap<String, Instant>, Instant)>,
}

impl Sink {
    pub(crate) fn new(
        source: Source,
        trace_interval: Duration,
        outbox: Arc<Outbox<Outgoing>>,
        metrics: Metrics,
    ) -> Self {
        Self { source, outbox, metrics, trace_interval, traced: Mutex::new((HashMap::new(), Instant::now())) }
    }

    pub(crate) fn count_failure(&self) {
        self.metrics.failures.get_or_create(&[("source", self.source.name())]).inc();
    }

    /// Publishes those of the readings that are sound. `machine` tells this boot of this machine from others, if
    /// it is not empty.
    pub(crate) fn publish(&self, node: &str, machine: &str, at: Time, measurement: &Measurement) {
        let Measurement { period, readings, watts } = *measurement;
        let values = PerSignal::from_fn(|signal| {
            let value = Fraction::measured(readings[signal]?).ok();
            if value.is_none() {
                let labels = [("source", self.source.name()), ("signal", signal.name())];
                self.metrics.dropped.get_or_create(&labels).inc();
            }
            value
        });
        let gap = |signal| if readings[signal].is_some() { Gap::Faulty } else { Gap::Absent };
        let gaps = PerSignal::from_fn(|signal| values[signal].is_none().then(|| gap(signal)));
        self.metrics.gaps.note(self.source, node, gaps);
        if !values.is_empty() {
            let period = period.clamp(Duration::from_millis(1), Sample::MAX_PERIOD);
            let sample = Sample { node: node.to_owned(), source: self.source, at, period, values };
            self.outbox
                .push(Outgoing { sample, watts, machine: machine.into() }, TraceParent::of(&self.span(node)));
        }
    }

    fn span(&self, node: &str) -> Span {
        let (traced, swept_at) = &mut *self.traced.lock();
        if swept_at.elapsed() >= self.trace_interval {
            *swept_at = Instant::now();
            traced.retain(|_, at| at.elapsed() < self.trace_interval);
        }
        if traced.get(node).is_some_and(|at| at.elapsed() < self.trace_interval) {
            return Span::none();
        }
        traced.insert(node.to_owned(), Instant::now());
        tracing::info_span!("collect", node, source = self.source.name())
    }
}
