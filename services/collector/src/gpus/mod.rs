//! The load of GPUs, from the series of dcgm-exporter.

pub(crate) mod direct;
mod series;

use std::sync::Arc;
use std::time::Duration;

use plimsoll_protos::v1;
use plimsoll_runtime::bus::{Letter, Outbox, SAMPLES, Stream};
use prost::Message;
pub(crate) use series::{Gpus, Metric};

pub(crate) struct GpuLetter(v1::GpuSample);

impl Letter for GpuLetter {
    const STREAM: Stream = SAMPLES;

    fn subject(&self) -> String {
        SAMPLES.gpus(Some(&self.0.node))
    }

    fn encode(&self) -> Vec<u8> {
        self.0.encode_to_vec()
    }
}

/// The way to the bus for GPUs that are read once in each `period`.
#[derive(Clone)]
pub(crate) struct GpuSink {
    pub(crate) outbox: Arc<Outbox<GpuLetter>>,
    pub(crate) period: Duration,
}

impl GpuSink {
    /// Returns how many of them have a figure.
    pub(crate) fn publish(&self, gpus: Gpus) -> usize {
        let period = self.period.min(plimsoll_load::Sample::MAX_PERIOD);
        gpus.into_samples(period).map(|sample| self.outbox.push(GpuLetter(sample), None)).count()
    }
}
