//! H, M and L are pods of high, medium and low priority. Nodes have 8 cores.

use anyhow::Result;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::DeleteParams;
use serde_json::{Value, json};

use super::stage::{Outcome, Stage};
use crate::objects::{With, container, term};

const ZONE: &str = "topology.kubernetes.io/zone";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

type Scenario = for<'a> fn(&'a mut Stage) -> LocalBoxFuture<'a, Result<Outcome>>;

macro_rules! scenarios {
    ($($function:ident: $title:literal,)*) => { &[$(($title, |stage| $function(stage).boxed_local())),*] };
}

pub(super) const ALL: &[(&str, Scenario)] = scenarios![
    stuck_victim: "The victim is held by a finalizer; M on b could go instead",
    room_elsewhere: "Node b appears while the victim terminates",
    quick_victim: "Equal victims: the newer takes 600 s to end, the older 1 s",
    room_is_coming: "A terminating M on a will soon free enough room",
    spent_budget: "The only victim's budget allows no disruption",
    shared_budget: "A budget allows one disruption; two H arrive together",
    around_a_budget: "H needs two budgeted pods on a (one may go), or two M on b",
    affinity_to_a_victim: "H has affinity to `cache`, the lowest priority on a full node",
    repels_across_nodes: "H can run only on a, and repels L on b in its zone",
    repelled_across_nodes: "L1 and L2, on two other nodes of the zone, repel H",
    outranked_across_nodes: "M repels both L and H in its zone",
    replacement: "H preempts L for a zone rule; L's replacement appears",
    node_is_deleted: "The nominated node is deleted",
    preemptor_is_deleted: "H is deleted while it holds a nomination that keeps M out",
    room_is_lost: "A higher pod is bound into the nominated room",
    conditions: "a is not Ready and b has DiskPressure, with no taints yet",
    memory_pressure: "MemoryPressure, with no taint yet",
];

fn grace(pod: Value, seconds: u32) -> Value {
    pod.spec(json!({"terminationGracePeriodSeconds": seconds}))
}

fn only_on(node: &str, pod: Value) -> Value {
    pod.spec(json!({"nodeSelector": {"name": node}}))
}

fn repelling(app: &str, pod: Value) -> Value {
    pod.spec(json!({"affinity": {"podAntiAffinity": {REQUIRED: [term(app, ZONE)]}}}))
}

/// Leaves H nominated for node `a`, behind a victim that takes ten minutes to go.
async fn nominate(stage: &mut Stage<'_>, cores: u32) -> Result<()> {
    stage.nodes(&["a"]).await?;
    stage.run("a", grace(stage.pod("L", cores), 600)).await?;
    stage.submit(stage.pod("H", 8)).await?;
    stage.until_terminating("L").await?;
    stage.until(&stage.pod("H", 0), |pod| pod["status"]["nominatedNodeName"].is_string()).await
}

async fn stuck_victim(stage: &mut Stage<'_>) -> Result<Outcome> {
    stage.nodes(&["a", "b"]).await?;
    stage.run("a", stage.pod("L", 8).with(json!({"metadata": {"finalizers": ["example.com/hold"]}}))).await?;
    stage.run("b", stage.pod("M", 8)).await?;
    stage.submit(stage.pod("H", 8)).await?;
    stage.expect(&["H runs on b; evicted: L, M"]).await
}

async fn room_elsewhere(stage: &mut Stage<'_>) -> Result<Outcome> {
    nominate(stage, 4).await?;
    stage.nodes(&["b"]).await?;
    stage.submit(only_on("a", stage.pod("M", 4))).await?;
    stage.expect(&["H runs on b, M runs on a; evicted: L"]).await
}

