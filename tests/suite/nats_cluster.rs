//! NATS as the chart sets it up: with TLS, and as a cluster of three.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use futures::future::join_all;
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::{Reading, Workload};
use plimsoll_protos::{timestamp, v1};
use plimsoll_runtime::bus::{
    Bus, CHECKPOINTS, DECISIONS, Followed, LOAD, MOVES, PROFILES, Position, SAMPLES, USAGE,
};
use plimsoll_runtime::now;

use plimsoll_sandbox::objects::{node, pod};
use plimsoll_sandbox::{Cluster, Nats, NatsCluster, Service, StandIns, User, until};
use plimsoll_tools::Tool;
use prost::Message;
use serde_json::{Value, json};

use crate::support::{has_nodes, lone_scheduler};

#[tokio::test]
async fn a_store_outlasts_turning_tls_on_and_plain_clients_are_let_in_only_if_asked() -> Result<()> {
    let (cluster, subject) = (Cluster::start().await?, DECISIONS.subject(&["default", "web"]));
    let mut plain = Nats::start_on(Tool::OLDEST_NATS_SERVER, &cluster.sandbox).await?;
    let bus = plain.bus().await?;
    until(async || bus.publish(DECISIONS, subject.clone(), "why".into(), None).await?.stored().await).await?;
    plain.process.stop().await?;

    for (required, takes_plaintext) in [(json!(false), true), (Value::Null, false)] {
        let (config, [ca, name]) = Nats::secured(&cluster, json!({"tls": {"required": required}})).await?;
        let mut nats = Nats::start_with(Tool::NATS_SERVER, &cluster.sandbox, "nats", &config).await?;
        let bus = Nats::admin(&cluster.sandbox, &[format!("--nats-url={}", nats.url), ca, name]).await?;
        assert_eq!(until(async || bus.last(DECISIONS, &subject).await).await?, Some("why".into()));
        let old = Service::spawn(&cluster.sandbox, "collector", &["--nats-url", &nats.url, "--node-name=a"])?;
        old.reports("nats", takes_plaintext, if takes_plaintext { "connected" } else { "UnknownIssuer" })
            .await?;
        nats.process.stop().await?;
    }
    Ok(())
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
    let mut nats = NatsCluster::start(&cluster, json!({})).await?;
    let own = nats.flags.clone();
    let flags = own.each_ref().map(String::as_str);

    // A stream that was made before the flag was given gains its replicas, under the rights that the chart gives.
    let (single, decision) =
        (Nats::admin(&cluster.sandbox, &own[..3]).await?, DECISIONS.subject(&["default", "web"]));
    for stream in [DECISIONS, SAMPLES, LOAD, MOVES] {
        until(async || single.readers(stream).await).await?;
    }
    let bus = Nats::admin(&cluster.sandbox, &own).await?;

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
    for index in 0..nats.servers.len() {
        until(async || nats.is_whole().await).await?;
        nats.servers[index].process.kill();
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
        nats.servers[index].process.restart()?;
    }
    Ok(())
}

#[tokio::test]
async fn what_is_stored_is_found_while_a_server_that_has_lost_its_disk_catches_up() -> Result<()> {
    const STORED: u64 = 1000;
    let cluster = Cluster::start().await?;
    let mut nats = NatsCluster::start(&cluster, json!({})).await?;
    let bus = Nats::admin(&cluster.sandbox, &nats.flags).await?;
    let subject = |node: u64| CHECKPOINTS.sharded_subject(&node.to_string());
    for node in 1..=STORED {
        until(async || {
            bus.publish(CHECKPOINTS, subject(node), vec![0; 30_000].into(), None).await?.stored().await
        })
        .await?;
    }
    let finds_the_last = async || {
        let first = bus.follow(CHECKPOINTS, subject(STORED), Position::default()).next().await;
        matches!(first, Some(Followed::Message(_)))
    };
    for server in 0..nats.servers.len() {
        nats.servers[server].process.kill();
        nats.servers[server].wipe()?;
        until(async || {
            let found = join_all((0..8).map(|_| finds_the_last())).await;
            assert_eq!(found, [true; 8], "while server {server} catches up");
            ensure!(nats.messages(server).await? >= Some(STORED), "server {server} is behind");
            Ok(())
        })
        .await?;
    }
    Ok(())
}
