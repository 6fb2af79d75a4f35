//! Kubernetes after 1.34. What 1.34 has behind a gate is tested for real, and a proxy adds the rest.

use anyhow::{Result, ensure};
use plimsoll_sandbox::newer::fields;
use plimsoll_sandbox::objects::{With, container, named, node, pod};
use plimsoll_sandbox::parity::logged_scores;
use plimsoll_sandbox::{Cli, Cluster, Service, User, until};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::support::{Meddle, Proxy, ensure_holds, lone_scheduler, on, once, scheduler_with};
use crate::volumes::{SELECTED_NODE, bound_claim, claim, provision, user, volume};

const STORAGE: &str = "storage.k8s.io/v1";
const DRIVER: &str = "csi.example.com";

async fn scheduler_on(version: &'static str, cluster: &Cluster, user: User) -> Result<(Proxy, Service)> {
    let proxy = Proxy::start_as(cluster, user, move |_| Some(Meddle::Upgrade(version))).await?;
    let scheduler = scheduler_with(cluster, &proxy.kubeconfig, &[]).await?;
    Ok((proxy, scheduler))
}

fn pinned(node: &str, pod: Value) -> Value {
    pod.spec(json!({"nodeSelector": {"kubernetes.io/hostname": node}}))
}

fn late_class() -> Value {
    named(STORAGE, "StorageClass", "late")
        .with(json!({"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"}))
}

#[tokio::test]
async fn a_newer_servers_fields_are_honoured_or_named_and_their_changes_wake_pods() -> Result<()> {
    let cluster = Cluster::start().await?;
    let rated =
        |sla: &str| json!({"spec": {"taints": [{"key": "sla", "value": sla, "effect": "NoSchedule"}]}});
    let driver = named(STORAGE, "CSIDriver", DRIVER)
        .with(fields(&json!({"spec": {"preventPodSchedulingIfMissing": true}})));
    cluster.create_all([node("a"), node("b"), node("rated").with(rated("800")), driver.clone()]).await?;
    let (_proxy, scheduler) = scheduler_on("v1.99.0", &cluster, User::Scheduler).await?;
    scheduler.reports("kubernetes", false, "is newer than 1.37").await?;

    let grouped =
        pod("grouped", "1").with(fields(&json!({"spec": {"schedulingGroup": {"podGroupName": "job"}}})));
    cluster.create(&grouped).await?;
    cluster.waits_with(&grouped, "is waiting for its PodGroup").await?;

    let restarts =
        container(json!({})).with(json!({"restartPolicyRules": [{"action": "RestartAllContainers"}]}));
    let (needy, feature) = (
        pod("needy", "0").with(fields(&json!({"spec": {"containers": [restarts]}}))),
        "RestartAllContainersOnContainerExits",
    );
    cluster.create(&needy).await?;
    cluster
        .waits_with(&needy, &format!("2 node(s) didn't match Pod's required features ({feature})"))
        .await?;
    let cli = Cli::new(&cluster.kubeconfig(User::Admin)).with("PLIMSOLL_SCHEDULER_URL", &scheduler.grpc);
    ensure_holds(&cli.text("explain needy").await?, feature)?;
    cluster.patch(&node("b"), fields(&json!({"status": {"declaredFeatures": [feature]}}))).await?;
    assert_eq!(cluster.node_of(&needy).await?, "b");

    let tolerations = json!({"spec": {"tolerations": [{"key": "sla", "operator": "Gt", "value": "900"}]}});
    let choosy = pinned("rated", pod("choosy", "1")).with(fields(&tolerations));
    cluster.create(&choosy).await?;
    cluster.waits_with(&choosy, "untolerated taint").await?;
    cluster.patch(&node("rated"), rated("950")).await?;
    cluster.node_of(&choosy).await?;

    let holding = |cpu: &str| {
        fields(
            &json!({"status": {"allocatedResources": {"cpu": "1"}, "resources": {"requests": {"cpu": cpu}}}}),
        )
    };
    let (shrinking, next) =
        (on("a", pod("shrinking", "1")).with(holding("7")), pinned("a", pod("next", "4")));
    cluster.create(&shrinking).await?;
    cluster.create(&next).await?;
    cluster.waits_with(&next, "Insufficient cpu").await?;
    cluster.patch(&shrinking, holding("1")).await?;
    cluster.node_of(&next).await?;

    for name in ["a", "b"] {
        let (claim, user) = bound_claim(name);
        cluster.create_all([volume(name, "5Gi", name), claim, user.clone()]).await?;
        cluster.waits_with(&user, "2 csi.example.com CSI driver is not installed on the node").await?;
    }
    cluster
        .create(&named(STORAGE, "CSINode", "a").spec(json!({"drivers": [{"name": DRIVER, "nodeID": "a"}]})))
        .await?;
    cluster.node_of(&user("a")).await?;
    cluster.waits_with(&user("b"), "1 csi.example.com CSI driver is not installed").await?;
    cluster.patch(&driver, fields(&json!({}))).await?;
    cluster.node_of(&user("b")).await.map(drop)
}

