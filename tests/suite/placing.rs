//! Placing by load, through the whole pipeline. Nodes have 8 cores, and the CPU limit is 65%.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use plimsoll_load::Signal;
use plimsoll_protos::v1;
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{With, container, controller, hoarder, idle, node, pod, term};
use plimsoll_sandbox::{Cluster, Fault, until};
use serde_json::{Value, json};

use crate::support::{HOLD, QUICK, Suite, has_nodes, lone_scheduler, on, publish, steady};

const HELD: &str = "node(s) were over a load limit";

fn replicas(count: usize, cpu: &str) -> Vec<Value> {
    (0..count).map(|index| pod(&format!("web-{index}"), cpu)).collect()
}

async fn place_at_once(cluster: &Cluster, pods: &[Value]) -> Result<Vec<String>> {
    try_join_all(pods.iter().map(|pod| cluster.place(pod))).await
}

#[tokio::test]
async fn real_use_outweighs_requests_live_and_from_annotations_alone() -> Result<()> {
    let mut suite = Suite::start("").await?;
    suite.nodes([0.1, 0.55]).await?;
    suite.cluster.create(&hoarder("a", "6400m")).await?;
    suite.cluster.create(&hoarder("b", "1600m")).await?;
    let (_collector, _annotator) = (suite.collector().await?, suite.annotator().await?);
    let scheduler = suite.scheduler(2).await?;
    assert_eq!(suite.cluster.place(&pod("live", "500m")).await?, "a");
    drop(scheduler);

    let scheduler = lone_scheduler(&suite.cluster, &[]).await?;
    has_nodes(&scheduler, "annotations", 2).await?;
    assert_eq!(suite.cluster.place(&pod("annotated", "500m")).await?, "a");
    assert_eq!(
        until(async || scheduler.decision("annotated").await).await?.load_data(),
        v1::LoadData::Annotations
    );
    Ok(())
}

#[tokio::test]
async fn classic_follows_the_formula_and_lets_only_a_daemon_onto_a_hot_node() -> Result<()> {
    let cluster = Cluster::start().await?;
    let annotated = |name, [cpu, cpu_peak, memory]: [&str; 3]| {
        let figures = [
            ("cpu-avg-5m", cpu),
            ("cpu-max-1h", cpu_peak),
            ("memory-avg-5m", memory),
            ("memory-max-1h", memory),
        ];
        let time = now().to_string();
        let all = figures.into_iter().chain([
            ("disk-avg-5m", "0.3"),
            ("disk-max-1h", "0.5"),
            ("sampled-at", &time),
        ]);
        let annotations: Value =
            all.map(|(key, value)| (format!("load.plimsoll.dev/{key}"), value)).collect();
        node(name).with(json!({"metadata": {"annotations": annotations}}))
    };
    let nodes = [
        ("cool", ["0.2", "0.6", "0.5"]),
        ("at-limit", ["0.65", "0.85", "0.5"]),
        ("peaked", ["0.0", "0.851", "0.0"]),
        ("garbled", ["NaN", "-1", "idle"]),
    ];
    cluster.create_all(nodes.map(|(name, figures)| annotated(name, figures))).await?;
    let scheduler =
        lone_scheduler(&cluster, &["--policy", &cluster.sandbox.write("policy.yaml", "preset: classic")?])
            .await?;

    assert_eq!(cluster.place(&pod("web", "100m")).await?, "cool");
    let decision = until(async || scheduler.decision("web").await).await?;
    let load = |node| {
        decision.candidates.iter().find(|it| it.node == node)?.terms.iter().find(|it| it.name == "Load")
    };
    let scores = ["cool", "at-limit", "peaked", "garbled"]
        .map(|node| load(node).map(|term| format!("{:.2}", term.score)));
    // The garbled figures count as the medians: 0.2 and 0.85 for the CPU, and 0.5 for memory.
    assert_eq!(scores.each_ref().map(Option::as_deref), [Some("56.00"), Some("38.50"), None, Some("49.75")]);
    assert!(
        decision.estimate.is_none()
            && scheduler.metric("plimsoll_malformed_annotations_total", &[]).await? >= 4.0
    );

    let on_peaked =
        |name| pod(name, "100m").spec(json!({"nodeSelector": {"kubernetes.io/hostname": "peaked"}}));
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": true});
    cluster.create(&on_peaked("plain")).await?;
    cluster.waits_with(&on_peaked("plain"), HELD).await?;
    cluster.place(&on_peaked("agent").with(json!({"metadata": {"ownerReferences": [owner]}}))).await.map(drop)
}

