//! Claims get devices, and give them back.

use anyhow::{Context, Result, ensure};
use plimsoll_sandbox::devices::{
    API, DRIVER, claim, claiming, class, from_template, items, request, selectors, slice,
};
use plimsoll_sandbox::objects::{With, named, node, pod};
use plimsoll_sandbox::parity::compare_devices;
use plimsoll_sandbox::until;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Site, ranked};
use crate::support::{Meddle, Proxy, ensure_holds, once, scheduler_with};

/// A claim of this name for so many devices, and a pod of the same name that uses it.
fn user(name: &str, count: usize) -> [Value; 2] {
    [
        claim(name, [request(count)]),
        claiming(pod(name, "0"), &[name]).spec(json!({"terminationGracePeriodSeconds": 0})),
    ]
}

fn choosy(name: &str, expression: &str) -> [Value; 2] {
    let request = request(1).with(json!({"exactly": {"selectors": selectors(expression)}}));
    [claim(name, [request]), claiming(pod(name, "0"), &[name])]
}

async fn status(site: &Site, claim: &str) -> Result<Value> {
    Ok(site.get(&named(API, "ResourceClaim", claim)).await?["status"].take())
}

#[tokio::test]
async fn generated_claims_fit_where_they_do_under_kube_scheduler_and_get_valid_devices() -> Result<()> {
    let report = compare_devices(150, 3, |_| {}).await?;
    assert!(report.differences.is_empty(), "{}", report.differences.join("\n"));
    assert!((30..120).contains(&report.fitted), "{report:?}");
    Ok(())
}

#[tokio::test]
async fn more_pods_than_devices_and_a_crash_midway_give_each_device_once() -> Result<()> {
    let site = Site::start(3).await?;
    site.create_all(["n0", "n1", "n2"].map(|node| slice(node, 8))).await?;
    site.create_all((0..32).map(|index| from_template(pod(&format!("job-{index}"), "0"), "one"))).await?;
    let mut binds = 0;
    let proxy = Proxy::start(&site, move |line| {
        binds += usize::from(line.contains("binding"));
        (line.contains("binding") && binds > 10).then(|| Meddle::Hold(CancellationToken::new()))
    })
    .await?;
    let mut first = scheduler_with(&site, &proxy.kubeconfig, &[]).await?;
    site.comes_to_run("job", 10).await?;
    until(async || (site.allocated_devices().await? > 10).then_some(()).context("none is left behind"))
        .await?;
    first.process.kill();

    let second = site.scheduler("").await?;
    site.comes_to_run("job", 24).await?;
    second.metric_reaches("scheduler_pending_pods", &[("queue", "unschedulable")], |it| it == 8).await?;
    assert_eq!(site.allocated_devices().await?, 24);
    Ok(())
}

#[tokio::test]
async fn a_pod_wakes_for_its_claim_its_class_a_slice_and_a_freed_device() -> Result<()> {
    let (site, [claim, first], next) = (Site::start(1).await?, user("first", 1), user("next", 1));
    site.delete(&class()).await?;
    let _scheduler = site.scheduler("").await?;
    let config = json!([{"opaque": {"driver": DRIVER, "parameters": {"mode": "fast"}}}]);
    for (object, message) in [
        (first.clone(), "could not find ResourceClaim"),
        (claim, "request gpus: device class gpu does not exist"),
        (class().spec(json!({"config": config})), "1 cannot allocate all claims"),
    ] {
        site.create(&object).await?;
        assert_eq!(site.waits_with(&first, message).await?["reason"], "Unschedulable");
    }
    site.create(&slice("n0", 1)).await?;
    site.node_of(&first).await?;
    let written = status(&site, "first").await?["allocation"]["devices"]["config"][0].take();
    assert_eq!(written, config[0].clone().with(json!({"source": "FromClass", "requests": ["gpus"]})));

    site.create_all(next.clone()).await?;
    site.waits_with(&next[1], "request gpus of claim next needs 1 device, and too few are free").await?;
    site.patch(&first, json!({"status": {"phase": "Succeeded"}})).await?;
    site.node_of(&next[1]).await.map(drop)
}

#[tokio::test]
async fn neither_of_two_claims_is_allocated_if_only_one_fits() -> Result<()> {
    let (site, both) = (Site::start(1).await?, claiming(pod("both", "0"), &["small", "large"]));
    site.create_all([
        slice("n0", 2),
        claim("small", [request(1)]),
        claim("large", [request(2)]),
        both.clone(),
    ])
    .await?;
    let _scheduler = site.scheduler("").await?;
    site.waits_with(&both, "too few are left beside the pod's other requests").await?;
    assert_eq!(site.allocated_devices().await?, 0);
    Ok(())
}

