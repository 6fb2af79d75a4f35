//! The simulator's four-node scenario, with windows of seconds in place of minutes.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use plimsoll_load::{Signal, balance};
use plimsoll_runtime::now;
use plimsoll_sim::scenario::{Machine, Replica, Scenario};
use serde_json::{Value, json};

use super::Pipeline;
use crate::objects::{USES_CPU, USES_MEMORY, With, container, node, pod};
use crate::{Cluster, StandIn, StandIns, User, until};

const POLICY: &str = "windows: {now: 1s, average: 2s, peak: 2s}";
/// Within this the windows have forgotten the last batch's arrival, and its pods have been measured.
const SETTLING: Duration = Duration::from_secs(3);

/// The workers after one batch.
pub struct Batch {
    /// How many pods each has.
    pub pods: Vec<usize>,
    /// The standard deviation of the nodes' load.
    pub balance: f64,
}

/// Runs one seed on a fresh cluster, under the scheduler of this name.
pub async fn run(scheduler: &str, seed: u64) -> Result<Vec<Batch>> {
    let (scenario, cluster) = (Scenario::four_node(seed, Duration::ZERO), Cluster::start().await?);
    let (mut stand_ins, mut workers) = (StandIns::start(&cluster)?, Vec::new());
    for machine in &scenario.nodes {
        let system = machine.system.usage().of(machine.capacity.usage());
        let stand_in = stand_ins.add(&cluster, as_node(machine), system.cpu).await?;
        stand_in.set_capacity(machine.capacity.usage());
        stand_in.set_memory(system.memory);
        workers.extend((!machine.is_control_plane).then_some(stand_in));
    }
    let (mut pipeline, mut _peer) = (None, None);
    if scheduler == "plimsoll" {
        let pipeline = pipeline.insert(Pipeline::start(&cluster, POLICY).await?);
        for worker in &workers {
            pipeline
                .collect(&cluster, &[&worker.as_local_kubelet()[..], &["--interval=1s".into()]].concat())
                .await?;
        }
        pipeline.is_live(workers.len()).await?;
    } else {
        _peer = Some(cluster.kube_scheduler(User::Admin, &[])?);
    }

    let (mut batches, mut created) = (Vec::new(), 0);
    for batch in scenario.pods.chunk_by(|a, b| a.life.start == b.life.start) {
        let pods: Vec<_> = batch.iter().map(|replica| as_pod(replica, scheduler)).collect();
        try_join_all(pods.iter().map(|pod| cluster.place(pod))).await?;
        created += pods.len();
        until(async || {
            ensure!(
                workers.iter().map(StandIn::pods).sum::<usize>() == created,
                "some pods have not started"
            );
            Ok(())
        })
        .await?;
        if let Some(pipeline) = &pipeline {
            settle(pipeline, &workers).await?;
        }
        // Every stand-in's disk is the same.
        let loads = workers.iter().map(StandIn::load).map(|load| [load.cpu, load.memory, 0.0]);
        batches.push(Batch {
            pods: workers.iter().map(StandIn::pods).collect(),
            balance: balance(loads).unwrap_or(0.0),
        });
    }
    Ok(batches)
}

async fn settle(pipeline: &Pipeline, workers: &[StandIn]) -> Result<()> {
    let settled_at = now() + SETTLING;
    until(async || {
        for StandIn { name, .. } in workers {
            let load = pipeline.aggregator.load(name).await?;
            ensure!(
                load.sampled_at >= settled_at && load.signals[Signal::Cpu].is_some(),
                "{name} has {load:?}"
            );
        }
        Ok(())
    })
    .await
}

fn amounts(cpu: f64, memory: f64) -> [String; 2] {
    [format!("{cpu:.0}m"), format!("{memory:.0}")]
}

fn as_node(machine: &Machine) -> Value {
    let [cpu, memory] = amounts(machine.capacity.cpu, machine.capacity.memory);
    let resources = json!({"cpu": cpu, "memory": memory});
    let taint = json!([{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]);
    node(&machine.name)
        .with(json!({"status": {"capacity": resources, "allocatable": resources}}))
        .spec(json!({"taints": machine.is_control_plane.then_some(taint)}))
}

fn as_pod(replica: &Replica, scheduler: &str) -> Value {
    let ([cpu, memory], used) = (amounts(replica.requests.cpu, replica.requests.memory), replica.used_in(0));
    let [uses_cpu, uses_memory] = amounts(used.cpu, used.memory);
    pod(&replica.name, &cpu)
        .spec(json!({"schedulerName": scheduler, "containers": [container(json!({"cpu": cpu, "memory": memory}))]}))
        .with(json!({"metadata": {"annotations": {USES_CPU: uses_cpu, USES_MEMORY: uses_memory}}}))
}
