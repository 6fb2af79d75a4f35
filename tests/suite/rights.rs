//! Preemption with the rights of `system:kube-scheduler`, who may delete pods and may not evict them.

use anyhow::Result;
use plimsoll_sandbox::objects::{With, condition, named, node};
use plimsoll_sandbox::{Cluster, User};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::binding::events;
use crate::preemption::{budget, high, is_terminating, low, ranked, start, until_terminating};
use crate::support::{Meddle, Proxy, on, once, scheduler_with};

async fn terminating(cluster: &Cluster, pods: &[Value]) -> Result<usize> {
    let mut count = 0;
    for pod in pods {
        count += usize::from(is_terminating(cluster, pod).await?);
    }
    Ok(count)
}

/// A budget for the app `db` that no controller keeps.
fn still_budget(allowed: u32) -> Value {
    let status = json!({
        "observedGeneration": 1, "disruptionsAllowed": allowed, "currentHealthy": 1 + allowed, "desiredHealthy": 1,
    });
    named("policy/v1", "PodDisruptionBudget", "db").with(
        json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}, "status": status}),
    )
}

#[tokio::test]
async fn every_victim_that_the_budget_allows_is_marked_and_deleted() -> Result<()> {
    let victims = [low("db-1", "3"), low("db-2", "3"), low("web", "2")];
    let cluster = start(&[&victims[..], &[on("elsewhere", low("db-3", "1"))]].concat()).await?;
    let _budget = budget(&cluster, "db", 1).await?;
    let _scheduler = scheduler_with(&cluster, &cluster.kubeconfig(User::KubeScheduler), &[]).await?;
    cluster.create(&high()).await?;
    for (name, victim) in ["db-1", "db-2", "web"].iter().zip(&victims) {
        until_terminating(&cluster, victim).await?;
        let marked = cluster.get(victim).await?;
        assert_eq!(condition(&marked, "DisruptionTarget")["reason"], "PreemptionByScheduler");
        events(&cluster, name, "Preempted").await?;
    }
    for victim in &victims {
        cluster.delete(victim).await?;
    }
    cluster.node_of(&high()).await.map(drop)
}

#[tokio::test]
async fn a_budget_that_shrinks_between_two_deletions_stops_the_second() -> Result<()> {
    let (victims, release) = ([low("db-1", "4"), low("db-2", "4")], CancellationToken::new());
    let cluster = start(&[&victims[..], &[still_budget(2), high()]].concat()).await?;
    let hold = once("DELETE", Meddle::Hold(release.clone()));
    let proxy = Proxy::start_as(&cluster, User::KubeScheduler, hold).await?;
    let _scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    proxy.has_received("DELETE").await?;
    cluster.patch(&still_budget(0), json!({"status": still_budget(0)["status"]})).await?;
    release.cancel();
    cluster.waits_with(&high(), "PodDisruptionBudget default/db").await?;
    assert_eq!((terminating(&cluster, &victims).await?, proxy.count("DELETE")), (1, 1));
    Ok(())
}

#[tokio::test]
async fn a_budget_whose_controller_is_down_is_spent_only_once() -> Result<()> {
    let victims = [low("db-1", "8"), on("b", low("db-2", "8"))];
    let others = [node("b"), still_budget(1), high(), ranked("second", "8", "high")];
    let cluster = start(&[&victims[..], &others].concat()).await?;
    let scheduler = scheduler_with(&cluster, &cluster.kubeconfig(User::KubeScheduler), &[]).await?;
    // The engine's own ledger has forgotten the first deletion by the time that a second is tried.
    scheduler.metric_reaches("plimsoll_scheduler_evictions_total", &[], |it| it >= 2).await?;
    assert_eq!(terminating(&cluster, &victims).await?, 1);
    Ok(())
}
