//! No decision rests on two machines' clocks agreeing.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_load::windows::NodeWindows;
use plimsoll_load::{Policy, Sample, Signal, Time};
use plimsoll_protos::v1;
use plimsoll_runtime::bus::CHECKPOINTS;
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{node, pod};
use plimsoll_sandbox::{Cluster, Nats, Sandbox, Service, User, until};
use plimsoll_tools::Tool;
use prost::Message;

use crate::support::{HOLD, QUICK, Suite, cpu_is, has_nodes, publish, steady};

const CHECKPOINTED: &str = "plimsoll_aggregator_checkpoints_total";

#[tokio::test]
async fn windows_that_a_jump_of_the_brokers_clock_has_left_in_the_future_are_dropped() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let nats = Nats::start(&sandbox).await?;
    let (bus, mut windows) = (nats.bus().await?, NodeWindows::default());
    let idle = Sample::try_from(&steady("a", 0.05, 1, 0)[0])?;
    windows.add(&Policy::default().windows, &Sample { at: now() + Duration::from_hours(1), ..idle });
    let checkpoint = v1::Checkpoint::new("a", &windows, 1).encode_to_vec();
    until(async || {
        bus.publish(CHECKPOINTS, CHECKPOINTS.sharded_subject("a"), checkpoint.clone().into(), None)
            .await?
            .stored()
            .await
    })
    .await?;
    let aggregator = Service::start(&sandbox, "aggregator", &["--nats-url", &nats.url]).await?;
    publish(&bus, steady("a", 1.0, 1, 0)).await?;
    cpu_is(&aggregator, "a", 100).await?;
    aggregator.reports("clocks", false, "in the future were dropped").await.map(drop)
}

#[tokio::test]
async fn an_aggregator_keeps_its_windows_while_its_own_clock_jumps_forward_and_back() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let nats = Nats::start(&sandbox).await?;
    let (bus, mut command) = (nats.bus().await?, Command::new(Service::binary("plimsoll-aggregator")?));
    command.env("LD_PRELOAD", Tool::FAKETIME.path()?).env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    command
        .env("FAKETIME_TIMESTAMP_FILE", sandbox.write("clock", "+0m")?)
        .env("FAKETIME_CACHE_DURATION", "1");
    let args = ["--nats-url", &nats.url, "--checkpoint-interval=100ms"];
    let mut aggregator = Service::spawn_as(command, &sandbox, "aggregator", &args)?;
    aggregator.ready().await?;
    // Enough for every shard to have one.
    let nodes: Vec<_> = (0..100).map(|index| format!("n{index}")).collect();
    let send = async |cpu, from, to| {
        let before = aggregator.metric(CHECKPOINTED, &[]).await? as i64;
        publish(&bus, nodes.iter().flat_map(|node| steady(node, cpu, from, to)).collect::<Vec<_>>()).await?;
        aggregator.metric_reaches(CHECKPOINTED, &[], |stored| stored >= before + nodes.len() as i64).await
    };
    send(0.9, 12, 6).await?;
    for hours in [3, 0, -3, 0] {
        sandbox.write("clock", format!("{hours:+}h"))?;
        until(async || {
            let ahead =
                plimsoll_protos::time(aggregator.status().await?.now, "now")?.millis() - now().millis();
            ((ahead - hours * 3_600_000).abs() < 60_000).then_some(()).context("it has not jumped")
        })
        .await?;
        send(0.1, 1, 0).await?;
        for node in &nodes {
            let cpu =
                until(async || aggregator.load(node).await?.signals[Signal::Cpu].context("no CPU")).await?;
            assert!(cpu.peak.get() > 0.89, "{node} has lost its peak at {hours:+} h");
        }
    }
    Ok(())
}

/// Starts a service whose clock is so many minutes from that of NATS and the API server.
async fn skewed(cluster: &Cluster, minutes: i64, name: &str, args: &[&str]) -> Result<Service> {
    let mut service = Service::spawn_skewed(minutes, &cluster.sandbox, name, args)?;
    service.ready().await?;
    let its_time = plimsoll_protos::time(service.status().await?.now, "now")?;
    ensure!(its_time.since(now()).max(now().since(its_time)) > Duration::from_mins(10), "its clock is right");
    Ok(service)
}

#[tokio::test]
async fn pods_are_placed_by_load_while_every_service_has_another_time() -> Result<()> {
    let mut suite = Suite::start(&format!("{QUICK}{HOLD}").replace("1h", "15m")).await?;
    suite.nodes([0.9, 0.1]).await?;
    suite.aggregator.process.stop().await?;
    let (cluster, port) = (&suite.cluster, format!("--exporter-port={}", suite.stand_ins.exporter_port));
    let [nats, policy] = [format!("--nats-url={}", suite.nats.url), format!("--policy={}", suite.policy)];
    let as_user = |user| format!("--kubeconfig={}", cluster.kubeconfig(user));
    let aggregator = skewed(cluster, 90, "aggregator", &[&nats, &policy]).await?;
    let source = ["--source=node-exporter", "--interval=300ms", &port, &nats, &as_user(User::Collector)];
    let _collector = skewed(cluster, -20, "collector", &source).await?;
    let _annotator = skewed(cluster, -30, "annotator", &[&nats, &policy, &as_user(User::Annotator)]).await?;
    until(async || {
        let annotations = cluster.get(&node("a")).await?["metadata"]["annotations"].take();
        let sampled_at: Time =
            annotations["load.plimsoll.dev/sampled-at"].as_str().context("none")?.parse()?;
        ensure!(
            sampled_at.since(now()).max(now().since(sampled_at)) < Duration::from_mins(2),
            "{sampled_at}"
        );
        Ok(())
    })
    .await?;

    let live = format!("--aggregator-url={}", aggregator.grpc);
    for (data, minutes, extra) in [("live", -25, live.as_str()), ("annotations", 40, "--log-level=info")] {
        let args = [&policy, &as_user(User::Scheduler), "--leader-elect=false", extra];
        let scheduler = skewed(cluster, minutes, "scheduler", &args).await?;
        has_nodes(&scheduler, data, 2).await?;
        // This fills the cool node. The next is held, although by the scheduler's own clock it may be old.
        let (first, held) = (pod(&format!("first-{data}"), "8"), pod(&format!("held-{data}"), "8"));
        assert_eq!(cluster.place(&first).await?, "b");
        cluster.create(&held).await?;
        cluster.waits_with(&held, "over a load limit").await?;
        cluster.delete(&held).await?;
        cluster.delete(&first).await?;
    }
    Ok(())
}
