//! One valid object must not hurt the rest, and one that cannot be honoured must not be ignored.

use anyhow::{Context, Result, ensure};
use plimsoll_runtime::bus::{DECISIONS, Letter, Outbox, Stream};
use plimsoll_runtime::metrics::Registry;
use plimsoll_sandbox::objects::{With, container, controller, named, node, pod};
use plimsoll_sandbox::preemption::priority_classes;
use plimsoll_sandbox::{Cli, Cluster, Nats, Sandbox, Service, User, until};
use serde_json::{Map, json};
use tokio_util::sync::CancellationToken;

use crate::support::{
    Meddle, Proxy, QUICK, Suite, ensure_holds, has_nodes, lone_scheduler, on, scheduler_with,
};

const NEVER: &str = "9999-12-31T23:59:59Z";

#[tokio::test]
async fn every_service_and_the_command_work_beside_times_at_the_end_of_the_calendar() -> Result<()> {
    let mut suite = Suite::start(QUICK).await?;
    suite.nodes([0.1]).await?;
    let cluster = &suite.cluster;
    let dated = json!({"template": {"metadata": {"creationTimestamp": NEVER}}});
    cluster.create_all([controller("StatefulSet", &pod("db", "1")).spec(dated), pod("web", "1")]).await?;
    let condition = json!({"type": "Odd", "status": "True", "lastTransitionTime": NEVER});
    for object in [node("a"), pod("web", "1")] {
        cluster.patch(&object, json!({"status": {"conditions": [condition]}})).await?;
    }
    // The offset takes it into a year of five digits.
    let beyond = json!({"template": {"metadata": {"creationTimestamp": "9999-12-31T23:59:59-01:00"}}});
    let spec = controller("ReplicaSet", &pod("old", "1"))["spec"].clone().with(beyond);
    cluster
        .create(&named("v1", "ReplicationController", "old").spec(spec).spec(json!({"selector": null})))
        .await?;
    let lease = json!({"holderIdentity": "gone", "leaseDurationSeconds": 1, "renewTime": "9999-12-31T23:59:59.000000Z"});
    cluster.create(&named("coordination.k8s.io/v1", "Lease", "plimsoll-annotator").spec(lease)).await?;

    let (_collector, annotator) = (suite.collector().await?, suite.annotator().await?);
    let scheduler = suite.scheduler(1).await?;
    cluster.node_of(&pod("web", "1")).await?;
    annotator
        .metric_reaches("plimsoll_annotator_writes_total", &[("result", "ok")], |writes| writes > 0)
        .await?;
    ensure_holds(&suite.cli(&scheduler).text("explain web").await?, "went to a")?;
    ensure_holds(&suite.cli(&scheduler).text("release --dry-run --clear-nodes").await?, "Remove annotations")
}

#[tokio::test]
async fn a_taint_that_was_added_in_the_year_9999_counts() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.create(&node("a")).await?;
    let scheduler = lone_scheduler(&cluster, &[]).await?;
    let taint = json!({"key": "retired", "effect": "NoExecute", "timeAdded": NEVER});
    cluster.patch(&node("a"), json!({"spec": {"taints": [taint]}})).await?;
    // This comes through the same watch, and so shows that the taint has.
    cluster.create(&node("b").spec(json!({"unschedulable": true}))).await?;
    has_nodes(&scheduler, "none", 2).await?;
    cluster.create(&pod("web", "1")).await?;
    cluster.waits_with(&pod("web", "1"), "untolerated taint").await.map(drop)
}

#[tokio::test]
async fn an_object_that_cannot_be_read_is_named_and_nothing_is_placed_by_it() -> Result<()> {
    const SPOIL: &[(&str, &str)] =
        &[(r#""terminationGracePeriodSeconds":77"#, r#""terminationGracePeriodSeconds":"77s""#)];
    let cluster = Cluster::start().await?;
    let odd = on("a", pod("odd", "1")).spec(json!({"terminationGracePeriodSeconds": 77}));
    cluster.create_all([node("a"), node("b"), odd.clone()]).await?;
    let proxy =
        Proxy::start(&cluster, |line| line.contains("/pods?").then_some(Meddle::Rewrite(SPOIL))).await?;
    let scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    scheduler.reports("pods/unreadable", false, "default/odd (invalid type").await?;
    assert_eq!(cluster.place(&pod("first", "7")).await?, "b");
    cluster.create(&pod("second", "7")).await?;
    cluster.waits_with(&pod("second", "7"), "1 Too many pods").await?;
    cluster.delete(&odd).await?;
    cluster.node_of(&pod("second", "7")).await?;
    scheduler.reports("pods/unreadable", true, "").await.map(drop)
}

#[tokio::test]
async fn a_gangs_member_waits_and_says_why_until_it_leaves_the_gang() -> Result<()> {
    const GROUP: &str = "scheduling.x-k8s.io/pod-group";
    let (cluster, member) = (Cluster::start().await?, pod("worker", "1").labels(json!({GROUP: "job"})));
    cluster.create_all([node("a"), member.clone()]).await?;
    let scheduler = lone_scheduler(&cluster, &[]).await?;
    cluster.waits_with(&member, "the API server has none in scheduling.x-k8s.io").await?;
    let cli = Cli::new(&cluster.kubeconfig(User::Admin)).with("PLIMSOLL_SCHEDULER_URL", &scheduler.grpc);
    let file =
        cluster.sandbox.write("pod.json", pod("next", "1").labels(json!({GROUP: "job"})).to_string())?;
    ensure_holds(&cli.run(&format!("explain -f {file}")).await?.stdout, "is waiting for its PodGroup")?;
    cluster.patch(&member, json!({"metadata": {"labels": {GROUP: null}}})).await?;
    cluster.node_of(&member).await.map(drop)
}

fn peak_memory_mib(service: &Service) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", service.process.id()))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no peak")?;
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? >> 10)
}

