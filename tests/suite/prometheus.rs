//! The `prometheus` source, on a real Prometheus.

use std::time::Duration;

use anyhow::{Context, Result};
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{With, node};
use plimsoll_sandbox::{Prometheus, Service, StandIn, until, until_within};
use serde_json::{Value, json};

use crate::exporters::{faults_never_look_idle, has_the_stand_ins_signals};
use crate::support::assert_fails;
use crate::support::{Front, Suite, cpu_is};

async fn scrape(suite: &Suite, targets: &[(&StandIn, Value)]) -> Result<Prometheus> {
    let targets: Vec<_> =
        targets.iter().map(|(node, labels)| (node.address.to_string(), labels.clone())).collect();
    Prometheus::start(&suite.cluster.sandbox, Duration::from_secs(1), &targets).await
}

fn collector(suite: &Suite, url: &str, args: &[&str]) -> Result<Service> {
    suite.spawn(
        "collector",
        &[&["--source=prometheus", "--interval=500ms", "--prometheus-url", url], args].concat(),
    )
}

#[tokio::test]
async fn nodes_resolve_by_name_or_address_and_the_rest_are_listed() -> Result<()> {
    let mut suite = Suite::start("").await?;
    let nodes = [
        ("by-name", "10.0.0.1", "by-name"),
        ("by-ip", "10.0.0.2", "10.0.0.2"),
        ("by-ip-and-port", "fd00::3", "[fd00::3]:9100"),
        ("ip-10-0-0-4.ec2.internal", "10.0.0.4", "ip-10-0-0-4.ec2.internal:9100"),
        ("twin-1", "10.0.0.5", "10.0.0.5:9100"),
        ("twin-2", "10.0.0.5", "another.example"),
        ("unscraped", "10.0.0.7", "10.0.0.70:9100"),
    ];
    let mut exporters = Vec::new();
    for (index, (name, address, instance)) in nodes.into_iter().enumerate() {
        let addresses = json!({"status": {"addresses": [{"type": "InternalIP", "address": address}]}});
        suite.cluster.create(&node(name).with(addresses)).await?;
        exporters.push((
            suite.stand_ins.exporter(name, 0.5 - 0.1 * (index % 5) as f64).await?,
            json!({"instance": instance}),
        ));
    }
    let prometheus =
        scrape(&suite, &exporters.iter().map(|(node, labels)| (node, labels.clone())).collect::<Vec<_>>())
            .await?;
    let collector = collector(&suite, &prometheus.url, &[])?;
    for ((name, ..), cpu) in nodes.into_iter().zip([50, 40, 30, 20]) {
        cpu_is(&suite.aggregator, name, cpu).await?;
    }
    has_the_stand_ins_signals(&suite.aggregator, "by-name").await?;
    let listed = collector.reports("prometheus/matching", false, "for: twin-1 (ambiguous").await?;
    assert!(listed.contains("twin-2 (ambiguous") && listed.contains("unscraped (unmatched"), "{listed}");
    assert_fails(suite.aggregator.load("twin-1").await, "not found");
    Ok(())
}

#[tokio::test]
async fn a_stock_prometheus_that_scrapes_every_minute_works_as_it_is() -> Result<()> {
    let mut suite = Suite::start("").await?;
    let [a] = suite.nodes([0.5]).await?;
    let prometheus = Prometheus::start(
        &suite.cluster.sandbox,
        Duration::from_mins(1),
        &[(a.address.to_string(), json!({}))],
    )
    .await?;
    let _collector = collector(&suite, &prometheus.url, &[])?;
    until_within(Duration::from_mins(3), async || {
        (a.scrapes() >= 2).then_some(()).context("not scraped twice")
    })
    .await?;
    has_the_stand_ins_signals(&suite.aggregator, "a").await?;
    let load = suite.aggregator.load("a").await?;
    assert!(
        load.expires_at > now() + Duration::from_mins(2),
        "the figures would lapse between scrapes: {load:?}"
    );
    Ok(())
}

