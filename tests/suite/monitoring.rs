//! Traces in the real Jaeger, and the dashboard and alerts on the real Prometheus.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_credentials::Authority;
use plimsoll_sandbox::chart::{parse, repository};
use plimsoll_sandbox::jaeger::{Jaeger, find_trace};
use plimsoll_sandbox::objects::{With, node, pod};
use plimsoll_sandbox::preemption::priority_classes;
use plimsoll_sandbox::{Cluster, Nats, Prometheus, Sandbox, Service, StandIns, User, free_port, until};
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use crate::support::{Suite, has_nodes, lone_scheduler, tunnel};

use plimsoll_sandbox::devices::items;

/// The trace that a query finds, once it has exactly these spans.
async fn trace_with(jaeger: &Jaeger, query: &str, spans: &[&str]) -> Result<Value> {
    until(async || {
        let trace = find_trace(&jaeger.url, query).await?;
        let names: BTreeSet<_> =
            items(&trace["spans"]).iter().filter_map(|span| span["operationName"].as_str()).collect();
        ensure!(names == spans.iter().copied().collect(), "{query} has {names:?}");
        Ok(trace)
    })
    .await
}

fn span<'a>(trace: &'a Value, name: &str) -> &'a Value {
    items(&trace["spans"]).iter().find(|span| span["operationName"] == name).unwrap_or(&Value::Null)
}

fn tag<'a>(span: &'a Value, key: &str) -> Option<&'a str> {
    items(&span["tags"]).iter().find(|tag| tag["key"] == key)?["value"].as_str()
}

#[tokio::test]
async fn a_decision_is_one_trace_that_links_to_the_sample_behind_it() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (nats, jaeger) = (Nats::start(&cluster.sandbox).await?, Jaeger::start(&cluster.sandbox).await?);
    let mut stand_ins = StandIns::start(&cluster)?;
    for (name, cpu) in [("a", 0.1), ("b", 0.3), ("c", 0.9)] {
        stand_ins.add(&cluster, node(name), cpu).await?;
    }
    let shared = ["--nats-url", &nats.url, "--otlp-endpoint", &jaeger.otlp_endpoint];
    let start =
        async |name, args: &[&str]| Service::start(&cluster.sandbox, name, &[&shared, args].concat()).await;
    let aggregator = start("aggregator", &[]).await?;
    aggregator.metric_reaches("plimsoll_aggregator_shards", &[], |shards| shards == 64).await?;
    let _annotator = start("annotator", &["--kubeconfig", &cluster.kubeconfig(User::Annotator)]).await?;
    let scheduler =
        lone_scheduler(&cluster, &[&shared[..], &["--aggregator-url", &aggregator.grpc]].concat()).await?;
    let (port, kubeconfig) = (stand_ins.exporter_port.to_string(), cluster.kubeconfig(User::Collector));
    let _collector = start(
        "collector",
        &["--source=node-exporter", "--interval=1s", "--exporter-port", &port, "--kubeconfig", &kubeconfig],
    )
    .await?;
    has_nodes(&scheduler, "live", 3).await?;
    cluster.place(&pod("web", "1")).await?;

    let stages = ["schedule", "queue wait", "filter", "score", "bind"];
    let decision =
        trace_with(&jaeger, "?service=plimsoll-scheduler&operation=schedule&tag=pod:web&tag=node:a", &stages)
            .await?;
    assert_eq!(
        cluster.get(&pod("web", "1")).await?["metadata"]["annotations"]["plimsoll.dev/trace-id"]
            .as_str()
            .map(|id| id.trim_start_matches('0')),
        decision["traceID"].as_str().map(|id| id.trim_start_matches('0'))
    );
    assert_eq!(tag(span(&decision, "filter"), "rejected: node(s) were over a load limit"), Some("1"));
    let score = span(&decision, "score");
    assert_eq!(
        [tag(score, "winner"), tag(score, "runner-up"), tag(score, "runner-up.WithinLimits")],
        [Some("a"), Some("b"), Some("100.0 × 1 in Limits")]
    );
    assert_eq!(
        [tag(span(&decision, "schedule"), "answer"), tag(score, "1. a")],
        [
            "default/web went to a (CPU 10%, memory 10%) rather than b (CPU 30%, memory 10%), \
             because it was less loaded (the tier Utilisation).",
            "chosen (CPU 10%, memory 10%)"
        ]
        .map(Some)
    );
    let link = span(&decision, "schedule")["references"][0]["traceID"].as_str().context("no link")?;
    let sample =
        trace_with(&jaeger, &format!("/{link}"), &["collect", "aggregate", "annotate", "receive load"])
            .await?;
    assert_eq!(
        (tag(span(&sample, "collect"), "node"), sample["processes"].as_object().map(serde_json::Map::len)),
        (Some("a"), Some(4))
    );

    cluster.create_all(priority_classes()).await?;
    cluster
        .create(
            &pod("high", "8")
                .spec(json!({"priorityClassName": "high", "nodeSelector": {"kubernetes.io/hostname": "a"}})),
        )
        .await?;
    let stages = ["schedule", "queue wait", "filter", "preemption", "evict"];
    let preemption = trace_with(
        &jaeger,
        "?service=plimsoll-scheduler&operation=schedule&tag=pod:high&tag=attempt:1",
        &stages,
    )
    .await?;
    assert_eq!(tag(span(&preemption, "preemption"), "victims"), Some("default/web"));
    Ok(())
}

