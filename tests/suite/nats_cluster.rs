//! NATS as the chart sets it up: with TLS, and as a cluster of three.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::{Reading, Workload};
use plimsoll_protos::{timestamp, v1};
use plimsoll_runtime::bus::{Bus, DECISIONS, PROFILES, USAGE};
use plimsoll_runtime::{Status, now};
use plimsoll_sandbox::chart::{ADMIN, nats_config, parse, render};
use plimsoll_sandbox::objects::{With, node, pod};
use plimsoll_sandbox::{Cluster, Nats, Service, StandIns, User, free_port, until};
use plimsoll_tools::Tool;
use prost::Message;
use serde_json::{Value, json};

use crate::support::credentials::{mount, run_job};
use crate::support::{has_nodes, lone_scheduler};

/// The chart's configuration with these values of `nats`, on the Job's certificate, and a client's flags for that.
async fn secured(cluster: &Cluster, values: Value) -> Result<(String, [String; 2])> {
    until(async || run_job(cluster, &["--nats-host=plimsoll-nats,localhost"]).await).await?;
    let folder = mount(cluster, "nats").await?;
    let chart = parse(&render(&json!({"nats": values.with(json!({"extraUsers": [ADMIN]}))}))?)?;
    let flags = [format!("--nats-ca-file={folder}/ca.crt"), "--nats-server-name=plimsoll-nats".into()];
    Ok((nats_config(&chart)?.replace("/etc/nats-tls", &folder), flags))
}

async fn admin(cluster: &Cluster, flags: &[&str]) -> Result<Bus> {
    let login = ["admin", "--nats-user=admin", "--nats-password", &cluster.sandbox.password("admin")];
    let settings = plimsoll_collector::Settings::try_parse_from([&login, flags].concat())?;
    Bus::of(&settings.common, Status::default().optional("nats")).await
}

#[tokio::test]
async fn a_store_outlasts_turning_tls_on_and_plain_clients_are_let_in_only_if_asked() -> Result<()> {
    let (cluster, subject) = (Cluster::start().await?, DECISIONS.subject(&["default", "web"]));
    let mut plain = Nats::start_on(Tool::OLDEST_NATS_SERVER, &cluster.sandbox).await?;
    let bus = plain.bus().await?;
    until(async || bus.publish(DECISIONS, subject.clone(), "why".into(), None).await?.stored().await).await?;
    plain.process.stop().await?;

    for (required, takes_plaintext) in [(json!(false), true), (Value::Null, false)] {
        let (config, [ca, name]) = secured(&cluster, json!({"tls": {"required": required}})).await?;
        let mut nats = Nats::start_with(Tool::NATS_SERVER, &cluster.sandbox, "nats", &config).await?;
        let bus = admin(&cluster, &["--nats-url", &nats.url, &ca, &name]).await?;
        assert_eq!(until(async || bus.last(DECISIONS, &subject).await).await?, Some("why".into()));
        let old = Service::spawn(&cluster.sandbox, "collector", &["--nats-url", &nats.url, "--node-name=a"])?;
        old.reports("nats", takes_plaintext, if takes_plaintext { "connected" } else { "UnknownIssuer" })
            .await?;
        nats.process.stop().await?;
    }
    Ok(())
}

/// Three servers, each with the address of its monitoring pages.
async fn three_servers(cluster: &Cluster, config: &str) -> Result<Vec<(Nats, String)>> {
    let (ports, mut config, mut servers) =
        ([free_port()?, free_port()?, free_port()?], config.to_owned(), Vec::new());
    for (index, port) in ports.iter().enumerate() {
        let route = format!("plimsoll-nats-ha-local-{index}.plimsoll-nats-peers.default.svc:6222");
        config = config.replace(&route, &format!("localhost:{port}"));
    }
    for (index, port) in ports.iter().enumerate() {
        let http = format!("127.0.0.1:{}", free_port()?);
        let own = config.replace("port: 6222", &format!("listen: \"127.0.0.1:{port}\""))
            + &format!("\nhttp: {http:?}\n");
        let nats =
            Nats::start_with(Tool::NATS_SERVER, &cluster.sandbox, &format!("nats-{index}"), &own).await?;
        servers.push((nats, format!("http://{http}")));
    }
    Ok(servers)
}

