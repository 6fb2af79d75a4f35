//! What all four services have in common.

use std::process::Command;

use anyhow::{Result, ensure};
use plimsoll_sandbox::objects::{node, pod};
use plimsoll_sandbox::{Cluster, Nats, Sandbox, Service, User, until};
use serde_json::Value;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;

use crate::support::assert_fails;
use crate::support::has_nodes;

/// The four services, the last in the data's way first, for one node: this machine, as `here`.
fn spawn_all(cluster: &Cluster, nats: &Nats, args: &[&str]) -> Result<[Service; 4]> {
    let as_user = |user| format!("--kubeconfig={}", cluster.kubeconfig(user));
    let spawn = |name, own: &[&str]| {
        Service::spawn(&cluster.sandbox, name, &[&["--nats-url", &nats.url], own, args].concat())
    };
    let aggregator = spawn("aggregator", &[])?;
    Ok([
        spawn("scheduler", &[&as_user(User::Scheduler), "--aggregator-url", &aggregator.grpc])?,
        spawn("annotator", &[&as_user(User::Annotator)])?,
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
        service.get("/livez").await?;
        assert_fails(service.get("/readyz").await, "503");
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
        // The flags from this heading on are kube-scheduler's, which have a page of their own.
        let own = help.lines().take_while(|line| *line != "Leader election:");
        let flags: Vec<_> =
            own.filter_map(|line| line.strip_prefix("      --")?.split([' ', '[']).next()).collect();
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
