//! Writes each node's load onto its Node, and taints if asked, within a write budget. It is the only writer of Nodes.
//!
//! ```no_run
//! use clap::Parser;
//! use plimsoll_annotator::{Settings, run};
//!
//! let settings = Settings::parse_from(["plimsoll-annotator", "--nats-url", "nats://127.0.0.1:4222"]);
//! plimsoll_runtime::main("plimsoll-annotator", &settings.common, async |service| run(&settings, service).await);
//! ```

mod annotator;
mod tainter;

use anyhow::{Context, Result};
use clap::Parser;
use plimsoll_runtime::bus::{Bus, follow_loads};
use plimsoll_runtime::lease::Leadership;
use plimsoll_runtime::rights::Right;
use plimsoll_runtime::settings::{Common, Election, Kubeconfig, PolicyFile};
use plimsoll_runtime::{Clock, Service, kubernetes, rights};
use tonic::service::Routes;

use crate::annotator::Annotator;

const RIGHTS: &[Right] = &[["list", "", "nodes"], ["watch", "", "nodes"], ["patch", "", "nodes"]];

/// Writes each node's load onto its Node.
#[derive(Debug, Parser)]
#[command(name = "plimsoll-annotator", version)]
#[command(mut_arg("grpc_addr", |arg| arg.default_value("127.0.0.1:7430")))]
#[command(mut_arg("http_addr", |arg| arg.default_value("127.0.0.1:7431")))]
pub struct Settings {
    #[command(flatten)]
    policy: PolicyFile,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    #[command(flatten)]
    election: Election,
    /// The flags of every service.
    #[command(flatten)]
    pub common: Common,
}

/// Runs the annotator until it is told to stop.
pub async fn run(settings: &Settings, mut service: Service) -> Result<()> {
    let policy = settings.policy.follow(&mut service)?;
    let clock = Clock::default();
    let client = clock
        .client(settings.kubeconfig.config().await?)
        .context("cannot make a client from the kubeconfig")?;
    let bus = Bus::of(&settings.common, service.status.required("nats")).await?;
    let loads = follow_loads(&bus, &mut service.registry);
    let Service { tasks, status, .. } = &service;
    tasks.spawn("api-server", kubernetes::probe(client.clone(), status.required("api-server")));
    tasks.spawn("permissions", rights::review(client.clone(), RIGHTS, status.optional("permissions")));
    // Without NATS it can still remove stale taints.
    let (name, handicaps) = ("plimsoll-annotator", &["nats", "writes"]);
    let leadership =
        Leadership::campaign_when_fit(&mut service, &settings.election, client.clone(), name, handicaps);
    let annotator = Annotator::new(policy, client, clock, leadership.mandate(), &mut service);

    let shutdown = service.shutdown.clone();
    let work = async {
        annotator.run(loads, &shutdown).await;
        leadership.resign().await;
        Ok(())
    };
    service.serve(Routes::default(), work).await
}
