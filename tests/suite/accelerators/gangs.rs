//! A gang is placed whole or not at all. A node has room for one large pod.

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use plimsoll_engine::model::HOSTNAME;
use plimsoll_sandbox::objects::{With, named, node, pod, term};
use serde_json::{Value, json};

use super::{Site, gang, group, joining, large, member};
use crate::support::{ensure_holds, on};

fn as_it_is(_: usize, member: Value) -> Value {
    member
}

#[tokio::test]
async fn a_gang_that_lacks_a_node_holds_none_and_runs_once_there_is_one() -> Result<()> {
    let site = Site::start(2).await?;
    let scheduler = site.scheduler("").await?;
    site.create_all(gang("job", 3, as_it_is)).await?;
    for member in (0..3).map(|index| member("job", index)) {
        let condition = site
            .waits_with(
                &member,
                "Gang default/job needs room for 3 member(s): 2 fit, and then job-2 does not",
            )
            .await?;
        assert_eq!(condition["reason"], "Unschedulable");
        assert!(site.get(&member).await?["status"]["nominatedNodeName"].is_null());
    }
    ensure_holds(&site.cli(&scheduler).text("explain job-0").await?, "job-2")?;
    site.place(&large("single")).await?;
    site.delete(&large("single")).await?;
    assert_eq!(site.running("job").await?, 0);
    site.create(&node("third")).await?;
    site.comes_to_run("job", 3).await
}

#[tokio::test]
async fn members_wait_for_their_group_and_for_one_that_is_gated() -> Result<()> {
    let (site, first) = (Site::start(2).await?, member("job", 0));
    let _scheduler = site.scheduler("").await?;
    site.create_all([
        first.clone(),
        member("job", 1).spec(json!({"schedulingGates": [{"name": "example.com/quota"}]})),
    ])
    .await?;
    assert_eq!(site.waits_with(&first, "is waiting for its PodGroup").await?["reason"], "WaitingForGang");
    site.create(&group("job", 2)).await?;
    assert_eq!(site.waits_with(&first, "is waiting for members").await?["reason"], "WaitingForGang");
    site.patch(&member("job", 1), json!({"spec": {"schedulingGates": null}})).await?;
    site.comes_to_run("job", 2).await
}

#[tokio::test]
async fn of_two_interleaved_gangs_one_runs_whole_and_the_other_follows() -> Result<()> {
    let site = Site::start(4).await?;
    let _scheduler = site.scheduler("").await?;
    site.create_all(gang("a", 4, as_it_is).into_iter().zip(gang("b", 4, as_it_is)).flat_map(<[_; 2]>::from))
        .await?;
    site.comes_to_run("a", 4).await?;
    for index in 0..3 {
        site.delete(&member("a", index)).await?;
    }
    site.waits_with(&member("b", 0), "3 fit").await?;
    assert_eq!(site.running("b").await?, 0);
    site.delete(&member("a", 3)).await?;
    site.comes_to_run("b", 4).await
}

#[tokio::test]
async fn members_that_repel_each_other_see_each_other() -> Result<()> {
    let site = Site::start(2).await?;
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term("job", HOSTNAME)]}}});
    site.create_all(gang("job", 3, |index, _| {
        joining("job", pod(&format!("job-{index}"), "10m")).spec(apart.clone())
    }))
    .await?;
    let _scheduler = site.scheduler("").await?;
    ensure_holds(&site.waits_with(&member("job", 0), "2 fit").await?.to_string(), "anti-affinity")?;
    assert_eq!(site.running("job").await?, 0);
    Ok(())
}

#[tokio::test]
async fn members_beyond_the_minimum_are_placed_as_far_as_they_fit() -> Result<()> {
    let site = Site::start(4).await?;
    site.create_all((0..5).map(|index| member("job", index)).chain([group("job", 3)])).await?;
    let _scheduler = site.scheduler("").await?;
    site.comes_to_run("job", 4).await
}

#[tokio::test]
async fn a_replacement_is_placed_alone_after_a_failure_or_a_success() -> Result<()> {
    let site = Site::start(3).await?;
    site.create_all(gang("job", 3, as_it_is)).await?;
    let mut scheduler = site.scheduler("").await?;
    site.comes_to_run("job", 3).await?;
    site.patch(&member("job", 0), json!({"status": {"phase": "Failed"}})).await?;
    site.place(&member("job", 3)).await?;
    site.patch(&member("job", 1), json!({"status": {"phase": "Succeeded"}})).await?;
    site.patch(&member("job", 2), json!({"status": {"phase": "Failed"}})).await?;
    scheduler.restart().await?;
    site.place(&member("job", 4)).await.map(drop)
}

