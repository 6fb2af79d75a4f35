//! `plimsoll doctor`, as one thing after another breaks.

use std::time::Duration;

use anyhow::Result;
use plimsoll_protos::timestamp;
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{named, node};
use plimsoll_sandbox::{Cli, Prometheus, until};
use serde_json::json;

use crate::support::{QUICK, Suite, ensure_holds, publish, snapshot, steady};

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
        "1 of 3 have no load data: silent",
        "it may not: patch nodes",
        "policy: it differs",
    ];
    finds(&cli, &expected).await?;

    suite.nats.process.kill();
    finds(&cli, &["collector, check nats", "See that NATS runs"]).await?;
    scheduler.process.kill();
    drop((collector, annotator, suite.aggregator));
    snapshot("doctor_blind", &finds(&cli, &[]).await?);
    Ok(())
}
