//! Public manifests on the real control plane, under Plimsoll and under kube-scheduler.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use plimsoll_sandbox::objects::{With, named, node};
use plimsoll_sandbox::{Cluster, StandIns, User, chart, until};
use serde_json::{Value, json};

use crate::support::{Suite, has_nodes, lone_scheduler, public_data};
use crate::workloads::AS_THE_DEFAULT;

/// By controller: the nodes of its pods, and how many are Pending.
type Outcome = BTreeMap<String, (Vec<String>, usize)>;

fn manifests() -> Result<Vec<Value>> {
    let folder = public_data("manifests")?;
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    let mut objects = Vec::new();
    for path in paths {
        objects.extend(chart::parse(&fs::read_to_string(path)?.replace("policy/v1beta1", "policy/v1"))?);
    }
    Ok(objects)
}

fn node_of(pod: &Pod) -> Option<String> {
    pod.spec.as_ref()?.node_name.clone()
}

fn is_rejected(pod: &Pod) -> bool {
    let conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    node_of(pod).is_none() && conditions.into_iter().any(|it| it.reason.as_deref() == Some("Unschedulable"))
}

async fn apply(cluster: &Cluster, objects: &[Value]) -> Result<()> {
    cluster.create(&named("v1", "Namespace", "monitoring")).await?;
    for object in objects {
        let account = object["spec"]["template"]["spec"]["serviceAccountName"].as_str();
        let account = account.map(|name| {
            named("v1", "ServiceAccount", name)
                .with(json!({"metadata": {"namespace": object["metadata"]["namespace"]}}))
        });
        for object in account.iter().chain([object]) {
            if cluster.get(object).await.is_err() {
                cluster.create(object).await?;
            }
        }
    }
    Ok(())
}

/// Fails until every pod of a cluster of so many `nodes` has had its answer.
async fn outcome(cluster: &Cluster, objects: &[Value], nodes: usize) -> Result<Outcome> {
    let (pods, mut outcome) = (cluster.pods().await?, Outcome::new());
    let is_controller =
        |it: &&Value| ["Deployment", "StatefulSet", "DaemonSet"].iter().any(|kind| it["kind"] == *kind);
    for controller in objects.iter().filter(is_controller) {
        let (name, spec) = (controller["metadata"]["name"].as_str().context("no name")?, &controller["spec"]);
        let selector = spec["selector"]["matchLabels"].as_object().context("no selector")?;
        let is_own = |pod: &&Pod| {
            selector.iter().all(|(key, value)| pod.labels().get(key).is_some_and(|it| value == it))
        };
        let placed: Vec<_> = pods.iter().filter(is_own).filter_map(node_of).collect();
        let rejected = pods.iter().filter(is_own).filter(|pod| is_rejected(pod)).count();
        let wanted = if controller["kind"] == "DaemonSet" {
            nodes
        } else {
            spec["replicas"].as_u64().unwrap_or(1) as usize
        };
        // A StatefulSet stops at its first pod that does not run.
        ensure!(
            placed.len() + rejected == wanted || (controller["kind"] == "StatefulSet" && rejected > 0),
            "{name} is not settled"
        );
        outcome.insert(name.to_owned(), (placed, rejected));
    }
    // A pod that was rejected while the nodes were new and tainted has not had its answer yet.
    ensure!(
        !pods.iter().any(|pod| format!("{:?}", pod.status).contains("untolerated")),
        "a pod has yet to be tried again"
    );
    Ok(outcome)
}

