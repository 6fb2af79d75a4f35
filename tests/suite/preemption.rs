//! Preemption, on the real API server.

use std::time::Duration;

use anyhow::{Context, Result};
use plimsoll_sandbox::objects::{With, condition, named, node, pod};
use plimsoll_sandbox::preemption::{Contender, priority_classes, run};
use plimsoll_sandbox::{Cluster, Process, StandIns, until};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::binding::events;
use crate::support::{HOLD, Meddle, Proxy, Suite, lone_scheduler, on, once, publish, scheduler_with, steady};

#[tokio::test]
async fn every_scenario_comes_right() -> Result<()> {
    let outcomes = run(Contender::Plimsoll, Duration::from_mins(1)).await?;
    let wrong: Vec<_> = outcomes.iter().filter(|(_, outcome)| !outcome.is_right).collect();
    assert!(wrong.is_empty() && outcomes.len() == 17, "{wrong:#?}");
    Ok(())
}

pub(crate) fn ranked(name: &str, cpu: &str, class: &str) -> Value {
    pod(name, cpu).spec(json!({"priorityClassName": class}))
}

pub(crate) fn high() -> Value {
    ranked("high", "8", "high")
}

/// A pod of low priority on node `a`, which stays terminating until the test removes it.
pub(crate) fn low(name: &str, cpu: &str) -> Value {
    let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    on("a", ranked(name, cpu, "low"))
        .with(json!({"spec": {"terminationGracePeriodSeconds": 600}, "status": running}))
}

pub(crate) async fn start(pods: &[Value]) -> Result<Cluster> {
    let cluster = Cluster::start().await?;
    cluster.create_all(priority_classes().into_iter().chain([node("a")]).chain(pods.iter().cloned())).await?;
    Ok(cluster)
}

/// Has the real controller keep a budget for the pods of `app`.
pub(crate) async fn budget(cluster: &Cluster, app: &str, min_available: u32) -> Result<(Value, Process)> {
    let controller = cluster.controller_manager(&["--controllers=disruption"])?;
    let spec = json!({"minAvailable": min_available, "selector": {"matchLabels": {"app": app}}});
    let budget = cluster.create(&named("policy/v1", "PodDisruptionBudget", app).spec(spec)).await?;
    until(async || {
        (cluster.get(&budget).await?["status"]["observedGeneration"] == 1).then_some(()).context("no status")
    })
    .await?;
    Ok((budget, controller))
}

pub(crate) async fn is_terminating(cluster: &Cluster, pod: &Value) -> Result<bool> {
    Ok(cluster.get(pod).await?["metadata"]["deletionTimestamp"].is_string())
}

pub(crate) async fn until_terminating(cluster: &Cluster, pod: &Value) -> Result<()> {
    until(async || is_terminating(cluster, pod).await?.then_some(()).context("it is not terminating")).await
}

#[tokio::test]
async fn the_plan_is_written_first_holds_its_room_meanwhile_and_leaves_the_usual_marks() -> Result<()> {
    let (victim, small, release) = (low("victim", "6"), pod("small", "1"), CancellationToken::new());
    let cluster = start(&[victim.clone(), high()]).await?;
    let proxy = Proxy::start(&cluster, once("high/status", Meddle::Hold(release.clone()))).await?;
    let scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    proxy.has_received("high/status").await?;
    cluster.create(&small).await?;
    cluster.waits_with(&small, "Insufficient cpu").await?;
    assert_eq!(proxy.count("/eviction"), 0);
    assert_eq!(scheduler.decision("high").await?.victims[0].pod, "victim");

    release.cancel();
    let notes = events(&cluster, "victim", "Preempted").await?;
    let (nominee, evicted) = (cluster.get(&high()).await?, cluster.get(&victim).await?);
    let uid = |pod: &Value| pod["metadata"]["uid"].as_str().unwrap_or_default().to_owned();
    assert_eq!(notes, [format!("Preempted by pod {} on node a", uid(&nominee))]);
    assert_eq!(condition(&evicted, "DisruptionTarget")["reason"], "PreemptionByScheduler");
    assert_eq!(
        (&nominee["status"]["nominatedNodeName"], &condition(&nominee, "PodScheduled")["reason"]),
        (&json!("a"), &json!("Unschedulable"))
    );
    assert_eq!(nominee["metadata"]["annotations"]["plimsoll.dev/victims"], format!("v1 {}", uid(&evicted)));

    cluster.delete(&victim).await?;
    cluster.node_of(&high()).await?;
    assert_eq!(proxy.count("high/status"), 1);
    scheduler.metric_reaches("scheduler_preemption_victims_sum", &[], |it| it == 1).await.map(drop)
}

