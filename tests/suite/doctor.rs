//! `plimsoll doctor`, as one thing after another breaks.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_protos::timestamp;
use plimsoll_runtime::now;
use plimsoll_sandbox::chart::{parse, render};
use plimsoll_sandbox::objects::{With, named, node};
use plimsoll_sandbox::{Cli, Cluster, Prometheus, Service, User, free_port, until};
use serde_json::{Value, json};

use crate::support::credentials::{mount, run_job};
use crate::support::forwarder::{Forwarder, Route};
use crate::support::{QUICK, Suite, ensure_holds, on, publish, snapshot, steady};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// Waits until it fails with all of `texts`, and returns what it says.
async fn finds(cli: &Cli, texts: &[&str]) -> Result<String> {
    until(async || {
        let said = cli.failure("doctor").await?;
        texts.iter().try_for_each(|text| ensure_holds(&said, text)).map(|()| said.clone())
    })
    .await
}

#[tokio::test]
async fn it_is_well_only_when_it_has_seen_everything_and_each_finding_says_what_to_do() -> Result<()> {
    let mut suite = Suite::start(QUICK).await?;
    let [a, _] = suite.nodes([0.1, 0.2]).await?;
    let (collector, annotator, mut scheduler) =
        (suite.collector().await?, suite.annotator().await?, suite.scheduler(2).await?);
    let partial = suite.cli(&scheduler);
    let cli = partial
        .clone()
        .with("PLIMSOLL_COLLECTOR_URL", &collector.grpc)
        .with("PLIMSOLL_ANNOTATOR_URL", &annotator.grpc);
    snapshot("doctor_well", &until(async || cli.text("doctor").await).await?);
    assert_eq!(cli.json("doctor").await?["healthy"], true);
    finds(&partial, &["[unknown] collector: it was not asked"]).await?;

    let prometheus = Prometheus::start(
        &suite.cluster.sandbox,
        Duration::from_secs(1),
        &[(a.address.to_string(), json!({}))],
    )
    .await?;
    let reader = suite
        .service("collector", &["--source=prometheus", "--interval=1s", "--prometheus-url", &prometheus.url])
        .await?;
    finds(
        &cli.clone().with("PLIMSOLL_COLLECTOR_URL", &reader.grpc),
        &["check prometheus/matching", "Give those series a label"],
    )
    .await?;
    drop(reader);

    let mut skewed = steady("elsewhere", 0.1, 1, 0);
    skewed[0].sent_at = Some(timestamp(now() + Duration::from_hours(1)));
    publish(&suite.nats.bus().await?, skewed).await?;
    suite.cluster.create(&node("silent")).await?;
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]}]});
    suite
        .cluster
        .patch(&named("rbac.authorization.k8s.io/v1", "ClusterRole", "plimsoll-annotator"), rules)
        .await?;
    drop(annotator);
    let annotator = suite.service("annotator", &[]).await?;
    let cli = cli.with("PLIMSOLL_ANNOTATOR_URL", &annotator.grpc);
    let expected = [
        "elsewhere (+3600s)",
        "Run NTP",
        "1 of 3 has no load data: silent",
        "it may not: patch nodes",
        "policy: it differs",
    ];
    finds(&cli, &expected).await?;

    suite.nats.process.kill();
    until(async || {
        let said = finds(&cli, &["collector, check nats", "See that NATS runs"]).await?;
        ensure!(said.starts_with("[problem] nats: no service can use it"), "{said}");
        Ok(())
    })
    .await?;
    scheduler.process.kill();
    drop((collector, annotator, suite.aggregator));
    snapshot("doctor_blind", &finds(&cli, &[]).await?);
    Ok(())
}

/// The chart's object of this kind and component.
fn part_of(chart: &[Value], kind: &str, component: &str) -> Result<Value> {
    let name = format!("plimsoll-{component}");
    chart.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == *name).cloned().context(name)
}

/// The command, for a user who has only the chart's Role.
async fn reader(cluster: &Cluster) -> Result<Cli> {
    let binding = json!({
        "roleRef": {"kind": "Role", "name": "plimsoll-reader"},
        "subjects": [{"kind": "User", "name": "reader"}],
    });
    cluster.create(&named(RBAC, "RoleBinding", "reader").with(binding)).await?;
    let cli = Cli::new(&cluster.kubeconfig(User::Admin));
    Ok(cli.with("PLIMSOLL_AS", "reader").with("PLIMSOLL_INSTALL_NAMESPACE", "default"))
}

