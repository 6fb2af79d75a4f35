//! A service that cannot see or write says so, and makes way for one that can.

use anyhow::{Context, Result, ensure};
use plimsoll_sandbox::objects::{With, controller, node, pod};
use plimsoll_sandbox::{Cli, Cluster, Service, User, until};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::support::{Meddle, Proxy, Suite, ensure_holds, lone_scheduler, on, once, revoke, scheduler_with};

fn is_list_of(resource: &str, line: &str) -> bool {
    line.contains(&format!("/{resource}?")) && !line.contains("watch=true")
}

fn is_watch_of(resource: &str, line: &str) -> bool {
    line.contains(&format!("/{resource}?")) && line.contains("watch=true")
}

/// Ends the watches, and refuses each new one of `resource`.
fn blind(proxy: &Proxy, resource: &'static str, status: u16) {
    proxy.set_rule(move |line| is_watch_of(resource, line).then_some(Meddle::Refuse(status)));
    proxy.expire_watches();
}

async fn is_unready(service: &Service) -> Result<()> {
    until(async || service.get("/readyz").await.err().map(drop).context("it is ready")).await
}

/// A leader behind a proxy, and a standby that is not.
async fn two_schedulers(cluster: &Cluster) -> Result<(Proxy, Service, Service)> {
    let proxy = Proxy::start(cluster, |_| None).await?;
    let leader = Service::start(&cluster.sandbox, "scheduler", &["--kubeconfig", &proxy.kubeconfig]).await?;
    leader.reports("lease", true, "leading").await?;
    cluster.create(&node("a")).await?;
    cluster.place(&pod("first", "1")).await?;
    let args = ["--kubeconfig", &cluster.kubeconfig(User::Scheduler)];
    Ok((proxy, leader, Service::start(&cluster.sandbox, "scheduler", &args).await?))
}