#[tokio::test]
async fn slow_evictions_and_a_restart_cost_one_request_for_each_victim() -> Result<()> {
    let (victims, release) = ([low("first", "4"), low("second", "4")], CancellationToken::new());
    let cluster = start(&victims).await?;
    let proxy = Proxy::start(&cluster, once("/eviction", Meddle::Hold(release.clone()))).await?;
    let mut scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    cluster.create(&high()).await?;
    proxy.has_received("/eviction").await?;
    for attempts in 2..5 {
        cluster.patch(&node("a"), json!({"metadata": {"labels": {"nudge": attempts.to_string()}}})).await?;
        scheduler.metric_reaches("scheduler_schedule_attempts_total", &[], |it| it >= attempts).await?;
    }
    assert_eq!(scheduler.metric("scheduler_preemption_victims_count", &[]).await? as i64, 1);

    // One victim goes, and the next leader finds a cheaper plan on a new node.
    scheduler.process.kill();
    let cheaper = on("b", pod("cheaper", "8"));
    cluster.create_all([node("b"), cheaper.clone()]).await?;
    let first = victims.iter().find(|it| {
        proxy.count(&format!("{}/eviction", it["metadata"]["name"].as_str().unwrap_or_default())) > 0
    });
    release.cancel();
    cluster.delete(first.context("no victim")?).await?;
    scheduler.restart().await?;
    until(async || (proxy.count("/eviction") == 2).then_some(()).context("the plan is not resumed")).await?;
    assert_eq!([proxy.count("first/eviction"), proxy.count("second/eviction")], [1, 1]);
    Ok(())
}

#[tokio::test]
async fn a_refusal_stops_the_other_evictions_and_leads_to_a_new_plan() -> Result<()> {
    let dearer = on("b", ranked("dearer", "8", "medium"));
    let cluster = start(&[low("first", "4"), low("second", "4"), node("b"), dearer]).await?;
    let (_kubelet, proxy) =
        (StandIns::start(&cluster)?, Proxy::start(&cluster, once("/eviction", Meddle::Refuse(429))).await?);
    let _scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    assert_eq!(cluster.place(&high()).await?, "b");
    assert_eq!((proxy.count("/eviction"), proxy.count("dearer/eviction")), (2, 1));
    Ok(())
}

#[tokio::test]
async fn a_blocked_preemptor_names_the_budget_shows_in_a_metric_and_goes_on_when_it_allows() -> Result<()> {
    let db = low("db", "8");
    let cluster = start(std::slice::from_ref(&db)).await?;
    let ((budget, _controller), scheduler) =
        (budget(&cluster, "db", 1).await?, lone_scheduler(&cluster, &[]).await?);
    cluster.create(&high()).await?;
    cluster.waits_with(&high(), "PodDisruptionBudget default/db").await?;
    assert!(cluster.get(&high()).await?["status"]["nominatedNodeName"].is_null());
    scheduler.metric_reaches("plimsoll_scheduler_preemptors_blocked_by_budget", &[], |it| it == 1).await?;
    assert!(!is_terminating(&cluster, &db).await?);
    cluster.patch(&budget, json!({"spec": {"minAvailable": 0}})).await?;
    until_terminating(&cluster, &db).await
}

#[tokio::test]
async fn a_system_critical_pod_breaks_a_budget_as_the_last_resort_and_says_so() -> Result<()> {
    let db = low("db", "8");
    let cluster = start(std::slice::from_ref(&db)).await?;
    let _running = (budget(&cluster, "db", 1).await?, lone_scheduler(&cluster, &[]).await?);
    cluster.create(&ranked("dns", "1", "system-cluster-critical")).await?;
    assert!(
        events(&cluster, "db", "Preempted").await?[0].contains("breaking PodDisruptionBudget default/db")
    );
    assert!(is_terminating(&cluster, &db).await?);
    Ok(())
}

#[tokio::test]
async fn room_that_keeps_being_refilled_makes_it_back_off_and_say_so() -> Result<()> {
    let cluster = start(&[low("filler-0", "8")]).await?;
    let _scheduler = lone_scheduler(&cluster, &[]).await?;
    cluster.create(&high()).await?;
    for round in 0..3 {
        let victim = low(&format!("filler-{round}"), "8");
        events(&cluster, &format!("filler-{round}"), "Preempted").await?;
        // The other scheduler wins the race for the room each time.
        cluster.create(&low(&format!("filler-{}", round + 1), "8")).await?;
        cluster.delete(&victim).await?;
    }
    cluster.waits_with(&high(), "preemption: backing off").await?;
    assert!(cluster.get(&high()).await?["status"]["nominatedNodeName"].is_null());
    assert!(!is_terminating(&cluster, &low("filler-3", "8")).await?);
    Ok(())
}

