//! The way in and the way out: shadow, the webhook, a second scheduler, and `plimsoll release`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use plimsoll_sandbox::chart::{parse, render};
use plimsoll_sandbox::objects::{With, condition, controller, hoarder, named, node, pod};
use plimsoll_sandbox::{Cli, Cluster, Service, StandIns, User, free_port, until};
use serde_json::{Value, json};

use crate::newer::{asking_for, gpu_class};
use crate::support::credentials::{mount, run_job};
use crate::support::{HOLD, Suite, ensure_holds, has_nodes, lone_scheduler, public_data, snapshot};

const WEBHOOK: &str = "plimsoll-webhook";

/// A pod that names no scheduler.
fn plain(name: &str, cpu: &str) -> Value {
    pod(name, cpu).spec(json!({"schedulerName": null}))
}

fn within(namespace: &str, object: Value) -> Value {
    object.with(json!({"metadata": {"namespace": namespace}}))
}

#[tokio::test]
async fn shadow_writes_to_no_node_and_no_pod_and_sums_up_gain_and_cost() -> Result<()> {
    let (suite, chart) = (
        Suite::on(Cluster::start_audited().await?, HOLD).await?,
        parse(&render(&json!({"shadow": true, "webhook": {"enabled": true}}))?)?,
    );
    let cluster = &suite.cluster;
    assert!(
        chart
            .iter()
            .filter_map(|it| it["metadata"]["name"].as_str())
            .all(|it| !it.contains("annotator") && it != WEBHOOK)
    );
    let own = || chart.iter().filter(|it| it["metadata"]["name"] == "plimsoll-scheduler");
    for role in own().filter(|it| it["rules"].is_array()) {
        cluster.patch(role, json!({"rules": role["rules"]})).await?;
    }
    let deployment = own().find(|it| it["kind"] == "Deployment").context("no scheduler")?;
    assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["args"][2], "--shadow");

    suite.steady_node("hot", 0.8).await?;
    suite.steady_node("idle", 0.1).await?;
    cluster.patch(&node("hot"), json!({"metadata": {"labels": {"pool": "hot"}}})).await?;
    cluster.create(&hoarder("idle", "4")).await?;
    let _peer = cluster.kube_scheduler(User::Admin, &[])?;
    for name in ["hot", "idle"] {
        suite.is_untainted(name).await?;
    }
    // Whatever else the policy asks for, nothing is written.
    let policy = cluster.sandbox.write(
        "shadow.yaml",
        format!("{HOLD}rebalancing: {{enabled: true, after: 0s, evictAbove: {{cpu: 0.65}}}}"),
    )?;
    let mut scheduler = suite
        .service("scheduler", &["--shadow", "--policy", &policy, "--aggregator-url", &suite.aggregator.grpc])
        .await?;
    has_nodes(&scheduler, "live", 2).await?;
    scheduler.reports("lease", true, "leading").await?;

    cluster
        .create_all([
            pod("ours", "1"),
            plain("gpu", "0")
                .spec(json!({"schedulerName": "other"}))
                .labels(json!({"gang.scheduling.koordinator.sh/name": "job"})),
        ])
        .await?;
    assert_eq!(cluster.place(&plain("web", "1")).await?, "hot");
    cluster.place(&plain("batch", "1").spec(json!({"nodeSelector": {"pool": "hot"}}))).await?;
    let prefers = json!([{"weight": 100, "preference": {"matchExpressions": [{"key": "pool", "operator": "DoesNotExist"}]}}]);
    cluster.place(&plain("db", "1").spec(json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": prefers}}}))).await?;
    bind(cluster, "gpu", "idle").await?;
    scheduler.metric_reaches("plimsoll_scheduler_shadow_pods_total", &[], |pods| pods == 4).await?;
    let cli = suite.cli(&scheduler);
    snapshot("shadow", &cli.text("shadow").await?);
    let explained = cli.text("explain web").await?;
    ["would go to idle", "scheduler put it on hot."]
        .iter()
        .try_for_each(|it| ensure_holds(&explained, it))?;
    assert_eq!(cli.json("shadow").await?["avoidable"]["examples"], json!(["default/web"]));

    scheduler.process.stop().await?;
    let writes = cluster.audited_writes()?;
    let ours: BTreeSet<_> =
        writes.iter().filter(|(user, _)| user.contains("plimsoll")).map(|(_, it)| it.as_str()).collect();
    assert!(ours == ["leases"].into() && writes.contains(&("admin".into(), "pods".into())), "{writes:?}");
    Ok(())
}

pub(crate) async fn bind(cluster: &Cluster, pod: &str, node: &str) -> Result<()> {
    let binding = named("v1", "Binding", pod).with(json!({"target": {"name": node}}));
    let request = http::Request::post(format!("/api/v1/namespaces/default/pods/{pod}/binding"));
    Ok(cluster.client().request_text(request.body(binding.to_string().into_bytes())?).await.map(drop)?)
}

/// The chart's webhook with the Job's certificate, and the labelled namespace `shop`. Returns the scheduler's flags.
async fn install_webhook(cluster: &Cluster) -> Result<[String; 3]> {
    let chart = parse(&render(&json!({"webhook": {"enabled": true}}))?)?;
    let is_needed = |it: &Value| {
        it["metadata"]["name"] == WEBHOOK
            || (it["metadata"]["name"] == "plimsoll-credentials" && it["metadata"]["namespace"].is_null())
    };
    cluster.create_all(chart.into_iter().filter(is_needed)).await?;
    let port = free_port()?;
    cluster.reach_webhook_at("default", WEBHOOK, port).await?;
    until(async || run_job(cluster, &["--webhook", WEBHOOK]).await).await?;
    assert_eq!(run_job(cluster, &["--webhook", WEBHOOK]).await?, "");
    cluster
        .create(&named("v1", "Namespace", "shop").labels(json!({"plimsoll.dev/scheduler": "plimsoll"})))
        .await?;
    Ok([
        format!("--kubeconfig={}", cluster.kubeconfig(User::Scheduler)),
        format!("--webhook-addr=127.0.0.1:{port}"),
        format!("--webhook-tls-dir={}", mount(cluster, "webhook").await?),
    ])
}

async fn start(cluster: &Cluster, args: &[String]) -> Result<Service> {
    Service::start(&cluster.sandbox, "scheduler", &args.iter().map(String::as_str).collect::<Vec<_>>()).await
}

async fn new_pods_go_to(cluster: &Cluster, scheduler: &str) -> Result<()> {
    until(async || {
        ensure_holds(&cluster.scheduler_for(&within("shop", plain("probe", "0"))).await?, scheduler)
    })
    .await
}

#[tokio::test]
async fn doctor_sees_that_a_webhook_which_was_made_again_routes_nothing_until_the_job_has_run() -> Result<()>
{
    let cluster = Cluster::start().await?;
    let scheduler = start(&cluster, &install_webhook(&cluster).await?).await?;
    let cli = Cli::new(&cluster.kubeconfig(User::Admin)).with("PLIMSOLL_SCHEDULER_URL", &scheduler.grpc);
    let says = async |text| until(async || ensure_holds(&cli.failure("doctor").await?, text)).await;
    says("webhook: a new pod in shop would go to plimsoll").await?;

    let mut stored = cluster
        .get(&named("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", WEBHOOK))
        .await?;
    stored["webhooks"][0]["clientConfig"]["caBundle"].take();
    cluster.patch(&stored, json!({"webhooks": stored["webhooks"]})).await?;
    says("shop asks for plimsoll, but a new pod there would go to default-scheduler").await?;
    run_job(&cluster, &["--webhook", WEBHOOK]).await?;
    says("webhook: a new pod in shop would go to plimsoll").await?;
    assert!(cluster.pods().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn the_webhook_skips_what_it_should_fails_open_and_stops_while_nobody_leads() -> Result<()> {
    let cluster = Cluster::start_gated(&["DRAExtendedResource"], false).await?;
    cluster.create(&gpu_class()).await?;
    let args = install_webhook(&cluster).await?;
    new_pods_go_to(&cluster, "default-scheduler").await?;
    let mut leader = start(&cluster, &args[..1]).await?;
    leader.reports("lease", true, "leading").await?;
    let standby = start(&cluster, &args).await?;
    new_pods_go_to(&cluster, "plimsoll").await?;

    let label = json!({"metadata": {"labels": {"plimsoll.dev/scheduler": "plimsoll"}}});
    for namespace in ["kube-system", "default"] {
        cluster.patch(&named("v1", "Namespace", namespace), label.clone()).await?;
    }
    let daemon = json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "a", "uid": "1"}]);
    standby.reports("deviceclasses", true, "listed").await?;
    for (patch, expected) in [
        (json!({"metadata": {"labels": {"plimsoll.dev/opt-out": "true"}}}), "default-scheduler"),
        (json!({"metadata": {"annotations": {"plimsoll.dev/opt-out": "true"}}}), "default-scheduler"),
        (json!({"metadata": {"ownerReferences": daemon}}), "default-scheduler"),
        (json!({"metadata": {"namespace": "kube-system"}}), "default-scheduler"),
        (json!({"metadata": {"namespace": "default"}}), "default-scheduler"),
        (json!({"metadata": {"namespace": "kube-public"}}), "default-scheduler"),
        (json!({"spec": {"resourceClaims": [{"name": "a", "resourceClaimName": "a"}]}}), "default-scheduler"),
        (json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "job"}}}), "default-scheduler"),
        (json!({"metadata": {"annotations": {"scheduling.k8s.io/group-name": "job"}}}), "default-scheduler"),
        (
            json!({"metadata": {"annotations": {"gang.scheduling.koordinator.sh/name": "job"}}}),
            "default-scheduler",
        ),
        (asking_for("example.com/gpu"), "default-scheduler"),
        (asking_for("example.com/fpga"), "plimsoll"),
        (json!({"spec": {"schedulerName": "other"}}), "other"),
        (json!({"metadata": {"labels": {"plimsoll.dev/opt-out": "false"}}}), "plimsoll"),
    ] {
        assert_eq!(
            cluster.scheduler_for(&within("shop", plain("web", "0")).with(patch.clone())).await?,
            expected,
            "{patch}"
        );
    }

    leader.process.kill();
    new_pods_go_to(&cluster, "default-scheduler").await?;
    assert!(standby.metric("plimsoll_scheduler_webhook_pods_total", &[("result", "no_leader")]).await? > 0.0);
    standby.reports("lease", true, "leading").await?;
    new_pods_go_to(&cluster, "plimsoll").await
}

