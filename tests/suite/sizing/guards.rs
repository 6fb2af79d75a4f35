//! What stands in the way of a size: autoscalers of pods, LimitRanges, quota and limits.

use anyhow::{Result, ensure};
use kube::ResourceExt;
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{With, named};
use plimsoll_sandbox::{Cluster, until};
use serde_json::{Value, json};

use super::scene::{APPLY, RIPE, Scene, app, plain, within};
use crate::support::ensure_holds;

/// Serves a kind that is not built in, and waits until `object` has been stored as one.
async fn define(cluster: &Cluster, plural: &str, object: &Value) -> Result<()> {
    let (group, version) =
        object["apiVersion"].as_str().and_then(|it| it.split_once('/')).unwrap_or_default();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = named(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("{plural}.{group}"),
    )
    .with(json!({
        "metadata": {"annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"}},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"plural": plural, "kind": object["kind"]},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    }));
    cluster.create(&definition).await?;
    until(async || store(cluster, plural, object).await).await
}

async fn store(cluster: &Cluster, plural: &str, object: &Value) -> Result<()> {
    let path =
        format!("/apis/{}/namespaces/shop/{plural}", object["apiVersion"].as_str().unwrap_or_default());
    let request = http::Request::post(path)
        .header("content-type", "application/json")
        .body(object.to_string().into_bytes())?;
    Ok(cluster.client().request_text(request).await.map(drop)?)
}

fn hpa(name: &str, target: &Value) -> Value {
    within("shop", named("autoscaling/v2", "HorizontalPodAutoscaler", name)).spec(json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "minReplicas": 1, "maxReplicas": 10,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
    }))
}

#[tokio::test]
async fn what_an_autoscaler_of_pods_relies_on_stays_and_is_given_back_if_one_comes_later() -> Result<()> {
    let (scene, scheduler) = Scene::sizing().await?;
    let (cluster, by_utilization) =
        (&scene.suite.cluster, json!({"type": "Utilization", "averageUtilization": 50}));
    scene.namespace("shop", Some("cpu-memory")).await?;
    let scaled = plain("shop", "scaled", "1", "1Gi").spec(json!({"replicas": 4}));
    let [absolute, vertical, advised] =
        ["absolute", "vertical", "advised"].map(|name| plain("shop", name, "1", "1Gi"));
    for app in [&scaled, &absolute, &vertical, &advised] {
        scene.run(app, RIPE, &[("main", 450.0, 400.0)]).await?;
    }
    let vpa = |name: &str, mode| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
        named("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", name)
            .spec(json!({"targetRef": target, "updatePolicy": {"updateMode": mode}}))
    };
    define(cluster, "verticalpodautoscalers", &vpa("vertical", "Initial")).await?;
    store(cluster, "verticalpodautoscalers", &vpa("advised", "Off")).await?;
    // The real controller reads these in place of a metrics server's.
    for (index, pod) in scene.pods(&scaled).await?.iter().enumerate() {
        let at = (now() + std::time::Duration::from_secs(5)).to_string();
        let metrics = named("metrics.k8s.io/v1beta1", "PodMetrics", &pod.name_any()).labels(json!(pod.labels())).with(
            json!({"timestamp": at, "window": "1s", "containers": [{"name": "main", "usage": {"cpu": "450m", "memory": "400Mi"}}]}),
        );
        if index == 0 {
            define(cluster, "pods", &metrics).await?
        } else {
            store(cluster, "pods", &metrics).await?
        }
    }
    cluster
        .create_all([
            hpa("scaled", &by_utilization),
            hpa("absolute", &json!({"type": "AverageValue", "averageValue": "500m"})),
        ])
        .await?;

    scene.set_policy(APPLY)?;
    scene.requests(&scaled, "1 512Mi").await?;
    scene.requests(&absolute, "750m 512Mi").await?;
    scene.requests(&advised, "750m 512Mi").await?;
    assert_eq!(scene.replace(&vertical).await?, "1 1Gi");
    until(async || {
        let status = cluster.get(&hpa("scaled", &by_utilization)).await?["status"].take();
        let utilization = &status["currentMetrics"][0]["resource"]["current"]["averageUtilization"];
        ensure!(*utilization == 45 && status["desiredReplicas"] == 4, "{status}");
        Ok(())
    })
    .await?;
    let waste = scene.suite.cli(&scheduler).text("waste -n shop").await?;
    ensure_holds(&waste, "CPU: left alone, as an HPA scales on its utilization")?;
    ensure_holds(&waste, "left alone, as a VPA sizes it")?;

    cluster.create(&hpa("advised", &by_utilization)).await?;
    scene.requests(&advised, "1 512Mi").await?;
    scene.has_event("Resized", "advised", "from 750m to 1000m, as an HPA scales on its utilization").await
}