#[tokio::test]
async fn a_full_node_that_is_also_hot_is_preempted_on_and_used() -> Result<()> {
    let suite = Suite::on(start(&[on("a", pod("victim", "8"))]).await?, HOLD).await?;
    publish(&suite.nats.bus().await?, steady("a", 0.95, 1, 0)).await?;
    let scheduler = suite.scheduler(1).await?;
    suite.cluster.place(&high()).await?;
    until(async || {
        scheduler.decision("high").await?.relaxed.contains("room was made").then_some(()).context("not said")
    })
    .await
}

#[tokio::test]
async fn a_pod_that_takes_a_victims_name_during_a_watch_gap_is_not_evicted() -> Result<()> {
    let (old, gap) = ([low("db", "4"), low("plain", "4")], CancellationToken::new());
    let cluster = start(&[&old[..], &[high()]].concat()).await?;
    let (budget, _controller) = budget(&cluster, "db", 0).await?;
    let plan = CancellationToken::new();
    let proxy =
        Proxy::start(&cluster, once("GET /api/v1/namespaces/default/pods/db", Meddle::Hold(plan.clone())))
            .await?;
    let scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    proxy.has_received("GET /api/v1/namespaces/default/pods/db").await?;

    proxy.stall_watches(gap.clone());
    let new = old.clone().map(|pod| pod.spec(json!({"priorityClassName": "high"})));
    for (old, new) in old.iter().zip(&new) {
        cluster.delete(old).await?;
        cluster.create(new).await?;
    }
    plan.cancel();
    scheduler
        .metric_reaches("plimsoll_scheduler_evictions_total", &[("result", "gone")], |it| it == 2)
        .await?;
    gap.cancel();
    cluster.waits_with(&high(), "No preemption victims found").await?;
    assert!(!is_terminating(&cluster, &new[0]).await? && !is_terminating(&cluster, &new[1]).await?);
    assert!(
        proxy.count("db/eviction") == 0 && cluster.get(&budget).await?["status"]["disruptedPods"].is_null()
    );
    Ok(())
}

#[tokio::test]
async fn priority_is_what_admission_gave_the_pod_whatever_becomes_of_its_class() -> Result<()> {
    let usual = named("scheduling.k8s.io/v1", "PriorityClass", "usual")
        .with(json!({"value": 50, "globalDefault": true}));
    let (victim, plain) = (low("victim", "8"), pod("plain", "8"));
    let cluster = start(&[victim.clone(), usual.clone()]).await?;
    assert_eq!(cluster.create(&plain).await?["spec"]["priority"], 50);
    cluster.delete(&usual).await?;
    cluster.delete(&priority_classes()[0]).await?;
    cluster.create(&priority_classes()[0].clone().with(json!({"value": 9999}))).await?;
    let _scheduler = lone_scheduler(&cluster, &[]).await?;
    until_terminating(&cluster, &victim).await
}

#[tokio::test]
async fn another_schedulers_nomination_is_honoured_until_it_is_withdrawn() -> Result<()> {
    let theirs =
        high().with(json!({"spec": {"schedulerName": "other"}, "status": {"nominatedNodeName": "a"}}));
    let (cluster, web) = (start(std::slice::from_ref(&theirs)).await?, pod("web", "1"));
    let _scheduler = lone_scheduler(&cluster, &[]).await?;
    cluster.create(&web).await?;
    cluster.waits_with(&web, "Insufficient cpu").await?;
    cluster.patch(&theirs, json!({"status": {"nominatedNodeName": null}})).await?;
    cluster.node_of(&web).await.map(drop)
}

#[tokio::test]
async fn a_nomination_without_a_condition_holds_its_room() -> Result<()> {
    let nominee = pod("z-nominee", "8").with(json!({"status": {"nominatedNodeName": "a"}}));
    let cluster = start(&[pod("a-equal", "8"), nominee.clone()]).await?;
    let _scheduler = lone_scheduler(&cluster, &[]).await?;
    cluster.waits_with(&pod("a-equal", "8"), "Insufficient cpu").await?;
    cluster.node_of(&nominee).await.map(drop)
}
