//! Writes each node's load onto its Node, and taints if asked, within a write budget. It is the only writer of Nodes.

mod annotator;
mod tainter;

use anyhow::Result;
use clap::Parser;
use plimsoll_runtime::bus::{Bus, follow_loads};
use plimsoll_runtime::lease::Leadership;
use plimsoll_runtime::settings::{Common, Election, Kubeconfig, PolicyFile};
use plimsoll_runtime::{Service, kubernetes, rights};
use tonic::service::Routes;

use crate::annotator::Annotator;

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
    let client = settings.kubeconfig.client().await?;
    let bus = Bus::of(&settings.common, service.status.required("nats")).await?;
    let loads = follow_loads(&bus, &mut service.registry);
    tokio::spawn(kubernetes::probe(client.clone(), service.status.required("api-server")));
    tokio::spawn(rights::review(
        client.clone(),
        &[["patch", "", "nodes"]],
        service.status.optional("permissions"),
    ));
    let leadership =
        Leadership::campaign(&mut service, &settings.election, client.clone(), "plimsoll-annotator");
    let annotator = Annotator::new(policy, client, leadership.mandate(), &mut service);

    let shutdown = service.shutdown.clone();
    let work = async {
        annotator.run(loads, &shutdown).await;
        leadership.resign().await;
        Ok(())
    };
    service.serve(Routes::default(), work).await
}
