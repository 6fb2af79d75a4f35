//! Rebalancing, from measured pods to the Eviction API and a controller's replacement.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use futures::future::try_join_all;
use k8s_openapi::api::events::v1::Event;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::{Reading, Workload};
use plimsoll_protos::v1;
use plimsoll_runtime::bus::{DECISIONS, Followed, MOVES, Position};
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{With, controller, named, node, pod, using};
use plimsoll_sandbox::{Cluster, Service, StandIn, until};
use prost::Message;
use serde_json::{Value, json};

use crate::refusals::deny_evictions;
use crate::support::{Suite, cpu_is, ensure_holds, has_nodes};

/// The average lags far behind `now`.
const BASE: &str = "windows: {now: 1s, average: 12s}\n";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

struct Scene {
    suite: Suite,
    scheduler: Service,
    nodes: [StandIn; 3],
    collectors: Vec<Service>,
}

/// A pod that uses so much CPU and prefers `node`. Its owner lets it be moved although it has no replica.
fn fond_of(node: &str, name: &str, cpu: &str) -> Value {
    unmarked(node, name, cpu).with(json!({"metadata": {"annotations": {SAFE_TO_EVICT: "true"}}}))
}

fn unmarked(node: &str, name: &str, cpu: &str) -> Value {
    let term =
        json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
    let affinity =
        json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]});
    using(cpu, pod(name, "10m")).spec(json!({"affinity": {"nodeAffinity": affinity}}))
}

async fn until_running(nodes: &[StandIn], pods: usize) -> Result<()> {
    until(async || {
        (nodes.iter().map(StandIn::pods).sum::<usize>() == pods).then_some(()).context("not all run")
    })
    .await
}

impl Scene {
    /// Each pod runs, measured, as a Deployment on the node that it prefers. Rebalancing is still off.
    async fn start(pods: Vec<Value>) -> Result<Self> {
        let mut suite = Suite::on(Cluster::start_with_controllers().await?, BASE).await?;
        let nodes = suite.nodes([0.0; 3]).await?;
        for name in ["a", "b", "c"] {
            suite.is_untainted(name).await?;
        }
        // Without load data, every pod gets the node that it prefers.
        let scheduler = suite.scheduler(0).await?;
        suite.cluster.create_all(pods.iter().map(|pod| controller("Deployment", pod))).await?;
        until_running(&nodes, pods.len()).await?;
        let collectors = try_join_all(nodes.iter().map(|node| suite.local_kubelet(node))).await?;
        for name in pods.iter().filter_map(|pod| pod["metadata"]["name"].as_str()) {
            until(async || suite.aggregator.profile(name).await).await?;
        }
        has_nodes(&scheduler, "live", 3).await?;
        Ok(Self { suite, scheduler, nodes, collectors })
    }

    fn rebalance(&self, settings: &str) -> Result<()> {
        let policy =
            format!("{BASE}rebalancing: {{enabled: true, after: 2s, evictAbove: {{cpu: 0.65}}, {settings}}}");
        self.suite.cluster.sandbox.write("policy.yaml", policy).map(drop)
    }

    /// The `app` of each pod that has an Event of this reason.
    async fn events(&self, reason: &str) -> Result<Vec<String>> {
        let events = Api::<Event>::all(self.suite.cluster.client()).list(&ListParams::default()).await?;
        let pods = events
            .into_iter()
            .filter(|it| it.reason.as_deref() == Some(reason))
            .filter_map(|it| it.regarding?.name);
        Ok(pods.filter_map(|name| Some(name.split_once('-')?.0.into())).collect())
    }

    async fn has_events(&self, reason: &str, apps: &[&str]) -> Result<()> {
        until(async || {
            let events = self.events(reason).await?;
            ensure!(events == apps, "{reason}: {events:?}");
            Ok(())
        })
        .await
    }
}

