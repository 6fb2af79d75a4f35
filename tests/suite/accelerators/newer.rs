//! What 1.34 has behind gates, and the PodGroups of Volcano and of later releases.

use anyhow::{Context, Result, ensure};
use plimsoll_sandbox::devices::{DRIVER, claim, claiming, class, from_template, request, slice};
use plimsoll_sandbox::newer::fields;
use plimsoll_sandbox::objects::{With, named, node, pod};
use plimsoll_sandbox::{Cluster, User, chart, until};
use serde_json::json;

use super::{Site, large};
use crate::newer::asking_for;
use crate::support::{Meddle, Proxy, lone_scheduler, scheduler_with};

#[tokio::test]
async fn an_extended_resource_comes_from_a_device_plugin_or_from_a_class() -> Result<()> {
    let site = Site::on(Cluster::start_gated(&["DRAExtendedResource"], false).await?, 1).await?;
    site.patch(&class(), json!({"spec": {"extendedResourceName": "example.com/gpu"}})).await?;
    let plugin = node("plugin").with(json!({"status": {"allocatable": {"example.com/gpu": "1"}}}));
    let jobs = [0, 1, 2].map(|index| pod(&format!("job-{index}"), "0").with(asking_for("example.com/gpu")));
    site.create_all([slice("n0", 1), plugin]).await?;
    let _scheduler = site.scheduler("").await?;
    let nodes = [site.place(&jobs[0]).await?, site.place(&jobs[1]).await?];
    let dynamic = &jobs[nodes.iter().position(|node| node == "n0").context("none has a claim")?];
    let status = site.get(dynamic).await?["status"]["extendedResourceClaimStatus"].take();
    ensure!(
        nodes[0] != nodes[1] && status["requestMappings"][0]["resourceName"] == "example.com/gpu",
        "{status}"
    );
    site.create(&jobs[2]).await?;
    site.waits_with(&jobs[2], "1 Insufficient example.com/gpu, 1 cannot allocate all claims").await?;
    site.delete(dynamic).await?;
    assert_eq!((site.node_of(&jobs[2]).await?.as_str(), site.allocated_devices().await?), ("n0", 1));
    Ok(())
}

#[tokio::test]
async fn a_tainted_device_goes_only_to_a_request_that_tolerates_it() -> Result<()> {
    let site = Site::on(Cluster::start_gated(&["DRADeviceTaints"], false).await?, 1).await?;
    let (mut tainted, taint) = (slice("n0", 2), json!({"key": "example.com/faulty", "effect": "NoSchedule"}));
    tainted["spec"]["devices"][0]["taints"] = json!([taint]);
    let selector = json!({"driver": DRIVER, "device": "gpu-1"});
    let rule = named("resource.k8s.io/v1alpha3", "DeviceTaintRule", "second")
        .spec(json!({"deviceSelector": selector, "taint": taint}));
    let tolerant = request(1)
        .with(json!({"exactly": {"tolerations": [{"key": "example.com/faulty", "operator": "Exists"}]}}));
    let plain = from_template(pod("plain", "0"), "one");
    site.create_all([tainted, rule.clone(), claim("tolerant", [tolerant]), plain.clone()]).await?;
    let _scheduler = site.scheduler("").await?;
    site.waits_with(&plain, "a taint that it does not tolerate").await?;
    site.place(&claiming(pod("tolerant", "0"), &["tolerant"])).await?;
    site.delete(&rule).await?;
    site.node_of(&plain).await.map(drop)
}

#[tokio::test]
async fn volcanos_groups_are_admitted_and_placed_under_its_name_when_its_crd_comes_later() -> Result<()> {
    let site = Site::start(3).await?;
    let policy = site.sandbox.write("policy.yaml", "gangs: {replaceVolcano: true}")?;
    let rendered = chart::parse(&chart::render(&json!({"policy": {"gangs": {"replaceVolcano": true}}}))?)?;
    let role = rendered
        .iter()
        .find(|it| it["kind"] == "ClusterRole" && it["metadata"]["name"] == "plimsoll-scheduler")
        .context("no role")?;
    site.patch(role, json!({"rules": role["rules"]})).await?;
    let _scheduler = lone_scheduler(&site, &["--policy", &policy, "--scheduler-alias=volcano"]).await?;
    let member = |name: &str, role: &str| {
        let annotations = json!({"scheduling.k8s.io/group-name": "ray", "volcano.sh/task-spec": role});
        large(name)
            .with(json!({"metadata": {"annotations": annotations}, "spec": {"schedulerName": "volcano"}}))
    };
    let workers = ["ray-0", "ray-1", "ray-2"].map(|name| member(name, "worker"));
    site.create_all(workers.clone()).await?;
    site.waits_with(&workers[0], "the API server has none in scheduling.volcano.sh").await?;
    site.install_pod_groups("scheduling.volcano.sh", "v1beta1").await?;
    let group = named("scheduling.volcano.sh/v1beta1", "PodGroup", "ray")
        .spec(json!({"minMember": 3, "minTaskMember": {"head": 1, "worker": 2}}));
    site.create(&group).await?;
    until(async || {
        (site.get(&group).await?["status"]["phase"] == "Inqueue").then_some(()).context("not admitted")
    })
    .await?;
    site.waits_with(&workers[0], "waiting for members in the role head").await?;
    site.place(&member("ray-head", "head")).await?;
    site.comes_to_run("ray", 3).await
}

#[tokio::test]
async fn a_newer_servers_own_pod_groups_make_gangs() -> Result<()> {
    let site = Site::start(1).await?;
    // A CRD of another group stands in for the built-in API.
    let (own, stand_in) = ("scheduling.k8s.io/v1beta1", "newer.example.com/v1beta1");
    let rule = move |line: &str| {
        Some(if line.contains(own) { Meddle::Divert(own, stand_in) } else { Meddle::Upgrade("v1.37.0") })
    };
    let proxy = Proxy::start_as(&site, User::Admin, rule).await?;
    site.install_pod_groups("newer.example.com", "v1beta1").await?;
    let group =
        named(stand_in, "PodGroup", "job").spec(json!({"schedulingPolicy": {"gang": {"minCount": 2}}}));
    let members = ["job-0", "job-1"]
        .map(|name| large(name).with(fields(&json!({"spec": {"schedulingGroup": {"podGroupName": "job"}}}))));
    site.create_all(members.iter().cloned().chain([group])).await?;
    let _scheduler = scheduler_with(&site, &proxy.kubeconfig, &[]).await?;
    site.waits_with(&members[0], "Gang default/job needs room for 2 member(s): 1 fit").await?;
    site.create(&node("more")).await?;
    site.comes_to_run("job", 2).await
}