#[tokio::test]
async fn a_leader_whose_watch_of_pods_is_refused_resigns_and_recovers() -> Result<()> {
    for status in [503, 403] {
        let cluster = Cluster::start().await?;
        let (proxy, mut leader, standby) = two_schedulers(&cluster).await?;
        blind(&proxy, "pods", status);
        is_unready(&leader).await?;
        let cli = Cli::new(&cluster.kubeconfig(User::Admin)).with("PLIMSOLL_SCHEDULER_URL", &leader.grpc);
        leader.reports("pods", false, "the proxy says no").await?;
        ensure_holds(&cli.run("doctor").await?.stdout, "check pods: cannot watch")?;
        standby.reports("lease", true, "leading").await?;
        cluster.place(&pod("second", "1")).await?;
        proxy.set_rule(|_| None);
        leader.ready().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_watch_that_ends_early_is_broken_only_if_it_has_delivered_nothing() -> Result<()> {
    let cluster = Cluster::start().await?;
    let proxy = Proxy::start(&cluster, |line| is_watch_of("pods", line).then_some(Meddle::EndEarly)).await?;
    let leader = Service::start(&cluster.sandbox, "scheduler", &["--kubeconfig", &proxy.kubeconfig]).await?;
    cluster.create(&node("a")).await?;
    cluster.place(&pod("first", "100m")).await?;
    let lists = || proxy.count("/pods?") - proxy.count("/pods?&watch=true");
    let (lists_before, requests_before) = (lists(), proxy.count("/pods?"));
    for name in ["second", "third", "fourth"] {
        cluster.place(&pod(name, "100m")).await?;
    }
    ensure!(proxy.count("/pods?") >= requests_before + 3, "the watch was not opened again");
    ensure!(lists() == lists_before, "the pods were listed again");

    proxy.set_rule(|line| is_watch_of("pods", line).then_some(Meddle::CutShort));
    cluster.create(&pod("fifth", "100m")).await?;
    cluster.create(&pod("sixth", "100m")).await?;
    leader.reports("pods", false, "it ends as soon as it opens").await?;
    Ok(())
}

#[tokio::test]
async fn a_leader_that_steps_down_keeps_the_lease_until_its_binds_have_ended() -> Result<()> {
    let (cluster, never) = (Cluster::start().await?, CancellationToken::new());
    let (proxy, leader, standby) = two_schedulers(&cluster).await?;
    proxy.set_rule(move |line| {
        let hold = line.contains("/binding").then(|| Meddle::Hold(never.clone()));
        hold.or(is_watch_of("nodes", line).then_some(Meddle::Refuse(503)))
    });
    cluster.create(&pod("second", "1")).await?;
    proxy.has_received("/second/binding").await?;
    proxy.expire_watches();
    standby.reports("lease", true, "leading").await?;
    let labels = [("extension_point", "Bind"), ("status", "Error")];
    let ended = leader.metric("scheduler_framework_extension_point_duration_seconds_count", &labels).await?;
    assert!(ended > 0.0);
    Ok(())
}

#[tokio::test]
async fn a_bind_of_the_last_leader_cannot_land_once_the_next_has_begun_to_place() -> Result<()> {
    let (cluster, late, next_may_bind) =
        (Cluster::start().await?, CancellationToken::new(), CancellationToken::new());
    let (lingers, waits) = (Meddle::Linger(late.clone()), Meddle::Hold(next_may_bind.clone()));
    cluster.create_all([node("a"), pod("web", "1")]).await?;
    // It must not void the bind itself.
    let last = Proxy::start(&cluster, move |line| {
        let refusal = line.contains("web/status").then_some(Meddle::Refuse(500));
        refusal.or_else(|| line.contains("web/binding").then(|| lingers.clone()))
    })
    .await?;
    let mut fails_once = once("web/status", Meddle::Refuse(500));
    let next = Proxy::start(&cluster, move |line| {
        fails_once(line).or_else(|| line.contains("web/binding").then(|| waits.clone()))
    })
    .await?;
    let start = async |proxy: &Proxy| {
        Service::start(&cluster.sandbox, "scheduler", &["--kubeconfig", &proxy.kubeconfig]).await
    };
    let leader = start(&last).await?;
    last.has_received("web/binding").await?;
    assert_eq!(cluster.get(&pod("web", "1")).await?["metadata"]["annotations"], json!(null));
    let _standby = start(&next).await?;
    leader.process.terminate()?;
    next.has_received("web/binding").await?;
    late.cancel();
    last.has_answered("web/binding", 409).await?;
    next_may_bind.cancel();
    cluster.node_of(&pod("web", "1")).await.map(drop)
}

#[tokio::test]
async fn a_leader_whose_writes_to_pods_all_fail_makes_way() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (proxy, leader, _standby) = two_schedulers(&cluster).await?;
    proxy.set_rule(|line| {
        (line.contains("/pods/") && !line.starts_with("GET")).then_some(Meddle::Refuse(503))
    });
    cluster.create(&pod("second", "1")).await?;
    leader.reports("writes", false, "the proxy says no").await?;
    cluster.node_of(&pod("second", "1")).await.map(drop)
}

#[tokio::test]
async fn an_annotator_and_a_collector_whose_watch_of_nodes_is_refused_say_so() -> Result<()> {
    let suite = Suite::start("").await?;
    let proxy = Proxy::start_as(&suite.cluster, User::Admin, |_| None).await?;
    let args = ["--nats-url", &suite.nats.url, "--kubeconfig", &proxy.kubeconfig];
    let mut leader = Service::start(&suite.cluster.sandbox, "annotator", &args).await?;
    leader.reports("lease", true, "leading").await?;
    let args = [&args[..], &["--source=node-exporter"]].concat();
    let (mut collector, standby) =
        (Service::start(&suite.cluster.sandbox, "collector", &args).await?, suite.annotator().await?);
    blind(&proxy, "nodes", 503);
    is_unready(&collector).await?;
    is_unready(&leader).await?;
    standby.reports("lease", true, "leading").await?;
    proxy.set_rule(|_| None);
    collector.ready().await?;
    leader.ready().await
}

#[tokio::test]
async fn one_404_on_the_list_of_pods_does_not_pass_for_an_empty_cluster() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.create_all([node("a"), on("a", pod("running", "8")), pod("web", "8")]).await?;
    let (mut pods, mut capacities) =
        (once("/pods?", Meddle::Refuse(404)), once("/csistoragecapacities?", Meddle::Refuse(404)));
    let proxy = Proxy::start(&cluster, move |line| pods(line).or_else(|| capacities(line))).await?;
    let scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    let checks = scheduler.status().await?.checks;
    let mut refused =
        checks.iter().filter(|check| ["pods", "csistoragecapacities"].contains(&check.name.as_str()));
    assert!(refused.all(|check| check.detail == "listed"), "{checks:?}");
    cluster.waits_with(&pod("web", "8"), "Insufficient cpu").await.map(drop)
}

#[tokio::test]
async fn nothing_is_decided_in_the_middle_of_a_list() -> Result<()> {
    let (cluster, rest) = (Cluster::start().await?, CancellationToken::new());
    // These fill the first page, after the pending pod and before the one that fills the node.
    let padding = (0..200).map(|index| on("gone", pod(&format!("m-{index}"), "0")));
    cluster.create_all(padding.chain([node("a")])).await?;
    let proxy = Proxy::start(&cluster, |_| None).await?;
    let scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    proxy.has_received("/pods?&watch=true").await?;
    let (gap, held) = (CancellationToken::new(), rest.clone());
    proxy.stall_watches(gap.clone());
    cluster.create_all([on("a", pod("z-filler", "8")), pod("a-web", "8")]).await?;
    proxy.set_rule(move |line| line.contains("continue=").then(|| Meddle::Hold(held.clone())));
    proxy.expire_watches();
    until(async || {
        let queued = scheduler.metric("scheduler_pending_pods", &[("queue", "active")]).await?;
        (queued > 0.0 || proxy.count("/binding") > 0).then_some(()).context("the first page has not come")
    })
    .await?;
    assert_eq!(proxy.count("/binding"), 0);
    gap.cancel();
    rest.cancel();
    cluster.waits_with(&pod("a-web", "8"), "Insufficient cpu").await.map(drop)
}

