//! Sizing while the webhook, the data, the kubelet, the leader or the pod itself fails.

use std::ffi::OsString;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::ResourceExt;
use plimsoll_runtime::now;
use plimsoll_runtime::tls::TlsFolder;
use plimsoll_sandbox::objects::{RESIZES, With, named};
use plimsoll_sandbox::{Meddle, Proxy, User, free_port, until};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::scene::{APPLY, RIPE, Scene, WEBHOOK, plain};
use crate::support::ensure_holds;

/// Adds a webhook that comes after ours, and gives every new pod of the namespace `overridden` two cores.
async fn override_requests(scene: &Scene) -> Result<AbortOnDropHandle<()>> {
    let answer = async |review: String| {
        let patch = json!([{"op": "add", "path": "/spec/containers/0/resources/requests/cpu", "value": "2"}]);
        let uid = review.parse::<Value>().unwrap_or_default()["request"]["uid"].take();
        let response = json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())});
        let review =
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        ([("content-type", "application/json")], review.to_string())
    };
    let (cluster, port) = (&scene.suite.cluster, free_port()?);
    let tls = TlsFolder::from(OsString::from(cluster.sandbox.folder().join("webhook")));
    let server = tls.https(([127, 0, 0, 1], port).into(), axum::Router::new().fallback(answer)).await?;
    let configuration = |name| named("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", name);
    let webhook = cluster.get(&configuration(WEBHOOK)).await?["webhooks"][0].take().with(json!({
        "clientConfig": {"service": {"port": port}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "overridden"}},
    }));
    cluster.create(&configuration("zzz").with(json!({"webhooks": [webhook]}))).await?;
    Ok(AbortOnDropHandle::new(tokio::spawn(server)))
}

