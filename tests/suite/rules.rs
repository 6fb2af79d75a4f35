//! kube-scheduler's rules of placement: following them with load, and noticing those that Plimsoll lacks.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use k8s_openapi::api::events::v1::Event;
use kube::Api;
use kube::api::ListParams;
use plimsoll_engine::model::ZONE;
use plimsoll_sandbox::objects::{With, container, controller, idle, named, node, pod};
use plimsoll_sandbox::preemption::Contender::{KubeScheduler, Plimsoll};
use plimsoll_sandbox::{Cli, Cluster, Service, User, until};
use serde_json::{Value, json};

use crate::binding::events;
use crate::support::static_pod::{StaticPod, by_default, write_config};
use crate::support::{Suite, ensure_holds, has_nodes, lone_scheduler, on};

/// A pod that requests so many eightieths of a node's CPU and memory.
fn sized(name: &str, parts: u32) -> Value {
    let requests = json!({"cpu": format!("{}m", 100 * parts), "memory": format!("{}Mi", 400 * parts)});
    pod(name, "0").spec(json!({"containers": [container(requests)]}))
}

fn profile(plugin: &str, args: &Value) -> Value {
    json!({"pluginConfig": [{"name": plugin, "args": args}]})
}

fn even_zones() -> Value {
    let constraint = json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"});
    profile("PodTopologySpread", &json!({"defaultingType": "List", "defaultConstraints": [constraint]}))
}

fn packing() -> Value {
    profile("NodeResourcesFit", &json!({"scoringStrategy": {"type": "MostAllocated"}}))
}

/// Creates the ReplicaSet `app`, and returns its pods.
async fn replicas(cluster: &Cluster, app: &str, count: usize) -> Result<Vec<Value>> {
    let set = cluster.create(&controller("ReplicaSet", &pod(app, "100m"))).await?;
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": set["metadata"]["uid"], "controller": true});
    let replica =
        |index| sized(&format!("{app}-{index}"), 1).with(json!({"metadata": {"ownerReferences": [owner]}}));
    Ok((0..count).map(replica).collect())
}

/// Has kube-scheduler place 66 pods under this profile, in three unlike zones. Returns two schedulers that have
/// watched in shadow, of which only the second has the file.
async fn watch_kube_scheduler(cluster: &Cluster, profile: Value) -> Result<[Service; 2]> {
    let zones = ["1", "1", "1", "1", "1", "2", "2", "3"].into_iter().enumerate();
    cluster
        .create_all(zones.map(|(index, zone)| node(&format!("n{index}")).labels(json!({ZONE: zone}))))
        .await?;
    cluster.create(&on("n7", sized("resident", 30))).await?;
    let (file, mut pods) = (json!({"profiles": [profile]}), Vec::new());
    for app in 0..11 {
        pods.push(replicas(cluster, &format!("app{app}"), 6).await?);
    }
    let _peer = StaticPod::configured(cluster, KubeScheduler, file.clone()).await?;
    let blind = lone_scheduler(cluster, &["--shadow"]).await?;
    let informed =
        lone_scheduler(cluster, &["--shadow", "--scheduler-config", &write_config(cluster, file)?]).await?;
    for set in pods {
        let set: Vec<_> = set.into_iter().map(by_default).collect();
        cluster.create_all(set.clone()).await?;
        for pod in &set {
            cluster.node_of(pod).await?;
        }
    }
    Ok([blind, informed])
}