/// How many pods of each controller end up placed, and how many Pending.
async fn counts(objects: &[Value], has_plimsoll: bool) -> Result<BTreeMap<String, [usize; 2]>> {
    let cluster = Cluster::start_with_controllers().await?;
    let _kubelet = StandIns::start(&cluster)?;
    let _scheduler = if has_plimsoll {
        lone_scheduler(&cluster, AS_THE_DEFAULT).await?.process
    } else {
        cluster.kube_scheduler(User::Admin, &[])?
    };
    // Two nodes, so that three replicas which must be apart cannot be.
    for (name, zone) in [("a", "us-east-2c"), ("b", "us-east-2a")] {
        cluster.create(&node(name).labels(json!({"topology.kubernetes.io/zone": zone}))).await?;
    }
    apply(&cluster, objects).await?;
    let outcome = until(async || outcome(&cluster, objects, 2).await).await?;
    Ok(outcome.into_iter().map(|(name, (placed, pending))| (name, [placed.len(), pending])).collect())
}

#[tokio::test]
#[ignore = "reads public data: see PLIMSOLL_DATA in docs/contributing.md"]
async fn they_end_with_the_same_pods_placed_and_pending_under_both_schedulers() -> Result<()> {
    let objects = manifests()?;
    let (ours, theirs) = (counts(&objects, true).await?, counts(&objects, false).await?);
    assert_eq!(ours, theirs);
    let [placed, pending] = [0, 1].map(|column| ours.values().map(|counts| counts[column]).sum::<usize>());
    println!("{placed} placed and {pending} Pending");
    assert!(placed > 20 && pending > 0, "{ours:?}");
    Ok(())
}

/// The most replicas that each controller has on one node and in one zone, on nodes of very unequal load.
async fn stacking(objects: &[Value], has_plimsoll: bool) -> Result<BTreeMap<String, [usize; 2]>> {
    const CPU: [f64; 6] = [0.0, 0.2, 0.25, 0.02, 0.22, 0.3];
    let suite = Suite::on(Cluster::start_with_controllers().await?, "").await?;
    suite.zoned_nodes(&CPU).await?;
    let _scheduler = if has_plimsoll {
        let args = [AS_THE_DEFAULT, &["--aggregator-url", &suite.aggregator.grpc]].concat();
        let scheduler = lone_scheduler(&suite.cluster, &args).await?;
        has_nodes(&scheduler, "live", 6).await?;
        scheduler.process
    } else {
        suite.cluster.kube_scheduler(User::Admin, &[])?
    };
    let disk = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}});
    suite
        .cluster
        .create_all(["x", "y", "z"].map(|name| named("v1", "PersistentVolume", name).spec(disk.clone())))
        .await?;
    apply(&suite.cluster, objects).await?;
    let outcome = until(async || {
        let outcome = outcome(&suite.cluster, objects, CPU.len()).await?;
        ensure!(outcome.values().all(|(_, pending)| *pending == 0), "{outcome:?}");
        Ok(outcome)
    });
    let most = |nodes: &[String], domains: u8| {
        let domain = |node: &String| (node.as_bytes()[0] - b'a') % domains;
        (0..domains).map(|it| nodes.iter().filter(|node| domain(node) == it).count()).max().unwrap_or(0)
    };
    Ok(outcome
        .await?
        .into_iter()
        .map(|(name, (nodes, _))| (name, [most(&nodes, 6), most(&nodes, 3)]))
        .collect())
}

#[tokio::test]
#[ignore = "reads public data: see PLIMSOLL_DATA in docs/contributing.md"]
async fn with_three_replicas_of_each_none_is_more_stacked_than_under_kube_scheduler() -> Result<()> {
    let mut objects = manifests()?;
    for object in objects.iter_mut().filter(|it| it["kind"] == "Deployment" || it["kind"] == "StatefulSet") {
        object["spec"]["replicas"] = 3.into();
    }
    let (ours, theirs) = (stacking(&objects, true).await?, stacking(&objects, false).await?);
    let worse: Vec<_> = ours
        .iter()
        .filter(|(name, own)| own.iter().zip(theirs[*name]).any(|(own, theirs)| *own > theirs))
        .collect();
    assert!(ours.values().all(|[on_a_node, _]| *on_a_node == 1), "{ours:?}");
    assert!(worse.is_empty() && ours.len() > 20, "{worse:?} against {theirs:?}");
    Ok(())
}
