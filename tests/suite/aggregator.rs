//! The aggregator, on the newest NATS and on the oldest that is supported.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::{Reading, UsageProfile, Workload};
use plimsoll_load::{Shard, Signal};
use plimsoll_protos::v1::load_service_client::LoadServiceClient;
use plimsoll_protos::{timestamp, v1};
use plimsoll_runtime::bus::{Bus, LOAD, MEMBERS, PROFILES, SAMPLES};
use plimsoll_runtime::now;
use plimsoll_sandbox::{Nats, Sandbox, Service, until};
use plimsoll_tools::Tool;
use prost::Message;

use crate::support::{assert_fails, cpu_is, on_each, publish, steady};

async fn start(server: Tool) -> Result<(Sandbox, Nats, Bus)> {
    let sandbox = Sandbox::new()?;
    let nats = Nats::start_on(server, &sandbox).await?;
    let bus = nats.bus().await?;
    Ok((sandbox, nats, bus))
}

async fn aggregator(sandbox: &Sandbox, nats: &Nats, args: &[&str]) -> Result<Service> {
    Service::start(sandbox, "aggregator", &[&["--nats-url", &nats.url], args].concat()).await
}

/// A hot spell half an hour ago, and quiet since, up to a minute ago.
fn history(node: &str) -> impl Iterator<Item = v1::Sample> {
    steady(node, 0.9, 40, 30).into_iter().chain(steady(node, 0.2, 30, 1))
}

/// Sends one more sample, and waits for figures that hold both it and the whole history.
async fn remembers(aggregator: &Service, bus: &Bus, node: &str) -> Result<()> {
    let sent_at = now();
    publish(bus, steady(node, 0.2, 1, 0)).await?;
    let load = until(async || {
        Some(aggregator.load(node).await?).filter(|load| load.sampled_at >= sent_at).context("not yet")
    })
    .await?;
    let cpu = load.signals[Signal::Cpu].context("unknown")?;
    assert_eq!([cpu.average, cpu.peak].map(|it| format!("{:.1}", it.get())), ["0.2", "0.9"], "{node}");
    Ok(())
}

async fn owns(aggregator: &Service, shards: i64) -> Result<()> {
    aggregator.metric_reaches("plimsoll_aggregator_shards", &[], |it| it == shards).await.map(drop)
}

async fn after_kill_9_the_windows_come_back_from_checkpoints_and_the_tail(server: Tool) -> Result<()> {
    let (sandbox, nats, bus) = start(server).await?;
    publish(&bus, history("checkpointed")).await?;
    let mut aggregator = aggregator(&sandbox, &nats, &["--checkpoint-interval=500ms"]).await?;
    cpu_is(&aggregator, "checkpointed", 20).await?;
    aggregator.metric_reaches("plimsoll_aggregator_checkpoints_total", &[], |it| it >= 1).await?;
    remembers(&aggregator, &bus, "checkpointed").await?;
    aggregator.metric_reaches("plimsoll_aggregator_checkpoints_total", &[], |it| it >= 2).await?;
    aggregator.process.kill();

    bus.purge(SAMPLES, SAMPLES.all()).await?;
    bus.purge(LOAD, LOAD.all()).await?;
    publish(&bus, history("in-the-tail")).await?;
    aggregator.restart().await?;
    remembers(&aggregator, &bus, "checkpointed").await?;
    remembers(&aggregator, &bus, "in-the-tail").await
}

async fn two_replicas_split_the_shards_and_each_can_take_over(server: Tool) -> Result<()> {
    let (sandbox, nats, bus) = start(server).await?;
    let nodes: Vec<_> = (0..12).map(|index| format!("node-{index}.example")).collect();
    let mut first = aggregator(&sandbox, &nats, &[]).await?;
    publish(&bus, nodes.iter().flat_map(|node| history(node))).await?;
    let mut second = aggregator(&sandbox, &nats, &[]).await?;
    let all_are_remembered = async |by: &Service| {
        for node in &nodes {
            remembers(by, &bus, node).await?;
        }
        anyhow::Ok(())
    };
    for replica in [&first, &second] {
        owns(replica, 32).await?;
        replica.metric_reaches("plimsoll_aggregator_nodes", &[], |kept| (1..12).contains(&kept)).await?;
        all_are_remembered(replica).await?;
    }

    first.process.kill();
    owns(&second, 64).await?;
    all_are_remembered(&second).await?;

    // A replica that is told to stop checkpoints first, so its successor needs no samples.
    first.restart().await?;
    owns(&first, 32).await?;
    assert!(second.process.stop().await?.success());
    assert!(first.process.stop().await?.success());
    bus.purge(SAMPLES, SAMPLES.all()).await?;
    first.restart().await?;
    all_are_remembered(&first).await
}

