//! The `plimsoll` command against the running services.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_load::Policy;
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::{Reading, Workload};
use plimsoll_runtime::bus::DECISIONS;
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{With, controller, hoarder, named, pod};
use plimsoll_sandbox::{Cli, Cluster, Sandbox, Service, User, free_port, until};
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use crate::support::{HOLD, Suite, ensure_holds, on, snapshot};

/// `a` is idle but half requested, `b` is a little busier, `c` is hot, and `d` is not measured.
async fn scene() -> Result<(Suite, Service, Cli)> {
    let suite = Suite::start(HOLD).await?;
    for (name, cpu) in [("a", 0.1), ("b", 0.3), ("c", 0.8)] {
        suite.steady_node(name, cpu).await?;
    }
    let cordoned = plimsoll_sandbox::objects::node("d").spec(json!({"unschedulable": true}));
    suite.cluster.create_all([cordoned, hoarder("a", "4")]).await?;
    let scheduler = suite.scheduler(3).await?;
    let cli = suite.cli(&scheduler);
    Ok((suite, scheduler, cli))
}

/// The last digits of a mean depend on when its samples came.
fn rounded(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields.into_iter().map(|(key, it)| (key, rounded(it))).collect(),
        Value::Number(it) if it.is_f64() => json!(it.as_f64().map(|it| (it * 1000.0).round() / 1000.0)),
        other => other,
    }
}

#[tokio::test]
async fn top_shows_use_beside_requests_and_a_watch_outlasts_a_restart() -> Result<()> {
    let (suite, mut scheduler, cli) = scene().await?;
    suite.cluster.place(&pod("web", "1")).await?;
    snapshot("top", &cli.text("top").await?);
    snapshot("top_json", &format!("{:#}", rounded(cli.json("top --sort-by cpu").await?["nodes"][0].take())));
    assert!(cli.text("top -o yaml").await?.contains("loadData: live"));

    let watch = suite.cluster.sandbox.spawn(cli.command("top --watch")?)?;
    let shows = async |text| until(async || ensure_holds(&watch.log(), text)).await;
    shows("from 3 of 4 nodes").await?;
    scheduler.process.kill();
    shows("the scheduler has not answered").await?;
    scheduler.restart().await?;
    suite.steady_node("e", 0.5).await?;
    shows("from 4 of 5 nodes").await
}

#[tokio::test]
async fn explain_adds_up_and_still_answers_after_a_restart() -> Result<()> {
    let (suite, mut scheduler, cli) = scene().await?;
    suite.cluster.place(&pod("web", "1")).await?;
    let bus = suite.nats.bus().await?;
    until(async || bus.last(DECISIONS, &DECISIONS.subject(&["default", "web"])).await?.context("not stored"))
        .await?;
    scheduler.restart().await?;
    snapshot("explain", &cli.text("explain pod/web").await?);
    let report = cli.json("explain web").await?;
    assert_eq!(report["candidates"].as_array().map(Vec::len), Some(2));
    for candidate in report["candidates"].as_array().into_iter().flatten() {
        let points =
            candidate["terms"].as_array().into_iter().flatten().filter_map(|it| it["points"].as_f64());
        assert!((points.sum::<f64>() - candidate["total"].as_f64().unwrap()).abs() < 1e-3, "{candidate}");
    }

    let affinity = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["c", "d"]}]}]});
    let held = pod("held", "1").spec(
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": affinity}}}),
    );
    suite.cluster.create(&held).await?;
    suite.cluster.waits_with(&held, "load limit").await?;
    snapshot("explain_waiting", &cli.text("explain held").await?);
    suite.cluster.delete(&held).await?;
    ensure_holds(&cli.text("explain held").await?, "no longer exists")
}

