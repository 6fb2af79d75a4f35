//! What all four services have in common.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use parking_lot::Mutex;
use plimsoll_sandbox::objects::{node, pod};
use plimsoll_sandbox::{Cluster, Nats, Sandbox, Service, User, until, until_within};
use serde_json::Value;
use tonic::transport::server::{Server, TcpIncoming};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;

use crate::support::has_nodes;

/// The four services, the last in the data's way first, for one node: this machine, as `here`.
fn spawn_all(cluster: &Cluster, nats: &Nats, args: &[&str]) -> Result<[Service; 4]> {
    let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig(User::Plimsoll));
    let spawn = |name, own: &[&str]| {
        Service::spawn(&cluster.sandbox, name, &[&["--nats-url", &nats.url], own, args].concat())
    };
    let aggregator = spawn("aggregator", &[])?;
    Ok([
        spawn("scheduler", &[&kubeconfig, "--aggregator-url", &aggregator.grpc])?,
        spawn("annotator", &[&kubeconfig])?,
        aggregator,
        spawn("collector", &["--node-name=here", "--interval=500ms"])?,
    ])
}

async fn health(service: &Service, expected: ServingStatus) -> Result<()> {
    until(async || {
        let status = HealthClient::new(service.channel().await?)
            .check(HealthCheckRequest::default())
            .await?
            .into_inner()
            .status();
        ensure!(status == expected, "{status:?}: {:?}", service.status().await);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn they_start_before_what_they_need_say_so_and_stop_in_good_order() -> Result<()> {
    let mut cluster = Cluster::start().await?;
    let mut nats = Nats::start(&cluster.sandbox).await?;
    cluster.create(&node("here")).await?;
    nats.process.kill();
    cluster.api_server().kill();
    let mut services = spawn_all(&cluster, &nats, &["--log-format=json"])?;
    for service in &services {
        health(service, ServingStatus::NotServing).await?;
        assert!(service.get("/livez").await.is_ok() && service.get("/readyz").await.is_err());
    }

    nats.process.restart()?;
    cluster.restart_api_server().await?;
    for service in &services {
        health(service, ServingStatus::Serving).await?;
    }
    has_nodes(&services[0], "live", 1).await?;
    cluster.place(&pod("first", "10m")).await?;
    cluster.restart_api_server().await?;
    cluster.place(&pod("second", "10m")).await?;

    for service in &mut services {
        let request = ServerReflectionRequest {
            message_request: Some(MessageRequest::ListServices(String::new())),
            ..Default::default()
        };
        let mut reflection = ServerReflectionClient::new(service.channel().await?);
        let listed = reflection
            .server_reflection_info(futures::stream::iter([request]))
            .await?
            .into_inner()
            .message()
            .await?;
        assert!(format!("{listed:?}").contains("plimsoll.v1.StatusService"));
        assert!(service.get("/metrics").await?.contains(&service.status().await?.service));
        assert!(service.process.stop().await?.success(), "{}", service.process.log());
        let lines =
            service.process.log().lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
        assert!(
            !lines.is_empty()
                && lines.iter().all(|line| line["level"].is_string() && line["message"].is_string())
        );
    }
    Ok(())
}

/// Each span's trace ID and name.
#[derive(Clone, Default)]
struct Spans(Arc<Mutex<Vec<(String, String)>>>);

#[tonic::async_trait]
impl TraceService for Spans {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> tonic::Result<tonic::Response<ExportTraceServiceResponse>> {
        let spans = request
            .into_inner()
            .resource_spans
            .into_iter()
            .flat_map(|it| it.scope_spans)
            .flat_map(|it| it.spans);
        let hex = |id: Vec<u8>| format!("{:032x}", u128::from_be_bytes(id.try_into().unwrap_or_default()));
        self.0.lock().extend(spans.map(|span| (hex(span.trace_id), span.name)));
        Ok(ExportTraceServiceResponse::default().into())
    }
}

impl Spans {
    fn names_in(&self, trace: &str) -> Vec<String> {
        let names: BTreeSet<_> =
            self.0.lock().iter().filter(|(id, _)| id == trace).map(|(_, name)| name.clone()).collect();
        names.into_iter().collect()
    }
}

#[tokio::test]
async fn a_sample_is_traced_to_its_node_and_a_decision_to_its_binding() -> Result<()> {
    let (cluster, spans) = (Cluster::start().await?, Spans::default());
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into())?;
    let endpoint = format!("--otlp-endpoint=http://{}", incoming.local_addr()?);
    tokio::spawn(
        Server::builder().add_service(TraceServiceServer::new(spans.clone())).serve_with_incoming(incoming),
    );
    let nats = Nats::start(&cluster.sandbox).await?;
    let mut services = spawn_all(&cluster, &nats, &[&endpoint])?;
    services[1].ready().await?;
    services[2].metric_reaches("plimsoll_aggregator_samples_total", &[], |it| it > 2).await?;
    // A collector traces its first sample, and a new Node is written at once.
    services[3].restart().await?;
    until(async || {
        spans.0.lock().iter().any(|(_, name)| name == "aggregate").then_some(()).context("no span")
    })
    .await?;
    cluster.create(&node("here")).await?;
    cluster.place(&pod("web", "10m")).await?;

    let pod = cluster.get(&pod("web", "10m")).await?;
    let decision = pod["metadata"]["annotations"]["plimsoll.dev/trace-id"].as_str().context("no trace ID")?;
    until_within(std::time::Duration::from_secs(30), async || {
        let sample = spans
            .0
            .lock()
            .iter()
            .find(|(_, name)| name == "annotate")
            .context("no write is traced")?
            .0
            .clone();
        ensure!(
            spans.names_in(&sample) == ["aggregate", "annotate", "collect"],
            "{:?}",
            spans.names_in(&sample)
        );
        ensure!(spans.names_in(decision) == ["bind", "decide", "schedule"], "{:?}", spans.names_in(decision));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_wrong_policy_or_flag_stops_the_start_and_says_what_is_allowed() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let policy = |name, text| anyhow::Ok(format!("--policy={}", sandbox.write(name, text)?));
    let cases = [
        (
            "scheduler",
            policy("a.yaml", "signals: {cpu: {limits: {average: 65}}}")?,
            &["a.yaml", "signals.cpu.limits.average", "65 is not", "65%"][..],
        ),
        ("annotator", policy("b.yaml", "stalAfter: 5m")?, &["b.yaml", "stalAfter", "`staleAfter`"]),
        ("aggregator", policy("c.yaml", "windows: {now: 0s}")?, &["c.yaml", "windows.now", "0s", "from 1s"]),
        ("aggregator", "--policy=absent.yaml".into(), &["absent.yaml", "No such file"]),
        (
            "aggregator",
            "--nats-url=localhost:4222".into(),
            &["--nats-url", "localhost:4222", "nats://HOST:PORT"],
        ),
        ("scheduler", "--kubeconfig=absent".into(), &["--kubeconfig absent"]),
        ("collector", "--interval=2".into(), &["--interval", "'2'", "with its unit"]),
        ("collector", "--source=cadvisor".into(), &["--source", "cadvisor", "node-exporter"]),
        ("collector", "--source=prometheus".into(), &["needs --prometheus-url"]),
        ("collector", "--proc-root=absent".into(), &["--proc-root", "absent/stat"]),
    ];
    for (service, flag, parts) in cases {
        let mut command = Command::new(Service::binary(&format!("plimsoll-{service}"))?);
        command.arg(&flag);
        if !flag.starts_with("--nats-url") {
            command.arg(format!("--nats-url=nats://127.0.0.1:{}", plimsoll_sandbox::free_port()?));
        }
        let mut process = sandbox.spawn(command)?;
        let (status, log) = (process.ended().await?, process.log());
        assert!(!status.success() && parts.iter().all(|part| log.contains(part)), "{flag}: {log}");
    }
    Ok(())
}

#[test]
fn every_flag_has_a_variable_and_is_in_the_reference() -> Result<()> {
    let reference = include_str!("../../docs/configuration.md");
    for service in ["collector", "aggregator", "annotator", "scheduler"] {
        let help = String::from_utf8(
            Command::new(Service::binary(&format!("plimsoll-{service}"))?).arg("--help").output()?.stdout,
        )?;
        let flags: Vec<_> =
            help.lines().filter_map(|line| line.strip_prefix("      --")?.split([' ', '[']).next()).collect();
        assert!(flags.len() >= 7, "{help}");
        for flag in flags {
            assert!(
                help.contains(&format!("PLIMSOLL_{}", flag.to_uppercase().replace('-', "_"))),
                "--{flag} has no variable"
            );
            assert!(reference.contains(&format!("`--{flag}`")), "--{flag} is not in the reference");
        }
    }
    Ok(())
}
