//! What the scheduler writes, and what it does when a write goes wrong.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::events::v1::Event;
use kube::Api;
use kube::api::ListParams;
use plimsoll_protos::v1;
use plimsoll_protos::v1::decision_service_client::DecisionServiceClient;
use plimsoll_sandbox::objects::{With, condition, hoarder, named, node, pod};
use plimsoll_sandbox::preemption::priority_classes;
use plimsoll_sandbox::{Cluster, Nats, Service, User, until};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::support::assert_fails;
use crate::support::{
    Meddle, Proxy, Suite, has_nodes, lone_scheduler, on, once, publish, scheduler_with, steady,
};

/// The notes of the Events about a pod that have this reason, once there is one.
pub(crate) async fn events(cluster: &Cluster, pod: &str, reason: &str) -> Result<Vec<String>> {
    until(async || {
        let all = Api::<Event>::default_namespaced(cluster.client()).list(&ListParams::default()).await?;
        let is_wanted = |it: &Event| {
            it.reason.as_deref() == Some(reason)
                && it.regarding.iter().any(|it| it.name.as_deref() == Some(pod))
        };
        let notes: Vec<_> = all.into_iter().filter(is_wanted).filter_map(|event| event.note).collect();
        ensure!(!notes.is_empty(), "{pod} has no {reason} Event");
        Ok(notes)
    })
    .await
}

async fn is_scheduled(cluster: &Cluster, pod: &Value) -> Result<bool> {
    Ok(condition(&cluster.get(pod).await?, "PodScheduled")["status"] == "True")
}

#[tokio::test]
async fn each_decision_leaves_a_condition_an_event_and_a_record_that_outlives_the_scheduler() -> Result<()> {
    let cluster = Cluster::start().await?;
    let nats = Nats::start(&cluster.sandbox).await?;
    let mut scheduler = lone_scheduler(&cluster, &["--nats-url", &nats.url]).await?;
    let (web, theirs) = (pod("web.v1", "1"), pod("theirs", "1").spec(json!({"schedulerName": "other"})));
    cluster.create_all([theirs.clone(), web.clone()]).await?;
    cluster.waits_with(&web, "no nodes available to schedule pods").await?;
    assert_eq!(
        events(&cluster, "web.v1", "FailedScheduling").await?,
        ["no nodes available to schedule pods"]
    );

    cluster.create(&node("a")).await?;
    cluster.node_of(&web).await?;
    assert_eq!(events(&cluster, "web.v1", "Scheduled").await?, ["Successfully assigned default/web.v1 to a"]);
    let mut client = DecisionServiceClient::new(scheduler.channel().await?);
    let listed = client.list_decisions(v1::ListDecisionsRequest::default()).await?.into_inner().decisions;
    let [decision] = &listed[..] else { anyhow::bail!("{listed:?}") };
    assert_eq!((decision.outcome(), decision.node.as_str(), decision.attempt), (v1::Outcome::Bound, "a", 2));
    assert_eq!(
        cluster.get(&web).await?["metadata"]["annotations"]["plimsoll.dev/trace-id"],
        decision.trace_id
    );
    assert!(cluster.get(&theirs).await?["status"]["conditions"].is_null());

    assert!(scheduler.process.stop().await?.success());
    scheduler.restart().await?;
    assert_eq!(&until(async || scheduler.decision("web.v1").await).await?, decision);
    Ok(())
}

#[tokio::test]
async fn estimates_return_to_zero_after_a_refused_bind_and_a_pod_that_moves() -> Result<()> {
    let suite = Suite::start("").await?;
    let (cluster, bus) = (&suite.cluster, suite.nats.bus().await?);
    cluster.create_all([node("a"), node("b")]).await?;
    publish(&bus, [steady("a", 0.1, 1, 0), steady("b", 0.3, 1, 0)].concat()).await?;
    let proxy =
        Proxy::start(cluster, |line| line.contains("refused/binding").then_some(Meddle::Refuse(403))).await?;
    let scheduler =
        scheduler_with(cluster, &proxy.kubeconfig, &["--aggregator-url", &suite.aggregator.grpc]).await?;
    has_nodes(&scheduler, "live", 2).await?;
    let arriving = async |cores| {
        scheduler.metric_reaches("plimsoll_scheduler_arriving_cpu_cores", &[], |it| it == cores).await
    };

    let web = pod("web", "4");
    assert_eq!(cluster.place(&web).await?, "a");
    arriving(4).await?;
    cluster.delete(&web).await?;
    cluster.create(&on("b", pod("web", "2"))).await?;
    arriving(2).await?;
    cluster.delete(&web).await?;
    arriving(0).await?;

    let refused = pod("refused", "8");
    cluster.create(&refused).await?;
    assert_eq!(cluster.waits_with(&refused, "the proxy says no").await?["reason"], "SchedulerError");
    assert_eq!(scheduler.decision("refused").await?.outcome(), v1::Outcome::BindFailed);
    assert_eq!(cluster.place(&pod("next", "8")).await?, "a");
    arriving(8).await.map(drop)
}

