//! Preemption by gangs, and of them.

use anyhow::Result;
use plimsoll_sandbox::objects::{With, named};
use plimsoll_sandbox::until;
use serde_json::{Value, json};

use super::{Site, gang, large, member, ranked};
use crate::support::on;

fn running(node: usize, class: &str, pod: Value) -> Value {
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    on(&format!("n{node}"), ranked(class, pod)).with(json!({"status": status}))
}

#[tokio::test]
async fn nobody_is_evicted_for_a_gang_until_all_of_it_would_fit() -> Result<()> {
    let site = Site::start(3).await?;
    site.create_all([
        running(0, "low", large("low-0")),
        running(1, "low", large("low-1")),
        running(2, "high", large("peer")),
    ])
    .await?;
    site.create_all(gang("job", 3, |_, member| ranked("high", member))).await?;
    let _scheduler = site.scheduler("").await?;
    site.waits_with(&member("job", 0), "Preemption would make room for only 2").await?;
    assert_eq!(site.running("low").await?, 2);
    site.delete(&large("peer")).await?;
    site.comes_to_run("job", 3).await?;
    assert_eq!(site.running("low").await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_single_pod_goes_before_a_gang_and_a_gang_goes_whole() -> Result<()> {
    let site = Site::start(3).await?;
    site.create_all(gang("job", 2, |index, member| running(index, "low", member))).await?;
    site.create(&running(2, "low", large("single"))).await?;
    let _scheduler = site.scheduler("").await?;
    assert_eq!(site.place(&ranked("high", large("first"))).await?, "n2");
    assert_eq!(site.running("job").await?, 2);
    site.place(&ranked("high", large("second"))).await?;
    site.comes_to_run("job", 0).await
}

#[tokio::test]
async fn a_budget_that_protects_one_member_protects_its_gang() -> Result<()> {
    let (site, urgent) = (Site::start(2).await?, ranked("high", large("urgent")));
    let budget = named("policy/v1", "PodDisruptionBudget", "head")
        .spec(json!({"minAvailable": 1, "selector": {"matchLabels": {"index": "0"}}}));
    site.create_all(gang("job", 2, |index, member| {
        running(index, "low", member).labels(json!({"index": index.to_string()}))
    }))
    .await?;
    site.create(&budget).await?;
    until(async || {
        anyhow::ensure!(site.get(&budget).await?["status"]["currentHealthy"] == 1, "it has no status");
        Ok(())
    })
    .await?;
    let _scheduler = site.scheduler("").await?;
    site.create(&urgent).await?;
    site.waits_with(&urgent, "preemption").await?;
    assert_eq!(site.running("job").await?, 2);
    site.delete(&budget).await?;
    site.node_of(&urgent).await?;
    site.comes_to_run("job", 0).await
}