#[tokio::test]
async fn the_webhook_routes_devices_or_gangs_only_as_it_is_told() -> Result<()> {
    let cluster = Cluster::start().await?;
    let args = install_webhook(&cluster).await?;
    let patches = [
        json!({"spec": {"resourceClaims": [{"name": "a", "resourceClaimName": "a"}]}}),
        json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "job"}}}),
        json!({"metadata": {"annotations": {"gang.scheduling.koordinator.sh/name": "job"}}}),
    ];
    for (routes, expected) in [("devices", [true, false, false]), ("gangs", [false, true, false])] {
        let mut scheduler =
            start(&cluster, &[&args[..], &[format!("--webhook-routes={routes}")]].concat()).await?;
        new_pods_go_to(&cluster, "plimsoll").await?;
        for (patch, is_routed) in patches.iter().zip(expected) {
            let named = cluster.scheduler_for(&within("shop", plain("web", "0")).with(patch.clone())).await?;
            assert_eq!(named == "plimsoll", is_routed, "{routes}: {patch}");
        }
        scheduler.process.stop().await?;
    }
    Ok(())
}

/// Waits until `shop` has exactly so many pods, which all run and pass `test`.
async fn shop_runs(cluster: &Cluster, count: usize, test: impl Fn(&Value) -> bool) -> Result<()> {
    until(async || {
        let pods = cluster
            .pods()
            .await?
            .into_iter()
            .filter(|it| it.namespace().as_deref() == Some("shop") && !it.owner_references().is_empty());
        let pods: Vec<_> = pods.map(|it| json!(it)).collect();
        let good = pods.iter().filter(|it| it["status"]["phase"] == "Running" && test(it)).count();
        ensure!(pods.len() == count && good == count, "{good} of {} pods are as they should be", pods.len());
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "reads public data: see PLIMSOLL_DATA in docs/contributing.md"]
async fn an_unchanged_public_manifest_is_placed_by_plimsoll_in_a_labelled_namespace() -> Result<()> {
    let folder = public_data("manifests")?;
    let objects = parse(&std::fs::read_to_string(folder.join("microservices-demo.yaml"))?)?;
    let cluster = Cluster::start_with_controllers().await?;
    let _running = (StandIns::start(&cluster)?, start(&cluster, &install_webhook(&cluster).await?).await?);
    cluster.create(&node("a")).await?;
    new_pods_go_to(&cluster, "plimsoll").await?;
    let count = objects.iter().filter(|it| it["kind"] == "Deployment").count();
    cluster.create_all(objects.into_iter().map(|it| within("shop", it))).await?;
    assert!(count > 10);
    shop_runs(&cluster, count, |pod| pod["metadata"]["annotations"]["plimsoll.dev/trace-id"].is_string())
        .await
}

#[tokio::test]
async fn with_plimsoll_killed_in_a_rollout_release_lets_it_finish_under_kube_scheduler() -> Result<()> {
    let cluster = Cluster::start_with_controllers().await?;
    let _running = (StandIns::start(&cluster)?, cluster.kube_scheduler(User::Admin, &[])?);
    let mut scheduler = start(&cluster, &install_webhook(&cluster).await?).await?;
    let taints = json!([{"key": "plimsoll.dev/overloaded", "effect": "PreferNoSchedule"}, {"key": "theirs", "effect": "PreferNoSchedule"}]);
    let annotations = json!({"load.plimsoll.dev/cpu-avg-5m": "0.5", "theirs": "kept"});
    cluster
        .create(
            &node("a").with(json!({"metadata": {"annotations": annotations}, "spec": {"taints": taints}})),
        )
        .await?;
    new_pods_go_to(&cluster, "plimsoll").await?;
    let web = within("shop", controller("Deployment", &plain("web", "100m")).spec(json!({"replicas": 4})));
    cluster.create(&web).await?;
    shop_runs(&cluster, 4, |pod| pod["spec"]["schedulerName"] == "plimsoll").await?;

    // The cordon holds the rollout at a known point, with pods that are routed and not yet placed.
    cluster.patch(&node("a"), json!({"spec": {"unschedulable": true}})).await?;
    cluster.create(&within("shop", plain("bare", "0"))).await?;
    cluster.waits_with(&within("shop", plain("bare", "0")), "unschedulable").await?;
    cluster.patch(&web, json!({"spec": {"template": {"metadata": {"annotations": {"v": "2"}}}}})).await?;
    let job = named("batch/v1", "Job", "job").spec(json!({"template": {"spec": pod("job", "0")["spec"].clone().with(json!({"restartPolicy": "Never"}))}}));
    cluster.create_all([controller("StatefulSet", &pod("db", "0")), job]).await?;
    let cli = Cli::new(&cluster.kubeconfig(User::Admin));
    let plan = until(async || {
        let plan = cli.json("release --dry-run").await?;
        ensure!(
            plan["recreate"].as_array().map(Vec::len) == Some(2)
                && plan["keep"].as_array().map(Vec::len) == Some(3),
            "{plan}"
        );
        Ok(plan)
    });
    let plan = plan.await?;
    scheduler.process.kill();
    cluster.patch(&node("a"), json!({"spec": {"unschedulable": false}})).await?;

    ensure_holds(&cli.failure("release").await?, "nothing was changed")?;
    assert_eq!(cli.json("release --dry-run").await?, plan);
    assert_eq!(cli.json("release --dry-run -n default").await?["namespaces"], json!([]));
    let ran = cli.run("release --yes --clear-nodes").await?;
    assert_eq!(ran.code, Some(0), "{ran:?}");
    let generated = [
        ("/recreate/0/name", "web-POD"),
        ("/recreate/1/name", "web-POD"),
        ("/recreate/0/reason", "ReplicaSet web"),
        ("/keep/1/name", "job-POD"),
    ];
    let said = generated.iter().fold(ran.stdout + &ran.stderr, |said, (path, name)| {
        said.replace(plan.pointer(path).and_then(Value::as_str).unwrap(), name)
    });
    snapshot("release", &said);
    shop_runs(&cluster, 4, |pod| {
        pod["spec"]["schedulerName"] == "default-scheduler" && pod["metadata"]["annotations"]["v"] == "2"
    })
    .await?;

    let cleared = cluster.get(&node("a")).await?.to_string();
    assert!(
        !cleared.contains("plimsoll.dev")
            && cleared.contains(r#""key":"theirs""#)
            && cleared.contains("kept"),
        "{cleared}"
    );
    cluster.get(&within("shop", plain("bare", "0"))).await?;
    scheduler.restart().await?;
    new_pods_go_to(&cluster, "default-scheduler").await?;
    ensure_holds(&cli.text("release").await?, "nothing to change")
}

#[tokio::test]
async fn the_last_room_waits_unreported_for_another_scheduler_and_a_collision_is_counted() -> Result<()> {
    let cluster = Cluster::start().await?;
    let theirs = |name| pod(name, "5").spec(json!({"schedulerName": "other"}));
    cluster.create_all([node("a"), theirs("first"), pod("ours", "5")]).await?;
    let scheduler =
        lone_scheduler(&cluster, &["--policy", &cluster.sandbox.write("policy.yaml", "yieldFor: 1h")?])
            .await?;
    scheduler.metric_reaches("scheduler_pending_pods", &[("queue", "active")], |pods| pods == 1).await?;
    assert!(condition(&cluster.get(&pod("ours", "5")).await?, "PodScheduled").is_null());
    cluster.delete(&theirs("first")).await?;
    cluster.node_of(&pod("ours", "5")).await?;

    cluster.create(&theirs("second")).await?;
    bind(&cluster, "second", "a").await?;
    scheduler.metric_reaches("plimsoll_scheduler_collisions_total", &[], |pods| pods == 1).await.map(drop)
}