#[tokio::test]
async fn a_replica_that_gets_the_lease_before_its_aggregator_answers_still_lists_first() -> Result<()> {
    let (cluster, silent) = (Cluster::start().await?, tokio::net::TcpListener::bind("127.0.0.1:0").await?);
    cluster.create_all([node("a"), pod("web", "1")]).await?;
    let (proxy, url) = (Proxy::start(&cluster, |_| None).await?, format!("http://{}", silent.local_addr()?));
    let lists = std::sync::Arc::new(parking_lot::Mutex::new(Vec::new()));
    let noted = lists.clone();
    proxy.set_rule(move |line| {
        let step = if is_list_of("pods", line) {
            "list"
        } else {
            ["/leases", "/binding"].into_iter().find(|it| line.starts_with("POST") && line.contains(it))?
        };
        noted.lock().push(step);
        None
    });
    let _scheduler = Service::start(
        &cluster.sandbox,
        "scheduler",
        &["--kubeconfig", &proxy.kubeconfig, "--aggregator-url", &url],
    )
    .await?;
    cluster.node_of(&pod("web", "1")).await?;
    assert_eq!(*lists.lock(), ["list", "/leases", "list", "/binding"]);
    Ok(())
}

#[tokio::test]
async fn a_pause_that_is_asked_of_events_or_of_statuses_holds_up_no_bind() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.create_all([node("a"), pod("huge", "99")]).await?;
    let rule =
        |line: &str| (line.contains("/events") || line.contains("/status")).then_some(Meddle::Throttle(32));
    let proxy = Proxy::start(&cluster, rule).await?;
    let scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    scheduler.metric_reaches("plimsoll_scheduler_events_total", &[("result", "failed")], |it| it > 0).await?;
    for name in ["one", "two", "three"] {
        cluster.place(&pod(name, "1")).await?;
    }
    // So the first pause is not over yet.
    assert_eq!([proxy.count("/events"), proxy.count("/status")], [1, 1]);
    Ok(())
}

#[tokio::test]
async fn a_workload_whose_binds_hang_cannot_hold_every_slot() -> Result<()> {
    let (cluster, never) = (Cluster::start_with_controllers().await?, CancellationToken::new());
    let rule = move |line: &str| {
        (line.contains("/stuck-") && line.contains("/binding")).then(|| Meddle::Hold(never.clone()))
    };
    let proxy = Proxy::start(&cluster, rule).await?;
    let scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    let stuck = controller("Deployment", &pod("stuck", "0")).spec(json!({"replicas": 200}));
    cluster.create_all(["a", "b", "c"].map(node).into_iter().chain([stuck])).await?;
    until(async || {
        ensure!(cluster.pods().await?.len() == 200 && proxy.count("/binding") >= 64, "not yet");
        Ok(())
    })
    .await?;
    cluster.place(&pod("web", "1")).await?;
    // It did not have to wait until the others had had their turns.
    scheduler.metric_reaches("scheduler_pending_pods", &[("queue", "active")], |pods| pods > 0).await?;
    let binds = proxy.count("/binding");
    assert!(binds < 200, "{binds} binds");
    Ok(())
}

#[tokio::test]
async fn the_check_of_permissions_misses_no_right_that_the_role_gives() -> Result<()> {
    let cluster = Cluster::start().await?;
    let chart = plimsoll_sandbox::chart::parse(&plimsoll_sandbox::chart::render(&json!({}))?)?;
    let role =
        chart.iter().find(|it| it["kind"] == "ClusterRole" && it["metadata"]["name"] == "plimsoll-scheduler");
    let role = role.context("no role")?;
    revoke(&cluster, "get", "pods").await?;
    revoke(&cluster, "delete", "pods").await?;
    let scheduler = lone_scheduler(&cluster, &[]).await?;
    scheduler.reports("permissions", false, "it may not: delete pods; get pods").await?;

    cluster.patch(role, json!({"rules": []})).await?;
    let length = |list: &serde_json::Value| list.as_array().map_or(0, Vec::len);
    let rules = role["rules"].as_array().context("no rules")?;
    // Of the rights for devices it checks the six that every claim needs. PodGroups have checks of their own.
    let rules = rules
        .iter()
        .filter(|rule| rule["apiGroups"][0] != "resource.k8s.io" && rule["resources"][0] != "podgroups");
    let rights: usize = rules.map(|rule| length(&rule["verbs"]) * length(&rule["resources"])).sum();
    scheduler.reports("permissions", false, &format!("and {} more", rights + 6 - 20)).await.map(drop)
}
