//! Keeps each node's windows and each workload's profile and forecast, publishes them, and serves them.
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
mod gpus;
mod grpc;
mod members;
mod past_days;
mod peers;
mod shard;

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use futures::StreamExt;
use parking_lot::Mutex;
use plimsoll_load::Shard;
use plimsoll_protos::v1::container_service_server::ContainerServiceServer;
use plimsoll_protos::v1::gpu_service_server::GpuServiceServer;
use plimsoll_protos::v1::history_service_server::HistoryServiceServer;
use plimsoll_protos::v1::load_service_server::LoadServiceServer;
use plimsoll_protos::v1::past_day_service_server::PastDayServiceServer;
use plimsoll_protos::v1::profile_service_server::ProfileServiceServer;
use plimsoll_runtime::Service;
use plimsoll_runtime::bus::{Bus, follow_histories, follow_loads, follow_profiles_with_containers};
use plimsoll_runtime::settings::{Common, MAX_REQUEST_BYTES, PolicyFile, http_url, interval};
use tokio::task::JoinSet;
use tonic::service::Routes;
use url::Url;

use crate::cache::{Profiled, WatchCache};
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
    /// The gRPC address of other replicas, whose profiles and histories are taken over at the start in case NATS has lost them
    #[arg(long, env = "PLIMSOLL_PEER_URL", value_name = "URL", value_parser = http_url)]
    peer_url: Option<Url>,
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
    let profiles = follow_profiles_with_containers(&bus, &mut service.registry).filter_map(|event| {
        ready(event.filter_map(|(pods, containers)| Some(Profiled { pods, containers: containers.into() })))
    });
    let (loads_check, profiles_check) =
        (service.status.required("load"), service.status.optional("profiles"));
    profiles_check
        .fail("the stream PLIMSOLL_PROFILES has not been read yet; if this lasts, see that NATS allows it");
    let (history_cache, histories) =
        (WatchCache::new(policy.clone()), follow_histories(&bus, &mut service.registry));
    let histories_check = service.status.optional("forecasts");
    histories_check
        .fail("the stream PLIMSOLL_HISTORIES has not been read yet; if this lasts, see that NATS allows it");
    let (gpu_cache, gpus_check) = (WatchCache::new(policy.clone()), service.status.optional("gpus"));
    let context = Arc::new(shard::Context {
        bus,
        identity: service.identity.clone(),
        policy,
        checkpoint_interval: settings.checkpoint_interval,
        clocks: Clocks::new(clock, &mut service),
        profiles: profile_cache.clone(),
        histories: history_cache.clone(),
        forecaster: Mutex::default(),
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
    )
    .add_service(
        ContainerServiceServer::new(grpc::Answers(profile_cache.clone()))
            .max_decoding_message_size(MAX_REQUEST_BYTES),
    )
    .add_service(
        HistoryServiceServer::new(grpc::Answers(history_cache.clone()))
            .max_decoding_message_size(MAX_REQUEST_BYTES),
    )
    .add_service(
        GpuServiceServer::new(grpc::Answers(gpu_cache.clone())).max_decoding_message_size(MAX_REQUEST_BYTES),
    )
    .add_service(
        PastDayServiceServer::new(past_days::PastDays(context.bus.clone()))
            .max_decoding_message_size(MAX_REQUEST_BYTES),
    );
    let work = async {
        if let Some(url) = &settings.peer_url {
            let inherit = peers::inherit(url, settings.common.tls_dir.as_ref(), &context);
            context.shutdown.run_until_cancelled(inherit).await;
        }
        let shards: JoinSet<()> =
            Shard::all().map(|shard| shard::run(shard, context.clone(), roster.clone())).collect();
        // Heartbeats go on until every shard is checkpointed, so that no successor starts too early.
        tokio::select! {
            _ = shards.join_all() => {}
            () = membership.run() => {}
            () = load_cache.follow(loads, loads_check, "following every node's load") => {}
            () = profile_cache.follow(profiles, profiles_check, "following every workload's profile") => {}
            () = history_cache.follow(histories, histories_check, "following every workload's history") => {}
            () = gpus::follow(&context.bus, &gpu_cache, gpus_check) => {}
            () = context.clocks.report() => {}
        }
        membership.leave().await;
        Ok(())
    };
    service.serve(routes, work).await
}