#[tokio::test]
async fn explain_answers_for_a_manifest_and_creates_and_evicts_nothing() -> Result<()> {
    let (suite, _scheduler, cli) = scene().await?;
    let urgent = named("scheduling.k8s.io/v1", "PriorityClass", "urgent").with(json!({"value": 1000}));
    suite.cluster.create(&urgent).await?;
    let large = pod("large", "6")
        .spec(json!({"priorityClassName": "urgent", "nodeSelector": {"kubernetes.io/hostname": "a"}}));
    let limited = pod("web", "0")
        .spec(json!({"containers": [{"name": "a", "image": "a", "resources": {"limits": {"cpu": 2}}}]}));
    let manifest =
        [named("v1", "Service", "web"), controller("Deployment", &limited), large].map(|it| it.to_string());
    let file = suite.cluster.sandbox.write("app.yaml", manifest.join("\r\n---\r\n"))?;
    snapshot("explain_file", &cli.text(&format!("explain -f {file} --candidates 1")).await?);
    assert_eq!(suite.cluster.pods().await?.len(), 1);

    let elsewhere = cli.json(&format!("explain -f {file} -n absent")).await?;
    assert_eq!(elsewhere[0]["estimate"]["cpuMillicores"], 3000, "{elsewhere}");
    ensure_holds(&elsewhere[0]["notes"].to_string(), "a dry run has failed")?;
    let mut errors = String::new();
    for wrong in [json!("text"), pod("web", "lots"), pod("web", "1").spec(json!({"tolerations": 3}))] {
        errors += &cli
            .failure(&format!("explain -f {}", suite.cluster.sandbox.write("wrong.yaml", wrong.to_string())?))
            .await?;
    }
    snapshot("explain_wrong_file", &errors);
    Ok(())
}

#[tokio::test]
async fn explain_names_the_victims_of_a_pod_that_has_its_node() -> Result<()> {
    let (suite, _scheduler, cli) = scene().await?;
    suite
        .cluster
        .create(&named("scheduling.k8s.io/v1", "PriorityClass", "urgent").with(json!({"value": 1000})))
        .await?;
    let spec = json!({"priorityClassName": "urgent", "nodeSelector": {"kubernetes.io/hostname": "a"}});
    suite.cluster.place(&pod("large", "6").spec(spec)).await?;
    until(async || ensure_holds(&cli.text("explain large").await?, "went to a")).await?;
    assert_eq!(cli.json("explain large").await?["victims"][0]["pod"], "hoarder-a");
    Ok(())
}

#[tokio::test]
async fn every_failure_names_its_cause_and_the_next_step() -> Result<()> {
    let (suite, scheduler, cli) = scene().await?;
    let (other, gated) = (json!({"schedulerName": "other"}), json!({"schedulingGates": [{"name": "quota"}]}));
    suite.cluster.create_all([pod("foreign", "0").spec(other), pod("gated", "0").spec(gated)]).await?;
    let mut said = String::new();
    for args in [
        "explain absent",
        "explain foreign",
        "explain gated",
        "explain hoarder-a",
        "explain gated --as nobody",
    ] {
        said += &cli.failure(args).await?;
    }
    let swapped = cli.clone().with("PLIMSOLL_SCHEDULER_URL", &suite.aggregator.grpc);
    said += &swapped.failure("top").await?;
    drop(scheduler);
    let nowhere = plimsoll_sandbox::kubeconfig(
        &json!({"server": format!("http://127.0.0.1:{}", free_port()?)}),
        "none",
    );
    let [admin, nowhere] =
        [suite.cluster.kubeconfig(User::Admin), suite.cluster.sandbox.write("nowhere", nowhere)?]
            .map(|it| Cli::new(&it));
    for (cli, args) in [
        (&cli, "top"),
        (&admin, "top"),
        (&admin, "waste --context absent"),
        (&admin, "top --scheduler-url 7440"),
        (&nowhere, "release"),
    ] {
        said += &cli.failure(args).await?;
    }
    snapshot("failures", &said);
    assert_eq!(cli.run("explain a/../b").await?.code, Some(2));
    Ok(())
}