/// Runs the four services where no NATS listens, each as the process behind one of the chart's pods.
async fn run_without_nats(cluster: &Cluster, chart: &[Value]) -> Result<(Vec<Service>, Forwarder)> {
    run_job(cluster, &[]).await?;
    let nats = format!("--nats-url=nats://127.0.0.1:{}", free_port()?);
    let as_user = |user| format!("--kubeconfig={}", cluster.kubeconfig(user));
    // The aggregator's Service leads to no pod while none is ready.
    let aggregator = format!("--aggregator-url=https://127.0.0.1:{}", free_port()?);
    let (mut services, mut routes) = (Vec::new(), Vec::new());
    for (name, kind, port, args) in [
        ("collector", "DaemonSet", 7410, vec!["--source=host".into(), "--node-name=own".into()]),
        ("aggregator", "Deployment", 7420, vec![]),
        ("annotator", "Deployment", 7430, vec![as_user(User::Annotator)]),
        ("scheduler", "Deployment", 7440, vec![as_user(User::Scheduler), aggregator]),
    ] {
        let args = [args, vec![nats.clone(), format!("--tls-dir={}", mount(cluster, name).await?)]].concat();
        let service =
            Service::spawn(&cluster.sandbox, name, &args.iter().map(String::as_str).collect::<Vec<_>>())?;
        routes.push(Route { pod: format!("default/{name}"), port, url: service.grpc.clone() });
        services.push(service);
        let running = json!({
            "name": name, "image": "plimsoll", "imageID": "", "ready": false, "restartCount": 0, "state": {"running": {}},
        });
        let pod = part_of(chart, kind, name)?["spec"]["template"].take().with(named("v1", "Pod", name));
        let status = json!({"status": {"phase": "Running", "containerStatuses": [running]}});
        cluster.create(&on("own", pod).with(status)).await?;
    }
    let kubelet = Forwarder::start(routes).await?;
    cluster.create(&kubelet.node).await?;
    Ok((services, kubelet))
}

#[tokio::test]
async fn a_claim_that_holds_nats_up_comes_first_and_all_that_follows_from_it_is_folded() -> Result<()> {
    let cluster = Cluster::start().await?;
    let chart = parse(&render(&json!({"nats": {"volume": {"enabled": true}}}))?)?;
    let _controllers = cluster.controller_manager(&["--controllers=statefulset,persistentvolume-binder"])?;
    let _peer = cluster.kube_scheduler(User::Admin, &[])?;
    cluster.create_all(chart.iter().filter(|it| it["kind"] == "PriorityClass").cloned()).await?;
    let _running = run_without_nats(&cluster, &chart).await?;
    cluster.create(&part_of(&chart, "StatefulSet", "nats")?).await?;

    let cli = reader(&cluster).await?;
    let expected =
        ["no storage class is set", "scheduler, checks aggregator", "error: 1 finding needs attention"];
    let said = finds(&cli, &expected).await?;
    snapshot("doctor_claim", &said.lines().take(2).collect::<Vec<_>>().join("\n"));
    let report: Value = cli.run("doctor -o json").await?.stdout.parse()?;
    let mut findings = report["findings"].as_array().context("no findings")?.iter();
    let collector = findings.find(|it| it["subject"] == "collector, check nats").context("it is left out")?;
    assert_eq!((&collector["state"], &collector["followsFrom"]), (&json!("problem"), &json!("nats")));

    // The Role of an older chart shows only the pods.
    let mut role = part_of(&chart, "Role", "reader")?;
    let is_old =
        |rule: &Value| ["pods", "pods/portforward", "secrets"].iter().any(|it| rule["resources"][0] == *it);
    role["rules"].as_array_mut().context("no rules")?.retain(is_old);
    cluster.patch(&role, json!({"rules": role["rules"]})).await?;
    let blind = "on its claim data-plimsoll-nats-0: 0/1 nodes are available: pod has unbound";
    finds(&cli, &[blind, "error: 1 finding needs attention"]).await.map(drop)
}

#[tokio::test]
async fn when_no_pod_may_be_created_it_quotes_the_refusal() -> Result<()> {
    let (cluster, chart) = (Cluster::start().await?, parse(&render(&json!({}))?)?);
    let is_needed = |it: &Value| ["PriorityClass", "Deployment"].iter().any(|kind| it["kind"] == *kind);
    cluster.create_all(chart.into_iter().filter(is_needed)).await?;
    let quota = named("v1", "ResourceQuota", "none").spec(json!({"hard": {"pods": "0"}}));
    cluster.create(&quota.with(json!({"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}}))).await?;
    let _controllers = cluster.controller_manager(&["--controllers=deployment,replicaset"])?;
    let expected =
        "[problem] aggregator, annotator, scheduler: a pod could not be created: exceeded quota: none";
    finds(&reader(&cluster).await?, &[expected]).await.map(drop)
}
