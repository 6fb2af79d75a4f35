//! Made-up samples, for history that would take an hour to collect.

use std::time::Duration;

use anyhow::Result;
use plimsoll_load::{Fraction, Sample, Signal, Source};
use plimsoll_protos::v1;
use plimsoll_runtime::bus::{Bus, SAMPLES};
use plimsoll_runtime::now;
use prost::Message;

use crate::until;

/// A sample a minute of steady CPU use, from so many minutes ago until so many.
pub fn steady(node: &str, cpu: f64, from: u64, to: u64) -> Vec<v1::Sample> {
    let sample = |minutes_ago| Sample {
        node: node.into(),
        source: Source::Prometheus,
        at: now() - Duration::from_mins(minutes_ago),
        period: Duration::from_mins(1),
        values: Fraction::new(cpu).map(|cpu| (Signal::Cpu, cpu)).into_iter().collect(),
    };
    (to..from).rev().map(|minutes_ago| v1::Sample::new(&sample(minutes_ago), now())).collect()
}

/// Publishes samples as a collector would.
pub async fn publish(bus: &Bus, samples: impl IntoIterator<Item = v1::Sample>) -> Result<()> {
    for sample in samples {
        let subject = SAMPLES.sharded_subject(&sample.node);
        until(async || {
            bus.publish(SAMPLES, subject.clone(), sample.encode_to_vec().into(), None).await?.stored().await
        })
        .await?;
    }
    Ok(())
}