#[tokio::test]
async fn one_pod_moves_once_and_lands_elsewhere_although_it_prefers_the_hot_node() -> Result<()> {
    let small = (0..5).map(|index| fond_of("a", &format!("small{index}"), "200m"));
    let scene = Scene::start(small.chain([fond_of("a", "large", "1200m")]).collect()).await?;
    // 6.2 cores of 8 are in use: one more than the limit.
    scene.nodes[0].set_cpu(0.5);
    cpu_is(&scene.suite.aggregator, "a", 77).await?;
    scene.rebalance("maxMoves: {perNode: 9, perWorkload: 9}")?;
    scene.has_events("Rebalanced", &["large"]).await?;
    until(async || {
        (scene.nodes.each_ref().map(StandIn::pods).iter().sum::<usize>() == 6 && scene.nodes[0].pods() == 5)
            .then_some(())
            .context("it has not moved")
    })
    .await?;
    cpu_is(&scene.suite.aggregator, "a", 62).await?;
    assert_eq!(scene.scheduler.metric("plimsoll_scheduler_moves_total", &[]).await?.round() as i64, 1);
    Ok(())
}

#[tokio::test]
async fn pods_that_are_too_large_or_protected_stay_and_a_dry_run_evicts_nothing() -> Result<()> {
    let annotated = |name, key: &str, value| {
        fond_of("a", name, "800m").with(json!({"metadata": {"annotations": {key: value}}}))
    };
    let scene = Scene::start(vec![
        annotated("karpenter", "karpenter.sh/do-not-disrupt", "true"),
        annotated("autoscaler", SAFE_TO_EVICT, "false"),
        annotated("opted", "plimsoll.dev/do-not-move", "true"),
        unmarked("a", "cache", "800m").spec(json!({"volumes": [{"name": "data", "emptyDir": {}}]})),
        fond_of("a", "guarded", "800m"),
        fond_of("b", "giant", "6"),
    ])
    .await?;
    let (cluster, spec) =
        (&scene.suite.cluster, json!({"maxUnavailable": 0, "selector": {"matchLabels": {"app": "guarded"}}}));
    let budget = named("policy/v1", "PodDisruptionBudget", "guarded").spec(spec);
    cluster.create(&budget).await?;
    scene.nodes[0].set_cpu(0.2);
    cpu_is(&scene.suite.aggregator, "a", 70).await?;
    let names =
        async || anyhow::Ok(cluster.pods().await?.iter().map(ResourceExt::name_any).collect::<Vec<_>>());
    let before = names().await?;
    scene.rebalance("dryRun: true")?;
    scene
        .scheduler
        .reports(
            "rebalancing",
            false,
            "may be moved use too little); b (cpu stays at 75%, above 65%, and no other node",
        )
        .await?;

    cluster.delete(&budget).await?;
    scene.has_events("WouldRebalance", &["guarded"]).await?;
    assert_eq!(names().await?, before);
    Ok(())
}

#[tokio::test]
async fn a_node_whose_data_has_frozen_keeps_its_pods_while_another_is_cured() -> Result<()> {
    let mut scene = Scene::start(vec![fond_of("a", "frozen", "3"), fond_of("b", "live", "2")]).await?;
    scene.nodes[0].set_cpu(0.575);
    scene.nodes[1].set_cpu(0.55);
    cpu_is(&scene.suite.aggregator, "a", 95).await?;
    scene.collectors[0].process.kill();
    // Its pod stays measured, so that only the age of the node's own data can save it.
    let pods = scene.suite.cluster.pods().await?;
    let uid = pods
        .iter()
        .find(|it| it.name_any().starts_with("frozen"))
        .and_then(ResourceExt::uid)
        .context("no pod")?;
    let (usage, period) = (Usage { cpu: 3000.0, memory: 0.0 }, Duration::from_mins(5));
    let workload = Workload { namespace: "default".into(), kind: "Deployment".into(), name: "frozen".into() };
    scene
        .suite
        .report_use(&workload, &[Reading { uid, at: now(), period, usage, ..Reading::default() }])
        .await?;
    has_nodes(&scene.scheduler, "live", 2).await?;
    scene.rebalance("")?;
    scene.has_events("Rebalanced", &["live"]).await?;
    until(async || {
        (scene.nodes.each_ref().map(StandIn::pods) == [1, 0, 1]).then_some(()).context("it has not moved")
    })
    .await
}

