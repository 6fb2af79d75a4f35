//! The annotator, on a real API server.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use plimsoll_sandbox::objects::{With, named, node};
use plimsoll_sandbox::{Cluster, Service, User, until};
use serde_json::{Value, json};

use crate::support::assert_fails;
use crate::support::{Proxy, Suite, cpu_is, publish, steady};

const CPU: &str = "load.plimsoll.dev/cpu-avg-5m";

async fn annotations(cluster: &Cluster, name: &str, key: &str) -> Result<Value> {
    until(async || {
        let annotations = cluster.get(&node(name)).await?["metadata"]["annotations"].take();
        ensure!(annotations[key].is_string(), "{name} has {annotations}");
        Ok(annotations)
    })
    .await
}

#[tokio::test]
async fn it_writes_its_own_keys_in_one_patch_and_touches_nothing_else() -> Result<()> {
    let suite = Suite::start("").await?;
    let old = json!({"theirs.example/note": "kept", "load.plimsoll.dev/cpu-avg-1m": "0.5", CPU: "lots"});
    suite.cluster.create(&node("a").with(json!({"metadata": {"annotations": old}}))).await?;
    publish(
        &suite.nats.bus().await?,
        [steady("no-such-node", 0.5, 1, 0), steady("a", 0.655, 30, 20), steady("a", 0.412, 20, 0)].concat(),
    )
    .await?;
    let load = until(async || {
        Some(cpu_is(&suite.aggregator, "a", 41).await?)
            .filter(|it| it.expires_at > plimsoll_runtime::now() + std::time::Duration::from_secs(130))
            .context("behind")
    })
    .await?;
    cpu_is(&suite.aggregator, "no-such-node", 50).await?;

    let proxy = Proxy::start_as(&suite.cluster, User::Annotator, |_| None).await?;
    let args = ["--nats-url", &suite.nats.url, "--kubeconfig", &proxy.kubeconfig];
    let _annotator = Service::start(&suite.cluster.sandbox, "annotator", &args).await?;
    let expected = json!({
        "theirs.example/note": "kept",
        CPU: "0.412",
        "load.plimsoll.dev/cpu-max-1h": "0.655",
        "load.plimsoll.dev/sampled-at": load.sampled_at.to_string(),
    });
    assert_eq!(annotations(&suite.cluster, "a", "load.plimsoll.dev/sampled-at").await?, expected);
    assert_eq!(proxy.count("PATCH /api/v1/nodes"), 1);
    assert_fails(suite.cluster.get(&node("no-such-node")).await, "not found");
    Ok(())
}

#[tokio::test]
async fn steady_nodes_are_written_at_the_heartbeat_rate() -> Result<()> {
    let mut suite = Suite::start("annotations: {minInterval: 1s, heartbeat: 4s}").await?;
    suite.nodes([0.3; 20]).await?;
    let (_collector, started) = (suite.collector().await?, Instant::now());
    let annotator = suite.annotator().await?;
    annotator.metric_reaches("plimsoll_annotator_writes_total", &[], |writes| writes >= 60).await?;
    let writes = annotator.metric("plimsoll_annotator_writes_total", &[]).await?;
    let by_cause =
        async |cause| annotator.metric("plimsoll_annotator_writes_total", &[("cause", cause)]).await;
    assert!(by_cause("heartbeat").await? > 0.0);
    assert_fails(by_cause("drift").await, "there is no");
    // An annotation's time is that of its sample, cut to the second, so it is born up to two seconds old.
    assert!(
        writes <= 20.0 * (1.0 + started.elapsed().as_secs_f64() / 2.0),
        "{writes} writes in {:?}",
        started.elapsed()
    );
    Ok(())
}

#[tokio::test]
async fn a_budget_that_is_too_small_holds_and_is_warned_of() -> Result<()> {
    let mut suite = Suite::start("annotations: {minInterval: 1s, heartbeat: 2s, maxPerSecond: 2}").await?;
    suite.nodes([0.3; 10]).await?;
    let (_collector, started) = (suite.collector().await?, Instant::now());
    let annotator = suite.annotator().await?;
    annotator.reports("budget", false, "10 Nodes need 5.00 writes a second").await?;
    let writes =
        annotator.metric_reaches("plimsoll_annotator_writes_total", &[], |writes| writes >= 8).await?;
    assert!(writes as f64 <= 2.0 * started.elapsed().as_secs_f64());
    assert!(
        annotator.process.log().lines().any(|line| line.contains("WARN") && line.contains("maxPerSecond"))
    );
    Ok(())
}

#[tokio::test]
async fn a_standby_writes_only_once_the_leader_has_gone() -> Result<()> {
    let suite = Suite::start("").await?;
    let bus = suite.nats.bus().await?;
    let mut leader = suite.annotator().await?;
    leader.reports("lease", true, "leading").await?;
    let standby = suite.annotator().await?;
    standby.reports("lease", true, "standing by").await?;
    let add = async |name| {
        suite.cluster.create(&node(name)).await?;
        publish(&bus, steady(name, 0.5, 1, 0)).await?;
        annotations(&suite.cluster, name, CPU).await
    };
    add("a").await?;
    leader.metric_reaches("plimsoll_annotator_writes_total", &[], |writes| writes > 0).await?;
    assert_fails(standby.metric("plimsoll_annotator_writes_total", &[]).await, "there is no");

    let identity = leader.status().await?.identity;
    assert!(leader.process.stop().await?.success());
    let lease = suite.cluster.get(&named("coordination.k8s.io/v1", "Lease", "plimsoll-annotator")).await?;
    assert_ne!(lease["spec"]["holderIdentity"], identity);
    add("b").await.map(drop)
}
