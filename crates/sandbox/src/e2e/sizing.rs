//! Sees a real kubelet change the cgroup of a container that runs, once Plimsoll has sized it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::images::tag;
use crate::objects::{With, controller, named, pod};
use crate::{Cli, Cluster, User, until, until_within};

/// The webhook must be within the API server's reach. `cgroups` lists those of the kubelet's pods.
pub(super) async fn check(cluster: &Cluster, cgroups: impl Fn() -> Vec<PathBuf>) -> Result<()> {
    let container = json!({
        "name": "main", "image": tag("pause"), "imagePullPolicy": "Never",
        "resources": {"requests": {"cpu": "500m", "memory": "32Mi"}},
    });
    let idle = pod("idle", "0").spec(json!({"hostNetwork": true, "containers": [container]}));
    cluster.create(&controller("Deployment", &idle)).await?;
    // By how much it is lowered depends on what the pod `web` lacks.
    let look = async |is_sized: bool| {
        let pods = cluster.pods().await?;
        let pod = json!(pods.iter().find(|pod| pod.name_any().starts_with("idle-")));
        let status = &pod["status"]["containerStatuses"][0];
        let cpu = status["resources"]["requests"]["cpu"].as_str().context("no request is in force")?;
        ensure!((cpu != "500m") == is_sized && status["ready"] == true, "{status}");
        let id =
            status["containerID"].as_str().and_then(|id| id.rsplit('/').next()).context("no container")?;
        let own = cgroups().into_iter().filter(|cgroup| cgroup.ends_with(id));
        // The first is that of version 1.
        let mut files =
            own.flat_map(|cgroup| ["cpu.shares", "cpu.weight"].map(|name| (name, cgroup.join(name))));
        let read = files
            .find_map(|(name, path)| Some(format!("{name} {}", std::fs::read_to_string(path).ok()?.trim())));
        anyhow::Ok((
            [cpu.into(), read.context("it has no cgroup")?],
            [&status["containerID"], &status["restartCount"]].map(Value::clone),
        ))
    };
    let (declared, container) = until(async || look(false).await).await?;

    let label = json!({"metadata": {"labels": {"plimsoll.dev/sizing": "cpu"}}});
    cluster.patch(&named("v1", "Namespace", "default"), label).await?;
    let (sized, same) = until_within(Duration::from_mins(3), async || look(true).await).await?;
    ensure!(
        sized[1] != declared[1] && same == container && same[1] == 0,
        "{declared:?} and {container:?}, and then {sized:?} and {same:?}"
    );
    println!(
        "An idle container has gone from {} to {}, without a restart.",
        declared.join(" and "),
        sized.join(" and ")
    );

    Cli::new(&cluster.kubeconfig(User::Admin)).text("release --yes").await?;
    ensure!(until(async || look(false).await).await? == (declared, container), "it is not as it was");
    println!("`plimsoll release` has given it back the same.");
    Ok(())
}
