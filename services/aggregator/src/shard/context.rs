use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_load::Policy;
use plimsoll_load::forecast::Forecaster;
use plimsoll_protos::v1;
use plimsoll_runtime::bus::Bus;
use plimsoll_runtime::metrics::{Counter, Gauge, Labelled, Registry, register};
use prometheus_client::metrics::family::Family;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::cache::{Profiled, WatchCache};
use crate::clocks::Clocks;

/// What every shard's task shares.
pub(crate) struct Context {
    pub(crate) bus: Bus,
    pub(crate) identity: String,
    pub(crate) policy: watch::Receiver<Policy>,
    pub(crate) checkpoint_interval: Duration,
    pub(crate) clocks: Clocks,
    /// The last that was seen of every profile, with its times on our own clock.
    pub(crate) profiles: Arc<WatchCache<Profiled>>,
    /// The same of every history.
    pub(crate) histories: Arc<WatchCache<v1::History>>,
    /// It learns from all the shards that this replica owns.
    pub(crate) forecaster: Mutex<Forecaster>,
    pub(crate) metrics: Metrics,
    pub(crate) shutdown: CancellationToken,
}

/// Millicores or bytes, by signal and method.
type Amounts = Family<[(&'static str, &'static str); 2], Counter<f64, AtomicU64>>;

pub(crate) struct Metrics {
    pub(super) shards: Gauge,
    pub(super) nodes: Gauge,
    pub(super) samples: Labelled<Counter>,
    pub(super) checkpoints: Counter,
    pub(super) workloads: Gauge,
    pub(super) usage: Labelled<Counter>,
    pub(super) dropped_readings: Labelled<Counter>,
    pub(super) forecast_error: Amounts,
    pub(super) forecast_use: Amounts,
}

impl Metrics {
    pub(crate) fn new(registry: &mut Registry) -> Self {
        Self {
            shards: register(registry, "plimsoll_aggregator_shards", "Shards that this replica owns"),
            nodes: register(registry, "plimsoll_aggregator_nodes", "Nodes whose windows this replica keeps"),
            samples: register(
                registry,
                "plimsoll_aggregator_samples",
                "Samples read, by what became of them",
            ),
            checkpoints: register(registry, "plimsoll_aggregator_checkpoints", "Nodes' windows stored"),
            workloads: register(
                registry,
                "plimsoll_aggregator_workloads",
                "Workloads whose profiles this replica keeps",
            ),
            usage: register(
                registry,
                "plimsoll_aggregator_usage",
                "Messages of pods' readings, by what became of them",
            ),
            dropped_readings: register(
                registry,
                "plimsoll_aggregator_readings_dropped",
                "Readings of pods and of containers that have entered no profile",
            ),
            forecast_error: register(
                registry,
                "plimsoll_aggregator_forecast_error",
                "By how many millicores or bytes the prediction of a workload's next hour has missed, summed",
            ),
            forecast_use: register(
                registry,
                "plimsoll_aggregator_forecast_use",
                "The same sum of what was used",
            ),
        }
    }
}
