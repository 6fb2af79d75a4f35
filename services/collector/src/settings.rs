use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use clap::builder::RangedU64ValueParser;
use plimsoll_load::Source;
use plimsoll_runtime::Service;
use plimsoll_runtime::settings::{Common, Kubeconfig, interval, object_name};

use crate::exporter::Flags as Exporter;
use crate::flags::{Local, Partition, Roots};
use crate::gpus::direct::Dcgm;
use plimsoll_client::prometheus::Server;

/// Measures nodes, and publishes the samples to NATS.
#[derive(Debug, Parser)]
#[command(name = "plimsoll-collector", version)]
#[command(mut_arg("grpc_addr", |arg| arg.default_value("127.0.0.1:7410")))]
#[command(mut_arg("http_addr", |arg| arg.default_value("127.0.0.1:7411")))]
pub struct Settings {
    /// Where to measure: host, node-exporter, prometheus or kubelet. Repeatable; the earliest in that list wins
    #[arg(long, env = "PLIMSOLL_SOURCE", default_value = "host", value_delimiter = ',', value_parser = source)]
    source: Vec<Source>,
    /// The time between readings [default: 2s for host, 5s for node-exporter, 15s for the others]
    #[arg(long, env = "PLIMSOLL_INTERVAL", value_parser = interval)]
    interval: Option<Duration>,
    /// The time between readings of pods, for prometheus and kubelet, and between those of GPUs
    #[arg(long, env = "PLIMSOLL_USAGE_INTERVAL", default_value = "30s", value_parser = interval)]
    pub(crate) usage_interval: Duration,

    /// The Node that host and kubelet measure [default: this machine for host; every Node for kubelet]
    #[arg(long, env = "PLIMSOLL_NODE_NAME", value_name = "NAME", value_parser = object_name)]
    pub(crate) node_name: Option<String>,
    /// This replica's part of the Nodes, for every source but host: 0/3, 1/3 or 2/3 of three
    #[arg(long, env = "PLIMSOLL_PARTITION", default_value = "0/1", value_name = "INDEX/COUNT")]
    pub(crate) partition: Partition,
    /// A path on the node whose filesystem counts for the disk signal. Repeatable
    #[arg(long, env = "PLIMSOLL_DISK_PATH", value_name = "PATH", value_delimiter = ',', value_parser = absolute)]
    #[arg(default_value = "/,/var/lib/kubelet,/var/lib/containerd,/var/lib/containers,/var/lib/docker")]
    pub(crate) disk_path: Vec<PathBuf>,
    /// How many samples to keep while NATS is away. The oldest go first
    #[arg(long, env = "PLIMSOLL_BUFFER", default_value_t = 20_000, value_name = "SAMPLES")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=10_000_000))]
    pub(crate) buffer: usize,
    /// How often one of each node's samples is traced. Tracing all would bury the scheduler's decisions
    #[arg(long, env = "PLIMSOLL_TRACE_INTERVAL", default_value = "5m", value_parser = interval)]
    pub(crate) trace_interval: Duration,
    #[command(flatten)]
    pub(crate) kubeconfig: Kubeconfig,
    /// The flags of every service.
    #[command(flatten)]
    pub common: Common,
    #[command(flatten, next_help_heading = "Host")]
    pub(crate) roots: Roots,
    #[command(flatten, next_help_heading = "node-exporter")]
    pub(crate) exporter: Exporter,
    #[command(flatten, next_help_heading = "Kubelet")]
    pub(crate) kubelet: Local,

    #[command(flatten, next_help_heading = "Prometheus")]
    pub(crate) prometheus: Server,
    #[command(flatten, next_help_heading = "GPUs")]
    pub(crate) dcgm: Dcgm,
}

impl Settings {
    /// The Node that the source `host` measures.
    pub(crate) fn host(&self, service: &Service) -> String {
        self.node_name.clone().unwrap_or_else(|| service.hostname())
    }

    pub(crate) fn sources(&self) -> BTreeSet<Source> {
        self.source.iter().copied().collect()
    }

    pub(crate) fn interval(&self, default_seconds: u64) -> Duration {
        self.interval.unwrap_or(Duration::from_secs(default_seconds))
    }
}

fn source(text: &str) -> Result<Source, &'static str> {
    let all = [Source::Host, Source::NodeExporter, Source::Prometheus, Source::Kubelet];
    all.into_iter()
        .find(|source| source.name() == text)
        .ok_or("expected host, node-exporter, prometheus or kubelet")
}

fn absolute(text: &str) -> Result<PathBuf, &'static str> {
    text.starts_with('/').then(|| text.into()).ok_or("expected an absolute path")
}
