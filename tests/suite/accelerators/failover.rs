//! A leader dies or loses its Lease while it allocates and binds, or the API server starts again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::events::v1::Event;
use kube::Api;
use kube::api::ListParams;
use plimsoll_sandbox::devices::{claim, claiming, from_template, request, slice};
use plimsoll_sandbox::objects::{With, named, node, pod};
use plimsoll_sandbox::{Service, User, until};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Site, gang, group, joining, large, member};
use crate::support::{Meddle, Proxy, scheduler_with};

const SHORT_LEASE: [&str; 3] = [
    "--leader-elect-lease-duration=3s",
    "--leader-elect-renew-deadline=2500ms",
    "--leader-elect-retry-period=300ms",
];

/// Has a leader die once it has bound the first two of a gang of four.
async fn bind_half(site: &Site) -> Result<()> {
    site.create_all(gang("job", 4, |_, member| member)).await?;
    let is_late = |line: &str| ["job-2/binding", "job-3/binding"].iter().any(|it| line.contains(it));
    let proxy =
        Proxy::start(site, move |line| is_late(line).then(|| Meddle::Hold(CancellationToken::new()))).await?;
    let mut leader = scheduler_with(site, &proxy.kubeconfig, &[]).await?;
    site.comes_to_run("job", 2).await?;
    leader.process.kill();
    Ok(())
}

#[tokio::test]
async fn a_successor_binds_the_rest_of_a_gang_before_older_pods() -> Result<()> {
    let site = Site::start(4).await?;
    let older = large("a-single").spec(json!({"schedulingGates": [{"name": "example.com/later"}]}));
    site.create(&older).await?;
    bind_half(&site).await?;
    site.patch(&older, json!({"spec": {"schedulingGates": null}})).await?;
    let _successor = site.scheduler("").await?;
    site.comes_to_run("job", 4).await?;
    site.waits_with(&older, "4 Insufficient cpu").await.map(drop)
}

#[tokio::test]
async fn a_gang_whose_rest_no_longer_fits_is_reported_and_evicted_only_on_request() -> Result<()> {
    let site = Site::start(4).await?;
    bind_half(&site).await?;
    site.patch(&group("job", 4), json!({"spec": {"scheduleTimeoutSeconds": 1}})).await?;
    for index in 0..4 {
        site.patch(&node(&format!("n{index}")), json!({"spec": {"unschedulable": true}})).await?;
    }
    let successor = site.scheduler("").await?;
    site.waits_with(&member("job", 2), "partly bound for over 1s: 2 member(s) hold nodes").await?;
    assert_eq!(site.running("job").await?, 2);
    drop(successor);
    for index in 0..2 {
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        site.patch(&member("job", index), json!({"status": status})).await?;
    }
    let _evicting = site.scheduler("gangs: {evictPartial: apply}").await?;
    site.comes_to_run("job", 0).await
}

#[tokio::test]
async fn a_replica_that_leads_again_clears_the_allocation_that_it_had_no_time_to() -> Result<()> {
    let (site, job) = (Site::start(2).await?, claiming(pod("job", "0"), &["job"]));
    site.create_all([slice("n0", 1), claim("job", [request(1)]), job.clone()]).await?;
    let is_binding = |line: &str| line.contains("/binding").then(|| Meddle::Hold(CancellationToken::new()));
    let proxy = Proxy::start(&site, is_binding).await?;
    let mut first = scheduler_with(&site, &proxy.kubeconfig, &[]).await?;
    proxy.has_received("/binding").await?;
    first.process.kill();
    site.patch(&node("n0"), json!({"spec": {"unschedulable": true}})).await?;
    site.create(&slice("n1", 1)).await?;

    let is_release = |line: &str| line.contains("/resourceclaims/job").then_some(Meddle::Refuse(500));
    let proxy = Proxy::start(&site, is_release).await?;
    let args = [&["--kubeconfig", &proxy.kubeconfig][..], &SHORT_LEASE].concat();
    let second = Service::start(&site.sandbox, "scheduler", &args).await?;
    proxy.has_received("/resourceclaims/job").await?;
    let lease = named("coordination.k8s.io/v1", "Lease", "plimsoll");
    site.patch(&lease, json!({"spec": {"holderIdentity": "another"}})).await?;
    second.reports("lease", true, "standing by for another").await?;
    second.reports("lease", true, "leading").await?;
    proxy.set_rule(|_| None);
    assert_eq!(site.node_of(&job).await?, "n1");
    Ok(())
}