async fn what_an_earlier_owner_writes_late_is_dropped(server: Tool) -> Result<()> {
    let (sandbox, nats, bus) = start(server).await?;
    let aggregator = aggregator(&sandbox, &nats, &[]).await?;
    publish(&bus, steady("a", 0.8, 1, 0)).await?;
    let mut late = v1::NodeLoad::new("a", &cpu_is(&aggregator, "a", 80).await?, 1);
    (late.signals[0].average, late.sampled_at) = (Some(0.0), Some(timestamp(now())));
    bus.announce(LOAD.subject(&["a"]), late.encode_to_vec().into(), None).await?;
    aggregator
        .metric_reaches("plimsoll_load_messages_dropped_total", &[("reason", "superseded")], |it| it == 1)
        .await?;
    cpu_is(&aggregator, "a", 80).await.map(drop)
}

async fn a_clock_that_is_hours_ahead_is_reported_and_blocks_nothing(server: Tool) -> Result<()> {
    let (sandbox, nats, bus) = start(server).await?;
    let aggregator = aggregator(&sandbox, &nats, &[]).await?;
    let ahead = Some(timestamp(now() + Duration::from_hours(8)));
    publish(
        &bus,
        steady("a", 0.1, 1, 0).into_iter().map(|it| v1::Sample { sampled_at: ahead, sent_at: ahead, ..it }),
    )
    .await?;
    let skewed = cpu_is(&aggregator, "a", 10).await?;
    assert!(skewed.expires_at < now() + Duration::from_mins(4), "{skewed:?}");
    aggregator.reports("clocks", false, "a (+28").await?;
    until(async || {
        publish(&bus, steady("a", 0.9, 1, 0)).await?;
        let now =
            aggregator.load("a").await?.signals[Signal::Cpu].and_then(|it| it.now).context("unknown")?;
        ensure!(now.get() > 0.2, "still at {now}");
        Ok(())
    })
    .await
}

async fn malformed_samples_are_counted_and_skipped(server: Tool) -> Result<()> {
    let (sandbox, nats, bus) = start(server).await?;
    let aggregator = aggregator(&sandbox, &nats, &[]).await?;
    publish(&bus, steady("a", 0.8, 2, 1)).await?;
    let mut without_a_value = steady("a", 0.0, 1, 0).remove(0);
    without_a_value.readings[0].value = None;
    let of_another_node = steady("b", 0.0, 1, 0).remove(0);
    for payload in [
        b"\xff\xff\xff".to_vec(),
        Vec::new(),
        without_a_value.encode_to_vec(),
        of_another_node.encode_to_vec(),
    ] {
        bus.publish(SAMPLES, SAMPLES.sharded_subject("a"), payload.into(), None).await?.stored().await?;
    }
    let too_large = bus.publish(SAMPLES, SAMPLES.sharded_subject("a"), vec![0; 5000].into(), None).await?;
    assert_fails(too_large.stored().await, "exceeds maximum");
    aggregator
        .metric_reaches("plimsoll_aggregator_samples_total", &[("result", "malformed")], |it| it == 4)
        .await?;
    cpu_is(&aggregator, "a", 80).await.map(drop)
}

