//! The volume handshake, with the real controller manager. The test plays the provisioner.

use anyhow::{Context, Result};
use plimsoll_sandbox::objects::{With, named, node, pod};
use plimsoll_sandbox::{Cluster, Service, until};
use serde_json::{Value, json};

use crate::support::lone_scheduler;

pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

async fn start(provisioner: &str) -> Result<(Cluster, Service)> {
    let cluster = Cluster::start_with_controllers().await?;
    let class = json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
    cluster
        .create_all([node("a"), node("b"), named("storage.k8s.io/v1", "StorageClass", "late").with(class)])
        .await?;
    let scheduler = lone_scheduler(&cluster, &[]).await?;
    Ok((cluster, scheduler))
}

pub(crate) fn claim(name: &str) -> Value {
    let spec = json!({"storageClassName": "late", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}}});
    named("v1", "PersistentVolumeClaim", name).spec(spec)
}

pub(crate) fn volume(name: &str, size: &str, node: &str) -> Value {
    let host = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
    named("v1", "PersistentVolume", name).spec(json!({
        "storageClassName": "late",
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "csi": {"driver": "csi.example.com", "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}},
    }))
}

pub(crate) fn user(name: &str) -> Value {
    pod(name, "100m")
        .spec(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}))
}

/// A claim that is bound to the volume of its name, and a pod that uses it.
pub(crate) fn bound_claim(name: &str) -> (Value, Value) {
    let completed = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}});
    (claim(name).spec(json!({"volumeName": name})).with(completed), user(name))
}

#[tokio::test]
async fn a_migrated_disk_is_reached_through_its_drivers_zone_label() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (gce, ebs) = ("topology.gke.io/zone", "topology.ebs.csi.aws.com/zone");
    let nodes = [("a", "west"), ("b", "east"), ("c", "north")];
    cluster.create_all(nodes.map(|(name, zone)| node(name).labels(json!({gce: zone, ebs: zone})))).await?;
    let _scheduler = lone_scheduler(&cluster, &[]).await?;
    let zone = json!({"key": "failure-domain.beta.kubernetes.io/zone", "operator": "In", "values": ["east"]});
    let in_east = json!({"csi": null, "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}}});
    for (name, source) in [
        ("gce", json!({"gcePersistentDisk": {"pdName": "disk"}})),
        ("ebs", json!({"awsElasticBlockStore": {"volumeID": "aws://east/vol-1"}})),
    ] {
        let (claim, user) = bound_claim(name);
        cluster.create_all([volume(name, "5Gi", "").spec(in_east.clone()).spec(source), claim]).await?;
        assert_eq!(cluster.place(&user).await?, "b");
    }
    Ok(())
}

async fn selected_node(cluster: &Cluster, claim: &Value) -> Result<String> {
    until(async || {
        cluster.get(claim).await?["metadata"]["annotations"][SELECTED_NODE]
            .as_str()
            .map(String::from)
            .context("none is selected")
    })
    .await
}

pub(crate) async fn provision(cluster: &Cluster, claim: &Value) -> Result<String> {
    let (node, metadata) =
        (selected_node(cluster, claim).await?, cluster.get(claim).await?["metadata"].take());
    let reference = json!({"namespace": "default", "name": metadata["name"], "uid": metadata["uid"]});
    cluster.create(&volume("made", "5Gi", &node).spec(json!({"claimRef": reference}))).await?;
    Ok(node)
}

#[tokio::test]
async fn each_claim_gets_a_volume_of_its_own_and_the_last_waits_for_a_new_one() -> Result<()> {
    let (cluster, _scheduler) = start("kubernetes.io/no-provisioner").await?;
    cluster
        .create_all([volume("tiny", "1Gi", "a"), volume("large", "50Gi", "b"), volume("right", "5Gi", "b")])
        .await?;
    for name in ["tiny", "large", "right"] {
        until(async || {
            (cluster.get(&volume(name, "", "")).await?["status"]["phase"] == "Available")
                .then_some(())
                .context("not available")
        })
        .await?;
    }
    cluster.create(&user("one")).await?;
    cluster.waits_with(&user("one"), r#"persistentvolumeclaim "one" not found"#).await?;
    cluster.create_all(["one", "two", "three"].map(claim)).await?;
    assert_eq!(cluster.node_of(&user("one")).await?, "b");
    assert_eq!(cluster.place(&user("two")).await?, "b");
    for (name, volume) in [("one", "right"), ("two", "large")] {
        assert_eq!(cluster.get(&claim(name)).await?["spec"]["volumeName"], volume);
    }
    cluster.create(&user("three")).await?;
    cluster.waits_with(&user("three"), "didn't find available persistent volumes").await?;
    cluster.create(&volume("new", "5Gi", "a")).await?;
    assert_eq!(cluster.node_of(&user("three")).await?, "a");
    Ok(())
}

#[tokio::test]
async fn a_slow_volume_holds_up_only_its_pod_and_a_provisioner_may_ask_again() -> Result<()> {
    let (cluster, _scheduler) = start("csi.example.com").await?;
    let (slow, waiting) = (claim("slow"), user("slow"));
    cluster.create_all([slow.clone(), waiting.clone()]).await?;
    let first = selected_node(&cluster, &slow).await?;
    cluster.place(&pod("other", "100m")).await?;
    assert!(cluster.get(&waiting).await?["spec"]["nodeName"].is_null());

    cluster.patch(&node(&first), json!({"spec": {"unschedulable": true}})).await?;
    cluster.patch(&slow, json!({"metadata": {"annotations": {SELECTED_NODE: null}}})).await?;
    let second = provision(&cluster, &slow).await?;
    assert!(second != first && cluster.node_of(&waiting).await? == second);
    Ok(())
}

#[tokio::test]
async fn a_generic_ephemeral_volume_is_provisioned_for_its_pod() -> Result<()> {
    let (cluster, _scheduler) = start("csi.example.com").await?;
    let template = json!({"volumeClaimTemplate": {"spec": claim("")["spec"]}});
    let web = pod("web", "100m").spec(json!({"volumes": [{"name": "scratch", "ephemeral": template}]}));
    cluster.create(&web).await?;
    let node = provision(&cluster, &claim("web-scratch")).await?;
    assert_eq!(cluster.node_of(&web).await?, node);
    Ok(())
}
