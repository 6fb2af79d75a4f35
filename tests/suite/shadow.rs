//! The evidence that `plimsoll shadow` gathers, through changes of leader and the first opt-in.

use anyhow::{Context, Result, ensure};
use plimsoll_runtime::bus::TRIALS;
use plimsoll_sandbox::chart::{nats_config, parse, render};
use plimsoll_sandbox::objects::{With, hoarder, named, pod, using};
use plimsoll_sandbox::{Cli, Cluster, Nats, Service, User, until};
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use crate::adopting::bind;
use crate::support::{QUICK, Suite, ensure_holds, has_nodes, lone_scheduler};

const REVIEWED: &str = "plimsoll_scheduler_shadow_pods_total";

async fn replica(suite: &Suite, args: &[&str]) -> Result<Service> {
    let lease = [
        "--leader-elect-lease-duration=6s",
        "--leader-elect-renew-deadline=4s",
        "--leader-elect-retry-period=1s",
    ];
    let shared = ["--policy", &suite.policy, "--aggregator-url", &suite.aggregator.grpc];
    let scheduler = suite.service("scheduler", &[&shared[..], &lease, args].concat()).await?;
    has_nodes(&scheduler, "live", 6).await?;
    Ok(scheduler)
}

/// Waits until the report has exactly so many pods, and more avoided heat than `earlier`. It may never have more pods.
async fn grows(cli: &Cli, earlier: &Value, pods: u64) -> Result<Value> {
    until(async || {
        let report = cli.json("shadow").await?;
        assert!(report["pods"].as_u64() <= Some(pods), "{report}");
        let avoided = |report: &Value| report["avoidedNodeHours"].as_f64().unwrap_or(0.0);
        ensure!(report["pods"] == pods && avoided(&report) > avoided(earlier), "{report}");
        Ok(report)
    })
    .await
}

fn theirs(name: &str, cpu: &str) -> Value {
    pod(name, cpu).spec(json!({"schedulerName": "default-scheduler"}))
}

#[tokio::test]
async fn a_packed_jobs_heat_is_counted_once_and_kept_through_a_crash_and_the_first_opt_in() -> Result<()> {
    let mut suite = Suite::start(QUICK).await?;
    suite.nodes([0.1; 6]).await?;
    let (cluster, _collector) = (&suite.cluster, suite.collector().await?);
    cluster.create_all(["c", "d", "e", "f"].map(|node| hoarder(node, "4"))).await?;
    let _peer = cluster.kube_scheduler(User::Admin, &[])?;
    let leases = json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create", "get", "update"]});
    // It stands for the chart's Role before the opt-in, and after.
    cluster
        .patch(
            &named("rbac.authorization.k8s.io/v1", "Role", "plimsoll-scheduler"),
            json!({"rules": [leases]}),
        )
        .await?;
    let mut leader = replica(&suite, &["--shadow"]).await?;
    leader.reports("lease", true, "leading").await?;
    let mut standby = replica(&suite, &["--shadow"]).await?;
    ensure_holds(&suite.cli(&standby).text("shadow").await?, "It is too early to say")?;

    // A stand-in would end the pods of a real Job at once.
    let owner =
        json!({"apiVersion": "batch/v1", "kind": "Job", "name": "render", "uid": "1", "controller": true});
    let worker = |index| using("1200m", theirs(&format!("render-{index}"), "250m"));
    cluster
        .create_all(
            (0..12).map(|index| worker(index).with(json!({"metadata": {"ownerReferences": [owner]}}))),
        )
        .await?;
    let first = grows(&suite.cli(&leader), &Value::Null, 12).await?;
    let job = &first["workloads"][0];
    assert_eq!((&job["kind"], &job["name"], &first["kept"]), (&json!("Job"), &json!("render"), &json!(true)));
    ensure_holds(first["summary"].as_str().context("no summary")?, "So far, switching looks worth it")?;
    let second = grows(&suite.cli(&standby), &first, 12).await?;
    assert_eq!(leader.metric(REVIEWED, &[]).await?.round() as u64, 12);
    assert!(standby.metric(REVIEWED, &[]).await.is_err());

    // This one is placed while nobody leads.
    leader.process.kill();
    cluster.place(&theirs("between", "10m")).await?;
    let third = grows(&suite.cli(&standby), &second, 13).await?;

    standby.process.stop().await?;
    let placing = replica(&suite, &[]).await?;
    cluster.place(&pod("ours", "10m")).await?;
    cluster.place(&theirs("after", "10m")).await?;
    let fourth = grows(&suite.cli(&placing), &third, 14).await?;
    // Only the choices of the processes that have ended can make it grow now.
    let last = grows(&suite.cli(&placing), &fourth, 14).await?;
    assert_eq!((&last["since"], &last["inShadow"]), (&first["since"], &json!(false)));
    Ok(())
}

#[tokio::test]
async fn without_its_store_the_report_stays_in_memory_says_so_and_is_stored_when_that_is_back() -> Result<()>
{
    let mut suite = Suite::start("").await?;
    suite.steady_node("a", 0.1).await?;
    let (mut scheduler, lone) =
        (suite.scheduler(1).await?, lone_scheduler(&suite.cluster, &["--shadow"]).await?);
    let cli = suite.cli(&scheduler);
    let says = async |pods: u64, is_kept: bool| {
        until(async || {
            let report = cli.json("shadow").await?;
            ensure!(report["pods"] == pods && report["kept"] == is_kept, "{report}");
            Ok(())
        })
        .await
    };
    let place = async |cluster: &Cluster, name| {
        cluster.create(&theirs(name, "10m")).await?;
        bind(cluster, name, "a").await
    };
    place(&suite.cluster, "first").await?;
    says(1, true).await?;
    let in_memory = "only in one replica's memory, and ends with it: the scheduler has no --nats-url";
    ensure_holds(&suite.cli(&lone).text("shadow").await?, in_memory)?;

    suite.nats.process.kill();
    place(&suite.cluster, "second").await?;
    says(2, false).await?;
    suite.nats.wipe()?;
    says(2, true).await?;
    scheduler.restart().await?;
    says(2, true).await?;

    // After a rollback, what the later release has stored waits for the next upgrade.
    let (bus, subject, later) =
        (suite.nats.bus().await?, TRIALS.subject(&["plimsoll"]), [0x08, 2].as_slice());
    bus.publish(TRIALS, subject.clone(), later.into(), None).await?.stored().await?;
    place(&suite.cluster, "third").await?;
    says(3, false).await?;
    assert_eq!(bus.last(TRIALS, &subject).await?.as_deref(), Some(later));
    Ok(())
}

#[tokio::test]
async fn a_nats_that_does_not_allow_the_stream_costs_only_the_keeping() -> Result<()> {
    let (cluster, chart) =
        (Cluster::start().await?, parse(&render(&json!({"nats": {"tls": {"enabled": false}}}))?)?);
    let older: Vec<_> =
        nats_config(&chart)?.lines().filter(|line| !line.to_lowercase().contains("trials")).collect();
    let nats = Nats::start_with(Tool::NATS_SERVER, &cluster.sandbox, "nats", &older.join("\n")).await?;
    let scheduler = lone_scheduler(&cluster, &["--nats-url", &nats.url]).await?;
    let cli = Cli::new(&cluster.kubeconfig(User::Admin)).with("PLIMSOLL_SCHEDULER_URL", &scheduler.grpc);
    until(async || ensure_holds(&cli.text("shadow").await?, "the stream PLIMSOLL_TRIALS")).await?;
    scheduler.reports("nats", true, "").await.map(drop)
}