#[tokio::test]
async fn small_pods_that_keep_coming_do_not_starve_a_gang() -> Result<()> {
    let (site, small) = (Site::start(2).await?, |index: usize| pod(&format!("small-{index}"), "4"));
    site.create_all([on("n0", small(0)), on("n1", small(1))]).await?;
    let _scheduler = site.scheduler("gangs: {reserveAfter: 1s}").await?;
    site.create_all(gang("job", 2, as_it_is)).await?;
    site.waits_with(&member("job", 0), "2 node(s) are held for it").await?;
    for index in 0..2 {
        site.create(&small(index + 2)).await?;
        site.waits_with(&small(index + 2), "held for gang default/job").await?;
        site.delete(&small(index)).await?;
    }
    site.comes_to_run("job", 2).await?;
    assert_eq!(site.running("small").await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_gang_that_can_never_fit_holds_nothing() -> Result<()> {
    let site = Site::start(2).await?;
    site.create(&on("n0", large("first"))).await?;
    let _scheduler = site.scheduler("gangs: {reserveAfter: 0s}").await?;
    site.create_all(gang("job", 3, as_it_is)).await?;
    let condition = site.waits_with(&member("job", 0), "1 fit").await?;
    ensure!(!condition.to_string().contains("held"), "{condition}");
    site.place(&large("single")).await?;
    // One that could fit is given its nodes at once.
    site.patch(&group("job", 3), json!({"spec": {"minMember": 2}})).await?;
    site.waits_with(&member("job", 0), "are held for it").await.map(drop)
}

#[tokio::test]
async fn a_launcher_leaves_its_favourite_node_to_the_worker_that_needs_it() -> Result<()> {
    let site = Site::start(2).await?;
    let favourite = json!([{"weight": 100, "preference": {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["n0"]}]}}]);
    let specs = [
        json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": favourite}}}),
        json!({"nodeSelector": {HOSTNAME: "n0"}}),
    ];
    site.create_all(gang("job", 2, |index, member| member.spec(specs[index].clone()))).await?;
    let _scheduler = site.scheduler("").await?;
    assert_eq!(
        [site.node_of(&member("job", 0)).await?, site.node_of(&member("job", 1)).await?],
        ["n1", "n0"]
    );
    Ok(())
}

#[tokio::test]
async fn groups_of_one_name_are_not_mixed_up_across_namespaces_or_lives() -> Result<()> {
    let (site, elsewhere) =
        (Site::start(3).await?, |object: Value| object.with(json!({"metadata": {"namespace": "other"}})));
    let _scheduler = site.scheduler("").await?;
    let theirs = elsewhere(member("job", 7));
    site.create_all([
        named("v1", "Namespace", "other"),
        elsewhere(group("job", 2)),
        theirs.clone(),
        group("job", 2),
        member("job", 0),
    ])
    .await?;
    site.waits_with(&member("job", 0), "gang default/job is waiting for members: it needs 2").await?;
    site.waits_with(&theirs, "gang other/job is waiting for members").await?;
    site.delete(&group("job", 2)).await?;
    site.waits_with(&member("job", 0), "does not exist").await?;
    site.create_all([group("job", 3), member("job", 1)]).await?;
    site.waits_with(&member("job", 0), "it needs 3").await?;
    site.patch(&group("job", 3), json!({"spec": {"minMember": 2}})).await?;
    site.comes_to_run("job", 2).await?;
    site.waits_with(&theirs, "gang other/job is waiting for members").await.map(drop)
}

#[tokio::test]
async fn members_that_name_different_schedulers_wait_and_say_so() -> Result<()> {
    let (site, names) = (Site::start(2).await?, ["plimsoll", "other"]);
    site.create_all(gang("job", 2, |index, member| member.spec(json!({"schedulerName": names[index]}))))
        .await?;
    let _scheduler = site.scheduler("").await?;
    site.waits_with(&member("job", 0), "name different schedulers: other and plimsoll").await.map(drop)
}

#[tokio::test]
async fn a_gang_of_a_thousand_that_does_not_fit_is_not_tried_again_for_each_other_pod() -> Result<()> {
    let site = Site::start(20).await?;
    let creations =
        stream::iter(gang("job", 1000, as_it_is)).map(async |object| site.create(&object).await.map(drop));
    creations.buffer_unordered(16).try_collect::<()>().await?;
    let scheduler = site.scheduler("").await?;
    let attempts = ("scheduler_schedule_attempts_total", [("result", "unschedulable")]);
    scheduler.metric_reaches(attempts.0, &attempts.1, |it| it >= 1000).await?;
    for index in 0..10 {
        site.place(&pod(&format!("web-{index}"), "100m")).await?;
    }
    ensure!(scheduler.metric(attempts.0, &attempts.1).await? < 3000.0, "the gang is tried again and again");
    site.waits_with(&member("job", 0), "needs room for 1000 member(s): 20 fit").await.map(drop)
}