#[tokio::test]
async fn pods_that_share_a_claim_share_its_node_and_one_allocation() -> Result<()> {
    let site = Site::start(2).await?;
    site.create_all([slice("n0", 2), slice("n1", 2), claim("shared", [request(1)])]).await?;
    let pods = [0, 1, 2, 3].map(|index| claiming(pod(&format!("user-{index}"), "1"), &["shared"]));
    site.create_all(pods.clone()).await?;
    let _scheduler = site.scheduler("").await?;
    for pod in &pods {
        assert_eq!(site.node_of(pod).await?, site.node_of(&pods[0]).await?);
    }
    assert_eq!(
        (site.allocated_devices().await?, items(&status(&site, "shared").await?["reservedFor"]).len()),
        (1, 4)
    );
    Ok(())
}

#[tokio::test]
async fn an_allocation_that_ties_a_pod_to_a_cordoned_node_is_cleared() -> Result<()> {
    let (site, [claim, job]) = (Site::start(2).await?, user("job", 1));
    site.create_all([slice("n0", 1), claim, job.clone()]).await?;
    let proxy = Proxy::start(&site, once("binding", Meddle::Hold(CancellationToken::new()))).await?;
    let mut first = scheduler_with(&site, &proxy.kubeconfig, &[]).await?;
    proxy.has_received("binding").await?;
    first.process.kill();
    site.patch(&node("n0"), json!({"spec": {"unschedulable": true}})).await?;
    site.create(&slice("n1", 1)).await?;
    let _second = site.scheduler("").await?;
    assert_eq!(site.node_of(&job).await?, "n1");
    assert_eq!(status(&site, "job").await?["allocation"]["devices"]["results"][0]["pool"], "n1");
    Ok(())
}