async fn quick_victim(stage: &mut Stage<'_>) -> Result<Outcome> {
    stage.nodes(&["a", "b"]).await?;
    stage
        .run(
            "a",
            stage
                .pod("quick", 8)
                .with(json!({"status": {"phase": "Running", "startTime": "2020-01-01T00:00:00Z"}})),
        )
        .await?;
    stage.run("b", grace(stage.pod("slow", 8), 600)).await?;
    stage.submit(stage.pod("H", 8)).await?;
    stage.expect(&["H runs on a; evicted: quick"]).await
}

async fn room_is_coming(stage: &mut Stage<'_>) -> Result<Outcome> {
    stage.nodes(&["a", "b"]).await?;
    let leaving = grace(stage.pod("M", 8), 8);
    stage.run("a", leaving.clone()).await?;
    stage.run("b", stage.pod("L", 8)).await?;
    let pods = Api::<Pod>::namespaced(
        stage.cluster.client(),
        leaving["metadata"]["namespace"].as_str().unwrap_or_default(),
    );
    pods.delete("m", &DeleteParams::default()).await?;
    stage.overlook("M");
    stage.submit(stage.pod("H", 8)).await?;
    stage.expect(&["H runs on a; evicted: nobody"]).await
}

async fn spent_budget(stage: &mut Stage<'_>) -> Result<Outcome> {
    stage.nodes(&["a"]).await?;
    stage.run("a", stage.pod("db", 8)).await?;
    stage.budget("db", 1, 0).await?;
    stage.submit(stage.pod("H", 8)).await?;
    stage.expect(&["H is Pending; evicted: nobody"]).await
}

async fn shared_budget(stage: &mut Stage<'_>) -> Result<Outcome> {
    stage.nodes(&["a", "b"]).await?;
    stage.run("a", stage.pod("db-1", 8)).await?;
    stage.run("b", stage.pod("db-2", 8)).await?;
    stage.budget("db", 1, 1).await?;
    stage.submit(stage.pod("H1", 8)).await?;
    stage.submit(stage.pod("H2", 8)).await?;
    let right = [
        "H1 runs on a, H2 is Pending; evicted: db-1",
        "H1 runs on b, H2 is Pending; evicted: db-2",
        "H1 is Pending, H2 runs on a; evicted: db-1",
        "H1 is Pending, H2 runs on b; evicted: db-2",
    ];
    stage.expect(&right).await
}

async fn around_a_budget(stage: &mut Stage<'_>) -> Result<Outcome> {
    stage.nodes(&["a", "b"]).await?;
    for (node, name) in [("a", "db-1"), ("a", "db-2"), ("b", "M1"), ("b", "M2")] {
        stage.run(node, stage.pod(name, 4)).await?;
    }
    stage.budget("db", 1, 1).await?;
    stage.submit(stage.pod("H", 8)).await?;
    stage.expect(&["H runs on b; evicted: M1, M2"]).await
}

async fn affinity_to_a_victim(stage: &mut Stage<'_>) -> Result<Outcome> {
    stage.nodes(&["a"]).await?;
    stage.run("a", stage.pod("cache", 4)).await?;
    stage.run("a", stage.pod("M", 4)).await?;
    let affinity =
        json!({"affinity": {"podAffinity": {REQUIRED: [term("cache", "kubernetes.io/hostname")]}}});
    stage.submit(stage.pod("H", 4).spec(affinity)).await?;
    stage.expect(&["H runs on a; evicted: M"]).await
}

async fn repels_across_nodes(stage: &mut Stage<'_>) -> Result<Outcome> {
    stage.nodes(&["a", "b"]).await?;
    stage.run("b", stage.pod("L", 1)).await?;
    stage.submit(only_on("a", repelling("l", stage.pod("H", 1)))).await?;
    stage.expect(&["H runs on a; evicted: L"]).await
}

