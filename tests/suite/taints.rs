//! The taints that the annotator keeps.

use anyhow::{Result, ensure};
use plimsoll_sandbox::objects::{With, node, pod};
use plimsoll_sandbox::{Cluster, Fault, Service, User, until};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::support::{Meddle, Proxy, Suite, once};

async fn has_taints(cluster: &Cluster, name: &str, expected: &[&str]) -> Result<()> {
    until(async || {
        let taints = cluster.get(&node(name)).await?["spec"]["taints"].take();
        let text = |it: &serde_json::Value| it.as_str().unwrap_or_default().to_owned();
        let taints: Vec<_> = taints
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| text(&it["key"]) + ":" + &text(&it["effect"]))
            .collect();
        ensure!(taints == expected, "{name} has {taints:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_stock_scheduler_avoids_a_hot_node_until_its_data_goes_stale() -> Result<()> {
    let policy = "staleAfter: 6s\nannotations: {minInterval: 1s, heartbeat: 3s}\ntaints: {overloaded: true, maxShare: 0.5}";
    let mut suite = Suite::start(policy).await?;
    let [hot, _] = suite.nodes([0.9, 0.1]).await?;
    let (_collector, annotator, cluster) =
        (suite.collector().await?, suite.annotator().await?, &suite.cluster);
    has_taints(cluster, "a", &["plimsoll.dev/overloaded:PreferNoSchedule"]).await?;
    let _stock = cluster.kube_scheduler(User::Admin, &[])?;
    for name in ["one", "two", "three"] {
        assert_eq!(cluster.place(&pod(name, "1").spec(json!({"schedulerName": null}))).await?, "b");
    }
    annotator.reports("taints", true, "none is withheld").await?;
    hot.set_fault(Some(Fault::Hangs));
    has_taints(cluster, "a", &[]).await
}

#[tokio::test]
async fn a_condition_taints_within_the_share_and_no_other_writers_taint_is_lost() -> Result<()> {
    let suite = Suite::start("taints: {maxShare: 0.5, conditions: [{type: KernelDeadlock}]}").await?;
    let (cluster, release) = (&suite.cluster, CancellationToken::new());
    let deadlock = |status| json!({"status": {"conditions": [{"type": "KernelDeadlock", "status": status}]}});
    cluster.create_all(["a", "b"].map(|name| node(name).with(deadlock("True")))).await?;
    let proxy = Proxy::start_as(
        cluster,
        User::Annotator,
        once("PATCH /api/v1/nodes/a", Meddle::Hold(release.clone())),
    )
    .await?;
    let args = ["--nats-url", &suite.nats.url, "--kubeconfig", &proxy.kubeconfig, "--policy", &suite.policy];
    let annotator = Service::start(&cluster.sandbox, "annotator", &args).await?;
    proxy.has_received("PATCH /api/v1/nodes/a").await?;
    cluster
        .patch(&node("a"), json!({"spec": {"taints": [{"key": "theirs", "effect": "NoExecute"}]}}))
        .await?;
    release.cancel();

    let ours = "condition.plimsoll.dev/KernelDeadlock:NoSchedule";
    has_taints(cluster, "a", &["theirs:NoExecute", ours]).await?;
    annotator.reports("taints", false, "withholds a taint from 1 Node").await?;
    has_taints(cluster, "b", &[]).await?;
    cluster.patch(&node("a"), deadlock("False")).await?;
    has_taints(cluster, "a", &["theirs:NoExecute"]).await?;
    has_taints(cluster, "b", &[ours]).await
}
