//! A made-up past, which is published as collectors would have done.

use std::f64::consts::TAU;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use plimsoll_load::estimate::Usage;
use plimsoll_load::forecast::{Band, Hour, WEEK};
use plimsoll_load::profile::Reading;
use plimsoll_load::{Fraction, Sample, Signal, Source, Time};
use plimsoll_protos::{timestamp, v1};
use plimsoll_runtime::bus::USAGE;
use plimsoll_runtime::now;
use prost::Message;

use super::shop::App;
use crate::samples::publish;
use crate::{Nats, Objects, Sandbox, Service, StandIn, until};

const STEP: Duration = Duration::from_mins(5);
const STEPS: u32 = 24 * 12;
/// How far the CPU swings around its mean.
const DEPTH: f64 = 0.4;

/// A daily rhythm, as a multiple of the present. It will be at its height in two hours.
fn rhythm(at: Time, depth: f64) -> f64 {
    let wave = |hours: f64| 1.0 + depth * (TAU * (hours - 2.0) / 24.0).cos();
    wave((at.millis() - now().millis()) as f64 / 3.6e6) / wave(0.0)
}

/// Leaves a checkpoint for each stand-in, with a day that ends at its present load.
///
/// A checkpoint in the middle of that day would take the node for long silent, and forget it. So the day is read in one
/// go, by an aggregator that stores it only as it stops.
pub(super) async fn of_nodes(
    nats: &Nats,
    sandbox: &Sandbox,
    policy_file: &str,
    nodes: &[StandIn],
) -> Result<()> {
    publish_day(nats, nodes).await?;
    let args = ["--nats-url", &nats.url, "--policy", policy_file, "--checkpoint-interval=5m"];
    let reader = Service::start(sandbox, "aggregator", &args).await?;
    for node in nodes {
        until(async || reader.load(&node.name).await).await?;
    }
    reader.end().await
}

async fn publish_day(nats: &Nats, nodes: &[StandIn]) -> Result<()> {
    let (bus, mut rng, end) = (nats.bus().await?, fastrand::Rng::with_seed(1), now());
    for node in nodes {
        let samples = (0..STEPS).rev().map(|steps_ago| {
            let (at, load, noise) =
                (end - STEP * steps_ago, node.load(), if steps_ago == 0 { 0.0 } else { rng.f64() - 0.5 });
            let values = [
                (Signal::Cpu, load.cpu * rhythm(at, DEPTH) * (1.0 + 0.15 * noise)),
                (Signal::Memory, load.memory * rhythm(at, 0.02)),
            ];
            let values =
                values.into_iter().filter_map(|(signal, value)| Some((signal, Fraction::new(value).ok()?)));
            Sample {
                node: node.name.clone(),
                source: Source::NodeExporter,
                at,
                period: STEP,
                values: values.collect(),
            }
        });
        publish(&bus, samples.map(|sample| v1::Sample::new(&sample, now()))).await?;
    }
    Ok(())
}

/// A week of a Deployment, up to the pods that it has now.
pub(super) async fn of_app(nats: &Nats, cluster: &Objects, app: App) -> Result<()> {
    let (workload, present, all) = (app.workload(), app.usage(), ListParams::default());
    let revision = until(async || {
        let sets = Api::<ReplicaSet>::namespaced(cluster.client(), &workload.namespace).list(&all).await?;
        sets.iter()
            .find_map(|set| set.labels().get("pod-template-hash").cloned())
            .context("it has no revision")
    });
    let revision = revision.await?;
    let pods = Api::<Pod>::namespaced(cluster.client(), &workload.namespace).list(&all).await?;
    let reading = |uid, at| Reading {
        uid,
        revision: revision.clone(),
        at,
        period: Duration::from_secs(1),
        usage: Usage { cpu: present.cpu * rhythm(at, DEPTH), memory: present.memory },
        ..Reading::default()
    };
    let past =
        (1..=WEEK as u64).rev().map(|hours| reading(hours.to_string(), now() - Duration::from_hours(hours)));
    let readings: Vec<_> =
        past.chain(pods.iter().filter_map(|pod| Some(reading(pod.uid()?, now())))).collect();

    let mut for_sizes = v1::ContainerUsage::default();
    for_sizes.pods =
        readings.iter().map(|it| v1::PodContainers::new(&it.uid, &[("main".into(), it.usage)])).collect();
    let bands = |it: &Reading| {
        Some([it.usage.cpu, it.usage.memory].map(|mean| Band::new(mean as f32, 0.05 * mean as f32)))
    };
    let mut for_forecasts = v1::PastUsage::default();
    for_forecasts.hours =
        Some(v1::Hours::new(Hour::of(now()), &readings[..WEEK].iter().map(bands).collect::<Vec<_>>()));

    let (bus, subject) = (nats.bus().await?, USAGE.sharded_subject(&workload.to_string()));
    for (readings, rest) in [(&readings[..], for_sizes.encode_to_vec()), (&[], for_forecasts.encode_to_vec())]
    {
        let pods = readings.iter().map(Into::into).collect();
        let usage = v1::Usage { workload: Some((&workload).into()), pods, sent_at: Some(timestamp(now())) };
        let payload = [usage.encode_to_vec(), rest].concat();
        until(async || {
            bus.publish(USAGE, subject.clone(), payload.clone().into(), None).await?.stored().await
        })
        .await?;
    }
    Ok(())
}