async fn repelled_across_nodes(stage: &mut Stage<'_>) -> Result<Outcome> {
    stage.nodes(&["a", "b", "c"]).await?;
    stage.run("b", repelling("h", stage.pod("L1", 1))).await?;
    stage.run("c", repelling("h", stage.pod("L2", 1))).await?;
    stage.run("c", stage.pod("bystander", 1)).await?;
    stage.submit(only_on("a", stage.pod("H", 1))).await?;
    stage.expect(&["H runs on a; evicted: L1, L2"]).await
}

async fn outranked_across_nodes(stage: &mut Stage<'_>) -> Result<Outcome> {
    stage.nodes(&["a", "b"]).await?;
    for name in ["L", "H"] {
        stage.run("b", stage.pod(name, 1).labels(json!({"app": "noisy"}))).await?;
    }
    stage.submit(only_on("a", repelling("noisy", stage.pod("M", 1)))).await?;
    stage.expect(&["M is Pending; evicted: nobody"]).await
}

async fn replacement(stage: &mut Stage<'_>) -> Result<Outcome> {
    stage.nodes(&["a", "b"]).await?;
    stage.run("a", grace(stage.pod("L", 1), 5)).await?;
    stage.submit(only_on("a", repelling("l", stage.pod("H", 1)))).await?;
    stage.until_terminating("L").await?;
    stage.submit(stage.pod("L-2", 1)).await?;
    stage.expect(&["H runs on a, L-2 is Pending; evicted: L"]).await
}

async fn node_is_deleted(stage: &mut Stage<'_>) -> Result<Outcome> {
    nominate(stage, 8).await?;
    stage.cluster.delete(&stage.node("a")).await?;
    stage.expect(&["H is Pending; evicted: L"]).await
}

async fn preemptor_is_deleted(stage: &mut Stage<'_>) -> Result<Outcome> {
    nominate(stage, 4).await?;
    stage.submit(stage.pod("M", 4)).await?;
    stage.cluster.waits_with(&stage.pod("M", 0), "Insufficient cpu").await?;
    stage.cluster.delete(&stage.pod("H", 0)).await?;
    stage.overlook("H");
    stage.expect(&["M runs on a; evicted: L"]).await
}

async fn room_is_lost(stage: &mut Stage<'_>) -> Result<Outcome> {
    nominate(stage, 4).await?;
    stage.run("a", stage.pod("top", 4).spec(json!({"priorityClassName": "system-cluster-critical"}))).await?;
    stage.expect(&["H is Pending; evicted: L"]).await
}

async fn with_condition(stage: &Stage<'_>, node: &str, kind: &str, status: &str) -> Result<()> {
    stage
        .cluster
        .create(&stage.node(node).with(json!({"status": {"conditions": [{"type": kind, "status": status}]}})))
        .await
        .map(drop)
}

async fn conditions(stage: &mut Stage<'_>) -> Result<Outcome> {
    with_condition(stage, "a", "Ready", "False").await?;
    with_condition(stage, "b", "DiskPressure", "True").await?;
    let toleration = json!({"key": "node.kubernetes.io/disk-pressure", "operator": "Exists"});
    stage.submit(only_on("b", stage.pod("tolerant", 1)).spec(json!({"tolerations": [toleration]}))).await?;
    stage.until(&stage.pod("tolerant", 0), |pod| pod["spec"]["nodeName"].is_string()).await?;
    stage.submit(stage.pod("plain", 1)).await?;
    stage.expect(&["tolerant runs on b, plain is Pending; evicted: nobody"]).await
}

async fn memory_pressure(stage: &mut Stage<'_>) -> Result<Outcome> {
    with_condition(stage, "a", "MemoryPressure", "True").await?;
    stage.submit(stage.pod("burstable", 1)).await?;
    stage.until(&stage.pod("burstable", 0), |pod| pod["spec"]["nodeName"].is_string()).await?;
    stage.submit(stage.pod("best-effort", 0).spec(json!({"containers": [container(json!({}))]}))).await?;
    stage.expect(&["burstable runs on a, best-effort is Pending; evicted: nobody"]).await
}
