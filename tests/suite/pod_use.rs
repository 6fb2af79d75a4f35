//! A pod's use is its living containers', or else its total, or else unknown.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use plimsoll_load::estimate::Usage;
use plimsoll_load::sizing::{ContainerHistory, WHOLE_POD};
use plimsoll_protos::v1;
use plimsoll_runtime::bus::PROFILES;
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{With, pod, using};
use plimsoll_sandbox::{Prometheus, Service, until};
use plimsoll_tools::Tool;
use prost::Message;
use serde_json::{Value, json};

use crate::support::{QUICK, Scripted, Suite, assert_fails, on, on_each};

const MIB: f64 = 1024.0 * 1024.0;

/// A container's name, or none for the pod's total, with its cores, its MiB, and the seconds since it was last read.
type Cgroup = (&'static str, f64, f64, u64);

/// Each pod with its cgroups, and the millicores and MiB that it uses.
const PODS: [(&str, &[Cgroup], [i64; 2]); 3] = [
    ("gvisor", &[("", 2.0, 500.0, 0), ("main", 0.0, 0.0, 0)], [2000, 500]),
    ("only-total", &[("", 1.0, 300.0, 0)], [1000, 300]),
    (
        "parts",
        &[("", 0.6, 250.0, 0), ("main", 0.5, 200.0, 0), ("proxy", 0.1, 50.0, 0), ("init", 1.0, 3000.0, 60)],
        [600, 250],
    ),
];

/// Creates running pods on the node `a`, and returns their UIDs by name.
async fn run(suite: &Suite, names: impl IntoIterator<Item = &str>) -> Result<BTreeMap<String, String>> {
    suite.local_node("a").await?;
    suite.cluster.create_all(names.into_iter().map(|name| on("a", pod(name, "100m")))).await?;
    Ok(suite
        .cluster
        .pods()
        .await?
        .iter()
        .map(|pod| (pod.name_any(), pod.uid().unwrap_or_default()))
        .collect())
}

fn round(usage: Usage) -> [i64; 2] {
    [(usage.cpu / 100.0).round() as i64 * 100, (usage.memory / MIB).round() as i64]
}

/// Waits for a profile, which must never have had a higher reading of memory.
async fn uses(suite: &Suite, pod: &str, expected: [i64; 2]) -> Result<()> {
    until(async || {
        let profile = suite.aggregator.profile(pod).await?;
        let (typical, peak) = (round(profile.typical().context("no reading")?), round(profile.peak()));
        ensure!(
            typical == expected && peak[1] == expected[1],
            "{pod} uses {typical:?}, and at most {peak:?}"
        );
        Ok(())
    })
    .await
}

async fn all_are_measured(suite: &Suite) -> Result<()> {
    for (pod, _, expected) in PODS {
        uses(suite, pod, expected).await?;
    }
    let bus = suite.nats.bus().await?;
    let has = async |pod, expected: &[(&str, [i64; 2])]| {
        let stored = bus.last(PROFILES, &PROFILES.sharded_subject(&format!("default/Pod/{pod}"))).await?;
        let containers = v1::ContainerProfiles::decode(stored.context("no profile")?)?.restore()?;
        let highest =
            |it: &ContainerHistory| Usage { cpu: it.replicas[0].highest, memory: it.replicas[1].highest };
        let found: Vec<_> = containers.iter().map(|(name, it)| (name.as_str(), round(highest(it)))).collect();
        ensure!(found == expected, "{pod} has {found:?}");
        Ok(())
    };
    until(async || has("parts", &[("main", [500, 200]), ("proxy", [100, 50])]).await).await?;
    until(async || has("gvisor", &[(WHOLE_POD, [2000, 500])]).await).await
}

#[tokio::test]
async fn from_the_kubelet() -> Result<()> {
    let suite = Suite::start("").await?;
    let mut uids = run(&suite, PODS.map(|(name, ..)| name)).await?;
    let mirror = json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "hash"}}});
    suite.cluster.create(&on("a", pod("static", "0")).with(mirror)).await?;
    uids.extend([("static".into(), "hash".into()), ("gone".into(), "1".into())]);
    let kubelet = Scripted::start(move |second| {
        let stats = |(name, cores, mib, behind): &Cgroup| {
            let time = (now() - Duration::from_secs(*behind)).to_string();
            let cpu = json!({"time": time, "usageNanoCores": cores * 1e9, "usageCoreNanoSeconds": cores * second * 1e9});
            json!({"name": name, "cpu": cpu, "memory": {"workingSetBytes": mib * MIB}})
        };
        let others = ["static", "gone"].map(|name| (name, PODS[1].1, PODS[1].2));
        let pods = PODS.into_iter().chain(others).map(|(name, cgroups, _)| {
            let containers: Value = cgroups[1..].iter().map(stats).collect();
            let reference = json!({"namespace": "default", "name": name, "uid": uids[name]});
            stats(&cgroups[0]).with(json!({"podRef": reference, "containers": containers}))
        });
        json!({"node": {}, "pods": pods.collect::<Value>()}).to_string()
    })
    .await?;
    let url = format!("--kubelet-url=http://{}", kubelet.address);
    let args = ["--source=kubelet", "--node-name=a", "--interval=1s", "--usage-interval=1s", &url];
    let collector = suite.service("collector", &args).await?;
    all_are_measured(&suite).await?;
    uses(&suite, "static", PODS[1].2).await?;
    let dropped = "plimsoll_collector_pod_readings_dropped_total";
    collector.metric_reaches(dropped, &[("reason", "unknown_pod")], |count| count > 0).await.map(drop)
}

