//! What the scheduler makes of an eviction that is refused.

use std::pin::pin;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{ListParams, WatchEvent, WatchParams};
use plimsoll_sandbox::objects::{With, condition, named, pod};
use plimsoll_sandbox::{Cluster, Meddle, Proxy, free_port, until};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::preemption::{budget, high, is_terminating, low, ranked, start, until_terminating};
use crate::support::{lone_scheduler, revoke, scheduler_with};

fn evictions() -> Value {
    json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}])
}

fn admission(kind: &str) -> Value {
    named("admissionregistration.k8s.io/v1", kind, "guard")
}

/// Waits until a dry run of an eviction is refused in these words.
async fn evictions_are_refused(cluster: &Cluster, pod: &str, words: &str) -> Result<()> {
    until(async || {
        let request =
            http::Request::post(format!("/api/v1/namespaces/default/pods/{pod}/eviction?dryRun=All"));
        let body = named("policy/v1", "Eviction", pod).to_string().into_bytes();
        let error =
            cluster.client().request_text(request.body(body)?).await.err().context("it is allowed")?;
        crate::support::ensure_holds(&error.to_string(), words)
    })
    .await
}

/// Has admission deny every eviction.
pub(crate) async fn deny_evictions(cluster: &Cluster, some_pod: &str) -> Result<()> {
    let validations = json!([{"expression": "false", "message": "the night shift says no"}]);
    let policy = json!({"matchConstraints": {"resourceRules": evictions()}, "validations": validations});
    let binding = json!({"policyName": "guard", "validationActions": ["Deny"]});
    cluster.create(&admission("ValidatingAdmissionPolicy").spec(policy)).await?;
    cluster.create(&admission("ValidatingAdmissionPolicyBinding").spec(binding)).await?;
    evictions_are_refused(cluster, some_pod, "night shift").await
}

fn critical() -> Value {
    ranked("agent", "1", "system-node-critical")
}

#[tokio::test]
async fn a_webhook_that_is_down_is_named_and_tried_again_and_is_not_taken_for_a_budget() -> Result<()> {
    let db = low("db", "8");
    let cluster = start(std::slice::from_ref(&db)).await?;
    let _budget = budget(&cluster, "db", 0).await?;
    let webhook = json!({
        "name": "guard.example.com", "rules": evictions(), "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://127.0.0.1:{}", free_port()?)},
    });
    let guard = cluster
        .create(&admission("ValidatingWebhookConfiguration").with(json!({"webhooks": [webhook]})))
        .await?;
    evictions_are_refused(&cluster, "db", "failed calling webhook").await?;
    let policy = cluster.sandbox.write("policy.yaml", "preemption: {budgets: bestEffort}")?;
    let _scheduler = lone_scheduler(&cluster, &["--policy", &policy]).await?;
    cluster.create(&high()).await?;
    cluster.waits_with(&high(), r#"failed calling webhook "guard.example.com""#).await?;
    assert!(!is_terminating(&cluster, &db).await?);
    cluster.delete(&guard).await?;
    until_terminating(&cluster, &db).await
}

#[tokio::test]
async fn when_admission_denies_evictions_a_critical_pod_deletes_and_another_says_who_refused() -> Result<()> {
    let victim = low("victim", "8");
    let cluster = start(&[victim.clone(), high()]).await?;
    deny_evictions(&cluster, "victim").await?;
    let _scheduler = lone_scheduler(&cluster, &[]).await?;
    cluster.waits_with(&high(), "the night shift says no").await?;
    assert!(!is_terminating(&cluster, &victim).await?);
    cluster.create(&critical()).await?;
    until_terminating(&cluster, &victim).await?;
    assert_eq!(
        condition(&cluster.get(&victim).await?, "DisruptionTarget")["reason"],
        "PreemptionByScheduler"
    );
    Ok(())
}

#[tokio::test]
async fn without_the_right_to_evict_victims_are_deleted_within_their_budgets() -> Result<()> {
    let db = low("db", "8");
    let cluster = start(std::slice::from_ref(&db)).await?;
    let (budget, _controller) = budget(&cluster, "db", 1).await?;
    revoke(&cluster, "create", "pods/eviction").await?;
    let _scheduler = lone_scheduler(&cluster, &[]).await?;
    cluster.create(&high()).await?;
    cluster.waits_with(&high(), "PodDisruptionBudget default/db").await?;
    cluster.patch(&budget, json!({"spec": {"minAvailable": 0}})).await?;
    until_terminating(&cluster, &db).await
}

#[tokio::test]
async fn only_a_critical_pod_preempts_a_daemon_sets_pod() -> Result<()> {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": "1", "controller": true});
    let daemon = low("logs", "8").with(json!({"metadata": {"ownerReferences": [owner]}}));
    let cluster = start(&[daemon.clone(), high()]).await?;
    let _scheduler = lone_scheduler(&cluster, &[]).await?;
    cluster.waits_with(&high(), "No preemption victims").await?;
    cluster.create(&critical()).await?;
    until_terminating(&cluster, &daemon).await
}

#[tokio::test]
async fn a_victim_without_a_grace_period_is_last_seen_as_preempted() -> Result<()> {
    let cluster = start(&[low("victim", "8").spec(json!({"terminationGracePeriodSeconds": 0}))]).await?;
    let pods = Api::<Pod>::default_namespaced(cluster.client());
    let version = pods.list(&ListParams::default()).await?.metadata.resource_version.context("no version")?;
    let events = pods.watch(&WatchParams::default().timeout(60), &version).await?;
    let _scheduler = lone_scheduler(&cluster, &[]).await?;
    cluster.place(&high()).await?;
    let deletions = events.try_filter_map(async |event| {
        Ok(if let WatchEvent::Deleted(pod) = event { Some(pod) } else { None })
    });
    let last = json!(pin!(deletions).next().await.context("it was not deleted")??);
    assert_eq!(condition(&last, "DisruptionTarget")["reason"], "PreemptionByScheduler");
    Ok(())
}

#[tokio::test]
async fn the_first_victim_goes_alone_and_the_others_side_by_side() -> Result<()> {
    let victims = ["a", "b", "c"].map(|name| low(name, "2500m"));
    let cluster = start(&victims).await?;
    let (first, others) = (CancellationToken::new(), CancellationToken::new());
    let mut holds = [first.clone()].into_iter().chain(std::iter::repeat(others.clone()));
    let proxy = Proxy::start(&cluster, move |line| {
        line.contains("/eviction").then(|| holds.next().map(Meddle::Hold))?
    })
    .await?;
    let scheduler = scheduler_with(&cluster, &proxy.kubeconfig, &[]).await?;
    cluster.create(&high()).await?;
    proxy.has_received("/eviction").await?;
    // Whatever was due before this pod came has been sent once it is bound.
    cluster.place(&pod("witness", "0")).await?;
    assert_eq!(proxy.count("/eviction"), 1);
    first.cancel();
    until(async || (proxy.count("/eviction") == 3).then_some(()).context("they go one at a time")).await?;
    // An eviction that got no answer in time would have been sent again, and is logged.
    assert!(!scheduler.process.log().contains("an eviction has failed"));
    others.cancel();
    until_terminating(&cluster, &victims[2]).await
}