async fn load_is_listed_in_pages_and_watched_as_a_snapshot_and_then_changes(server: Tool) -> Result<()> {
    let (sandbox, nats, bus) = start(server).await?;
    let policy = sandbox.write("policy.yaml", "windows: {now: 1s, average: 2s, peak: 4s}")?;
    let aggregator = aggregator(&sandbox, &nats, &["--policy", &policy]).await?;
    for node in ["c", "a", "b"] {
        publish(&bus, steady(node, 0.5, 1, 0)).await?;
        cpu_is(&aggregator, node, 50).await?;
    }
    let mut client = LoadServiceClient::new(aggregator.channel().await?);
    let names = |loads: &[v1::NodeLoad]| loads.iter().map(|load| load.node.clone()).collect::<String>();
    let first =
        client.list_load(v1::ListLoadRequest { page_size: 2, page_token: String::new() }).await?.into_inner();
    let last = client
        .list_load(v1::ListLoadRequest { page_size: 2, page_token: first.next_page_token })
        .await?
        .into_inner();
    assert_eq!([names(&first.loads), names(&last.loads), last.next_page_token], ["ab", "c", ""]);
    let unknown = client.get_load(v1::GetLoadRequest { node: "z".into() }).await;
    assert_eq!(unknown.map(drop).map_err(|status| status.code()), Err(tonic::Code::NotFound));

    let mut watch = client.watch_load(v1::WatchLoadRequest {}).await?.into_inner();
    let snapshot = watch.message().await?.context("ended")?;
    assert_eq!((names(&snapshot.loads).as_str(), snapshot.snapshot_complete), ("abc", true));
    let brief = |it| v1::Sample { period: Duration::from_secs(1).try_into().ok(), ..it };
    publish(&bus, steady("d", 0.5, 1, 0).into_iter().map(brief)).await?;
    let (mut changed, mut forgotten) = (BTreeSet::new(), Vec::new());
    until(async || {
        let response = watch.message().await?.context("ended")?;
        changed.extend(response.loads.into_iter().map(|load| load.node));
        forgotten.extend(response.forgotten);
        ensure!(
            changed.contains("d") && forgotten == ["d"],
            "{changed:?} changed, and {forgotten:?} are forgotten"
        );
        Ok(())
    })
    .await
}

async fn samples_are_buffered_within_a_bound_and_the_streams_are_made_again(server: Tool) -> Result<()> {
    let (sandbox, mut nats, bus) = start(server).await?;
    let aggregator = aggregator(&sandbox, &nats, &[]).await?;
    let args = ["--nats-url", &nats.url, "--node-name=here", "--interval=100ms", "--buffer=20"];
    let collector = Service::start(&sandbox, "collector", &args).await?;
    publish(&bus, history("a")).await?;
    remembers(&aggregator, &bus, "a").await?;
    until(async || aggregator.load("here").await).await?;

    nats.process.kill();
    collector.metric_reaches("plimsoll_collector_samples_dropped_total", &[], |it| it > 0).await?;
    collector.metric_reaches("plimsoll_collector_samples_buffered", &[], |it| it == 20).await?;
    assert_fails(collector.get("/readyz").await, "503");
    collector.get("/livez").await?;
    let published = collector.metric("plimsoll_collector_samples_published_total", &[]).await? as i64;
    nats.wipe()?;

    let back_at = now();
    collector.metric_reaches("plimsoll_collector_samples_buffered", &[], |it| it < 5).await?;
    collector
        .metric_reaches("plimsoll_collector_samples_published_total", &[], |it| it >= published + 20)
        .await?;
    until(async || {
        (aggregator.load("here").await?.sampled_at > back_at).then_some(()).context("no new load")
    })
    .await?;
    remembers(&aggregator, &bus, "a").await
}

/// Stores a profile of `web` as the owner of that epoch would.
async fn store_profile(bus: &Bus, epoch: u64, cpu: f64) -> Result<()> {
    let (workload, mut profile) = (Workload::of("default", "web", None, ""), UsageProfile::default());
    let (period, usage) = (Duration::from_secs(1), Usage { cpu, memory: 1.0 });
    profile.add(&Reading { at: now(), period, usage, ..Reading::default() });
    let subject = PROFILES.sharded_subject(&workload.to_string());
    let message = v1::Profile::new(&workload, &profile, epoch).encode_to_vec();
    until(async || bus.publish(PROFILES, subject.clone(), message.clone().into(), None).await?.stored().await)
        .await
}

