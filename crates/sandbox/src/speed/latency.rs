//! One pod at a time, from before its creation until a watch shows it bound.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::StreamExt;
use serde_json::json;

use super::fleet::{self, Contender, LoadData, NODES};
use super::{feed, median, meter, millis, quantile};
use crate::objects::{With, container};
use crate::{Cluster, Sandbox, until_within};

const PODS: usize = 1000;
const PARKED: usize = 10_000;
/// The first pods wait for the scheduler's start, and are not counted.
const WARM_UP: usize = 20;

async fn store() -> Result<Sandbox> {
    let cluster = Cluster::start().await?;
    fleet::create(&cluster, (0..NODES).map(fleet::plain_node)).await?;
    Ok(cluster.into_store())
}

/// The median and the 99th percentile, in milliseconds.
async fn one_at_a_time(cluster: &Cluster, pods: Range<usize>) -> Result<[f64; 2]> {
    let (mut bindings, mut times) = (fleet::bindings(cluster).await?, Vec::new());
    for index in pods {
        let started = Instant::now();
        cluster.create(&fleet::plain_pod(index)).await?;
        tokio::time::timeout(Duration::from_mins(1), bindings.next())
            .await?
            .context("the watch has ended")??;
        times.push(millis(started.elapsed()));
    }
    Ok([0.5, 0.99].map(|share| quantile(times[WARM_UP..].iter().copied(), share)))
}

/// Prints the medians of so many runs of each scheduler.
pub async fn compare(runs: usize) -> Result<()> {
    let (store, mut figures) = (store().await?, [Vec::new(), Vec::new()]);
    for _ in 0..runs {
        for (is_ours, figures) in [true, false].into_iter().zip(&mut figures) {
            let cluster = Cluster::start_from(&store).await?;
            let _running = if is_ours {
                Contender::plimsoll(&cluster, NODES).await?
            } else {
                Contender::peer(&cluster)?
            };
            figures.push(one_at_a_time(&cluster, 0..WARM_UP + PODS).await?);
        }
    }
    for (index, name) in ["p50", "p99"].into_iter().enumerate() {
        let [ours, theirs] = figures.each_ref().map(|runs| median(runs.iter().map(|it| it[index])));
        println!("{name}: Plimsoll {ours:.1} ms, kube-scheduler {theirs:.1} ms, ratio {:.2}", ours / theirs);
    }
    Ok(())
}

/// Prints the scheduler's CPU, and the latency of new pods, without and with 10,000 parked pods, as the
/// medians of so many runs.
pub async fn parked(runs: usize) -> Result<()> {
    let (store, mut figures) = (store().await?, Vec::new());
    for _ in 0..runs {
        figures.push(without_and_with_parked(&store).await?);
    }
    for (index, name) in ["% of a core", "p50 in ms", "p99 in ms"].into_iter().enumerate() {
        let [without, with] = [0, 1].map(|phase| median(figures.iter().map(|run| run[phase][index])));
        println!("{name}: {without:.1} without, {with:.1} with, ratio {:.2}", with / without);
    }
    Ok(())
}

/// The percentage of a core at rest, and the median and 99th percentile of the latency, while every node's load
/// changes every 2 s. Half of the parked pods are too large, and half are held for a pool that is hot.
async fn without_and_with_parked(store: &Sandbox) -> Result<[[f64; 3]; 2]> {
    let cluster = Cluster::start_from(store).await?;
    let cpu = |index| if index % 2 == 0 { 0.8 } else { feed::varied(index) };
    let load = LoadData::start(&cluster.sandbox, NODES, Duration::from_secs(2), cpu).await?;
    let mut scheduler =
        load.scheduler(&cluster, &["--policy", &cluster.sandbox.write("policy.yaml", "relaxAfter: 1h")?])?;
    scheduler.ready().await?;
    let measure = async |parked: usize| {
        let (cores, ()) =
            meter::cores(scheduler.process.id(), tokio::time::sleep(Duration::from_secs(15))).await?;
        let [p50, p99] = one_at_a_time(&cluster, 2 * parked..2 * parked + WARM_UP + PODS).await?;
        let percent = 100.0 * cores;
        println!(
            "{parked} parked: {percent:.1}% of a core; new pods take {p50:.1} ms, and {p99:.1} ms at p99"
        );
        anyhow::Ok([percent, p50, p99])
    };
    let without = measure(0).await?;

    let pods = (PARKED..2 * PARKED).map(|index| {
        let large = json!({"containers": [container(json!({"cpu": "9"}))]});
        fleet::plain_pod(index).spec(if index % 2 == 0 {
            large
        } else {
            json!({"nodeSelector": {"half": "0"}})
        })
    });
    fleet::create(&cluster, pods).await?;
    until_within(Duration::from_mins(5), async || {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let parked =
            scheduler.metric("scheduler_pending_pods", &[("queue", "unschedulable")]).await? as usize;
        let last = cluster.get(&fleet::plain_pod(2 * PARKED - 1)).await?;
        let events = scheduler.metric("plimsoll_scheduler_events_total", &[]).await? as usize;
        (parked == PARKED && events >= PARKED + PODS && last["status"]["conditions"].is_array())
            .then_some(())
            .context("not all are parked")
    })
    .await?;
    Ok([without, measure(PARKED).await?])
}