async fn leader(replicas: &[Service]) -> Result<usize> {
    until(async || {
        for (index, replica) in replicas.iter().enumerate() {
            if replica
                .status()
                .await?
                .checks
                .iter()
                .any(|it| it.name == "lease" && it.detail.starts_with("leading"))
            {
                return Ok(index);
            }
        }
        anyhow::bail!("none leads")
    })
    .await
}

#[tokio::test]
async fn twenty_killed_leaders_give_no_device_twice_and_leave_no_gang_in_part() -> Result<()> {
    const KILLS: usize = 20;
    const MEMBERS: usize = 6;
    let site = Site::start(KILLS).await?;
    site.create_all((0..KILLS).map(|index| slice(&format!("n{index}"), MEMBERS + 2))).await?;
    let args = [
        "--kubeconfig",
        &site.kubeconfig(User::Scheduler),
        // Slow enough that binding a gang outlasts the pause between two looks at it.
        "--kube-api-qps=12",
        "--kube-api-burst=1",
    ];
    let args = [&args[..], &SHORT_LEASE].concat();
    let mut replicas = [
        Service::start(&site.sandbox, "scheduler", &args).await?,
        Service::start(&site.sandbox, "scheduler", &args).await?,
    ];
    let (with_device, mut cut_short) = (|name: String| from_template(pod(&name, "0"), "one"), 0);
    for round in 0..KILLS {
        let name = format!("job{round:02}");
        site.create_all((0..MEMBERS).map(|index| joining(&name, with_device(format!("{name}-{index}")))))
            .await?;
        site.create_all(
            [group(&name, MEMBERS)]
                .into_iter()
                .chain(["a", "b"].map(|it| with_device(format!("single{round}{it}")))),
        )
        .await?;
        let leader = &mut replicas[leader(&replicas).await?];
        // In turns it dies among the claims, and among the bindings.
        until(async || {
            let has_begun = if round % 2 == 0 {
                site.allocated_devices().await? > round * (MEMBERS + 2)
            } else {
                site.running(&name).await? > 0
            };
            has_begun.then_some(()).context("it has not begun")
        })
        .await?;
        leader.process.kill();
        cut_short += usize::from(site.running(&name).await? < MEMBERS);
        leader.restart().await?;
    }
    site.comes_to_run("", KILLS * (MEMBERS + 2)).await?;
    assert_eq!(site.allocated_devices().await?, KILLS * (MEMBERS + 2));
    ensure!(cut_short >= KILLS / 2, "only {cut_short} leaders died before they had finished");
    Ok(())
}

/// An API server that has just started does this, until it has read its roles.
#[tokio::test]
async fn a_moment_in_which_lists_are_forbidden_does_not_turn_devices_off() -> Result<()> {
    let site = Site::start(1).await?;
    site.create(&slice("n0", 1)).await?;
    let proxy = Proxy::start(&site, |_| None).await?;
    let _scheduler = scheduler_with(&site, &proxy.kubeconfig, &[]).await?;
    let refused = Arc::new(AtomicBool::new(false));
    let (own, web) = (refused.clone(), from_template(pod("web", "1"), "one"));
    proxy.set_rule(move |line| {
        let is_list = line.contains("/deviceclasses?") && !line.contains("watch=true");
        (is_list && !own.swap(true, Ordering::Relaxed)).then_some(Meddle::Refuse(403))
    });
    until(async || {
        proxy.expire_watches();
        refused.load(Ordering::Relaxed).then_some(()).context("it has not listed again")
    })
    .await?;
    site.place(&web).await?;
    let events = Api::<Event>::all(site.client()).list(&ListParams::default()).await?;
    let notes: Vec<_> = events.into_iter().filter_map(|event| event.note).collect();
    assert!(notes.iter().all(|note| !note.contains("cannot read")), "{notes:?}");
    Ok(())
}