#[tokio::test]
async fn a_private_authority_a_rotating_token_and_a_password_all_work() -> Result<()> {
    let mut suite = Suite::start("").await?;
    let [a] = suite.nodes([0.5]).await?;
    let prometheus = scrape(&suite, &[(&a, json!({}))]).await?;
    let (front, sandbox) =
        (Front::start(prometheus.url.clone(), "Bearer first").await?, &suite.cluster.sandbox);
    let (ca, token) = (sandbox.write("ca.pem", &front.authority)?, sandbox.write("token", "first\n")?);
    collector(&suite, &front.url, &["--prometheus-token-file", &token])?
        .reports("prometheus", false, "certificate")
        .await?;

    let with_token =
        collector(&suite, &front.url, &["--prometheus-ca-file", &ca, "--prometheus-token-file", &token])?;
    cpu_is(&suite.aggregator, "a", 50).await?;
    *front.accepts.lock() = "Bearer second".into();
    with_token.reports("prometheus", false, "401").await?;
    sandbox.write("token", "second\n")?;
    with_token.reports("prometheus", true, "1 targets").await?;
    let rotated_at = now();
    until(async || {
        (suite.aggregator.load("a").await?.sampled_at > rotated_at).then_some(()).context("no new sample")
    })
    .await?;

    *front.accepts.lock() = "Basic YW5uOnNlY29uZA==".into();
    let basic =
        ["--prometheus-ca-file", &ca, "--prometheus-username=ann", "--prometheus-password-file", &token];
    collector(&suite, &front.url, &basic)?.reports("prometheus", true, "1 targets").await.map(drop)
}

#[tokio::test]
async fn a_round_is_as_many_queries_whatever_the_number_of_nodes() -> Result<()> {
    let mut suite = Suite::start("").await?;
    let nodes = suite.nodes([0.5; 25]).await?;
    let prometheus = scrape(&suite, &nodes.each_ref().map(|node| (node, json!({})))).await?;
    until(async || nodes.iter().all(|node| node.scrapes() >= 3).then_some(()).context("not scraped")).await?;
    let (front, sandbox) = (Front::start(prometheus.url.clone(), "Bearer t").await?, &suite.cluster.sandbox);
    let (ca, token) = (sandbox.write("ca.pem", &front.authority)?, sandbox.write("token", "t")?);
    let args = [
        "--source=prometheus",
        "--interval=5m",
        "--usage-interval=5m",
        "--prometheus-url",
        &front.url,
        "--prometheus-ca-file",
        &ca,
        "--prometheus-token-file",
        &token,
    ];
    let _collector = suite.spawn("collector", &args)?;
    for node in &nodes {
        cpu_is(&suite.aggregator, &node.name, 50).await?;
    }
    // Eleven for nodes, and one that finds no pods.
    assert_eq!(front.queries(), 12);
    Ok(())
}

#[tokio::test]
async fn faulty_series_and_failed_or_empty_queries_never_look_idle() -> Result<()> {
    let mut suite = Suite::start("").await?;
    let [a] = suite.nodes([0.9]).await?;
    let mut prometheus = scrape(&suite, &[(&a, json!({}))]).await?;
    let sound = collector(&suite, &prometheus.url, &[])?;
    faults_never_look_idle(&a, &sound, &suite.aggregator).await?;

    let empty = collector(&suite, &prometheus.url, &[r#"--prometheus-selector=job="other""#])?;
    empty.reports("prometheus", false, "no current series").await?;
    let refused = collector(&suite, &prometheus.url, &[r#"--prometheus-selector=job=~"(""#])?;
    refused.reports("prometheus", false, "refused the query").await?;
    prometheus.process.kill();
    sound.reports("prometheus", false, "error sending request").await?;
    for collector in [&sound, &empty, &refused] {
        assert!(collector.metric("plimsoll_collector_failures_total", &[]).await? >= 1.0);
    }
    cpu_is(&suite.aggregator, "a", 90).await.map(drop)
}

#[tokio::test]
async fn a_selector_picks_the_cluster_and_replicas_count_once() -> Result<()> {
    let mut suite = Suite::start("").await?;
    let [ours] = suite.nodes([0.4]).await?;
    let theirs = suite.stand_ins.exporter("theirs", 0.9).await?;
    let labels = |cluster, replica| json!({"node": "a", "cluster": cluster, "replica": replica});
    let targets =
        [(&ours, labels("ours", "0")), (&ours, labels("ours", "1")), (&theirs, labels("theirs", "0"))];
    let prometheus = scrape(&suite, &targets).await?;
    until(async || (ours.scrapes() >= 4 && theirs.scrapes() >= 2).then_some(()).context("not scraped"))
        .await?;
    collector(&suite, &prometheus.url, &[])?
        .reports("prometheus/matching", false, "more than one cluster")
        .await?;
    assert_fails(suite.aggregator.load("a").await, "not found");
    let _collector = collector(&suite, &prometheus.url, &[r#"--prometheus-selector=cluster="ours""#])?;
    cpu_is(&suite.aggregator, "a", 40).await.map(drop)
}
