//! Keeps each node's windows and each workload's profile, publishes them, and serves them.
//!
//! Replicas find each other by heartbeats and divide the shards between them. Each
//! shard has a task that folds its samples into windows. Every replica also reads all that the others
//! publish, so any one answers for the whole cluster.
//!
//! ```no_run
//! use clap::Parser;
//! use plimsoll_aggregator::{Settings, run};
//!
//! let settings = Settings::parse_from(["plimsoll-aggregator", "--nats-url", "nats://127.0.0.1:4222"]);
//! plimsoll_runtime::main("plimsoll-aggregator", &settings.common, async |service| run(&settings, service).await);
//! ```

mod cache;
mod clocks;
mod grpc;
mod members;
mod shard;

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use futures::StreamExt;
use plimsoll_load::Shard;
use plimsoll_protos::v1;
use plimsoll_protos::v1::load_service_server::LoadServiceServer;
use plimsoll_protos::v1::profile_service_server::ProfileServiceServer;
use plimsoll_runtime::bus::{Bus, Delivery, PROFILES, Position, follow_loads};
use plimsoll_runtime::settings::{Common, MAX_REQUEST_BYTES, PolicyFile, interval};
use plimsoll_runtime::{Clock, Service};
use prost::Message;
use tokio::task::JoinSet;
use tonic::service::Routes;

use crate::cache::WatchCache;
use crate::clocks::Clocks;
use crate::members::Membership;

/// Sums up samples into each node's load.
#[derive(Debug, Parser)]
#[command(name = "plimsoll-aggregator", version)]
#[command(mut_arg("grpc_addr", |arg| arg.default_value("127.0.0.1:7420")))]
#[command(mut_arg("http_addr", |arg| arg.default_value("127.0.0.1:7421")))]
pub struct Settings {
    #[command(flatten)]
    policy: PolicyFile,
    /// How often windows are stored. A restart replays the samples since
    #[arg(long, env = "PLIMSOLL_CHECKPOINT_INTERVAL", default_value = "1m", value_parser = interval)]
    checkpoint_interval: Duration,
    /// The flags of every service.
    #[command(flatten)]
    pub common: Common,
}

/// Runs the aggregator until it is told to stop.
pub async fn run(settings: &Settings, mut service: Service) -> Result<()> {
    let policy = settings.policy.follow(&mut service)?;
    let bus = Bus::of(&settings.common, service.status.required("nats")).await?;
    let (membership, roster) = Membership::new(bus.clone(), &service);
    let (load_cache, profile_cache) = (WatchCache::new(policy.clone()), WatchCache::new(policy.clone()));
    let loads = follow_loads(&bus, &mut service.registry)
        .filter_map(|event| ready(event.filter_map(|delivery| Some(delivery.message))));
    let clock = bus.clock().clone();
    let profiles = bus
        .follow(PROFILES, PROFILES.all(), Position::default())
        .filter_map(|event| ready(event.filter_map(|delivery| profile(delivery, &clock))));
    let (loads_check, profiles_check) =
        (service.status.required("load"), service.status.optional("profiles"));
    profiles_check
        .fail("the stream PLIMSOLL_PROFILES has not been read yet; if this lasts, see that NATS allows it");
    let context = Arc::new(shard::Context {
        bus,
        identity: service.identity.clone(),
        policy,
        checkpoint_interval: settings.checkpoint_interval,
        clocks: Clocks::new(clock.clone(), &mut service),
        metrics: shard::Metrics::new(&mut service.registry),
        shutdown: service.shutdown.clone(),
    });

    let routes = Routes::new(
        LoadServiceServer::new(grpc::Answers(load_cache.clone()))
            .max_decoding_message_size(MAX_REQUEST_BYTES),
    )
    .add_service(
        ProfileServiceServer::new(grpc::Answers(profile_cache.clone()))
            .max_decoding_message_size(MAX_REQUEST_BYTES),
    );
    let work = async {
        let shards: JoinSet<()> =
            Shard::all().map(|shard| shard::run(shard, context.clone(), roster.clone())).collect();
        // Heartbeats go on until every shard is checkpointed, so that no successor starts too early.
        tokio::select! {
            _ = shards.join_all() => {}
            () = membership.run() => {}
            () = load_cache.follow(loads, loads_check, "following every node's load") => {}
            () = profile_cache.follow(profiles, profiles_check, "following every workload's profile") => {}
            () = context.clocks.report() => {}
        }
        membership.leave().await;
        Ok(())
    };
    service.serve(routes, work).await
}

/// A profile that is sound, with its times on our own clock.
fn profile(delivery: Delivery, broker: &Clock) -> Option<v1::Profile> {
    let message = v1::Profile::decode(delivery.payload).ok()?;
    let (workload, mut profile) = message.restore().ok()?;
    if broker.millis_ahead() == 0 {
        return Some(message);
    }
    profile.map_times(|time| broker.to_ours(time));
    Some(v1::Profile::new(&workload, &profile, message.epoch))
}
