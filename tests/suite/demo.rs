//! The demo, as users run it.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_sandbox::objects::{With, named};
use plimsoll_sandbox::{Objects, Sandbox, Service, until, until_within};
use serde_json::json;

/// How many processes work in `folder`.
fn processes_in(folder: &Path) -> Result<usize> {
    let folder = folder.display().to_string();
    let folders =
        fs::read_dir("/proc")?.filter_map(|entry| fs::read_link(entry.ok()?.path().join("cwd")).ok());
    Ok(folders.filter(|it| it.display().to_string().starts_with(&folder)).count())
}

#[tokio::test]
async fn it_places_its_workload_and_leaves_nothing_behind_when_killed() -> Result<()> {
    let (tools, mut command) = (plimsoll_tools::environment()?, Command::new("env"));
    // The sandbox clears Plimsoll's variables, and the demo needs this one.
    command.arg(format!("{}={}", tools.0, tools.1.display())).arg(Service::binary("plimsoll-demo")?);
    let mut demo = Sandbox::new()?.spawn(command)?;
    let has_finished = |log: &String| log.contains("Press Ctrl-C") || log.contains("Error:");
    let log = until_within(Duration::from_mins(3), async || {
        Some(demo.log()).filter(has_finished).with_context(|| demo.log())
    })
    .await?;
    let kubeconfig = log
        .lines()
        .find_map(|line| line.trim().strip_prefix("export KUBECONFIG="))
        .with_context(|| log.clone())?;
    let folder = Path::new(kubeconfig).parent().context("no folder")?;
    assert_eq!(processes_in(folder)?, 10);

    // Without a Lease a node turns NotReady within a minute.
    let (cluster, lease) = (Objects::at(kubeconfig).await?, named("coordination.k8s.io/v1", "Lease", "idle"));
    let lease = lease.with(json!({"metadata": {"namespace": "kube-node-lease"}}));
    until(async || cluster.get(&lease).await).await?;

    demo.kill();
    until(async || {
        ensure!(processes_in(folder)? == 0 && !folder.exists(), "something is left in {}", folder.display());
        Ok(())
    })
    .await
}