#[tokio::test]
async fn a_daemon_sets_pod_is_placed_on_a_node_at_95_percent() -> Result<()> {
    let mut suite = Suite::on(Cluster::start_with_controllers().await?, HOLD).await?;
    suite.nodes([0.95, 0.1]).await?;
    let _services = (suite.collector().await?, suite.scheduler(2).await?);
    suite.cluster.create(&controller("DaemonSet", &pod("agent", "100m"))).await?;
    until(async || {
        let nodes: BTreeSet<_> =
            suite.cluster.pods().await?.into_iter().filter_map(|pod| pod.spec?.node_name).collect();
        ensure!(nodes.len() == 2, "pods are on {nodes:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_idle_node_with_a_minute_of_data_beats_one_at_45_percent_with_an_hour() -> Result<()> {
    let suite = Suite::start("").await?;
    suite.cluster.create_all([node("a"), node("b")]).await?;
    publish(&suite.nats.bus().await?, [steady("b", 0.45, 60, 0), steady("a", 0.02, 1, 0)].concat()).await?;
    let _scheduler = suite.scheduler(2).await?;
    assert_eq!(suite.cluster.place(&pod("web", "500m")).await?, "a");
    Ok(())
}

#[tokio::test]
async fn a_held_pod_stays_held_through_restarts_and_goes_when_a_node_cools() -> Result<()> {
    let mut suite = Suite::start(&format!("{QUICK}{HOLD}")).await?;
    let [_, b] = suite.nodes([0.8, 0.8]).await?;
    let (_collector, mut scheduler, web) =
        (suite.collector().await?, suite.scheduler(2).await?, pod("web", "100m"));
    suite.cluster.create(&web).await?;
    suite.cluster.waits_with(&web, HELD).await?;
    let held = suite.cluster.get(&web).await?;

    scheduler.restart().await?;
    scheduler
        .metric_reaches("scheduler_schedule_attempts_total", &[("result", "unschedulable")], |it| it >= 1)
        .await?;
    suite.aggregator.process.kill();
    has_nodes(&scheduler, "live", 0).await?;
    suite.aggregator.restart().await?;
    has_nodes(&scheduler, "live", 2).await?;
    assert_eq!(suite.cluster.get(&web).await?, held, "it was bound, or patched again");

    b.set_cpu(0.2);
    assert_eq!(suite.cluster.node_of(&web).await?, "b");
    Ok(())
}

#[tokio::test]
async fn a_burst_spreads_so_that_no_node_passes_its_limit() -> Result<()> {
    let mut suite = Suite::start("").await?;
    let nodes = suite.nodes([0.1, 0.3, 0.3]).await?;
    let (_collector, pods) = (suite.collector().await?, replicas(18, "500m"));
    drop(suite.scheduler(3).await?);
    suite.cluster.create_all(pods.clone()).await?;
    let _scheduler = suite.scheduler(3).await?;
    let placed = try_join_all(pods.iter().map(|pod| suite.cluster.node_of(pod))).await?;
    let loads = until(async || {
        let loads = nodes.each_ref().map(|node| node.load().cpu);
        ensure!(loads.iter().sum::<f64>() > 1.82, "not all are running");
        Ok(loads)
    });
    assert!(loads.await?.iter().all(|cpu| *cpu <= 0.65), "{placed:?}");
    Ok(())
}

#[tokio::test]
async fn a_silent_busy_node_is_avoided_and_with_all_silent_requests_decide() -> Result<()> {
    let mut suite =
        Suite::start(&format!("{QUICK}staleAfter: 12s").replace("1s}", "1s, heartbeat: 5s}")).await?;
    let nodes = suite.nodes([0.6, 0.1, 0.1]).await?;
    suite.cluster.create(&hoarder("b", "2")).await?;
    suite.cluster.create(&hoarder("c", "2")).await?;
    let (_collector, scheduler) = (suite.collector().await?, suite.scheduler(3).await?);
    nodes[0].set_fault(Some(Fault::Hangs));
    has_nodes(&scheduler, "live", 2).await?;
    assert_ne!(suite.cluster.place(&pod("first", "100m")).await?, "a");

    for node in &nodes {
        node.set_fault(Some(Fault::Hangs));
    }
    has_nodes(&scheduler, "none", 3).await?;
    assert_eq!(suite.cluster.place(&pod("second", "100m")).await?, "a");
    scheduler.reports("load", false, "placed by their requests").await?;
    assert!(
        scheduler
            .process
            .log()
            .lines()
            .any(|line| line.contains("WARN") && line.contains("no node has fresh load data"))
    );
    Ok(())
}

#[tokio::test]
async fn odd_requests_fit_an_idle_node_at_once_with_an_estimate_above_zero() -> Result<()> {
    let mut suite = Suite::start(HOLD).await?;
    suite.nodes([0.02; 3]).await?;
    let (_collector, scheduler) = (suite.collector().await?, suite.scheduler(3).await?);
    let limited = container(json!({"cpu": "100m"})).with(json!({"resources": {"limits": {"cpu": "8"}}}));
    let containers =
        [("limited", limited), ("large", container(json!({"cpu": "7"}))), ("bare", container(json!({})))];
    for (name, container) in containers {
        suite.cluster.place(&pod(name, "0").spec(json!({"containers": [container]}))).await?;
        let decision = until(async || scheduler.decision(name).await).await?;
        let estimate = decision.estimate.context("no estimate")?;
        assert!(
            decision.attempt == 1 && estimate.cpu_millicores > 0 && estimate.memory_bytes > 0,
            "{name}: {estimate:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn what_another_scheduler_binds_counts_at_once() -> Result<()> {
    let mut suite = Suite::start("scores: {nodeResourcesFit: 0, nodeResourcesBalancedAllocation: 0}").await?;
    suite.nodes([0.1, 0.3]).await?;
    let _services = (suite.collector().await?, suite.scheduler(2).await?);
    assert_eq!(suite.cluster.place(&pod("before", "10m")).await?, "a");
    suite.cluster.create(&on("a", idle(pod("theirs", "4"))).spec(json!({"schedulerName": "other"}))).await?;
    assert_eq!(suite.cluster.place(&pod("after", "10m")).await?, "b");
    Ok(())
}

#[tokio::test]
async fn when_all_are_hot_the_coolest_is_taken_at_once_or_after_relax_after() -> Result<()> {
    let mut suite = Suite::start("").await?;
    suite.nodes([0.75, 0.7, 0.8]).await?;
    let _collector = suite.collector().await?;
    for (name, seconds, attempt) in [("default", 0, 1), ("patient", 6, 2)] {
        suite.cluster.sandbox.write("policy.yaml", format!("relaxAfter: {seconds}s"))?;
        let (scheduler, created) = (suite.scheduler(3).await?, Instant::now());
        assert_eq!(suite.cluster.place(&pod(name, "10m")).await?, "b");
        // The time of creation is cut to the second.
        assert!(created.elapsed().as_secs() + 1 >= seconds);
        let decision = until(async || {
            Some(scheduler.decision(name).await?).filter(|it| it.node == "b").context("not yet")
        })
        .await?;
        assert!(
            decision.attempt == attempt && decision.relaxed.contains("every node that fits is over"),
            "{decision:?}"
        );
        assert_eq!((decision.excesses[0].node.as_str(), decision.excesses.len()), ("b", 3));
    }
    Ok(())
}

#[tokio::test]
async fn requests_that_fit_nowhere_are_named_and_load_is_not() -> Result<()> {
    let mut suite = Suite::start(HOLD).await?;
    suite.nodes([0.02, 0.02]).await?;
    let (_services, huge) = ((suite.collector().await?, suite.scheduler(2).await?), pod("huge", "9"));
    suite.cluster.create(&huge).await?;
    let condition = suite.cluster.waits_with(&huge, "0/2 nodes are available: 2 Insufficient cpu.").await?;
    assert!(condition["reason"] == "Unschedulable" && !condition.to_string().contains("load"), "{condition}");
    Ok(())
}

#[tokio::test]
async fn replicas_that_prefer_to_be_apart_are_even_when_only_one_node_is_cool() -> Result<()> {
    let mut suite = Suite::start(HOLD).await?;
    suite.nodes([0.3, 0.7, 0.7, 0.7, 0.7, 0.7, 0.7, 0.7, 0.7, 0.7]).await?;
    let _services = (suite.collector().await?, suite.scheduler(10).await?);
    let apart = json!([{"weight": 100, "podAffinityTerm": term("web", "kubernetes.io/hostname")}]);
    let affinity =
        json!({"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": apart}}});
    let pods: Vec<_> = replicas(3, "100m").into_iter().map(|pod| pod.spec(affinity.clone())).collect();
    let nodes = BTreeSet::from_iter(place_at_once(&suite.cluster, &pods).await?);
    assert!(nodes.len() == 3 && nodes.contains("a"), "{nodes:?}");
    Ok(())
}

#[tokio::test]
async fn pods_that_wait_for_a_new_node_are_placed_and_its_peak_forgets_the_boot() -> Result<()> {
    let mut suite = Suite::start(HOLD).await?;
    let pods = replicas(50, "20m");
    let _collector = suite.collector().await?;
    suite.cluster.create_all(pods.clone()).await?;
    let [booting] = suite.nodes([0.95]).await?;
    crate::support::cpu_is(&suite.aggregator, "a", 95).await?;
    let _scheduler = suite.scheduler(1).await?;
    suite.cluster.waits_with(&pods[49], HELD).await?;

    booting.set_cpu(0.05);
    try_join_all(pods.iter().map(|pod| suite.cluster.node_of(pod))).await?;
    let peak = suite.aggregator.load("a").await?.signals[Signal::Cpu].context("unknown")?.peak;
    assert!(peak.get() < 0.7, "{peak}");
    Ok(())
}