#[tokio::test]
async fn nothing_is_lowered_without_the_webhook_or_fresh_data_and_a_crash_lowers_nothing_twice() -> Result<()>
{
    let scene = Scene::start(json!({"sizing": {"mode": "apply"}})).await?;
    let (cluster, _other) = (&scene.suite.cluster, override_requests(&scene).await?);
    scene.set_policy(APPLY)?;
    let mut without_webhook = scene.scheduler(&cluster.kubeconfig(User::Scheduler), &[]).await?;
    scene.namespace("shop", Some("cpu")).await?;
    let [web, stale, lost] = ["web", "stale", "lost"].map(|name| plain("shop", name, "2", "1Gi"));
    scene.run(&web, RIPE, &[("main", 10.0, 100.0)]).await?;
    scene.run(&stale, &[30, 1], &[("main", 10.0, 100.0)]).await?;
    scene.run(&lost, &[0], &[("main", 10.0, 100.0)]).await?;
    scene.has_event("SizingPaused", "web", "the webhook does not size its new pods").await?;
    without_webhook.reports("sizing", false, "shop/Deployment/web").await?;
    without_webhook.metric_reaches("plimsoll_scheduler_sizing_paused_workloads", &[], |it| it == 1).await?;
    // Raising goes on meanwhile.
    scene.settle("first").await?;
    scene.requests(&web, "2 1Gi").await?;
    assert_eq!(scene.replace(&web).await?, "2 1Gi");
    let name = scene.running(&web).await?[0].name_any();
    without_webhook.process.stop().await?;

    // The next leader dies between the note of the originals and the resize.
    let never = CancellationToken::new();
    let rule = move |line: &str| {
        (line.contains("/resize") && !line.contains("dryRun")).then(|| Meddle::Hold(never.clone()))
    };
    let proxy = Proxy::start(cluster, rule).await?;
    let dying = scene.scheduler(&proxy.kubeconfig, &scene.webhook_args).await?;
    let note = async || {
        scene.pods(&web).await?[0].annotations().get("plimsoll.dev/sizes").cloned().context("no note")
    };
    ensure_holds(&until(async || note().await).await?, r#""declared":2000,"size":1000"#)?;
    scene.requests(&web, "2 1Gi").await?;
    drop(dying);

    let _last = scene.scheduler(&cluster.kubeconfig(User::Scheduler), &scene.webhook_args).await?;
    scene.requests(&web, "1 1Gi").await?;
    scene.namespace("overridden", Some("cpu")).await?;
    let overridden = plain("overridden", "overridden", "2", "1Gi");
    scene.run(&overridden, RIPE, &[("main", 10.0, 100.0)]).await?;
    scene.has_event("SizingPaused", "overridden", "perhaps from another webhook").await?;
    scene.settle("second").await?;
    for (app, expected) in [(&web, "1 1Gi"), (&stale, "2 1Gi"), (&lost, "2 1Gi"), (&overridden, "2 1Gi")] {
        scene.requests(app, expected).await?;
    }
    ensure_holds(&note().await?, r#""declared":2000,"size":1000"#)?;
    assert_eq!(scene.pods(&web).await?[0].name_any(), name);
    assert_eq!([scene.replace(&stale).await?, scene.replace(&lost).await?], ["2 1Gi"; 2]);
    Ok(())
}

#[tokio::test]
async fn memory_comes_back_after_a_kill_a_refused_resize_is_taken_back_and_new_requests_hold() -> Result<()> {
    let (scene, scheduler) = Scene::sizing().await?;
    let cluster = &scene.suite.cluster;
    // A deferred resize is waited for no longer than this.
    scene.set_policy("sizing: {mode: apply, minHistory: 3s, maxPerMinute: 1000}")?;
    scene.namespace("shop", Some("cpu-memory")).await?;
    let [killed, evicted] =
        ["killed", "evicted"].map(|name| plain("shop", name, "100m", "2Gi").spec(json!({"replicas": 2})));
    let revised = plain("shop", "revised", "1", "64Mi");
    let refusing = ["Infeasible", "Deferred"].map(|answer| {
        let annotated = json!({"template": {"metadata": {"annotations": {RESIZES: answer}}}});
        plain("shop", &answer.to_lowercase(), "20m", "64Mi").spec(annotated)
    });
    for app in [&killed, &evicted] {
        scene.run(app, RIPE, &[("main", 60.0, 100.0)]).await?;
        scene.requests(app, "100m 1Gi").await?;
    }
    for app in refusing.iter().chain([&revised]) {
        scene.run(app, RIPE, &[("main", 60.0, 10.0)]).await?;
    }

    for _ in 0..2 {
        let mut pod = json!(scene.running(&killed).await?[0]);
        let mut statuses = pod["status"]["containerStatuses"].take();
        statuses[0]["lastState"] =
            json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": now().to_string()}});
        cluster.patch(&pod, json!({"status": {"containerStatuses": statuses}})).await?;
        scene.requests(&killed, "100m 2Gi").await?;
    }
    scene.has_event("Resized", "killed", "a pod of its workload has run out of memory").await?;
    // That is remembered when the pod that was killed has gone.
    assert_eq!([scene.replace(&killed).await?, scene.replace(&killed).await?], ["100m 2Gi"; 2]);
    let status =
        json!({"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."});
    cluster.patch(&json!(scene.running(&evicted).await?[0]), json!({"status": status})).await?;
    scene
        .has_event("Resized", "evicted", "from 1024Mi to 2048Mi, as a pod of its workload has run out")
        .await?;

    scene.requests(&revised, "500m 64Mi").await?;
    let mut containers = revised["spec"]["template"]["spec"]["containers"].clone();
    containers[0]["resources"]["requests"]["cpu"] = "3".into();
    cluster.patch(&revised, json!({"spec": {"template": {"spec": {"containers": containers}}}})).await?;
    scene.requests(&revised, "3 64Mi").await?;

    for name in ["infeasible", "deferred"] {
        scene.has_event("ResizeTakenBack", name, "cpu of main from 100m to 20m").await?;
    }
    scene.settle("witness").await?;
    scene.requests(&revised, "3 64Mi").await?;
    for app in &refusing {
        scene.requests(app, "20m 64Mi").await?;
        assert_eq!(scene.pods(app).await?[0].metadata.generation, Some(3));
    }
    scheduler
        .metric_reaches("plimsoll_scheduler_resizes_total", &[("result", "taken_back")], |it| it == 2)
        .await
        .map(drop)
}
