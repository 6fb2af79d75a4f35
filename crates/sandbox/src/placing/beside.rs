//! How often Plimsoll and kube-scheduler take the same room, when each gets a burst at the same moment.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, ListParams};
use serde_json::json;

use super::SCHEDULERS;
use crate::objects::{With, node, pod};
use crate::{Cluster, Service, User, until};

const NODES: usize = 20;
/// How many pods of one core a node takes.
const SLOTS: usize = 8;

/// The sums over some bursts.
#[derive(Debug, Default)]
pub struct Tally {
    /// The pods that were bound.
    pub bound: usize,
    /// Those that were too many for their node, and that a kubelet would fail.
    pub failed: usize,
    /// The same, by the scheduler's own metric.
    pub exported: usize,
    /// The time until every pod had its answer.
    pub took: Duration,
}

/// Each burst asks for `demand` of the empty cluster, half of it from each scheduler.
pub async fn run(policy: &str, demand: f64, bursts: usize) -> Result<Tally> {
    let cluster = Cluster::start().await?;
    cluster.create_all((0..NODES).map(|index| node(&format!("node-{index}")))).await?;
    let args = [
        "--kubeconfig",
        &cluster.kubeconfig(User::Admin),
        "--policy",
        &cluster.sandbox.write("policy.yaml", policy)?,
    ];
    let (_peer, scheduler) = (
        cluster.kube_scheduler(User::Admin, &[])?,
        Service::start(&cluster.sandbox, "scheduler", &args).await?,
    );
    let (pods, mut tally) = (Api::<Pod>::default_namespaced(cluster.client()), Tally::default());
    let of =
        |index: usize, name: String| pod(&name, "1").spec(json!({"schedulerName": SCHEDULERS[index % 2]}));
    for burst in 0..bursts {
        // Both have seen the last burst go once they have placed a later pod.
        for index in 0..2 {
            cluster.place(&of(index, format!("probe-{burst}-{index}"))).await?;
        }
        let (started, count) = (Instant::now(), (demand * (NODES * SLOTS) as f64) as usize);
        let creations = stream::iter(2..count)
            .map(async |index| cluster.create(&of(index, format!("web-{burst}-{index}"))).await.map(drop));
        creations.buffer_unordered(16).try_collect::<()>().await?;
        let nodes = until(async || {
            let pods = cluster.pods().await?;
            ensure!(
                pods.iter().all(|it| it.status.iter().any(|it| it.conditions.is_some())),
                "a pod has had no answer"
            );
            Ok(pods.into_iter().filter_map(|it| it.spec?.node_name))
        });
        let mut counts = HashMap::<_, usize>::new();
        nodes.await?.for_each(|node| *counts.entry(node).or_default() += 1);
        tally.took += started.elapsed();
        tally.bound += counts.values().sum::<usize>();
        tally.failed += counts.values().map(|count| count.saturating_sub(SLOTS)).sum::<usize>();
        // Those that wait go first, or they would take the room of the others.
        for fields in ["spec.nodeName=", ""] {
            pods.delete_collection(
                &DeleteParams::default().grace_period(0),
                &ListParams::default().fields(fields),
            )
            .await?;
        }
    }
    tally.exported = scheduler.metric("plimsoll_scheduler_collisions_total", &[]).await? as usize;
    Ok(tally)
}
