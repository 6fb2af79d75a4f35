//! The chart's Secrets.

use std::process::Command;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use crate::objects::named;
use crate::{Cluster, Service, User};

/// Runs the credentials Job's command with the Job's rights, and returns what it says.
pub async fn run_job(cluster: &Cluster, args: &[&str]) -> Result<String> {
    let mut command = Command::new(Service::binary("plimsoll-credentials")?);
    command.args(["--kubeconfig", &cluster.kubeconfig(User::Credentials)]).args(args);
    let mut job = cluster.sandbox.spawn(command)?;
    ensure!(job.ended().await?.success(), "{}", job.log());
    Ok(job.log())
}

/// One of them, by the end of its name.
pub fn secret(name: &str) -> Value {
    named("v1", "Secret", &format!("plimsoll-{name}"))
}

/// Writes a certificate's Secret into a folder, as the kubelet would, and returns the folder.
pub async fn mount(cluster: &Cluster, holder: &str) -> Result<String> {
    let secret: Secret = serde_json::from_value(cluster.get(&secret(&format!("{holder}-tls"))).await?)?;
    let folder = cluster.sandbox.folder().join(holder);
    std::fs::create_dir_all(&folder)?;
    for (name, content) in secret.data.into_iter().flatten() {
        cluster.sandbox.write(&format!("{holder}/{name}"), content.0)?;
    }
    Ok(folder.display().to_string())
}
