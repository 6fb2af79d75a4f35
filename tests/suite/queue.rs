//! Gates, wake-ups, what is not supported, and kube-scheduler's metrics.

use anyhow::Result;
use plimsoll_sandbox::objects::{With, condition, node, pod};
use plimsoll_sandbox::{Cluster, until};
use serde_json::json;

use crate::support::{HOLD, Suite, lone_scheduler, on, publish, steady};

#[tokio::test]
async fn a_gated_pod_is_left_alone_and_its_hold_counts_from_the_ungating() -> Result<()> {
    let suite = Suite::start(HOLD).await?;
    let (cluster, gated) =
        (&suite.cluster, pod("gated", "1").spec(json!({"schedulingGates": [{"name": "example.com/wait"}]})));
    cluster.create_all([node("a"), gated.clone()]).await?;
    let created = cluster.get(&gated).await?;
    publish(&suite.nats.bus().await?, steady("a", 0.9, 1, 0)).await?;
    let scheduler = suite.scheduler(1).await?;
    scheduler.metric_reaches("scheduler_pending_pods", &[("queue", "gated")], |it| it == 1).await?;
    assert_eq!(cluster.get(&gated).await?, created);

    let ungated_at = plimsoll_runtime::now().to_string();
    cluster.patch(&gated, json!({"spec": {"schedulingGates": null}})).await?;
    let held = cluster.waits_with(&gated, "over a load limit").await?;
    assert!(held["lastProbeTime"].as_str() >= Some(&ungated_at), "{held}");
    assert_eq!(held["lastTransitionTime"], condition(&created, "PodScheduled")["lastTransitionTime"]);
    scheduler.metric_reaches("scheduler_pending_pods", &[("queue", "gated")], |it| it == 0).await.map(drop)
}

#[tokio::test]
async fn only_a_change_that_helps_retries_a_pod_and_the_usual_metrics_say_so() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (big, tiny, web) = (on("a", pod("big", "7")), on("a", pod("tiny", "10m")), pod("web", "2"));
    cluster.create_all([node("a"), big.clone(), tiny.clone(), web.clone()]).await?;
    let scheduler = lone_scheduler(&cluster, &[]).await?;
    cluster.waits_with(&web, "Insufficient cpu").await?;
    let labels = [("plugin", "NodeResourcesFit"), ("profile", "plimsoll")];
    scheduler.metric_reaches("scheduler_unschedulable_pods", &labels, |it| it == 1).await?;

    cluster.patch(&node("a"), json!({"metadata": {"labels": {"colour": "red"}}})).await?;
    cluster.delete(&tiny).await?;
    cluster.place(&pod("other", "10m")).await?;
    cluster.patch(&big, json!({"status": {"phase": "Succeeded"}})).await?;
    cluster.node_of(&web).await?;
    for (name, labels, value) in [
        ("schedule_attempts_total", &[("result", "scheduled"), ("profile", "plimsoll")][..], 2),
        ("schedule_attempts_total", &[("result", "unschedulable")], 1),
        ("scheduling_attempt_duration_seconds_bucket", &[("result", "scheduled"), ("le", "+Inf")], 2),
        ("scheduling_algorithm_duration_seconds_count", &[], 3),
        ("pod_scheduling_attempts_sum", &[], 3),
        ("pod_scheduling_sli_duration_seconds_count", &[("attempts", "2")], 1),
        (
            "framework_extension_point_duration_seconds_count",
            &[("extension_point", "Bind"), ("status", "Success")],
            2,
        ),
        ("queue_incoming_pods_total", &[("event", "AssignedPodDelete")], 1),
        ("pending_pods", &[], 0),
    ] {
        scheduler.metric_reaches(&format!("scheduler_{name}"), labels, |it| it == value).await?;
    }
    assert_eq!(until(async || scheduler.decision("web").await).await?.attempt, 2);
    Ok(())
}