#[tokio::test]
async fn a_sound_replica_goes_and_not_an_only_one_nor_one_that_is_starting() -> Result<()> {
    // Each has the emptyDir that a service mesh adds.
    let meshed = |name, cpu| {
        unmarked("a", name, cpu)
            .spec(json!({"volumes": [{"name": "envoy", "emptyDir": {"medium": "Memory"}}]}))
    };
    let scene =
        Scene::start(vec![meshed("only", "1"), meshed("starting", "1"), meshed("web", "1100m")]).await?;
    let cluster = &scene.suite.cluster;
    let starting = cluster.pods().await?.into_iter().find(|pod| pod.name_any().starts_with("starting"));
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    cluster.patch(&pod(&starting.context("no pod")?.name_any(), "0"), unready).await?;
    // With `a` cordoned, the further replicas start elsewhere.
    cluster.patch(&node("a"), json!({"spec": {"unschedulable": true}})).await?;
    for (name, replicas) in [("starting", 2), ("web", 3)] {
        cluster.patch(&named("apps/v1", "Deployment", name), json!({"spec": {"replicas": replicas}})).await?;
    }
    until_running(&scene.nodes, 6).await?;
    scene.nodes[0].set_cpu(0.36);
    cpu_is(&scene.suite.aggregator, "a", 75).await?;
    scene.rebalance("")?;
    scene.has_events("Rebalanced", &["web"]).await
}

#[tokio::test]
async fn neither_a_dry_run_nor_a_refused_move_uses_up_the_only_move_allowed() -> Result<()> {
    const ONE: &str = "maxMoves: {perCluster: 1}";
    let volumes = json!({"volumes": [{"name": "cache", "emptyDir": {}}]});
    let scene =
        Scene::start(vec![fond_of("a", "one", "1200m"), fond_of("a", "two", "1400m").spec(volumes)]).await?;
    let cluster = &scene.suite.cluster;
    scene.nodes[0].set_cpu(0.425);
    cpu_is(&scene.suite.aggregator, "a", 75).await?;
    scene.rebalance(&format!("{ONE}, dryRun: true"))?;
    scene.has_events("WouldRebalance", &["one"]).await?;

    deny_evictions(cluster, &cluster.pods().await?[0].name_any()).await?;
    scene.rebalance(ONE)?;
    scene.has_events("FailedRebalance", &["one", "two"]).await?;
    scene.scheduler.reports("rebalancing", false, "has refused to evict").await?;
    let doctor = scene.suite.cli(&scene.scheduler).run("doctor").await?.stdout;
    assert!(doctor.contains("FailedRebalance") && !doctor.contains("Add nodes"), "{doctor}");
    Ok(())
}

#[tokio::test]
async fn explain_tells_a_move_for_the_pod_and_for_its_replacement_even_after_a_restart() -> Result<()> {
    let mut scene = Scene::start(vec![fond_of("a", "heavy", "4"), fond_of("a", "light", "2")]).await?;
    scene.rebalance("")?;
    let cli = scene.suite.cli(&scene.scheduler);
    let bus = scene.suite.nats.bus().await?;
    until(async || {
        let stored = bus.follow(MOVES, MOVES.all(), Position::default()).next().await;
        let Some(Followed::Message(stored)) = stored else { anyhow::bail!("no move is stored") };
        let new = v1::Move::decode(stored.payload)?.replacement.context("it has no replacement yet")?;
        bus.last(DECISIONS, &DECISIONS.subject(&["default", &new.pod]))
            .await?
            .context("its decision is not stored")
    })
    .await?;
    scene.scheduler.restart().await?;

    let moved = until(async || {
        Some(cli.json("savings").await?["moves"][0].take())
            .filter(Value::is_object)
            .context("no move is known")
    });
    let moved = moved.await?;
    let [old, new, node] = [&moved["pod"], &moved["replacement"]["pod"], &moved["replacement"]["node"]]
        .map(|it| it.as_str().unwrap_or_default());
    let told = cli.text(&format!("explain {old}")).await?;
    assert!(
        old.starts_with("light") && told.starts_with(&format!("default/{old} was moved off a ")),
        "{told}"
    );
    ensure_holds(&told, &format!("%, above 65%), and {new} has replaced it on {node}."))?;
    let told = until(async || cli.text(&format!("explain {new}")).await).await?;
    ensure_holds(&told, &format!("{old}, which was moved off a"))?;
    ensure_holds(&cli.text("explain deploy/light").await?, "Moves:")
}
