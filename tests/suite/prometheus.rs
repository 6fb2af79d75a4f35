//! The `prometheus` source, on a real Prometheus and a real VictoriaMetrics.

use std::time::Duration;

use anyhow::{Context, Result};
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{With, node};
use plimsoll_sandbox::{Prometheus, Service, StandIn, until, until_within};
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use crate::exporters::{faults_never_look_idle, has_the_stand_ins_signals};
use crate::support::{Front, Scripted, Suite, assert_fails, cpu_is, on_each};

async fn scrape(server: Tool, suite: &Suite, targets: &[(&StandIn, Value)]) -> Result<Prometheus> {
    let targets: Vec<_> =
        targets.iter().map(|(node, labels)| (node.address.to_string(), labels.clone())).collect();
    Prometheus::start_on(server, &suite.cluster.sandbox, Duration::from_secs(1), &targets).await
}

fn collector(suite: &Suite, url: &str, args: &[&str]) -> Result<Service> {
    suite.spawn(
        "collector",
        &[&["--source=prometheus", "--interval=500ms", "--prometheus-url", url], args].concat(),
    )
}

async fn nodes_resolve_by_name_or_address_and_the_rest_are_listed(server: Tool) -> Result<()> {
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
    let prometheus = scrape(
        server,
        &suite,
        &exporters.iter().map(|(node, labels)| (node, labels.clone())).collect::<Vec<_>>(),
    )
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

async fn a_stock_prometheus_that_scrapes_every_minute_works_as_it_is(server: Tool) -> Result<()> {
    let mut suite = Suite::start("").await?;
    let [a] = suite.nodes([0.5]).await?;
    let prometheus = Prometheus::start_on(
        server,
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

async fn a_private_authority_a_rotating_token_and_a_password_all_work(server: Tool) -> Result<()> {
    let mut suite = Suite::start("").await?;
    let [a] = suite.nodes([0.5]).await?;
    let prometheus = scrape(server, &suite, &[(&a, json!({}))]).await?;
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

async fn a_round_is_as_many_queries_whatever_the_number_of_nodes(server: Tool) -> Result<()> {
    let mut suite = Suite::start("").await?;
    let nodes = suite.nodes([0.5; 25]).await?;
    let prometheus = scrape(server, &suite, &nodes.each_ref().map(|node| (node, json!({})))).await?;
    prometheus.comes_to_have(25, "count_over_time(node_memory_MemTotal_bytes[5m]) > 2").await?;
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
    let collector = suite.spawn("collector", &args)?;
    for node in &nodes {
        cpu_is(&suite.aggregator, &node.name, 50).await?;
    }
    collector.reports("prometheus/history", true, "read the last week of 0 workloads").await?;
    collector.reports("prometheus/gpus", true, "0 GPUs").await?;
    // Eleven for nodes, two that find no GPUs, one that finds no pods, and one that finds none in each hour of the last week.
    assert_eq!(front.queries(), 14 + 168);
    Ok(())
}

async fn faulty_series_and_failed_or_empty_queries_never_look_idle(server: Tool) -> Result<()> {
    let mut suite = Suite::start("").await?;
    let [a] = suite.nodes([0.9]).await?;
    let mut prometheus = scrape(server, &suite, &[(&a, json!({}))]).await?;
    let sound = collector(&suite, &prometheus.url, &[])?;
    faults_never_look_idle(&a, &sound, &suite.aggregator, server.name() == Tool::PROMETHEUS.name()).await?;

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

async fn a_selector_picks_the_cluster_and_replicas_count_once(server: Tool) -> Result<()> {
    let mut suite = Suite::start("").await?;
    let [ours] = suite.nodes([0.4]).await?;
    let theirs = suite.stand_ins.exporter("theirs", 0.9).await?;
    let labels = |cluster, replica| json!({"node": "a", "cluster": cluster, "replica": replica});
    let other_job = labels("ours", "1").with(json!({"kubernetes_io_cluster_service": "true"}));
    let targets = [(&ours, labels("ours", "0")), (&ours, other_job), (&theirs, labels("theirs", "0"))];
    let prometheus = scrape(server, &suite, &targets).await?;
    prometheus.comes_to_have(3, "count_over_time(node_memory_MemTotal_bytes[5m]) > 1").await?;
    collector(&suite, &prometheus.url, &[])?
        .reports("prometheus/matching", false, "more than one cluster")
        .await?;
    assert_fails(suite.aggregator.load("a").await, "not found");
    let _collector = collector(&suite, &prometheus.url, &[r#"--prometheus-selector=cluster="ours""#])?;
    cpu_is(&suite.aggregator, "a", 40).await.map(drop)
}

on_each!({prometheus: PROMETHEUS, victoria_metrics: VICTORIA_METRICS} [
    nodes_resolve_by_name_or_address_and_the_rest_are_listed,
    a_stock_prometheus_that_scrapes_every_minute_works_as_it_is,
    a_private_authority_a_rotating_token_and_a_password_all_work,
    a_round_is_as_many_queries_whatever_the_number_of_nodes,
    faulty_series_and_failed_or_empty_queries_never_look_idle,
    a_selector_picks_the_cluster_and_replicas_count_once,
]);

#[tokio::test]
async fn a_tenants_header_and_a_clients_certificate_are_sent_and_a_refusal_is_quoted() -> Result<()> {
    let mut suite = Suite::start("").await?;
    let [a] = suite.nodes([0.5]).await?;
    let prometheus = scrape(Tool::PROMETHEUS, &suite, &[(&a, json!({}))]).await?;
    let front = Front::start_with(prometheus.url.clone(), "Mine: with a colon", true).await?;
    let write = |name, content| suite.cluster.sandbox.write(name, content);
    let tls = [
        "--prometheus-ca-file",
        &write("ca", &front.authority)?,
        "--prometheus-cert-file",
        &write("certificate", &front.client[0])?,
        "--prometheus-key-file",
        &write("key", &front.client[1])?,
    ];
    collector(&suite, &front.url, &tls[..2])?.reports("prometheus", false, "error sending request").await?;
    collector(&suite, &front.url, &tls)?.reports("prometheus", false, "API: who are you?").await?;
    let headers =
        ["--prometheus-header=X-Scope-OrgID: a,b", "--prometheus-header=Authorization:Mine: with a colon"];
    let _collector = collector(&suite, &front.url, &[&tls[..], &headers].concat())?;
    cpu_is(&suite.aggregator, "a", 50).await?;
    assert_eq!(front.last.lock().1["x-scope-orgid"], "a,b");
    Ok(())
}

#[tokio::test]
async fn an_answer_that_may_be_partial_fails_the_check() -> Result<()> {
    let suite = Suite::start("").await?;
    suite.local_node("a").await?;
    for (more, cause) in
        [(json!({"isPartial": true}), "partial"), (json!({"warnings": ["no store"]}), "no store")]
    {
        let answer = json!({"status": "success", "data": {"result": []}}).with(more);
        let server = Scripted::start(move |_| answer.to_string()).await?;
        collector(&suite, &format!("http://{}", server.address), &[])?
            .reports("prometheus", false, cause)
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn load_is_live_from_a_server_that_answers_30_s_behind() -> Result<()> {
    let suite = Suite::start("").await?;
    suite.local_node("a").await?;
    let exporter = Scripted::start(|_| {
        let at = now().millis() - 30_000;
        format!("node_memory_MemTotal_bytes 8 {at}\nnode_memory_MemAvailable_bytes 4 {at}\n")
    })
    .await?;
    let _running = suite.read_through(Tool::PROMETHEUS, &[(exporter.address.to_string(), json!({}))]).await?;
    let first = until(async || suite.aggregator.load("a").await).await?.sampled_at;
    let later = until(async || {
        Some(suite.aggregator.load("a").await?)
            .filter(|load| load.sampled_at > first)
            .context("no second sample")
    })
    .await?;
    assert!(
        later.sampled_at < now() - Duration::from_secs(25)
            && later.expires_at > now() + Duration::from_secs(30)
    );
    Ok(())
}
