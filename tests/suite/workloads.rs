//! Real workloads, made by the real controller manager.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use plimsoll_engine::model::Quantity;
use plimsoll_sandbox::objects::{With, container, controller, hoarder, named, node, pod};
use plimsoll_sandbox::packing::{self, Row};
use plimsoll_sandbox::{Cluster, StandIns, until, until_within};
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use crate::support::{Suite, lone_scheduler, on_each, public_data};

pub(crate) const AS_THE_DEFAULT: &[&str] = &["--scheduler-name=default-scheduler"];

#[tokio::test]
async fn in_kube_schedulers_place_every_kind_of_workload_runs() -> Result<()> {
    let cluster = Cluster::start_with_controllers().await?;
    let (_kubelet, _scheduler) =
        (StandIns::start(&cluster)?, lone_scheduler(&cluster, AS_THE_DEFAULT).await?);
    cluster.create_all(["a", "b", "c"].map(node)).await?;
    let plain = |name| pod(name, "100m").spec(json!({"schedulerName": null}));
    let template = json!({"spec": plain("batch").spec(json!({"restartPolicy": "Never"}))["spec"]});
    let workloads = [
        (controller("DaemonSet", &plain("agent")), "numberReady"),
        (controller("Deployment", &plain("web")).spec(json!({"replicas": 3})), "readyReplicas"),
        (controller("StatefulSet", &plain("db")).spec(json!({"replicas": 3})), "readyReplicas"),
        (
            named("batch/v1", "Job", "batch").spec(json!({"completions": 3, "template": template})),
            "succeeded",
        ),
    ];
    cluster.create_all(workloads.iter().map(|(workload, _)| workload.clone())).await?;
    for (workload, count) in &workloads {
        until(async || {
            let status = cluster.get(workload).await?["status"].take();
            ensure!(status[count] == 3, "{}: {status}", workload["kind"]);
            Ok(())
        })
        .await?;
    }
    Ok(())
}

on_each!({on_1_23: OLDEST_KUBE_APISERVER, on_1_30: OLDER_KUBE_APISERVER} [
    the_main_job_passes_on_an_older_api_server,
]);

async fn the_main_job_passes_on_an_older_api_server(api_server: Tool) -> Result<()> {
    let mut suite = Suite::on(Cluster::start_with(api_server, false).await?, "").await?;
    suite.nodes([0.1, 0.8]).await?;
    suite.cluster.create(&hoarder("a", "2")).await?;
    let (_collector, _annotator) = (suite.collector().await?, suite.annotator().await?);
    let (scheduler, cluster) = (suite.scheduler(2).await?, &suite.cluster);
    let lacks_capacities = scheduler.reports("api-server", true, "v1.").await?.contains("v1.23");
    scheduler
        .reports("csistoragecapacities", true, if lacks_capacities { "turned off" } else { "listed" })
        .await?;
    scheduler.reports("deviceclasses", true, "turned off").await?;
    assert_eq!(cluster.place(&pod("web", "1")).await?, "a");
    crate::binding::events(cluster, "web", "Scheduled").await?;
    cluster.create(&pod("huge", "9")).await?;
    cluster.waits_with(&pod("huge", "9"), "2 Insufficient cpu").await?;
    until(async || {
        cluster.get(&node("b")).await?["metadata"]["annotations"]["load.plimsoll.dev/cpu-avg-5m"]
            .as_str()
            .map(drop)
            .context("no annotation")
    })
    .await
}

/// Each row's name, and its CPU, memory and whole GPUs as a resource list.
fn resource_lists(rows: Vec<Row>) -> Vec<(String, Value)> {
    let list = |Row { name, millicores, mebibytes, gpus, .. }| {
        let (cpu, memory) = (format!("{millicores}m"), format!("{mebibytes}Mi"));
        (name, json!({"cpu": cpu, "memory": memory, "example.com/gpu": gpus.to_string()}))
    };
    rows.into_iter().map(list).collect()
}

#[tokio::test]
#[ignore = "reads public data: see PLIMSOLL_DATA in docs/contributing.md"]
async fn a_production_clusters_pods_fill_it_with_no_node_overcommitted() -> Result<()> {
    let [nodes, pods] = packing::read(&public_data("openb")?)?.map(resource_lists);
    let cluster = Cluster::start().await?;
    let objects = nodes.iter().map(|(name, all)| node(name).with(json!({"status": {"allocatable": all, "capacity": all}}))).chain(
        pods.iter().map(|(name, wanted)| pod(name, "0").spec(json!({"containers": [container(wanted.clone()).with(json!({"resources": {"limits": wanted}}))]}))),
    );
    stream::iter(objects)
        .map(async |object| cluster.create(&object).await.map(drop))
        .buffer_unordered(16)
        .try_collect::<()>()
        .await?;
    let scheduler = lone_scheduler(&cluster, &[]).await?;
    until_within(Duration::from_mins(10), async || {
        let bound = scheduler.metric("scheduler_schedule_attempts_total", &[("result", "scheduled")]).await?;
        let parked = scheduler.metric("scheduler_pending_pods", &[("queue", "unschedulable")]).await?;
        ensure!((bound + parked) as usize == pods.len(), "{bound} are bound, and {parked} parked");
        Ok(())
    })
    .await?;

    let amounts = |list: &Value| {
        ["cpu", "memory", "example.com/gpu"]
            .map(|it| list[it].as_str().and_then(|it| it.parse().ok()).map_or(0, Quantity::millis))
    };
    let mut free: BTreeMap<_, _> = nodes.iter().map(|(name, all)| (name.clone(), amounts(all))).collect();
    let (wanted, mut pending) = (BTreeMap::from_iter(pods), Vec::new());
    for pod in cluster.pods().await? {
        let own = amounts(&wanted[&pod.name_any()]);
        match pod.spec.and_then(|spec| free.get_mut(&spec.node_name?)) {
            Some(free) => *free = [0, 1, 2].map(|index| free[index] - own[index]),
            None => pending.push(own),
        }
    }
    println!("{} placed and {} Pending", wanted.len() - pending.len(), pending.len());
    assert!(free.values().flatten().all(|left| *left >= 0));
    assert!(
        !pending
            .iter()
            .any(|pod| free.values().any(|free| free.iter().zip(pod).all(|(free, own)| own <= free))),
        "a Pending pod fits"
    );
    Ok(())
}
