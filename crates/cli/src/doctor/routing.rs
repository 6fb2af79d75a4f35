//! Sees whether the webhook routes a pod. It fails open, so nothing else would show that it does not.

use anyhow::Result;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::api::{ListParams, PostParams};
use kube::{Api, ResourceExt};
use plimsoll_client::Lenient;
use serde_json::json;

use super::finding::{Fault, Finding, Part};
use crate::cluster::{Cluster, code};
use crate::output::describe;

const LABEL: &str = "plimsoll.dev/scheduler";
/// One pod shows it for all, unless its namespace refuses that pod.
const TRIES: usize = 3;

/// The namespaces that have opted in, each with the scheduler that it names.
pub(super) async fn opted_in(cluster: &Cluster, own_namespace: &str) -> Result<Vec<(String, String)>> {
    let keep = |namespace: Namespace| {
        let name = Some(namespace.name_any())
            .filter(|name| ![own_namespace, "kube-system"].contains(&name.as_str()));
        name.zip(namespace.labels().get(LABEL).cloned())
    };
    cluster
        .list(
            &Api::<Lenient<Namespace>>::all(cluster.client.clone()),
            ListParams::default().labels(LABEL),
            keep,
        )
        .await
}

pub(super) async fn examine(cluster: &Cluster, namespaces: Result<Vec<(String, String)>>) -> Option<Finding> {
    let (namespaces, mut failure) =
        namespaces.map_or_else(|error| (Vec::new(), Some(error)), |all| (all, None));
    for (namespace, wanted) in namespaces.iter().take(TRIES) {
        match scheduler_of_a_new_pod(cluster, namespace).await {
            Ok(scheduler) if scheduler == *wanted => {
                return Some(Finding::ok(
                    Part::Webhook,
                    format!("a new pod in {namespace} would go to {wanted}"),
                ));
            }
            Ok(scheduler) => {
                let finding = Finding::problem(
                    Part::Webhook,
                    format!("{namespace} asks for {wanted}, but a new pod there would go to {scheduler}"),
                    "See that webhook.enabled is on and shadow is off, that the MutatingWebhookConfiguration has a \
                     caBundle, and that the API server can reach a ready scheduler's port 7442.",
                );
                return Some(finding.explained_by([Fault::Down(Part::Scheduler)]));
            }
            Err(error) => failure = Some(error),
        }
    }
    failure.map(|error| match code(&error) {
        // Reading Plimsoll's health must not need the right to create pods.
        Some(403) => Finding::ok(Part::Webhook, format!("it was not tried: {}", describe(&error))),
        _ => Finding::unknown(Part::Webhook, describe(&error), "It is tried with a dry run of a pod."),
    })
}

/// The pod passes Pod Security `restricted`, and quotas that demand requests and limits.
async fn scheduler_of_a_new_pod(cluster: &Cluster, namespace: &str) -> Result<String> {
    let resources = json!({"cpu": "100m", "memory": "128Mi"});
    let pod: Pod = serde_json::from_value(json!({
        "metadata": {"generateName": "plimsoll-doctor-"},
        "spec": {
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "dry-run",
                "image": "plimsoll.invalid/dry-run:1",
                "resources": {"requests": resources, "limits": resources},
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    }))?;
    let (pods, dry_run) = (
        Api::namespaced(cluster.client.clone(), namespace),
        PostParams { dry_run: true, field_manager: None },
    );
    let created = cluster.call(pods.create(&dry_run, &pod)).await?;
    Ok(created.spec.and_then(|spec| spec.scheduler_name).unwrap_or_default())
}