async fn typical_cpu(aggregator: &Service) -> Result<i64> {
    until(async || Ok(aggregator.profile("web").await?.typical().context("no reading")?.cpu as i64)).await
}

async fn a_profile_that_an_earlier_owner_writes_late_is_dropped(server: Tool) -> Result<()> {
    let (sandbox, nats, bus) = start(server).await?;
    let aggregator = aggregator(&sandbox, &nats, &[]).await?;
    store_profile(&bus, u64::MAX, 700.0).await?;
    assert_eq!(typical_cpu(&aggregator).await?, 700);
    store_profile(&bus, 1, 100.0).await?;
    let dropped = "plimsoll_profile_messages_dropped_total";
    aggregator.metric_reaches(dropped, &[("reason", "superseded")], |it| it >= 1).await?;
    assert_eq!(typical_cpu(&aggregator).await?, 700);
    Ok(())
}

async fn profiles_outlast_an_upgrade_that_replaces_the_store_and_the_aggregators_at_once(
    server: Tool,
) -> Result<()> {
    let (sandbox, mut old_nats, bus) = start(server).await?;
    let old = aggregator(&sandbox, &old_nats, &[]).await?;
    store_profile(&bus, 1, 700.0).await?;
    typical_cpu(&old).await?;
    old_nats.process.kill();
    std::fs::remove_dir_all(sandbox.folder().join("nats"))?;

    let nats = Nats::start_on(server, &sandbox).await?;
    let (bus, _new) = (nats.bus().await?, aggregator(&sandbox, &nats, &["--peer-url", &old.grpc]).await?);
    drop(old);
    let subject = PROFILES.sharded_subject("default/Pod/web");
    let stored = until(async || bus.last(PROFILES, &subject).await?.context("it is not stored")).await?;
    assert_eq!(v1::Profile::decode(stored)?.typical.map(|it| it.cpu_millicores), Some(700.0));
    Ok(())
}

on_each!({newest: NATS_SERVER, oldest: OLDEST_NATS_SERVER} [
    after_kill_9_the_windows_come_back_from_checkpoints_and_the_tail,
    two_replicas_split_the_shards_and_each_can_take_over,
    what_an_earlier_owner_writes_late_is_dropped,
    a_clock_that_is_hours_ahead_is_reported_and_blocks_nothing,
    malformed_samples_are_counted_and_skipped,
    load_is_listed_in_pages_and_watched_as_a_snapshot_and_then_changes,
    samples_are_buffered_within_a_bound_and_the_streams_are_made_again,
    a_profile_that_an_earlier_owner_writes_late_is_dropped,
    profiles_outlast_an_upgrade_that_replaces_the_store_and_the_aggregators_at_once,
]);

#[tokio::test]
async fn a_replica_that_has_lost_touch_lets_go_of_the_shards_that_have_become_anothers() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let nats = Nats::start(&sandbox).await?;
    let (bus, aggregator) =
        (nats.bus().await?, Service::start(&sandbox, "aggregator", &["--nats-url", &nats.url]).await?);
    aggregator.metric_reaches("plimsoll_aggregator_shards", &[], |it| it == 64).await?;
    let newcomer_beats = async || {
        bus.publish(MEMBERS, MEMBERS.subject(&["newcomer"]), "newcomer".into(), None).await?.stored().await
    };

    // It misses the newcomer's arrival, and so hands nothing over in good order.
    aggregator.process.freeze(true)?;
    let lapses_at = Instant::now() + Duration::from_secs(6);
    until(async || {
        newcomer_beats()
            .await
            .and_then(|()| (Instant::now() > lapses_at).then_some(()).context("it is alive"))
    })
    .await?;
    aggregator.process.freeze(false)?;
    until(async || {
        newcomer_beats().await?;
        let (leases, mut free) = (bus.shard_leases().await?, 0);
        for shard in Shard::all() {
            let lease = leases.get(shard.to_string()).await?.context("no lease")?;
            free += usize::from(v1::ShardLease::decode(lease)?.holder.is_empty());
        }
        ensure!(free == 32, "{free} leases are free");
        Ok(())
    })
    .await
}
