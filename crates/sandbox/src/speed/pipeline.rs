//! The way from a sample to a scheduler, and to the Nodes.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use plimsoll_load::{Policy, Time};
use plimsoll_protos::v1::load_service_client::LoadServiceClient;
use plimsoll_protos::{time, v1};
use plimsoll_runtime::now;

use super::fleet::{self, LoadData, NODES};
use super::{feed, meter, millis, quantile};
use crate::{Cluster, Sandbox, Service, User};

/// It spans a round of checkpoints.
const MEASURED: Duration = Duration::from_mins(1);
const HOST_INTERVAL: Duration = Duration::from_secs(2);

/// Reads the stream that a scheduler reads, until `is_enough` says so of a node and the time of its sample.
async fn follow(aggregator: &Service, mut is_enough: impl FnMut(String, Time) -> bool) -> Result<()> {
    let mut client = LoadServiceClient::new(aggregator.channel().await?);
    let mut stream = client.watch_load(v1::WatchLoadRequest {}).await?.into_inner();
    loop {
        for load in
            tokio::time::timeout(MEASURED, stream.message()).await??.context("the stream has ended")?.loads
        {
            if is_enough(load.node, time(load.sampled_at, "sampled_at")?) {
                return Ok(());
            }
        }
    }
}

async fn measure(load: &mut LoadData, nodes: usize, interval: Duration) -> Result<()> {
    let (since, mut ages, process) = (now(), Vec::new(), load.aggregator.process.id());
    let read = follow(&load.aggregator, |_, sampled_at| {
        ages.extend((sampled_at > since).then(|| millis(now().since(sampled_at))));
        sampled_at > since + MEASURED
    });
    let (cores, read) = meter::cores(process, read).await?;
    read?;
    let (sent, [p50, p99]) = (
        nodes as f64 * MEASURED.div_duration_f64(interval),
        [0.5, 0.99].map(|it| quantile(ages.iter().copied(), it)),
    );
    println!(
        "{nodes} nodes every {interval:?}: {} of {sent:.0} samples came, in {p50:.0} ms, and {p99:.0} ms at p99",
        ages.len()
    );
    println!(
        "The aggregator used {:.0}% of a core, and {:.0} MiB at most",
        100.0 * cores,
        meter::peak_memory(process)?
    );

    let (started, since, mut fresh) = (Instant::now(), now(), HashSet::new());
    load.aggregator.restart().await?;
    let ready = started.elapsed();
    follow(&load.aggregator, |node, sampled_at| {
        sampled_at > since && fresh.insert(node) && fresh.len() == nodes
    })
    .await?;
    let peak = meter::peak_memory(load.aggregator.process.id())?;
    println!(
        "Killed, it was ready after {ready:.1?}, and had new load for every node after {:.1?} ({peak:.0} MiB)",
        started.elapsed()
    );
    Ok(())
}

/// 5,000 nodes at the host collector's interval, with an annotator.
pub async fn run() -> Result<()> {
    let cluster = Cluster::start().await?;
    fleet::create(&cluster, (0..NODES).map(fleet::plain_node)).await?;
    let mut load = LoadData::start(&cluster.sandbox, NODES, HOST_INTERVAL, feed::varied).await?;
    let args = ["--nats-url", &load.nats.url, "--kubeconfig", &cluster.kubeconfig(User::Annotator)];
    let (started, annotator) = (Instant::now(), Service::start(&cluster.sandbox, "annotator", &args).await?);
    measure(&mut load, NODES, HOST_INTERVAL).await?;
    let rate =
        annotator.metric("plimsoll_annotator_writes_total", &[]).await? / started.elapsed().as_secs_f64();
    println!(
        "The annotator wrote {rate:.1} Nodes a second, of a budget of {}",
        Policy::default().annotations.max_per_second
    );
    Ok(())
}

/// Ten times the nodes, at a tenth of the rate each.
pub async fn large() -> Result<()> {
    let (nodes, interval, sandbox) = (10 * NODES, 10 * HOST_INTERVAL, Sandbox::new()?);
    measure(&mut LoadData::start(&sandbox, nodes, interval, feed::varied).await?, nodes, interval).await
}