async fn is_nominated(cluster: &Cluster, pod: &Value, node: Option<&str>) -> Result<()> {
    until(async || {
        let status = cluster.get(pod).await?["status"].take();
        ensure!(status["nominatedNodeName"].as_str() == node, "its status is {status}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_pod_is_nominated_while_it_waits_for_a_volume_and_any_nomination_is_tried_first() -> Result<()> {
    let gates = ["NominatedNodeNameForExpectation", "ClearingNominatedNodeNameAfterBinding"];
    let cluster = Cluster::start_gated(&gates, true).await?;
    let sized = |pod: Value, cpu: &str| pod.spec(json!({"containers": [container(json!({"cpu": cpu}))]}));
    let (slow, theirs) = (pinned("a", sized(user("slow"), "5")), pinned("b", sized(user("theirs"), "5")));
    cluster.create_all([node("a"), node("b"), late_class(), claim("slow"), claim("theirs")]).await?;

    // The nomination comes before the claim.
    let claiming = CancellationToken::new();
    let held = once("/persistentvolumeclaims/slow", Meddle::Hold(claiming.clone()));
    let proxy = Proxy::start(&cluster, held).await?;
    let mut scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    cluster.create(&slow).await?;
    is_nominated(&cluster, &slow, Some("a")).await?;
    claiming.cancel();

    // A provisioner that gives up ends the attempt, and the nomination with it.
    proxy.has_answered("/persistentvolumeclaims/slow", 200).await?;
    cluster.patch(&node("a"), json!({"spec": {"unschedulable": true}})).await?;
    cluster.patch(&claim("slow"), json!({"metadata": {"annotations": {SELECTED_NODE: null}}})).await?;
    cluster.waits_with(&slow, "unschedulable").await?;
    is_nominated(&cluster, &slow, None).await?;
    cluster.patch(&node("a"), json!({"spec": {"unschedulable": false}})).await?;
    is_nominated(&cluster, &slow, Some("a")).await?;

    // kube-scheduler's nomination holds its room against us.
    let peer =
        cluster.kube_scheduler(User::Admin, &["--feature-gates=NominatedNodeNameForExpectation=true"])?;
    cluster.create(&theirs.clone().spec(json!({"schedulerName": "default-scheduler"}))).await?;
    is_nominated(&cluster, &theirs, Some("b")).await?;
    drop(peer);

    // The next leader finds these in the order of their names.
    scheduler.process.kill();
    let nominee = |name, cpu, node: &str| pod(name, cpu).with(json!({"status": {"nominatedNodeName": node}}));
    let (rival, hinted) = (pod("a-rival", "5"), nominee("hinted", "1", "a"));
    let (lost, stuck) = (nominee("lost", "0", "gone"), nominee("stuck", "9", "gone"));
    cluster
        .create_all([
            on("a", pod("ballast", "1")),
            rival.clone(),
            hinted.clone(),
            lost.clone(),
            stuck.clone(),
        ])
        .await?;
    let scheduler = lone_scheduler(&cluster, &[]).await?;
    cluster.waits_with(&rival, "2 Insufficient cpu").await?;
    assert_eq!(cluster.node_of(&hinted).await?, "a");
    let cli = Cli::new(&cluster.kubeconfig(User::Admin)).with("PLIMSOLL_SCHEDULER_URL", &scheduler.grpc);
    until(async || {
        ensure_holds(&cli.text("explain hinted").await?, "passed over for the pod's nominated node")
    })
    .await?;
    assert_eq!(provision(&cluster, &claim("slow")).await?, cluster.node_of(&slow).await?);
    cluster.node_of(&lost).await?;
    for pod in [slow, hinted, lost, stuck] {
        is_nominated(&cluster, &pod, None).await?;
    }
    Ok(())
}

pub(crate) fn gpu_class() -> Value {
    named("resource.k8s.io/v1", "DeviceClass", "gpu").spec(json!({"extendedResourceName": "example.com/gpu"}))
}

/// A patch after which a pod asks for one of an extended resource.
pub(crate) fn asking_for(resource: &str) -> Value {
    json!({"spec": {"containers": [container(json!({})).with(json!({"resources": {"limits": {resource: "1"}}}))]}})
}

#[tokio::test]
async fn a_device_classes_resource_is_named_and_scheduling_needs_neither_that_api_nor_the_right() -> Result<()>
{
    let (cluster, job) = (
        Cluster::start_gated(&["DRAExtendedResource"], false).await?,
        pod("job", "0").with(asking_for("example.com/gpu")),
    );
    cluster.create_all([node("a"), gpu_class(), job.clone()]).await?;
    let forbid = |line: &str| line.contains("/deviceclasses").then_some(Meddle::Refuse(403));
    let proxy = Proxy::start(&cluster, forbid).await?;
    let scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    scheduler.reports("deviceclasses", true, "may not list").await?;
    cluster.place(&pod("web", "1")).await?;
    cluster.waits_with(&job, "Insufficient example.com/gpu").await?;
    proxy.set_rule(|_| None);
    cluster.waits_with(&job, "cannot allocate all claims").await?;

    // So answers a server that lacks the API, to a role that does not name it.
    proxy.set_rule(move |line| {
        forbid(line).or_else(|| line.contains("resource.k8s.io").then_some(Meddle::Refuse(404)))
    });
    proxy.expire_watches();
    scheduler.reports("deviceclasses", true, "turned off").await?;
    cluster.waits_with(&job, "Insufficient example.com/gpu").await.map(drop)
}

#[tokio::test]
async fn after_an_upgrade_to_1_37_storage_scores_as_it_does_under_kube_schedulers_gate() -> Result<()> {
    let cluster = Cluster::start().await?;
    let other = late_class().with(json!({"metadata": {"name": "other"}}));
    let mut objects =
        vec![late_class(), other, named(STORAGE, "CSIDriver", DRIVER).spec(json!({"storageCapacity": true}))];
    for (name, late, other) in
        [("a", "11Gi", "70Gi"), ("b", "37Gi", "9Gi"), ("c", "300Gi", "8Gi"), ("d", "6Gi", "1Ti")]
    {
        objects.push(node(name));
        objects.extend([("late", late), ("other", other)].map(|(class, free)| {
            named(STORAGE, "CSIStorageCapacity", &format!("{class}-{name}")).with(json!({
                "storageClassName": class,
                "nodeTopology": {"matchLabels": {"kubernetes.io/hostname": name}},
                "capacity": free,
                "maximumVolumeSize": "5Gi",
            }))
        }));
    }
    let shared = json!({"accessModes": ["ReadWriteMany"]});
    objects.extend([("a", "6Gi"), ("b", "45Gi")].map(|(node, size)| {
        volume(node, size, node).spec(shared.clone()).with(json!({"status": {"phase": "Available"}}))
    }));
    objects.extend([
        claim("one"),
        claim("two"),
        claim("other").spec(json!({"storageClassName": "other"})),
        claim("static").spec(shared),
    ]);
    cluster.create_all(objects).await?;
    // Neither may write to claims, so both see the same ones.
    let peer = cluster.kube_scheduler(
        User::Rehearser,
        &["--feature-gates=StorageCapacityScoring=true", "--vmodule=schedule_one=10"],
    )?;
    let (proxy, scheduler) = scheduler_on("v1.36.2", &cluster, User::Rehearser).await?;
    let cli = Cli::new(&cluster.kubeconfig(User::Admin)).with("PLIMSOLL_SCHEDULER_URL", &scheduler.grpc);
    let ours = async |pod: &Value| {
        let file = cluster.sandbox.write("pod.json", pod.to_string())?;
        anyhow::Ok(storage_scores(&cli.json(&format!("explain -f {file}")).await?[0]))
    };
    assert_eq!(ours(&user("one")).await?, []);
    proxy.set_rule(|_| Some(Meddle::Upgrade("v1.37.3")));

    for claims in [&["one"][..], &["one", "two"], &["one", "other"], &["static"], &["static", "other"]] {
        let volumes: Value = claims
            .iter()
            .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}))
            .collect();
        let name = claims.join("-");
        let pod = pod(&name, "0").spec(json!({"volumes": volumes, "schedulerName": "default-scheduler"}));
        cluster.create(&pod).await?;
        cluster.waits_with(&pod, "running PreBind plugin").await?;
        cluster.delete(&pod).await?;
        let theirs = logged_scores(&peer.log(), &name).into_iter();
        let theirs: Vec<_> =
            theirs.filter_map(|(node, scores)| Some((node, *scores.get("VolumeBinding")?))).collect();
        assert!(theirs.len() >= 3, "{name}: {theirs:?}");
        until(async || {
            let ours = ours(&pod).await?;
            ensure!(ours == theirs, "{name}: we give {ours:?}, and kube-scheduler {theirs:?}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

/// Those in a report of `explain` that are not 0, by node.
fn storage_scores(report: &Value) -> Vec<(String, i64)> {
    let score = |candidate: &Value| {
        let term = candidate["terms"].as_array()?.iter().find(|term| term["name"] == "VolumeBinding")?;
        Some((candidate["node"].as_str()?.to_owned(), term["score"].as_f64()? as i64))
    };
    let mut scores: Vec<_> = report["candidates"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(score)
        .filter(|(_, score)| *score != 0)
        .collect();
    scores.sort();
    scores
}
