//! How long a rolling update and a drain take on a pool that is over its CPU limit throughout.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::api::EvictParams;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::Pipeline;
use crate::objects::{With, controller, node, pod};
use crate::{Cluster, StandIns, User, until};

const NODES: usize = 6;
const REPLICAS: usize = 60;
/// With ten pods of 200m, a node is at 70%.
const BASE: f64 = 0.45;

/// The times of a rolling update, two pods at a time, and of a node's drain, under the scheduler of this name.
pub async fn run(scheduler: &str) -> Result<[Duration; 2]> {
    let cluster = Cluster::start_with_controllers().await?;
    let mut stand_ins = StandIns::start(&cluster)?;
    for index in 0..NODES {
        stand_ins.add(&cluster, node(&format!("node-{index}")), BASE).await?;
    }
    // Both run in either case, so that neither has more of the machine.
    let (mut pipeline, _peer) =
        (Pipeline::start(&cluster, "").await?, cluster.kube_scheduler(User::Admin, &[])?);
    let strategy = json!({"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}});
    let web = controller("Deployment", &pod("web", "200m").spec(json!({"schedulerName": scheduler})))
        .spec(json!({"replicas": REPLICAS, "strategy": strategy}));
    cluster.create(&web).await?;
    is_complete(&cluster, &web, 1).await?;
    // Measuring begins now, so that the windows hold nothing but 70%.
    let port = format!("--exporter-port={}", stand_ins.exporter_port);
    pipeline.collect(&cluster, &["--source=node-exporter", &port]).await?;
    let is_all = |over| over as usize == NODES;
    pipeline.scheduler.metric_reaches("plimsoll_scheduler_nodes_over_limit", &[], is_all).await?;

    let started = Instant::now();
    cluster
        .patch(&web, json!({"spec": {"template": {"metadata": {"annotations": {"revision": "2"}}}}}))
        .await?;
    is_complete(&cluster, &web, 2).await?;
    let update = started.elapsed();

    let is_drained =
        |pod: &Pod| pod.spec.as_ref().is_some_and(|it| it.node_name.as_deref() == Some("node-0"));
    all_run(&cluster, |_| true).await?;
    let (started, api) = (Instant::now(), Api::<Pod>::default_namespaced(cluster.client()));
    cluster.patch(&node("node-0"), json!({"spec": {"unschedulable": true}})).await?;
    let evict = async |pod: Pod| api.evict(&pod.name_any(), &EvictParams::default()).await;
    try_join_all(cluster.pods().await?.into_iter().filter(is_drained).map(evict)).await?;
    all_run(&cluster, |pod| !is_drained(pod)).await?;
    Ok([update, started.elapsed()])
}

async fn is_complete(cluster: &Cluster, deployment: &Value, generation: i64) -> Result<()> {
    until(async || {
        let status = cluster.get(deployment).await?["status"].take();
        let has_all =
            ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|it| status[it] == REPLICAS);
        ensure!(has_all && status["observedGeneration"] == generation, "{status}");
        Ok(())
    })
    .await
}

/// Waits until exactly the replicas run, among the pods that pass `test`.
async fn all_run(cluster: &Cluster, test: impl Fn(&Pod) -> bool) -> Result<()> {
    until(async || {
        let pods = cluster.pods().await?;
        let runs = |pod: &&Pod| pod.status.as_ref().is_some_and(|it| it.phase.as_deref() == Some("Running"));
        let running = pods.iter().filter(runs).filter(|pod| test(pod)).count();
        ensure!(running == REPLICAS, "{running} pods run");
        Ok(())
    })
    .await
}