#[tokio::test]
async fn a_victim_that_is_seen_gone_is_on_record_although_its_eviction_has_no_answer() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (victim, urgent) = (hoarder("a", "5"), pod("urgent", "5").spec(json!({"priorityClassName": "high"})));
    cluster.create_all(priority_classes().into_iter().chain([node("a"), victim.clone(), urgent])).await?;
    let proxy =
        Proxy::start(&cluster, |line| line.contains("/eviction").then_some(Meddle::LoseAnswer)).await?;
    let scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    proxy.has_received("/eviction").await?;
    cluster.delete(&victim).await?;
    let placed = until(async || {
        Some(scheduler.decision("urgent").await?).filter(|it| it.node == "a").context("it is not on record")
    });
    assert_eq!(placed.await?.evicted.iter().map(|it| &it.pod).collect::<Vec<_>>(), ["hoarder-a"]);
    Ok(())
}

#[tokio::test]
async fn a_bind_that_times_out_but_has_succeeded_keeps_its_room() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (first, second, watch) = (pod("a-first", "5"), pod("b-second", "5"), CancellationToken::new());
    cluster.create_all([node("a"), first.clone(), second.clone()]).await?;
    let held = watch.clone();
    let proxy = Proxy::start(&cluster, move |line| match line {
        _ if line.contains("/pods?") && line.contains("watch=true") => Some(Meddle::Hold(held.clone())),
        _ => line.contains("/binding").then_some(Meddle::LoseAnswer),
    })
    .await?;
    let scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    proxy.has_answered("a-first/status", 409).await?;
    // A new node makes it think again, and is too small to be the answer.
    cluster.create(&node("b").with(json!({"status": {"allocatable": {"cpu": "1"}}}))).await?;
    cluster.waits_with(&second, "Insufficient cpu").await?;

    watch.cancel();
    events(&cluster, "a-first", "Scheduled").await?;
    assert!(is_scheduled(&cluster, &first).await? && proxy.count("/binding") == 1);
    assert_eq!(scheduler.decision("b-second").await?.attempt, 1);
    Ok(())
}

#[tokio::test]
async fn a_bind_that_times_out_cannot_land_after_its_room_is_given_away() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (first, second, late) = (pod("a-first", "5"), pod("b-second", "5"), CancellationToken::new());
    cluster.create_all([node("a"), first.clone(), second.clone()]).await?;
    let proxy = Proxy::start(&cluster, once("/binding", Meddle::Linger(late.clone()))).await?;
    let _scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    cluster.node_of(&second).await?;
    late.cancel();
    proxy.has_answered("a-first/binding", 409).await?;
    cluster.waits_with(&first, "Insufficient cpu").await.map(drop)
}

#[tokio::test]
async fn a_failure_patch_that_arrives_after_a_bind_leaves_the_pod_scheduled() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (web, late) = (pod("web", "1"), CancellationToken::new());
    let proxy = Proxy::start(&cluster, once("web/status", Meddle::Linger(late.clone()))).await?;
    let _scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    cluster.create(&web).await?;
    proxy.has_received("web/status").await?;
    cluster.create(&node("a")).await?;
    cluster.node_of(&web).await?;
    late.cancel();
    proxy.has_answered("web/status", 409).await?;
    assert!(is_scheduled(&cluster, &web).await?);
    Ok(())
}

#[tokio::test]
async fn someone_elses_write_to_the_pod_costs_a_second_bind_and_no_error() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (web, release) = (pod("web", "1"), CancellationToken::new());
    cluster.create_all([node("a"), web.clone()]).await?;
    let proxy = Proxy::start(&cluster, once("/binding", Meddle::Hold(release.clone()))).await?;
    let scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    proxy.has_received("/binding").await?;
    cluster.patch(&web, json!({"metadata": {"annotations": {"seen": "yes"}}})).await?;
    release.cancel();
    cluster.node_of(&web).await?;
    assert_eq!(
        (until(async || scheduler.decision("web").await).await?.attempt, proxy.count("/binding")),
        (1, 2)
    );
    Ok(())
}

#[tokio::test]
async fn higher_priority_is_bound_first_and_a_slow_bind_holds_up_no_other() -> Result<()> {
    let cluster = Cluster::start().await?;
    let class = named("scheduling.k8s.io/v1", "PriorityClass", "high")
        .with(json!({"value": 10, "preemptionPolicy": "Never"}));
    let (low, high) = (pod("a-low", "5"), pod("b-high", "5").spec(json!({"priorityClassName": "high"})));
    cluster.create_all([node("a"), class, low.clone(), high.clone()]).await?;
    let release = CancellationToken::new();
    let proxy = Proxy::start(&cluster, once("b-high/binding", Meddle::Hold(release.clone()))).await?;
    let _scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    cluster.waits_with(&low, "Insufficient cpu").await?;
    cluster.place(&pod("small", "1")).await?;
    assert!(!is_scheduled(&cluster, &high).await?);
    release.cancel();
    cluster.node_of(&high).await.map(drop)
}

