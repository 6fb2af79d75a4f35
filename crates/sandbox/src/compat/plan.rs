//! Today's scheduler goes on with a plan of preemption that the release's has written on a pod.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::stage::Build;
use crate::objects::{With, hoarder, node, pod};
use crate::preemption::priority_classes;
use crate::{Cluster, Meddle, Proxy, Service, User, until};

pub(super) async fn check(release: &Build, today: &Build) -> Result<()> {
    let cluster = Cluster::start().await?;
    let scheduler = |build: &Build, kubeconfig: &str| {
        let args = ["--kubeconfig", kubeconfig, "--leader-elect=false"];
        Service::spawn_from(&build.program("plimsoll-scheduler"), &cluster.sandbox, "scheduler", &args)
    };
    let ranked = |class: &str, pod: Value| pod.spec(json!({"priorityClassName": class}));
    let (planned, cheaper) = (ranked("medium", hoarder("a", "8")), ranked("low", hoarder("b", "8")));
    cluster.create_all(priority_classes()).await?;
    cluster.create_all([node("a"), planned.clone(), ranked("high", pod("urgent", "8"))]).await?;

    // The release writes its plan, and dies before its eviction gets through.
    let hold = |line: &str| line.contains("/eviction").then(|| Meddle::Hold(CancellationToken::new()));
    let proxy = Proxy::start(&cluster, hold).await?;
    let old = scheduler(release, &proxy.kubeconfig)?;
    proxy.has_received("/eviction").await?;
    drop(old);

    // A scheduler that could not read the plan would choose this victim.
    cluster.create_all([cheaper.clone(), node("b")]).await?;
    let _new = scheduler(today, &cluster.kubeconfig(User::Scheduler))?;
    let is_evicted =
        async |pod| anyhow::Ok(cluster.get(pod).await?["metadata"]["deletionTimestamp"].is_string());
    let has_strayed = until(async || {
        let has_strayed = is_evicted(&cheaper).await?;
        ensure!(has_strayed || is_evicted(&planned).await?, "today's scheduler has evicted nobody");
        Ok(has_strayed)
    });
    ensure!(!has_strayed.await?, "today's scheduler has ignored the release's plimsoll.dev/victims");
    println!("today's build goes on with the release's plan of preemption");
    Ok(())
}
