//! What is needed to look into a violation once the sandbox is gone.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::ResourceClaim;

use super::audit::list;
use super::checker::{name, node};
use super::system::{SCHEDULERS, System};
use crate::{Cli, User};

/// Returns a new folder with every process's log and, as far as it can still be read, the state of the cluster.
pub(super) async fn keep(system: &System) -> Result<PathBuf> {
    let folder = tempfile::Builder::new().prefix("plimsoll-logs-").tempdir()?.keep();
    for entry in fs::read_dir(system.cluster.sandbox.folder())?.flatten() {
        if entry.path().extension().is_some_and(|it| it == "log") {
            fs::copy(entry.path(), folder.join(entry.file_name()))?;
        }
    }
    if let Err(error) = keep_state(system, &folder).await {
        eprintln!("The state of the cluster is incomplete: {error:#}");
    }
    Ok(folder)
}

async fn keep_state(system: &System, folder: &Path) -> Result<()> {
    let (pods, claims) = (list::<Pod>(&system.cluster).await?, list::<ResourceClaim>(&system.cluster).await?);
    fs::write(folder.join("pods.json"), serde_json::to_vec_pretty(&pods.0)?)?;
    fs::write(folder.join("claims.json"), serde_json::to_vec_pretty(&claims.0)?)?;
    let leader = &system.replicas[SCHEDULERS[system.leader().await?]].service;
    let cli = Cli::new(&system.cluster.kubeconfig(User::Admin)).with("PLIMSOLL_SCHEDULER_URL", &leader.grpc);
    for pending in pods.0.values().filter(|pod| node(pod).is_none()).map(name) {
        let ran = cli.run(&format!("explain {pending}")).await?;
        fs::write(folder.join(format!("{pending}.txt")), ran.stdout + &ran.stderr)?;
    }
    Ok(())
}
