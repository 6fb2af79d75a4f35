//! Turns a source of node metrics into samples on the bus. It keeps no windows and reads no policy.
//!
//! ```no_run
//! use clap::Parser;
//! use plimsoll_collector::{Settings, run};
//!
//! let settings = Settings::parse_from(["plimsoll-collector", "--nats-url", "nats://127.0.0.1:4222"]);
//! plimsoll_runtime::main("plimsoll-collector", &settings.common, async |service| run(&settings, service).await);
//! ```

mod devices;
pub mod exporter;
pub mod exposition;
mod flags;
mod gaps;
mod gpus;
mod host;
mod kubelet;
mod memory;
mod nodes;
mod pods;
mod prometheus;
mod settings;
mod sink;
mod snapshot;
mod targets;
mod usage;

use anyhow::{Result, ensure};
use futures::FutureExt;
use futures::future::select_all;
use plimsoll_load::Source;
use plimsoll_protos::v1::gap_service_server::GapServiceServer;
use plimsoll_runtime::Service;
use plimsoll_runtime::bus::{Bus, Outbox};
use plimsoll_runtime::settings::MAX_REQUEST_BYTES;
pub use settings::Settings;
pub use snapshot::{Readings, Snapshot};
use tonic::service::Routes;

use crate::gpus::GpuSink;
use crate::gpus::direct::{self, Exporters};
use crate::pods::Pods;
use crate::sink::{Metrics, Sink};

/// Runs the collector until it is told to stop.
pub async fn run(settings: &Settings, mut service: Service) -> Result<()> {
    let bus = Bus::of(&settings.common, service.status.required("nats")).await?;
    let outbox = Outbox::new(&mut service.registry, "plimsoll_collector_samples", settings.buffer);
    let usage = Outbox::new(&mut service.registry, "plimsoll_collector_usage", settings.buffer);
    let metrics = Metrics::new(&mut service.registry);
    let dropped = pods::register_dropped(&mut service.registry);
    let pods = || Pods::new(usage.clone(), dropped.clone());

    let gpus = Outbox::new(&mut service.registry, "plimsoll_collector_gpu_samples", settings.buffer);
    let gpu_sink = || GpuSink { outbox: gpus.clone(), period: settings.usage_interval };
    let mut sources = Vec::new();
    if let Some(selector) = &settings.dcgm.selector {
        let (port, only_on, partition) =
            (settings.dcgm.port, settings.node_name.as_deref(), settings.partition);
        let exporters = Exporters { selector, port, only_on, partition };
        sources.push(
            direct::start(exporters, settings.kubeconfig.client().await?, &service, gpu_sink())?.boxed(),
        );
    }
    for source in settings.sources() {
        let sink = Sink::new(source, settings.trace_interval, outbox.clone(), metrics.clone());
        sources.push(match source {
            Source::NodeExporter => exporter::start(settings, &service, sink).await?.boxed(),
            Source::Prometheus => {
                prometheus::start(settings, &service, sink, pods(), gpu_sink(), bus.clone()).await?.boxed()
            }
            Source::Kubelet => kubelet::start(settings, &service, sink, pods()).await?.boxed(),
            _ => host::start(settings, &service, sink)?.boxed(),
        });
    }

    let shutdown = service.shutdown.clone();
    let work = async {
        let collect = async {
            let ended = shutdown.run_until_cancelled(select_all(sources)).await;
            shutdown.cancel();
            ensure!(ended.is_none(), "a source has ended");
            Ok(())
        };
        let (samples, usage) =
            (outbox.deliver(bus.clone(), shutdown.clone()), usage.deliver(bus.clone(), shutdown.clone()));
        tokio::join!(collect, samples, usage, gpus.deliver(bus, shutdown.clone())).0
    };
    let gaps = GapServiceServer::from_arc(metrics.gaps).max_decoding_message_size(MAX_REQUEST_BYTES);
    service.serve(Routes::new(gaps), work).await
}