#[tokio::test]
async fn a_refused_bind_withdraws_the_reservation() -> Result<()> {
    let (site, refused, next) = (Site::start(1).await?, user("refused", 1), user("next", 1));
    let proxy =
        Proxy::start(&site, |line| line.contains("refused/binding").then_some(Meddle::Refuse(403))).await?;
    let _scheduler = scheduler_with(&site, &proxy.kubeconfig, &[]).await?;
    site.create_all(refused.into_iter().chain([slice("n0", 1)])).await?;
    proxy.has_received("refused/binding").await?;
    site.create_all(next.clone()).await?;
    site.node_of(&next[1]).await?;
    assert_eq!(site.allocated_devices().await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_hopeless_claim_is_refused_by_counting() -> Result<()> {
    let (site, greedy) = (Site::start(1).await?, user("greedy", 17));
    let requests = (0..17).map(|index| request(1).with(json!({"name": format!("r{index}")})));
    let piecemeal = claiming(pod("piecemeal", "0"), &["piecemeal"]);
    site.create_all(greedy.iter().cloned().chain([
        slice("n0", 16),
        claim("piecemeal", requests),
        piecemeal.clone(),
    ]))
    .await?;
    let _scheduler = site.scheduler("").await?;
    site.waits_with(&greedy[1], "needs 17 devices, and too few are of class gpu").await?;
    // A search that had run into its bound would say that it has timed out.
    site.waits_with(&piecemeal, "1 cannot allocate all claims").await?;
    site.place(&from_template(pod("modest", "0"), "one")).await.map(drop)
}

#[tokio::test]
async fn a_selector_that_errs_or_fails_stops_only_its_own_pod_and_is_named() -> Result<()> {
    let site = Site::start(1).await?;
    let erring = choosy("erring", "device.attributes['gpu.example.com'].colour == 'red'");
    let failing = choosy("failing", "device.attributes['gpu.example.com'].index > 5");
    site.create_all([slice("n0", 2)].into_iter().chain(erring.clone()).chain(failing.clone())).await?;
    let scheduler = site.scheduler("").await?;
    let condition = site.waits_with(&erring[1], "claim default/erring: selector #0").await?;
    ensure!(
        condition["reason"] == "SchedulerError" && condition.to_string().contains("colour"),
        "{condition}"
    );
    site.waits_with(&failing[1], "cannot allocate all claims").await?;
    ensure_holds(&site.cli(&scheduler).text("explain failing").await?, "index > 5")?;
    site.place(&from_template(pod("plain", "0"), "one")).await?;

    let file = json!({"apiVersion": "v1", "kind": "List", "items": user("new", 2)});
    let file = site.sandbox.write("new.json", file.to_string())?;
    ensure_holds(&site.cli(&scheduler).run(&format!("explain -f {file}")).await?.stdout, "needs 2 devices")
}

#[tokio::test]
async fn devices_stay_charged_until_an_unanswered_write_has_landed_or_no_longer_can() -> Result<()> {
    for lands in [true, false] {
        let (site, first, next) = (Site::start(1).await?, user("first", 1), user("next", 1));
        site.create_all([slice("n0", 1), first[0].clone(), next[0].clone()]).await?;
        let late = CancellationToken::new();
        let lingers = Meddle::Linger(late.clone());
        let proxy =
            Proxy::start(&site, move |line| line.contains("claims/first/status").then(|| lingers.clone()))
                .await?;
        let _scheduler = scheduler_with(&site, &proxy.kubeconfig, &[]).await?;
        site.create(&first[1]).await?;
        proxy.has_received("claims/first/status").await?;
        site.delete(&first[1]).await?;
        site.create(&next[1]).await?;
        site.waits_with(&next[1], "too few are free").await?;
        assert_eq!(site.allocated_devices().await?, 0);
        if lands {
            // The controller then clears it.
            late.cancel();
        } else {
            // The write was meant for the version before this one.
            site.patch(&first[0], json!({"metadata": {"labels": {"changed": "yes"}}})).await?;
        }
        site.node_of(&next[1]).await?;
        assert_eq!(site.allocated_devices().await?, 1);
    }
    Ok(())
}

#[tokio::test]
async fn a_device_is_free_again_if_its_claim_is_seen_cleared_before_its_pod_is_seen_gone() -> Result<()> {
    let (site, [claim, first], next) = (Site::start(1).await?, user("first", 1), user("next", 1));
    site.create_all([slice("n0", 1), claim, ranked("high", first.clone())]).await?;
    site.create_all(next.clone()).await?;
    let caught_up = CancellationToken::new();
    let lags = Meddle::Hold(caught_up.clone());
    let is_watch_of_pods = |line: &str| line.contains("/pods?") && line.contains("watch=true");
    let proxy = Proxy::start(&site, move |line| is_watch_of_pods(line).then(|| lags.clone())).await?;
    let _scheduler = scheduler_with(&site, &proxy.kubeconfig, &[]).await?;
    site.node_of(&first).await?;
    site.waits_with(&next[1], "too few are free").await?;
    site.delete(&first).await?;
    until(async || site.allocated_devices().await?.eq(&0).then_some(()).context("it is still allocated"))
        .await?;
    caught_up.cancel();
    site.node_of(&next[1]).await.map(drop)
}

#[tokio::test]
async fn a_higher_priority_evicts_the_holder_of_a_device_but_nobody_for_a_claim_that_would_still_fail()
-> Result<()> {
    let (site, [claim, holder]) = (Site::start(1).await?, user("holder", 1));
    let _scheduler = site.scheduler("").await?;
    site.create_all([slice("n0", 1), claim]).await?;
    site.place(&ranked("low", holder.clone())).await?;
    site.place(&ranked("low", pod("bystander", "1"))).await?;
    let ([large, hopeless], [small, urgent]) = (user("hopeless", 2), user("urgent", 1));
    site.create_all([large, small, ranked("high", hopeless.clone())]).await?;
    site.waits_with(&hopeless, "cannot allocate all claims").await?;
    assert_eq!(site.running("holder").await?, 1);
    site.place(&ranked("high", urgent)).await?;
    assert_eq!(
        (site.running("holder").await?, site.running("bystander").await?, site.allocated_devices().await?),
        (0, 1, 1)
    );
    Ok(())
}

#[tokio::test]
async fn a_device_in_two_claims_is_reported() -> Result<()> {
    let site = Site::start(1).await?;
    let scheduler = site.scheduler("").await?;
    let result = json!({"request": "gpus", "driver": DRIVER, "pool": "n0", "device": "gpu-0"});
    let status = json!({"status": {"allocation": {"devices": {"results": [result]}}}});
    site.create_all(["one", "other"].map(|name| claim(name, [request(1)]).with(status.clone()))).await?;
    scheduler.reports("devices", false, "gpu.example.com/n0/gpu-0").await.map(drop)
}
