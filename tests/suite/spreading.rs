//! Load never costs availability.

use anyhow::{Result, ensure};
use plimsoll_engine::model::ZONE;
use plimsoll_sandbox::objects::{With, controller, named, node, pod, term};
use plimsoll_sandbox::{Cluster, User, until};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::support::{Meddle, Proxy, Suite, ensure_holds, has_nodes, scheduler_with};

/// The nodes of the pods of an app, in order, once so many have one.
async fn nodes_of(cluster: &Cluster, app: &str, pods: usize) -> Result<String> {
    until(async || {
        let own = cluster
            .pods()
            .await?
            .into_iter()
            .filter(|pod| pod.metadata.name.iter().any(|it| it.starts_with(app)));
        let mut nodes: Vec<_> = own.filter_map(|pod| pod.spec?.node_name).collect();
        ensure!(nodes.len() == pods, "{app} is on {nodes:?}");
        nodes.sort();
        Ok(nodes.concat())
    })
    .await
}

fn three(kind: &str, pod: &Value) -> Value {
    controller(kind, pod).spec(json!({"replicas": 3}))
}

#[tokio::test]
async fn three_replicas_go_to_three_zones_although_one_node_is_much_cooler() -> Result<()> {
    let suite = Suite::on(Cluster::start_with_controllers().await?, "").await?;
    suite.zoned_nodes(&[0.1, 0.35, 0.35, 0.15]).await?;
    let (_scheduler, cluster) = (suite.scheduler(4).await?, &suite.cluster);
    cluster
        .create_all([three("Deployment", &pod("web", "100m")), three("StatefulSet", &pod("db", "100m"))])
        .await?;
    assert_eq!([nodes_of(cluster, "web", 3).await?, nodes_of(cluster, "db", 3).await?], ["abc", "abc"]);
    Ok(())
}

#[tokio::test]
async fn a_new_node_without_data_is_not_taken_to_be_as_hot_as_the_others() -> Result<()> {
    let suite = Suite::start("").await?;
    suite.zoned_nodes(&[0.7, 0.8, 0.9]).await?;
    suite.cluster.create(&node("new")).await?;
    let _scheduler = suite.scheduler(3).await?;
    for name in ["one", "two", "three"] {
        assert_eq!(suite.cluster.place(&pod(name, "100m")).await?, "new");
    }
    Ok(())
}

#[tokio::test]
async fn shadow_reports_the_other_schedulers_stacking_beside_its_own() -> Result<()> {
    let suite = Suite::start("").await?;
    suite.zoned_nodes(&[0.1, 0.35, 0.35, 0.15]).await?;
    let service =
        named("v1", "Service", "web").spec(json!({"selector": {"app": "web"}, "ports": [{"port": 80}]}));
    suite.cluster.create(&service).await?;
    let scheduler =
        suite.service("scheduler", &["--shadow", "--aggregator-url", &suite.aggregator.grpc]).await?;
    has_nodes(&scheduler, "live", 4).await?;
    for (name, node) in [("web-1", "a"), ("web-2", "a"), ("web-3", "d"), ("web-4", "b")] {
        suite.cluster.create(&pod(name, "100m").spec(json!({"schedulerName": "other"}))).await?;
        crate::adopting::bind(&suite.cluster, name, node).await?;
    }
    scheduler.metric_reaches("plimsoll_scheduler_shadow_pods_total", &[], |pods| pods == 4).await?;
    let (cli, stacked) = (suite.cli(&scheduler), |node, zone| json!({"byNode": node, "byZone": zone}));
    assert_eq!(
        cli.json("shadow").await?["stacking"],
        json!({"replicas": 3, "actual": stacked(1, 2), "proposed": stacked(0, 0)})
    );
    let text = cli.text("shadow").await?;
    ensure_holds(&text, "Stacking, of 3 pods with a replica already placed")
}

/// A pod counts from its decision on, as it must if binds are to overlap. So when binds are slow, and later ones
/// land before earlier ones, the skew is passed until those land or their pods are placed again.
#[tokio::test]
async fn slow_binds_skew_a_hard_spread_under_both_schedulers_until_they_are_made_up() -> Result<()> {
    for has_plimsoll in [true, false] {
        let (cluster, delay) = (Cluster::start().await?, CancellationToken::new());
        let spread = term("web", ZONE).with(json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
        let name = if has_plimsoll { "plimsoll" } else { "default-scheduler" };
        let spec = json!({"schedulerName": name, "topologySpreadConstraints": [spread]});
        // The nodes differ in room, so that each round begins with the same one.
        for (name, cpu) in [("a", "64"), ("b", "6"), ("c", "4")] {
            let room = json!({"status": {"allocatable": {"cpu": cpu}}});
            cluster.create(&node(name).labels(json!({ZONE: name})).with(room)).await?;
        }
        // After the first round of three, only the first bind of each round gets through.
        let (held, mut binds) = (delay.clone(), 0..);
        let rule = move |line: &str| match line.contains("/binding").then(|| binds.next())?? {
            ..=3 | 6 => None,
            _ => Some(Meddle::Hold(held.clone())),
        };
        let proxy = Proxy::start_as(&cluster, User::Admin, rule).await?;
        let _scheduler = if has_plimsoll {
            scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?.process
        } else {
            cluster.kube_scheduler(User::Admin, &["--kubeconfig", &proxy.kubeconfig])?
        };
        for index in 0..9 {
            cluster.create(&pod(&format!("web-{index}"), "1").spec(spec.clone())).await?;
            proxy.has_received(&format!("web-{index}/binding")).await?;
        }
        assert_eq!(nodes_of(&cluster, "web", 5).await?, "aaabc", "{name}");
        delay.cancel();
        assert_eq!(nodes_of(&cluster, "web", 9).await?, "aaabbbccc", "{name}");
    }
    Ok(())
}