#[tokio::test]
async fn a_trace_backend_that_is_dead_or_hangs_holds_up_nothing() -> Result<()> {
    let (cluster, hanging) = (Cluster::start().await?, tokio::net::TcpListener::bind("127.0.0.1:0").await?);
    cluster.create(&node("a")).await?;
    for port in [free_port()?, hanging.local_addr()?.port()] {
        let mut scheduler =
            lone_scheduler(&cluster, &[&format!("--otlp-endpoint=http://127.0.0.1:{port}")]).await?;
        cluster.place(&pod(&format!("web-{port}"), "1")).await?;
        scheduler.reports("traces", false, "spans cannot be sent").await?;
        assert!(scheduler.process.stop().await?.success());
    }
    Ok(())
}

#[tokio::test]
async fn traces_go_over_tls_to_where_opentelemetrys_own_variables_say() -> Result<()> {
    let (sandbox, authority) = (Sandbox::new()?, Authority::generate()?);
    let (nats, jaeger) = (Nats::start(&sandbox).await?, Jaeger::start(&sandbox).await?);
    let (url, _tunnel) = tunnel(&authority, jaeger.otlp_endpoint.replace("http://", "")).await?;
    let start = |variables: &[(&str, &str)]| {
        let mut command = Command::new(Service::binary("plimsoll-collector")?);
        command
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &url)
            .env("OTEL_BSP_SCHEDULE_DELAY", "100")
            .envs(variables.iter().copied());
        Service::spawn_as(
            command,
            &sandbox,
            "collector",
            &["--nats-url", &nats.url, "--node-name=a", "--interval=200ms"],
        )
    };
    start(&[])?.reports("traces", false, "UnknownIssuer").await?;
    start(&[("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")])?.reports("traces", false, "only grpc").await?;
    let ca = sandbox.write("ca", &authority.certificate)?;
    let collector = start(&[("OTEL_EXPORTER_OTLP_CERTIFICATE", &ca), ("OTEL_SERVICE_NAME", "renamed")])?;
    trace_with(&jaeger, "?service=renamed", &["collect"]).await?;
    collector.reports("traces", true, "were sent").await.map(drop)
}

#[tokio::test]
async fn every_panel_has_data_and_nodes_that_are_left_out_raise_no_alarm() -> Result<()> {
    let rules = repository("k8s/plimsoll/files/alerts.yaml");
    assert!(Tool::PROMTOOL.command()?.args(["check", "rules"]).arg(&rules).output()?.status.success());
    let mut suite = Suite::start("").await?;
    let [_, busy] = suite.nodes([0.2, 0.4]).await?;
    let left_out = [
        ("windows", json!({"kubernetes.io/os": "windows"})),
        ("fargate", json!({"eks.amazonaws.com/compute-type": "fargate"})),
        ("virtual", json!({"plimsoll.dev/measure": "false"})),
    ];
    suite.cluster.create_all(left_out.map(|(name, labels)| node(name).labels(labels))).await?;
    let (collector, annotator, scheduler) =
        (suite.collector().await?, suite.annotator().await?, suite.scheduler(2).await?);
    collector.reports("node-exporter", true, "scraping 2 nodes").await?;
    suite.cluster.place(&pod("web", "1")).await?;
    let targets = [&collector, &suite.aggregator, &annotator, &scheduler]
        .map(|it| (it.http.replace("http://", ""), json!({})));
    let prometheus = Prometheus::start(&suite.cluster.sandbox, Duration::from_secs(1), &targets).await?;
    let finds = async |query: &Value, expected: bool| {
        let query = query.as_str().context("no query")?;
        until(async || {
            (prometheus.count(query).await? > 0).eq(&expected).then_some(()).with_context(|| query.to_owned())
        })
        .await
    };

    let dashboard: Value =
        serde_json::from_slice(&std::fs::read(repository("k8s/plimsoll/files/dashboard.json"))?)?;
    let queries: Vec<_> =
        items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"])).collect();
    assert_eq!(queries.len(), 13);
    for query in queries {
        finds(&query["expr"], true).await?;
    }
    let groups = parse(&std::fs::read_to_string(rules)?)?;
    let alerts: Vec<_> = items(&groups[0]["groups"][0]["rules"]).iter().map(|rule| &rule["expr"]).collect();
    for alert in &alerts {
        finds(alert, false).await?;
        // Without its threshold, it must find the series that it is about.
        let series = alert.as_str().and_then(|it| it.strip_suffix(" > 0").or(it.strip_suffix(" == 1")));
        finds(&series.unwrap_or("up").into(), true).await?;
    }
    suite.cluster.create(&node("unmeasured")).await?;
    finds(alerts[2], true).await?;
    busy.set_cpu(1.0);
    finds(alerts[3], true).await?;
    drop(scheduler);
    finds(alerts[0], true).await
}
