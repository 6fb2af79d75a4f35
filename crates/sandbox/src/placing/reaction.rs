//! How long this machine goes on receiving pods once its CPU is full, with default settings.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use plimsoll_load::Signal;
use plimsoll_runtime::{now, ticker};
use serde_json::json;

use super::Pipeline;
use crate::objects::{With, node, pod};
use crate::{Cluster, StandIns, until, until_within};

/// Long enough that the average stays under its limit, and only `now` can react.
const HISTORY: Duration = Duration::from_mins(1);

/// The time from the start of a burner on every core to the first pod that goes elsewhere, although all prefer
/// this machine.
pub async fn run() -> Result<Duration> {
    let cluster = Cluster::start().await?;
    let (mut stand_ins, mut pipeline) = (StandIns::start(&cluster)?, Pipeline::start(&cluster, "").await?);
    stand_ins.add(&cluster, node("other"), 0.1).await?;
    cluster.create(&node("real")).await?;
    let port = format!("--exporter-port={}", stand_ins.exporter_port);
    pipeline.collect(&cluster, &["--source=host,node-exporter", "--node-name=real", &port]).await?;
    let settled_at = now() + HISTORY;
    until_within(2 * HISTORY, async || {
        let load = pipeline.aggregator.load("real").await?;
        let is_idle = load.signals[Signal::Cpu].and_then(|it| it.now).is_some_and(|now| now.get() < 0.3);
        ensure!(load.sampled_at >= settled_at && is_idle, "this machine is not idle: {load:?}");
        Ok(())
    })
    .await?;

    let started = Instant::now();
    let _burners = cluster.sandbox.burn_cpus()?;
    let here = json!({"weight": 1, "preference": {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["real"]}]}});
    let affinity =
        json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [here]}}});
    let (mut ticker, mut pods) = (ticker(Duration::from_millis(250)), 0);
    until(async || {
        ticker.tick().await;
        pods += 1;
        let chosen = cluster.place(&pod(&format!("web-{pods}"), "1m").spec(affinity.clone())).await?;
        ensure!(chosen == "other", "pods still go to this machine");
        Ok(started.elapsed())
    })
    .await
}