#[tokio::test]
async fn a_standby_takes_over_from_a_leader_that_is_killed() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.create(&node("a")).await?;
    let args = ["--kubeconfig", &cluster.kubeconfig(User::Scheduler)];
    let mut leader = Service::start(&cluster.sandbox, "scheduler", &args).await?;
    leader.reports("lease", true, "leading").await?;
    let standby = Service::start(&cluster.sandbox, "scheduler", &args).await?;
    cluster.place(&pod("first", "5")).await?;
    assert_fails(standby.decision("first").await, "no decision is known for default/first");

    leader.process.kill();
    cluster.create(&pod("second", "5")).await?;
    cluster.waits_with(&pod("second", "5"), "Insufficient cpu").await?;
    let lease = cluster.get(&named("coordination.k8s.io/v1", "Lease", "plimsoll")).await?;
    assert_eq!(
        lease["spec"]["holderIdentity"].as_str().context("no holder")?,
        standby.status().await?.identity
    );
    Ok(())
}

#[tokio::test]
async fn a_429_pauses_every_write_and_the_bind_is_then_sent_again() -> Result<()> {
    let cluster = Cluster::start().await?;
    let times = std::sync::Arc::new(parking_lot::Mutex::new(Vec::new()));
    let noted = times.clone();
    let proxy = Proxy::start(&cluster, move |line| {
        let mut times =
            Some(noted.lock()).filter(|_| !line.starts_with("GET") && !line.contains("accessreviews"))?;
        times.push(std::time::Instant::now());
        (times.len() == 1).then_some(Meddle::Refuse(429))
    })
    .await?;
    let scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    cluster.create(&node("a")).await?;
    has_nodes(&scheduler, "none", 1).await?;
    cluster.place(&pod("web", "1")).await?;
    let pause = times.lock().windows(2).next().map(|times| times[1] - times[0]);
    assert!(pause >= Some(std::time::Duration::from_secs(1)), "{pause:?}");
    assert_eq!((proxy.count("/binding"), proxy.count("/status")), (2, 0));
    Ok(())
}

#[tokio::test]
async fn binds_in_flight_have_a_limit_and_events_give_way_to_them() -> Result<()> {
    let (cluster, release) = (Cluster::start().await?, CancellationToken::new());
    cluster
        .create_all((0..200).map(|index| pod(&format!("web-{index}"), "0")).chain([node("a"), node("b")]))
        .await?;
    let (held, mut passed) = (release.clone(), 0..100);
    let rule = move |line: &str| {
        (line.contains("/binding") && passed.next().is_none()).then(|| Meddle::Hold(held.clone()))
    };
    let (proxy, started) = (Proxy::start(&cluster, rule).await?, std::time::Instant::now());
    let scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    scheduler
        .metric_reaches("scheduler_pending_pods", &[("queue", "active")], |pods| pods == 200 - 100 - 64)
        .await?;
    // They trickle at eight a second. The rest of the allowance is for a dip in the backlog.
    let (events, allowed) = (proxy.count("/events"), 24 + 8 * started.elapsed().as_secs() as usize);
    assert!(proxy.count("/binding") <= 164 && events <= allowed, "{events} Events");
    release.cancel();
    scheduler
        .metric_reaches("plimsoll_scheduler_events_total", &[("result", "written")], |all| all == 200)
        .await
        .map(drop)
}

#[tokio::test]
async fn the_event_of_a_pod_that_goes_on_failing_is_kept_up_even_once_it_has_expired() -> Result<()> {
    let cluster = Cluster::start().await?;
    let filler = on("a", pod("filler", "8"));
    cluster.create_all([node("a"), filler, pod("kept", "1"), pod("expired", "1")]).await?;
    let _scheduler = lone_scheduler(&cluster, &[]).await?;
    let api = Api::<Event>::default_namespaced(cluster.client());
    let of = |pod| ListParams::default().fields(&format!("regarding.name={pod}"));
    for pod in ["kept", "expired"] {
        events(&cluster, pod, "FailedScheduling").await?;
    }
    api.delete_collection(&kube::api::DeleteParams::default(), &of("expired")).await?;
    for name in ["kept", "expired"] {
        cluster.patch(&pod(name, "1"), json!({"metadata": {"labels": {"nudge": "1"}}})).await?;
        until(async || {
            let counts: Vec<_> =
                api.list(&of(name)).await?.into_iter().map(|it| it.series.map(|it| it.count)).collect();
            ensure!(counts == [Some(2)], "{name} has {counts:?}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}
