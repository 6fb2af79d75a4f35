//! Nodes that come and go. The autoscaler is a stand-in with the simulator's rules.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use plimsoll_sandbox::objects::{With, controller, hoarder, node, pod, using};
use plimsoll_sandbox::{Cluster, StandInAutoscaler, User, until};
use plimsoll_sim::autoscaler::Rules;
use serde_json::json;

use super::scene::Scene;
use crate::support::{Suite, has_nodes};

/// What each of the scheduler's own pods is, and where.
async fn held(cluster: &Cluster) -> Result<Vec<String>> {
    let pods = Api::<Pod>::all(cluster.client())
        .list(&ListParams::default().labels("plimsoll.dev/placeholder"))
        .await?;
    let spell = |pod: &Pod| {
        format!(
            "{} {}",
            pod.labels()["plimsoll.dev/placeholder"],
            json!(pod.spec)["nodeName"].as_str().unwrap_or("-")
        )
    };
    let mut held: Vec<_> = pods.iter().map(spell).collect();
    held.sort();
    Ok(held)
}

#[tokio::test]
async fn a_hot_pool_gets_nodes_up_to_its_cap_keeps_them_and_lets_them_go_but_one_hot_node_gets_none()
-> Result<()> {
    let mut scene = Scene::start(json!({"placeholders": {"mode": "apply"}})).await?;
    let policy = |mode| format!("placeholders: {{mode: {mode}, after: 2s, coolFor: 2s, maxNodes: 1}}");
    scene.set_policy(&policy("apply"))?;
    scene.suite.cluster.create_all(["a", "b"].map(|node| hoarder(node, "2400m"))).await?;
    let template = ["--placeholder-template=plimsoll-placeholder".into()];
    let scheduler = scene.scheduler(&scene.suite.cluster.kubeconfig(User::Scheduler), &template).await?;
    let (_collector, [a, b]) = (scene.suite.collector().await?, scene.nodes.clone());
    has_nodes(&scheduler, "live", 2).await?;

    a.set_cpu(0.95);
    scheduler.metric_reaches("plimsoll_scheduler_nodes_over_limit", &[], |it| it == 1).await?;
    // Each round reads the template, so after these the heat has lasted for longer than `after`.
    let rounds = async |count| {
        let calls = async || scheduler.metric("rest_client_requests_total", &[("method", "GET")]).await;
        let before = calls().await?;
        until(async || {
            ensure!(calls().await? >= before + 2.0 * f64::from(count), "too few rounds");
            Ok(())
        })
        .await
    };
    rounds(4).await?;
    assert_eq!(held(&scene.suite.cluster).await?, [""; 0]);

    scene.set_policy(&policy("dryRun"))?;
    scheduler.reports("placeholders", true, "a dry run").await?;
    for node in [&a, &b] {
        node.set_cpu(0.85);
    }
    scene
        .has_event("WouldAddNodes", "", "Would ask for 1 more: the cpu of the nodes in no pool is at")
        .await?;
    assert_eq!(held(&scene.suite.cluster).await?, [""; 0]);

    scene.set_policy(&policy("apply"))?;
    until(async || {
        ensure!(held(&scene.suite.cluster).await? == ["kept a", "kept b", "waiting -"], "none waits");
        Ok(())
    })
    .await?;
    let (mut autoscaler, Suite { cluster, stand_ins, .. }) =
        (StandInAutoscaler::new(Rules::Karpenter)?, &mut scene.suite);
    let mut scales_until = async |autoscaler: &mut StandInAutoscaler, expected: &[&str], rounds: u32| {
        let calls = async || scheduler.metric("rest_client_requests_total", &[("method", "GET")]).await;
        let mut since = None;
        until(async || {
            autoscaler.step(cluster, stand_ins).await?;
            let held = held(cluster).await?;
            ensure!(held == expected, "{held:?}");
            let calls = calls().await?;
            ensure!(calls >= *since.get_or_insert(calls) + 2.0 * f64::from(rounds), "too few rounds");
            Ok(())
        })
        .await
    };
    // By requests alone, one node would do. All three stay for twice as long as the autoscaler waits.
    let three = ["added added-0", "kept a", "kept b"];
    scales_until(&mut autoscaler, &three, 6).await?;
    assert_eq!((autoscaler.added.len(), autoscaler.removed.len()), (1, 0));

    autoscaler.added[0].set_cpu(0.85);
    scheduler.reports("placeholders", false, "maxNodes allows too few nodes").await?;
    scales_until(&mut autoscaler, &three, 2).await?;

    for node in [&a, &b, &autoscaler.added[0]] {
        node.set_cpu(0.3);
    }
    scales_until(&mut autoscaler, &three[1..], 10).await?;
    assert_eq!((autoscaler.added.len(), &autoscaler.removed[..]), (1, &["added-0".to_owned()][..]));

    scene.set_policy("")?;
    until(async || {
        ensure!(held(&scene.suite.cluster).await?.is_empty(), "some are left");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn consolidation_empties_a_node_for_an_autoscaler_and_touches_no_node_itself() -> Result<()> {
    let mut scene = Scene::start(json!({})).await?;
    let policy = |mode| {
        format!("strategy: pack\nconsolidation: {{mode: {mode}, after: 1s}}\nrebalancing: {{period: 3s}}")
    };
    let scheduler = scene.scheduler(&scene.suite.cluster.kubeconfig(User::Scheduler), &[]).await?;
    // Without load data they are spread, as by kube-scheduler.
    let web = controller("Deployment", &using("50m", pod("web", "1"))).spec(json!({"replicas": 2}));
    scene.suite.cluster.create(&web).await?;
    let pods = async |scene: &Scene, expected| {
        until(async || {
            ensure!(scene.nodes.each_ref().map(plimsoll_sandbox::StandIn::pods) == expected, "not yet");
            Ok(())
        })
        .await
    };
    pods(&scene, [1, 1]).await?;
    scene.suite.cluster.create(&hoarder("b", "3")).await?;
    let _collectors = [
        scene.suite.local_kubelet(&scene.nodes[0]).await?,
        scene.suite.local_kubelet(&scene.nodes[1]).await?,
    ];
    has_nodes(&scheduler, "live", 2).await?;

    scene.set_policy(&policy("dryRun"))?;
    scene
        .has_event(
            "WouldConsolidate",
            "web",
            "from a, whose pods request only 12% of it, and all fit elsewhere; b has room",
        )
        .await?;
    pods(&scene, [1, 2]).await?;
    scene.set_policy(&policy("apply"))?;
    scene.has_event("Consolidated", "web", "Evicted from a").await?;
    pods(&scene, [0, 3]).await?;
    assert!(scene.suite.cluster.get(&node("a")).await?["spec"]["unschedulable"].is_null());

    let (mut autoscaler, Suite { cluster, stand_ins, .. }) =
        (StandInAutoscaler::new(Rules::ClusterAutoscaler)?, &mut scene.suite);
    until(async || {
        autoscaler.step(cluster, stand_ins).await?;
        ensure!(autoscaler.removed == ["a"] && autoscaler.added.is_empty(), "{:?}", autoscaler.removed);
        Ok(())
    })
    .await
}