#[tokio::test]
async fn waste_suggests_requests_and_a_name_from_the_cluster_stays_text() -> Result<()> {
    const HOSTILE: &str = "\x1b[2J\n*.> <b>";
    let (suite, _scheduler, cli) = scene().await?;
    for (name, kind, owner, hours) in
        [("db-0", "StatefulSet", "db", 30), ("db-1", "StatefulSet", "db", 30), ("odd", "Thing", HOSTILE, 1)]
    {
        let owners =
            json!([{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": "1", "controller": true}]);
        let main = plimsoll_sandbox::objects::container(json!({"cpu": "2", "memory": "4Gi"}));
        let object = on("b", pod(name, "0"))
            .with(json!({"metadata": {"ownerReferences": owners}, "spec": {"containers": [main]}}));
        let uid =
            suite.cluster.create(&object).await?["metadata"]["uid"].as_str().context("no UID")?.to_owned();
        let workload = Workload::of("default", name, Some((kind, owner)), "");
        let readings = [hours, 0].map(|hours| {
            let (usage, period) =
                (Usage { cpu: 200.0, memory: 1024.0 * 1024.0 * 1024.0 }, Duration::from_secs(30));
            Reading {
                uid: uid.clone(),
                at: now() - Duration::from_hours(hours),
                period,
                usage,
                ..Reading::default()
            }
        });
        suite.report_use(&workload, &readings).await?;
    }
    until(async || {
        let readings: Vec<_> = cli
            .json("waste")
            .await?
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| it["readings"].clone())
            .collect();
        ensure!(readings == [json!(4), json!(2), Value::Null], "{readings:?}");
        Ok(())
    })
    .await?;
    snapshot("waste", &cli.text("waste -A").await?);
    assert_eq!(cli.json("waste").await?[1]["name"], HOSTILE);
    assert!(!cli.text("waste -o yaml").await?.contains('\x1b'));
    ensure_holds(&cli.text("waste -n kube-public").await?, "Try -A")
}

#[tokio::test]
async fn policy_and_completion_need_no_cluster_and_kubectl_finds_the_plugin() -> Result<()> {
    let (sandbox, cli) = (Sandbox::new()?, Cli::new("none"));
    for format in ["table", "yaml", "json"] {
        assert_eq!(
            Policy::parse(cli.text(&format!("policy default -o {format}")).await?.as_bytes())?,
            Policy::default()
        );
    }
    let check = |text: &str| anyhow::Ok(format!("policy check {}", sandbox.write("policy.yaml", text)?));
    let said = cli.text(&check("relaxAfter: 1m")?).await?
        + &cli.failure(&check("rebalancing: {evictAbove: {cpu: 0.5}}")?).await?;
    snapshot("policy_check", &said);
    snapshot("policy_schema", &format!("{:#}", cli.json("policy schema").await?["properties"]["windows"]));
    ensure_holds(&cli.text("completion bash").await?, "--scheduler-url")?;

    let mut kubectl = Tool::KUBECTL.command()?;
    kubectl
        .args(["plimsoll", "top", "--help"])
        .env("PATH", Service::binary("kubectl-plimsoll")?.parent().context("no folder")?);
    ensure_holds(&String::from_utf8(kubectl.output()?.stdout)?, "Usage: kubectl plimsoll top")
}

#[tokio::test]
async fn an_import_prints_only_a_policy_that_passes_the_check_and_reports_beside_it() -> Result<()> {
    let (sandbox, cli) = (Sandbox::new()?, Cli::new("none"));
    let args = "kind: LoadAwareSchedulingArgs\nusageThresholds: {cpu: 50}\nestimator: default";
    let import = format!("policy import {}", sandbox.write("koordinator.yaml", args)?);
    for format in ["table", "yaml", "json"] {
        let policy = cli.text(&format!("{import} -o {format}")).await?;
        cli.text(&format!("policy check {}", sandbox.write("policy.yaml", policy)?)).await?;
    }
    let ran = cli.run(&import).await?;
    snapshot("policy_import", &(ran.stdout + &ran.stderr));
    Ok(())
}

#[tokio::test]
async fn discovery_says_which_pod_does_not_run() -> Result<()> {
    let cluster = Cluster::start().await?;
    let chart = plimsoll_sandbox::chart::parse(&plimsoll_sandbox::chart::render(&json!({}))?)?;
    let named_so = |kind: &str, name: &str| {
        chart
            .iter()
            .find(|it| it["kind"] == kind && it["metadata"]["name"] == name)
            .context("not in the chart")
    };
    let scheduler = named_so("Deployment", "plimsoll-scheduler")?["spec"]["template"].clone().with(named(
        "v1",
        "Pod",
        "scheduler-0",
    ));
    cluster.create_all([named_so("PriorityClass", "plimsoll-non-preempting")?.clone(), scheduler]).await?;
    let cli = Cli::new(&cluster.kubeconfig(User::Admin));
    snapshot(
        "discovery",
        &(cli.failure("top").await? + &cli.failure("waste").await? + &cli.failure("doctor").await?),
    );
    Ok(())
}
