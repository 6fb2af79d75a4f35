//! Sizing, from containers' readings to the requests of new and of running pods, and back again.

mod failures;
mod guards;
mod nodes;
mod scene;

use anyhow::Result;
use k8s_openapi::api::apps::v1::ReplicaSet;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use plimsoll_sandbox::objects::{With, pod};
use plimsoll_sandbox::{Objects, User, until};
use serde_json::json;

use self::scene::{APPLY, RIPE, Scene, app, plain, within};
use crate::support::{assert_fails, ensure_holds, snapshot};

#[tokio::test]
async fn each_container_is_sized_only_when_asked_its_template_stays_and_release_undoes_it() -> Result<()> {
    let (scene, scheduler) = Scene::sizing().await?;
    let (cluster, cli) = (&scene.suite.cluster, scene.suite.cli(&scheduler));
    scene.namespace("shop", Some("cpu-memory")).await?;
    scene.namespace("other", None).await?;
    let requesting = |cpu, memory| json!({"requests": {"cpu": cpu, "memory": memory}});
    let web = app(
        "shop",
        "web",
        2,
        &[("main", requesting("500m", "4Gi")), ("sidecar", requesting("400m", "128Mi"))],
    );
    let unlabelled = plain("other", "web", "2", "4Gi");
    scene.run(&web, RIPE, &[("main", 600.0, 1000.0), ("sidecar", 6.0, 110.0)]).await?;
    scene.run(&unlabelled, RIPE, &[("main", 60.0, 100.0)]).await?;
    let declared = "500m 4Gi, 400m 128Mi";

    until(async || ensure_holds(&cli.text("waste -A").await?.matches("3 readings").count().to_string(), "3"))
        .await?;
    snapshot("waste_sized", &(cli.text("waste -A").await? + &cli.text("waste -n shop --patch").await?));
    scheduler.reports("sizing", true, "off").await?;
    assert_eq!(scene.replace(&web).await?, declared);

    scene.set_policy("sizing: {mode: dryRun}")?;
    scene
        .has_event("WouldResize", "web", "cpu of main from 500m to 1000m, as it typically uses 600m")
        .await?;
    assert_eq!(scene.replace(&web).await?, declared);
    scene.requests(&web, declared).await?;

    // The busy application is raised, and its idle sidecar is halved, in the pods that run.
    let uids =
        async || anyhow::Ok(scene.running(&web).await?.iter().map(ResourceExt::uid).collect::<Vec<_>>());
    let before = uids().await?;
    scene.set_policy(APPLY)?;
    let sized = "1 2Gi, 200m 128Mi";
    scene.requests(&web, sized).await?;
    scene.has_event("Resized", "web", "memory of main from 4096Mi to 2048Mi, as it peaks at 1000Mi").await?;
    scheduler
        .metric_reaches("plimsoll_scheduler_sized_cpu_cores", &[("direction", "raised")], |it| it == 1)
        .await?;
    assert_eq!(uids().await?, before);
    // What an autoscaler evicts comes back as small.
    assert_eq!(scene.replace(&web).await?, sized);
    assert_eq!(scene.replace(&unlabelled).await?, "2 4Gi");

    // Nothing that Git holds has drifted, and no rollout has begun.
    let stored = cluster.get(&web).await?;
    let sets =
        Api::<ReplicaSet>::namespaced(cluster.client(), "shop").list(&ListParams::default()).await?.items;
    let generations: Vec<_> = sets.iter().map(|set| set.metadata.generation).collect();
    assert_eq!((&stored["metadata"]["generation"], generations), (&json!(1), vec![Some(1)]));

    // Its rights are for a dry run and an annotation alone.
    let (own, running) =
        (Objects::at(&cluster.kubeconfig(User::Scheduler)).await?, scene.running(&web).await?);
    assert_fails(own.create(&within("shop", pod("intruder", "1"))).await, "only in a dry run");
    assert_fails(
        own.patch(&json!(running[0]), json!({}).labels(json!({"app": "other"}))).await,
        "nor the labels",
    );

    let released = cli.run("release --yes").await?;
    ensure_holds(&released.stdout, "memory of main from 2048Mi to 4096Mi")?;
    ensure_holds(&released.stderr, "1 namespace unlabelled, 0 pods recreated, 2 pods restored")?;
    scene.requests(&web, declared).await?;
    assert!(scene.pods(&web).await?.iter().all(|pod| !pod.annotations().contains_key("plimsoll.dev/sizes")));
    assert_eq!(scene.replace(&web).await?, declared);
    Ok(())
}

#[tokio::test]
async fn a_patch_from_waste_applies_and_leaves_out_a_container_that_was_injected() -> Result<()> {
    let (scene, scheduler) = Scene::sizing().await?;
    let (cluster, cli) = (&scene.suite.cluster, scene.suite.cli(&scheduler));
    scene.namespace("shop", None).await?;
    let requests = json!({"requests": {"cpu": "2", "memory": "1Gi"}});
    let web = app("shop", "web", 1, &[("main", requests.clone()), ("sidecar", requests)]);
    scene.run(&web, &[30, 0], &[("main", 300.0, 100.0), ("sidecar", 30.0, 100.0)]).await?;
    // While it is paused, its pods have a container that its template lacks.
    cluster
        .patch(&web, json!({"spec": {"paused": true, "template": {"spec": {"initContainers": null}}}}))
        .await?;

    let printed = until(async || {
        let ran = cli.run("waste -n shop --patch").await?;
        // A day is too little to lower memory.
        ensure_holds(&ran.stderr, "want of enough recent data: 2 changes").map(|()| ran.stdout)
    });
    let patches = plimsoll_sandbox::chart::parse(&printed.await?)?;
    let deployments = Api::<k8s_openapi::api::apps::v1::Deployment>::namespaced(cluster.client(), "shop");
    let patched = deployments
        .patch("web", &kube::api::PatchParams::default(), &kube::api::Patch::Strategic(&patches[0]))
        .await?;
    let spec = &json!(patched)["spec"]["template"]["spec"];
    assert_eq!((patches.len(), &spec["initContainers"]), (1, &json!(null)));
    assert_eq!(spec["containers"][0]["resources"], json!({"requests": {"cpu": "500m", "memory": "1Gi"}}));
    Ok(())
}