#[tokio::test]
async fn a_size_keeps_within_limit_ranges_quota_and_limits_and_adds_no_limit() -> Result<()> {
    let (scene, scheduler) = Scene::sizing().await?;
    let cluster = &scene.suite.cluster;
    let range = |namespace, item: Value| {
        within(namespace, named("v1", "LimitRange", "range"))
            .spec(json!({"limits": [item.with(json!({"type": "Container"}))]}))
    };
    let quota = |namespace, cpu| {
        within(namespace, named("v1", "ResourceQuota", "quota")).spec(json!({"hard": {"requests.cpu": cpu}}))
    };
    let limited = |namespace, requests: &str, limit: &str| {
        let resources = json!({"requests": {"cpu": requests, "memory": "1Gi"}, "limits": {"cpu": limit, "memory": "1Gi"}});
        app(namespace, namespace, 1, &[("main", resources)])
    };
    for namespace in ["minimum", "ratio", "defaults", "class", "short", "taken"] {
        scene.namespace(namespace, Some("cpu")).await?;
    }
    let ranges = [
        range("minimum", json!({"min": {"cpu": "700m"}})),
        range("ratio", json!({"maxLimitRequestRatio": {"cpu": "3"}})),
    ];
    cluster.create_all(ranges.into_iter().chain([quota("short", "1"), quota("taken", "1")])).await?;
    let [minimum, defaults, taken] =
        ["minimum", "defaults", "taken"].map(|name| plain(name, name, "1", "1Gi"));
    let (ratio, class, short) =
        (limited("ratio", "1", "2"), limited("class", "200m", "1"), plain("short", "short", "100m", "1Gi"));
    for (app, cpu) in [
        (&minimum, 10.0),
        (&ratio, 10.0),
        (&defaults, 10.0),
        (&taken, 10.0),
        (&class, 900.0),
        (&short, 900.0),
    ] {
        scene.run(app, RIPE, &[("main", cpu, 100.0)]).await?;
    }
    cluster.create(&range("defaults", json!({"default": {"cpu": "4"}}))).await?;

    scene.set_policy(APPLY)?;
    // Its ReplicaSet can go on making pods.
    for (app, expected) in
        [(&minimum, "700m 1Gi"), (&ratio, "667m 1Gi"), (&class, "950m 1Gi"), (&short, "500m 1Gi")]
    {
        // A pod that is terminating still counts against its quota, so each try waits for the last to settle.
        until(async || {
            scene.requests(app, expected).await?;
            ensure_holds(&scene.replace(app).await?, expected)
        })
        .await?;
    }
    assert_eq!(json!(scene.pods(&class).await?[0])["status"]["qosClass"], "Burstable");
    scene.has_event("FailedResize", "defaults", "as a LimitRange's defaults do").await?;
    let untouched = json!(scene.pods(&defaults).await?[0]);
    assert_eq!(
        untouched["spec"]["containers"][0]["resources"],
        json!({"requests": {"cpu": "1", "memory": "1Gi"}})
    );

    // Its quota was full, and another takes what it has freed.
    scene.requests(&taken, "500m 1Gi").await?;
    let taker = plain("taken", "taker", "500m", "1Gi");
    cluster.create(&taker).await?;
    scene.running(&taker).await?;
    let name = scene.pods(&taken).await?[0].name_any();
    let said = scene.suite.cli(&scheduler).failure("release --yes").await?;
    ensure_holds(&said, &format!("taken/{name} runs on as it is"))?;
    ensure_holds(&said, "exceeded quota")?;
    scene.requests(&minimum, "1 1Gi").await?;
    let kept = &scene.pods(&taken).await?[0];
    assert!(
        kept.name_any() == name && kept.annotations()["plimsoll.dev/sizes"].contains(r#""declared":1000"#)
    );
    Ok(())
}
