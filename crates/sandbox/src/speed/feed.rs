//! Samples of all eight signals for thousands of nodes, as their collectors would send them.

use std::time::{Duration, Instant};

use anyhow::Result;
use plimsoll_load::{Fraction, Sample, Signal, Source};
use plimsoll_protos::v1;
use plimsoll_runtime::bus::SAMPLES;
use plimsoll_runtime::{now, ticker};
use prost::Message;
use tokio_util::task::AbortOnDropHandle;

use crate::Nats;

/// Starts to send a sample of each node every `interval`, spread over it. `cpu` is each node's mean, by its index.
pub(super) async fn start(
    nats: &Nats,
    nodes: usize,
    interval: Duration,
    cpu: fn(usize) -> f64,
) -> Result<AbortOnDropHandle<()>> {
    let (bus, started) = (nats.bus().await?, Instant::now());
    let (mut ticker, mut rng, mut sent) = (ticker(Duration::from_millis(10)), fastrand::Rng::with_seed(1), 0);
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            ticker.tick().await;
            let due = (started.elapsed().div_duration_f64(interval) * nodes as f64) as usize;
            for index in (std::mem::replace(&mut sent, due)..due).map(|count| count % nodes) {
                let values = Signal::ALL.into_iter().filter_map(|signal| {
                    let mean = if signal == Signal::Cpu { cpu(index) } else { 0.2 };
                    Some((signal, Fraction::new(mean + 0.1 * (rng.f64() - 0.5)).ok()?))
                });
                let sample = Sample {
                    node: node_name(index),
                    source: Source::Host,
                    at: now(),
                    period: interval,
                    values: values.collect(),
                };
                let (subject, payload) =
                    (SAMPLES.sharded_subject(&sample.node), v1::Sample::new(&sample, now()).encode_to_vec());
                // A sample that is lost shows in the benchmark's count.
                let _ = bus.announce(subject, payload.into(), None).await;
            }
        }
    })))
}

/// From 10% to 50%.
pub(super) fn varied(index: usize) -> f64 {
    0.1 + 0.4 * (index * 37 % 100) as f64 / 100.0
}

pub(super) fn node_name(index: usize) -> String {
    format!("node-{index:05}")
}
