//! Placement by load on the real API server, beside the real kube-scheduler.

pub mod beside;
pub mod four_node;
pub mod reaction;
pub mod rollout;

use anyhow::Result;

use crate::{Cluster, Nats, Service, User};

/// The value of `schedulerName` for each of the two.
pub const SCHEDULERS: [&str; 2] = ["default-scheduler", "plimsoll"];

/// NATS, an aggregator and a scheduler, to which collectors are added.
pub(crate) struct Pipeline {
    pub(crate) nats: Nats,
    pub(crate) aggregator: Service,
    pub(crate) scheduler: Service,
    pub(crate) collectors: Vec<Service>,
}

impl Pipeline {
    pub(crate) async fn start(cluster: &Cluster, policy: &str) -> Result<Self> {
        let (sandbox, nats) = (&cluster.sandbox, Nats::start(&cluster.sandbox).await?);
        let shared = ["--nats-url", &nats.url, "--policy", &sandbox.write("policy.yaml", policy)?];
        let aggregator = Service::start(sandbox, "aggregator", &shared).await?;
        let own =
            ["--kubeconfig", &cluster.kubeconfig(User::Scheduler), "--aggregator-url", &aggregator.grpc];
        let scheduler =
            Service::start(sandbox, "scheduler", &[&shared[..], &own, &["--leader-elect=false"]].concat())
                .await?;
        Ok(Self { nats, aggregator, scheduler, collectors: Vec::new() })
    }

    pub(crate) async fn collect(&mut self, cluster: &Cluster, args: &[impl AsRef<str>]) -> Result<()> {
        let own = format!("--kubeconfig={}", cluster.kubeconfig(User::Collector));
        let mut args: Vec<_> = args.iter().map(AsRef::as_ref).chain(["--nats-url", &self.nats.url]).collect();
        if !args.iter().any(|arg| arg.starts_with("--kubeconfig")) {
            args.push(&own);
        }
        self.collectors.push(Service::start(&cluster.sandbox, "collector", &args).await?);
        Ok(())
    }

    /// Ends it, and leaves nothing in NATS for the next.
    pub(crate) fn wipe(self) -> Result<()> {
        let Self { mut nats, aggregator, scheduler, collectors } = self;
        drop((collectors, scheduler, aggregator));
        nats.wipe()
    }

    /// Waits until the scheduler has live load for so many nodes.
    pub(crate) async fn is_live(&self, nodes: usize) -> Result<()> {
        let is_all = |live| live as usize == nodes;
        self.scheduler.metric_reaches("plimsoll_scheduler_nodes", &[("data", "live")], is_all).await.map(drop)
    }
}