/// Waits until each server holds every stream, and has caught up.
async fn are_whole(servers: &[(Nats, String)]) -> Result<()> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    until(async || {
        for (_, http) in servers {
            let health = client.get(format!("{http}/healthz")).send().await?;
            ensure!(health.status().is_success(), "{}", health.text().await?);
            let state: Value = client.get(format!("{http}/jsz")).send().await?.text().await?.parse()?;
            ensure!(state["streams"] == 11, "{state}");
        }
        Ok(())
    })
    .await
}

/// Has an aggregator store a profile of the pod `web`, and returns that profile's subject.
async fn report_use(bus: &Bus, usage: Usage) -> Result<String> {
    let workload = Workload::of("default", "web", None, "");
    let pods =
        vec![(&Reading { at: now(), period: Duration::from_secs(30), usage, ..Reading::default() }).into()];
    let message = v1::Usage { workload: Some((&workload).into()), pods, sent_at: Some(timestamp(now())) };
    let subject = USAGE.sharded_subject(&workload.to_string());
    until(async || {
        bus.publish(USAGE, subject.clone(), message.encode_to_vec().into(), None).await?.stored().await
    })
    .await?;
    Ok(PROFILES.sharded_subject(&workload.to_string()))
}

/// With `--nocapture` it prints how long each death has cost.
#[tokio::test]
async fn each_of_three_servers_can_be_killed_and_nothing_that_is_stored_is_lost() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (config, [ca, name]) = secured(&cluster, json!({"replicas": 3})).await?;
    let mut servers = three_servers(&cluster, &config).await?;
    let urls = servers.iter().map(|(nats, _)| nats.url.as_str()).collect::<Vec<_>>().join(",");
    let flags = ["--nats-url", &urls, &ca, &name, "--nats-replicas=3"];

    // A stream that was made before the flag was given gains its replicas.
    let (single, decision) = (admin(&cluster, &flags[..4]).await?, DECISIONS.subject(&["default", "web"]));
    until(async || single.last(DECISIONS, &decision).await).await?;
    let bus = admin(&cluster, &flags).await?;
    until(async || bus.last(DECISIONS, &decision).await).await?;

    let (mut stand_ins, nodes) = (StandIns::start(&cluster)?, (0..20).map(|index| format!("n{index}")));
    for name in nodes.clone() {
        stand_ins.add(&cluster, node(&name), 0.3).await?;
    }
    let start =
        async |name, args: &[&str]| Service::start(&cluster.sandbox, name, &[&flags, args].concat()).await;
    let aggregators = [start("aggregator", &[]).await?, start("aggregator", &[]).await?];
    let (port, kubeconfig) = (stand_ins.exporter_port.to_string(), cluster.kubeconfig(User::Collector));
    let source =
        ["--source=node-exporter", "--interval=2s", "--exporter-port", &port, "--kubeconfig", &kubeconfig];
    let _collector = start("collector", &source).await?;
    let scheduler =
        lone_scheduler(&cluster, &[&flags[..], &["--aggregator-url", &aggregators[0].grpc]].concat()).await?;
    has_nodes(&scheduler, "live", 20).await?;
    cluster.place(&pod("web", "100m")).await?;
    let usage = Usage { cpu: 700.0, memory: 1.0 };
    let profile = report_use(&bus, usage).await?;

    let is_stored = async || {
        let profile = v1::Profile::decode(bus.last(PROFILES, &profile).await?.context("no profile")?)?;
        let decision = v1::Decision::decode(bus.last(DECISIONS, &decision).await?.context("no decision")?)?;
        ensure!(profile.typical == Some(usage.into()) && decision.outcome() == v1::Outcome::Bound);
        Ok(())
    };
    until(is_stored).await?;
    for index in 0..servers.len() {
        are_whole(&servers).await?;
        servers[index].0.process.kill();
        let (killed_at, since) = (now(), Instant::now());
        until(async || {
            for (aggregator, name) in
                aggregators.iter().flat_map(|it| nodes.clone().map(move |name| (it, name)))
            {
                let load = aggregator.load(&name).await?;
                ensure!(load.sampled_at > killed_at && load.expires_at > now(), "{name} has no new load");
            }
            Ok(())
        })
        .await?;
        println!("Without server {index}, every node had new load after {:.1?}", since.elapsed());
        until(is_stored).await?;
        servers[index].0.process.restart()?;
    }
    Ok(())
}
