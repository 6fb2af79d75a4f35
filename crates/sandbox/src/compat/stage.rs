//! A cluster on which the services of either build can run.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::clear_settings;
use crate::{Cluster, Nats, Service, StandIns, User};

/// A folder of Plimsoll's programs.
pub(super) struct Build {
    pub(super) name: &'static str,
    folder: PathBuf,
}

impl Build {
    pub(super) fn release(folder: &Path) -> Self {
        Self { name: "the release", folder: folder.into() }
    }

    pub(super) fn today() -> Result<Self> {
        let folder = Service::binary("plimsoll")?.parent().context("no folder")?.into();
        Ok(Self { name: "today's build", folder })
    }

    pub(super) fn program(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }
}

/// The roles and NATS's users are those of today's chart, as they are from the first moment of an upgrade.
pub(super) struct Stage {
    pub(super) cluster: Cluster,
    pub(super) nats: Nats,
    pub(super) stand_ins: StandIns,
    policy: String,
}

impl Stage {
    pub(super) async fn new() -> Result<Self> {
        let cluster = Cluster::start().await?;
        let (nats, stand_ins) = (Nats::start(&cluster.sandbox).await?, StandIns::start(&cluster)?);
        let policy = cluster.sandbox.write("policy.yaml", "")?;
        Ok(Self { cluster, nats, stand_ins, policy })
    }

    pub(super) fn set_policy(&self, policy: &str) -> Result<()> {
        Ok(std::fs::write(&self.policy, policy)?)
    }

    /// Starts a service, and waits until it is ready.
    pub(super) async fn start(&self, build: &Build, name: &str, args: &[&str]) -> Result<Service> {
        let kubeconfig = |user| format!("--kubeconfig={}", self.cluster.kubeconfig(user));
        let policy = format!("--policy={}", self.policy);
        let own = match name {
            "collector" => vec![kubeconfig(User::Collector), "--interval=1s".into()],
            "annotator" => vec![kubeconfig(User::Annotator), policy],
            "scheduler" => vec![kubeconfig(User::Scheduler), policy],
            _ => vec![policy],
        };
        let mut all = vec!["--nats-url", &self.nats.url];
        all.extend(own.iter().map(String::as_str).chain(args.iter().copied()));
        let binary = build.program(&format!("plimsoll-{name}"));
        let mut service = Service::spawn_from(&binary, &self.cluster.sandbox, name, &all)?;
        service.ready().await.with_context(|| format!("the {name} of {}", build.name))?;
        Ok(service)
    }

    /// Starts a collector of every stand-in.
    pub(super) async fn collector(&self, build: &Build) -> Result<Service> {
        let port = self.stand_ins.exporter_port.to_string();
        self.start(build, "collector", &["--source=node-exporter", "--exporter-port", &port]).await
    }

    /// What a build's `plimsoll` prints as JSON.
    pub(super) async fn ask(&self, build: &Build, args: &[&str]) -> Result<Value> {
        let mut command = Command::new(build.program("plimsoll"));
        command.args(args).arg("--output=json").env("KUBECONFIG", self.cluster.kubeconfig(User::Admin));
        clear_settings(command.stdin(Stdio::null()));
        Ok(tokio::task::spawn_blocking(move || crate::e2e::output(&mut command)).await??.parse()?)
    }
}
