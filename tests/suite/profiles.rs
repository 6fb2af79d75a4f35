//! The use of pods, from each source through the aggregator to a placement, and the strategies.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_load::Signal;
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::{Reading, Workload};
use plimsoll_protos::v1::load_service_client::LoadServiceClient;
use plimsoll_protos::{timestamp, v1};
use plimsoll_runtime::bus::USAGE;
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{With, controller, hoarder, idle, node, pod, using};
use plimsoll_sandbox::{Cluster, Prometheus, Service, until};
use prost::Message;
use serde_json::json;

use crate::support::{HOLD, QUICK, Suite, cpu_is};

async fn typically_uses(aggregator: &Service, workload: &str, millicores: f64) -> Result<()> {
    until(async || {
        let typical = aggregator.profile(workload).await?.typical().context("no reading")?;
        ensure!((typical.cpu / millicores - 1.0).abs() < 0.1, "{workload} uses {typical:?}");
        Ok(())
    })
    .await
}

/// Waits until some pod has been placed by this estimate.
async fn is_estimated(cluster: &Cluster, scheduler: &Service, origin: &str, cpu: i64) -> Result<()> {
    until(async || {
        let mut estimates = Vec::new();
        for pod in cluster.pods().await? {
            estimates.extend(scheduler.decision(&pod.metadata.name.unwrap_or_default()).await?.estimate);
        }
        ensure!(
            estimates.iter().any(|it| it.origin == origin && (it.cpu_millicores - cpu).abs() < 50),
            "{estimates:?}"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_profile_survives_restarts_and_carries_over_to_the_next_revision() -> Result<()> {
    let mut suite = Suite::on(Cluster::start_with_controllers().await?, QUICK).await?;
    let [a] = suite.nodes([0.1]).await?;
    let (collector, mut scheduler) = (suite.local_kubelet(&a).await?, suite.scheduler(1).await?);
    let web = controller("Deployment", &using("800m", pod("web", "100m")));
    suite.cluster.create(&web).await?;
    typically_uses(&suite.aggregator, "web", 800.0).await?;
    cpu_is(&suite.aggregator, "a", 20).await?;

    // Nothing is left to rebuild the profile from but what was stored.
    drop(collector);
    let _nodes_only = suite.collector().await?;
    suite.aggregator.process.kill();
    suite.nats.bus().await?.purge(USAGE, USAGE.all()).await?;
    suite.aggregator.restart().await?;
    typically_uses(&suite.aggregator, "web", 800.0).await?;
    scheduler.restart().await?;

    suite.cluster.patch(&web, json!({"spec": {"replicas": 2}})).await?;
    is_estimated(&suite.cluster, &scheduler, "siblings", 800).await?;
    suite
        .cluster
        .patch(&web, json!({"spec": {"template": {"metadata": {"annotations": {"v": "2"}}}}}))
        .await?;
    is_estimated(&suite.cluster, &scheduler, "previous revision", 800).await?;

    suite.aggregator.metric_reaches("plimsoll_aggregator_workloads", &[], |it| it == 1).await?;
    suite.nats.wipe()?;
    let bus = suite.nats.bus().await?;
    let subject = plimsoll_runtime::bus::PROFILES.sharded_subject("default/Deployment/web");
    until(async || bus.last(plimsoll_runtime::bus::PROFILES, &subject).await?.context("not stored again"))
        .await
        .map(drop)
}

#[tokio::test]
async fn the_estimate_of_a_pod_that_is_slow_to_warm_up_outlasts_the_windows() -> Result<()> {
    let mut suite = Suite::start(QUICK).await?;
    suite.nodes([0.1]).await?;
    let (started_at, period) = (now() - Duration::from_mins(10), Duration::from_secs(30));
    let readings = (1..=20).map(|index| {
        let usage = Usage { cpu: if index <= 8 { 0.0 } else { 3000.0 }, memory: 1e6 };
        v1::PodUsage::from(&Reading {
            uid: "0".into(),
            started_at,
            at: started_at + period * index,
            period,
            usage,
            ..Reading::default()
        })
    });
    let workload = Workload::of("default", "", Some(("StatefulSet", "web")), "");
    let usage = v1::Usage {
        workload: Some((&workload).into()),
        pods: readings.collect(),
        sent_at: Some(timestamp(now())),
    };
    let (bus, subject) = (suite.nats.bus().await?, USAGE.sharded_subject(&workload.to_string()));
    for payload in [b"not a message".to_vec(), usage.encode_to_vec()] {
        until(async || {
            bus.publish(USAGE, subject.clone(), payload.clone().into(), None).await?.stored().await
        })
        .await?;
    }
    typically_uses(&suite.aggregator, "web", 3000.0).await?;
    assert_eq!(
        suite.aggregator.metric("plimsoll_aggregator_usage_total", &[("result", "malformed")]).await? as i64,
        1
    );

    let (_collector, scheduler) = (suite.collector().await?, suite.scheduler(1).await?);
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web", "uid": "1", "controller": true});
    suite
        .cluster
        .place(&idle(pod("web-1", "100m")).with(json!({"metadata": {"ownerReferences": [owner]}})))
        .await?;
    let covered_at = now() + Duration::from_secs(6);
    until(async || {
        ensure!(suite.aggregator.load("a").await?.sampled_at > covered_at, "two windows have not passed");
        Ok(())
    })
    .await?;
    assert_eq!(scheduler.metric("plimsoll_scheduler_arriving_cpu_cores", &[]).await?.round() as i64, 3);
    Ok(())
}

#[tokio::test]
async fn a_waiting_pod_is_placed_when_the_five_core_pod_goes_although_no_sample_follows() -> Result<()> {
    let mut suite = Suite::start(HOLD).await?;
    let [a] = suite.nodes([0.125]).await?;
    let big = using("5", hoarder("a", "5"));
    suite.cluster.create(&big).await?;
    until(async || (a.pods() == 1).then_some(()).context("it has not started")).await?;
    let collector = suite.local_kubelet(&a).await?;
    typically_uses(&suite.aggregator, "hoarder-a", 5000.0).await?;
    let scheduler = suite.scheduler(1).await?;
    suite.cluster.create(&pod("web", "100m")).await?;
    suite.cluster.waits_with(&pod("web", "100m"), "over a load limit").await?;

    drop(collector);
    suite.cluster.delete(&big).await?;
    suite.cluster.node_of(&pod("web", "100m")).await?;
    let decision =
        until(async || Some(scheduler.decision("web").await?).filter(|it| it.node == "a").context("not yet"))
            .await?;
    assert!(decision.load_data() != v1::LoadData::None && decision.relaxed.is_empty(), "{decision:?}");
    cpu_is(&suite.aggregator, "a", 75).await.map(drop)
}

#[tokio::test]
async fn prometheus_gives_pods_once_each_and_power_as_node_exporter_does() -> Result<()> {
    let mut suite = Suite::start(QUICK).await?;
    let [a, _] = suite.nodes([0.1, 0.1]).await?;
    let replicas =
        ["1", "2"].map(|replica| (a.address.to_string(), json!({"node": "a", "replica": replica})));
    let prometheus = Prometheus::start(&suite.cluster.sandbox, Duration::from_secs(1), &replicas).await?;
    let args = [
        "--source=prometheus",
        "--interval=500ms",
        "--usage-interval=500ms",
        "--prometheus-url",
        &prometheus.url,
    ];
    let collector = suite.service("collector", &args).await?;
    collector.reports("prometheus/cadvisor", false, "no current series").await?;
    suite.cluster.create(&using("1500m", hoarder("a", "1"))).await?;
    typically_uses(&suite.aggregator, "hoarder-a", 1500.0).await?;

    let draws_40_watts = async |node: &str| {
        until(async || {
            let mut client = LoadServiceClient::new(suite.aggregator.channel().await?);
            let load = client.get_load(v1::GetLoadRequest { node: node.into() }).await?.into_inner().load;
            ensure!(
                load.as_ref().and_then(|it| it.watts).is_some_and(|watts| (watts - 40.0).abs() < 4.0),
                "{load:?}"
            );
            Ok(())
        })
        .await
    };
    draws_40_watts("a").await?;
    let _exporters = suite.collector().await?;
    draws_40_watts("b").await
}

#[tokio::test]
async fn a_kubelet_that_cannot_be_read_is_reported_and_spares_the_other_source() -> Result<()> {
    let suite = Suite::start("").await?;
    suite.cluster.create(&node("a")).await?;
    let collector =
        suite.service("collector", &["--source=host,kubelet", "--node-name=a", "--interval=200ms"]).await?;
    collector.reports("kubelet", false, "a (it has no InternalIP)").await?;
    until(async || suite.aggregator.load("a").await?.signals[Signal::Cpu].context("no CPU")).await.map(drop)
}

#[tokio::test]
async fn of_two_nodes_with_equal_cpu_the_one_whose_disk_is_saturated_is_avoided() -> Result<()> {
    let mut suite = Suite::start("").await?;
    let [a, _] = suite.nodes([0.3, 0.3]).await?;
    a.set_disk_io(0.98);
    let _services = (suite.collector().await?, suite.scheduler(2).await?);
    for index in 0..4 {
        assert_eq!(suite.cluster.place(&pod(&format!("web{index}"), "100m")).await?, "b");
    }
    Ok(())
}

#[tokio::test]
async fn pack_takes_the_fullest_node_that_stays_within_its_limits() -> Result<()> {
    let mut suite = Suite::start("strategy: pack").await?;
    suite.nodes([0.1, 0.5, 0.72]).await?;
    let _services = (suite.collector().await?, suite.scheduler(3).await?);
    assert_eq!(suite.cluster.place(&pod("small", "100m")).await?, "b");
    assert_eq!(suite.cluster.place(&pod("large", "3")).await?, "a");
    Ok(())
}

#[tokio::test]
async fn the_taint_for_load_follows_the_limit_of_a_nodes_pool() -> Result<()> {
    let policy = "taints: {overloaded: true, maxShare: 1}
pools: [{name: batch, nodeSelector: {kubernetes.io/hostname: a}, signals: {cpu: {limits: {average: 0.9}}}}]";
    let mut suite = Suite::start(policy).await?;
    suite.nodes([0.8, 0.8]).await?;
    let _collector = suite.collector().await?;
    for node in ["a", "b"] {
        cpu_is(&suite.aggregator, node, 80).await?;
    }
    let _annotator = suite.annotator().await?;
    let taints = async |name| anyhow::Ok(suite.cluster.get(&node(name)).await?["spec"]["taints"].take());
    until(async || taints("b").await?.is_array().then_some(()).context("b has no taint")).await?;
    assert!(taints("a").await?.is_null());
    Ok(())
}