/// cAdvisor's series of one cgroup. Like the real one, it states when it has read them.
fn series(pod: &str, id: &str, (container, cores, mib, behind): Cgroup) -> String {
    let labels = format!(r#"{{namespace="default",pod="{pod}",container="{container}",id="{id}"}}"#);
    let at = (now() - Duration::from_secs(behind)).millis();
    let (seconds, bytes) = (cores * (at % 1_000_000_000) as f64 / 1000.0, mib * MIB);
    format!(
        "container_cpu_usage_seconds_total{labels} {seconds} {at}\ncontainer_memory_working_set_bytes{labels} {bytes} {at}\n"
    )
}

fn path(uid: &str, container: &str) -> String {
    format!("/kubepods.slice/kubepods-burstable-pod{}.slice/{container}", uid.replace('-', "_"))
}

async fn from_cadvisor(server: Tool) -> Result<()> {
    let suite = Suite::start("").await?;
    let uids = run(&suite, PODS.map(|(name, ..)| name)).await?;
    let cadvisor = Scripted::start(move |_| {
        let cgroups =
            PODS.iter().flat_map(|(pod, cgroups, _)| cgroups.iter().map(move |cgroup| (*pod, *cgroup)));
        let killed = series("parts", &path(&uids["parts"], "killed"), ("main", 1.0, 3072.0, 30));
        cgroups.map(|(pod, cgroup)| series(pod, &path(&uids[pod], cgroup.0), cgroup)).collect::<String>()
            + &killed
    })
    .await?;
    let targets = [(cadvisor.address.to_string(), json!({}))];
    let _running = read_once_seen(server, &suite, &targets, 8).await?;
    all_are_measured(&suite).await
}

/// Starts the collector when the server shows so many cgroups. Until then it shows only those that are behind.
async fn read_once_seen(
    server: Tool,
    suite: &Suite,
    targets: &[(String, Value)],
    cgroups: usize,
) -> Result<(Prometheus, Service)> {
    let prometheus =
        Prometheus::start_on(server, &suite.cluster.sandbox, Duration::from_secs(1), targets).await?;
    prometheus.comes_to_have(cgroups, "container_memory_working_set_bytes").await?;
    let args = ["--source=prometheus", "--usage-interval=1s", "--prometheus-url", &prometheus.url];
    suite.spawn("collector", &args).map(|collector| (prometheus, collector))
}

async fn a_pod_that_two_clusters_have_is_ours_by_its_uid_or_else_unknown(server: Tool) -> Result<()> {
    let suite = Suite::start("").await?;
    let ours = run(&suite, ["db-0", "db-1"]).await?.remove("db-0").context("no pod")?;
    let cadvisor = async |uid: String, cgroup| {
        Scripted::start(move |_| series("db-0", &path(&uid, "main"), cgroup) + &series("db-1", "", cgroup))
            .await
    };
    let clusters = [
        ("ours", cadvisor(ours, ("main", 0.1, 100.0, 0)).await?),
        ("theirs", cadvisor("00000000-1111-2222-3333-444444444444".into(), ("main", 3.0, 900.0, 0)).await?),
    ];
    let targets =
        clusters.each_ref().map(|(name, cadvisor)| (cadvisor.address.to_string(), json!({"cluster": name})));
    let (_server, collector) = read_once_seen(server, &suite, &targets, 4).await?;
    uses(&suite, "db-0", [100, 100]).await?;
    collector.reports("prometheus/cadvisor", false, "--prometheus-selector: default/db-1").await?;
    assert_fails(suite.aggregator.profile("db-1").await, "has no profile");
    Ok(())
}

on_each!({prometheus: PROMETHEUS, victoria_metrics: VICTORIA_METRICS} [
    from_cadvisor,
    a_pod_that_two_clusters_have_is_ours_by_its_uid_or_else_unknown,
]);

#[tokio::test]
async fn siblings_under_any_owner_are_its_pods_of_the_same_shape() -> Result<()> {
    let mut suite = Suite::start(QUICK).await?;
    let [a] = suite.nodes([0.1]).await?;
    let (_collector, scheduler) = (suite.local_kubelet(&a).await?, suite.scheduler(1).await?);
    let owners = [
        ("apps.kruise.io/v1beta1", "StatefulSet", "kruise"),
        ("batch.volcano.sh/v1alpha1", "Job", "volcano"),
    ];
    for (api_version, kind, name) in owners {
        let owner =
            json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true});
        let member = |name: &str, cpu| pod(name, cpu).with(json!({"metadata": {"ownerReferences": [owner]}}));
        suite.cluster.place(&using("900m", member(name, "100m"))).await?;
        let estimate = async |cpu| {
            let name = format!("{name}-{}", fastrand::u32(..));
            suite
                .cluster
                .create(&member(&name, cpu).spec(json!({"nodeSelector": {"fits": "nowhere"}})))
                .await?;
            let decision = until(async || scheduler.decision(&name).await).await?;
            decision.estimate.map(|it| (it.origin, it.cpu_millicores)).context("no estimate")
        };
        until(async || {
            let found = estimate("100m").await?;
            ensure!(found.0 == "siblings" && (found.1 - 900).abs() < 5, "{found:?}");
            Ok(())
        })
        .await?;
        assert_eq!(estimate("3").await?.0, "requests");
    }
    Ok(())
}