#[tokio::test]
async fn a_term_of_thousands_of_values_binds_and_is_not_held_once_for_each() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.create(&node("a")).await?;
    let scheduler = lone_scheduler(&cluster, &[]).await?;
    let before = peak_memory_mib(&scheduler)?;
    let values: Vec<_> = (0..6000).map(|index| format!("app{index}")).collect();
    let selector = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": values}]});
    let terms = json!([{"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"}]);
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    cluster
        .create_all([on("a", pod("shy", "1")).spec(json!({"affinity": affinity})), pod("app5999", "1")])
        .await?;
    cluster.waits_with(&pod("app5999", "1"), "existing pods anti-affinity").await?;
    let after = peak_memory_mib(&scheduler)?;
    assert!(after < 2 * before, "from {before} MiB to {after}");
    Ok(())
}

#[tokio::test]
async fn replicas_that_a_changing_budget_blocks_hold_up_no_other_pod() -> Result<()> {
    let cluster = Cluster::start().await?;
    let running =
        json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    let victims = (0..160).map(|index| {
        on(&format!("n{}", index / 16), pod(&format!("db-{index}"), "500m")).with(running.clone())
    });
    let replicas =
        (0..200).map(|index| pod(&format!("web-{index}"), "4").spec(json!({"priorityClassName": "high"})));
    let budget = named("policy/v1", "PodDisruptionBudget", "db")
        .spec(json!({"maxUnavailable": 3, "selector": {"matchLabels": {"app": "db"}}}));
    let allow = async |allowed: i32| {
        let status = json!({"observedGeneration": 1, "disruptionsAllowed": allowed, "currentHealthy": 160, "desiredHealthy": 157, "expectedPods": 160});
        cluster.patch(&budget, json!({"status": status})).await
    };
    let free = node("free").with(json!({"status": {"allocatable": {"cpu": "1"}}}));
    let nodes = (0..10).map(|index| node(&format!("n{index}"))).chain([free, budget.clone()]);
    cluster.create_all(priority_classes().into_iter().chain(nodes).chain(victims).chain(replicas)).await?;
    allow(3).await?;
    let _scheduler = lone_scheduler(&cluster, &[]).await?;
    let (small, mut allowed) = (cluster.create(&pod("small", "100m")).await?, [2, 3].into_iter().cycle());
    until(async || {
        allow(allowed.next().unwrap_or_default()).await?;
        cluster.get(&small).await?["spec"]["nodeName"].as_str().map(drop).context("it waits")
    })
    .await?;
    cluster.waits_with(&pod("web-199", "4"), "PodDisruptionBudget default/db protects").await.map(drop)
}

#[tokio::test]
async fn the_decision_on_a_pod_with_hundreds_of_resources_is_shortened_and_stored() -> Result<()> {
    let cluster = Cluster::start().await?;
    let nats = Nats::start(&cluster.sandbox).await?;
    let scheduler = lone_scheduler(&cluster, &["--nats-url", &nats.url]).await?;
    let resources: Map<_, _> =
        (0..900).map(|index| (format!("devices.example.com/model-{index}"), json!("1"))).collect();
    let main = container(json!(resources)).with(json!({"resources": {"limits": resources}}));
    cluster.create_all([node("a"), pod("greedy", "0").spec(json!({"containers": [main]}))]).await?;
    scheduler
        .metric_reaches("plimsoll_scheduler_decisions_published_total", &[], |stored| stored > 0)
        .await?;
    until(async || {
        ensure_holds(&scheduler.decision("greedy").await?.message, "Insufficient devices.example.com")
    })
    .await
}

/// The length of its subject, and of its body.
struct Bulk(usize, usize);

impl Letter for Bulk {
    const STREAM: Stream = DECISIONS;

    fn subject(&self) -> String {
        DECISIONS.subject(&["default", &"x".repeat(self.0)])
    }

    fn encode(&self) -> Vec<u8> {
        vec![0; self.1]
    }
}

#[tokio::test]
async fn a_message_that_nats_will_never_take_is_dropped_and_holds_up_no_other() -> Result<()> {
    let nats = Nats::start(&Sandbox::new()?).await?;
    let (bus, mut registry) = (nats.bus().await?, Registry::default());
    let outbox = Outbox::new(&mut registry, "test", 10);
    for letter in [Bulk(1, 100 << 10), Bulk(2, 2 << 20), Bulk(5000, 1), Bulk(3, 1)] {
        outbox.push(letter, None);
    }
    let _delivery =
        tokio_util::task::AbortOnDropHandle::new(tokio::spawn(outbox.deliver(bus, CancellationToken::new())));
    until(async || {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)?;
        ensure!(
            text.contains("test_dropped_total 3\n") && text.contains("test_published_total 1\n"),
            "{text}"
        );
        Ok(())
    })
    .await
}
