//! Made-up samples, for history that would take an hour to collect.

use std::time::Duration;

use anyhow::Result;
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::{Reading, Workload};
use plimsoll_load::{Fraction, Sample, Signal, Source};
use plimsoll_protos::{timestamp, v1};
use plimsoll_runtime::bus::{Bus, SAMPLES, USAGE};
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

/// Publishes that pods of a Deployment's revision have used so much in each container, so many hours ago.
pub async fn publish_use(
    bus: &Bus,
    deployment: &Workload,
    revision: &str,
    hours: &[u64],
    containers: &[(String, Usage)],
) -> Result<()> {
    let reading = |hours: &u64| Reading {
        uid: format!("{hours}"),
        revision: revision.into(),
        at: now() - Duration::from_hours(*hours),
        period: Duration::from_secs(30),
        usage: containers.iter().map(|(_, usage)| *usage).sum(),
        ..Reading::default()
    };
    let readings: Vec<_> = hours.iter().map(reading).collect();
    let pods = readings.iter().map(Into::into).collect();
    let usage = v1::Usage { workload: Some(deployment.into()), pods, sent_at: Some(timestamp(now())) };
    let mut parts = v1::ContainerUsage::default();
    parts.pods = readings.iter().map(|reading| v1::PodContainers::new(&reading.uid, containers)).collect();
    let payload = [usage.encode_to_vec(), parts.encode_to_vec()].concat();
    let subject = USAGE.sharded_subject(&deployment.to_string());
    until(async || bus.publish(USAGE, subject.clone(), payload.clone().into(), None).await?.stored().await)
        .await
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