async fn sees_no_unknown_rule(scheduler: &Service) -> Result<()> {
    scheduler.metric_reaches("plimsoll_scheduler_shadow_pods_total", &[], |pods| pods == 66).await?;
    // A pod that fits only one node shows nothing.
    until(async || {
        let detail = scheduler.reports("rules", true, "").await?;
        ensure!(
            detail.split(' ').any(|word| word.parse().is_ok_and(|compared: u32| compared >= 44)),
            "{detail}"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_default_rules_raise_no_warning() -> Result<()> {
    let cluster = Cluster::start().await?;
    let [blind, _] = watch_kube_scheduler(&cluster, json!({})).await?;
    sees_no_unknown_rule(&blind).await
}

async fn is_noticed_unless_it_is_given(profile: Value, words: &str) -> Result<()> {
    let cluster = Cluster::start().await?;
    let [blind, informed] = watch_kube_scheduler(&cluster, profile).await?;
    blind.reports("rules", false, words).await?;
    let cli = Cli::new(&cluster.kubeconfig(User::Admin)).with("PLIMSOLL_SCHEDULER_URL", &blind.grpc);
    for text in [cli.text("shadow").await?, cli.run("doctor").await?.stdout] {
        ensure_holds(&text, words)?;
        ensure_holds(&text, "--scheduler-config")?;
    }
    sees_no_unknown_rule(&informed).await
}

#[tokio::test]
async fn default_constraints_are_noticed() -> Result<()> {
    is_noticed_unless_it_is_given(even_zones(), "as with default spread constraints").await
}

#[tokio::test]
async fn packing_is_noticed() -> Result<()> {
    is_noticed_unless_it_is_given(packing(), "as with MostAllocated").await
}

#[tokio::test]
async fn added_affinity_is_noticed() -> Result<()> {
    let terms = json!([{"matchExpressions": [{"key": ZONE, "operator": "NotIn", "values": ["2"]}]}]);
    let added = json!({"addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    is_noticed_unless_it_is_given(profile("NodeAffinity", &added), "pods keep passing over n5, n6").await
}

#[tokio::test]
async fn beside_kube_scheduler_its_constraints_outrank_load_and_the_name_and_lease_stay() -> Result<()> {
    let suite = Suite::start("").await?;
    let cluster = &suite.cluster;
    for (name, zone, cpu) in [("a", "1", 0.1), ("b", "1", 0.1), ("c", "1", 0.1), ("d", "2", 0.8)] {
        suite.steady_node(name, cpu).await?;
        cluster.patch(&node(name), json!({"metadata": {"labels": {ZONE: zone}}})).await?;
        suite.is_untainted(name).await?;
    }
    let config = write_config(cluster, json!({"profiles": [even_zones()]}))?;
    let args = ["--scheduler-config", &config, "--aggregator-url", &suite.aggregator.grpc];
    let scheduler = suite.service("scheduler", &args).await?;
    has_nodes(&scheduler, "live", 4).await?;
    let mut on_node = BTreeMap::<_, u32>::new();
    for replica in replicas(cluster, "web", 6).await? {
        *on_node.entry(cluster.place(&idle(replica)).await?).or_default() += 1;
    }
    assert_eq!(on_node.into_values().collect::<Vec<_>>(), [1, 1, 1, 3]);
    cluster.get(&named("coordination.k8s.io/v1", "Lease", "plimsoll")).await.map(drop)
}

#[tokio::test]
async fn each_profile_has_its_own_rules_events_and_metrics_and_all_share_the_room() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.create_all([node("empty"), node("full"), on("full", sized("resident", 40))]).await?;
    let profiles =
        json!([{"schedulerName": "default-scheduler"}, packing().with(json!({"schedulerName": "packer"}))]);
    let scheduler = StaticPod::configured(&cluster, Plimsoll, json!({"profiles": profiles})).await?;
    let packed = |pod: Value| pod.spec(json!({"schedulerName": "packer"}));
    assert_eq!(cluster.place(&packed(sized("packed", 10))).await?, "full");
    assert_eq!(cluster.place(&by_default(sized("spread", 30))).await?, "empty");
    cluster.waits_with(&cluster.create(&packed(pod("large", "6"))).await?, "2 Insufficient cpu").await?;

    events(&cluster, "large", "FailedScheduling").await?;
    // The API server can write Events of its own, about its Service.
    let about_pods = ListParams::default().fields("regarding.kind=Pod");
    let written = Api::<Event>::default_namespaced(cluster.client()).list(&about_pods).await?;
    assert!(!written.items.is_empty());
    for event in written {
        let is_packed = event.regarding.and_then(|pod| pod.name).as_deref() != Some("spread");
        assert_eq!(
            event.reporting_controller.unwrap(),
            if is_packed { "packer" } else { "default-scheduler" }
        );
    }
    until(async || {
        let page = scheduler.get("/metrics").await?;
        ensure_holds(&page, r#"scheduler_schedule_attempts_total{profile="packer",result="scheduled"} 1"#)?;
        ensure_holds(&page, r#"scheduler_unschedulable_pods{profile="packer",plugin="NodeResourcesFit"} 1"#)
    })
    .await
}
