//! Gives sized pods back the requests that their owners have declared.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{ListParams, Patch, PatchParams};
use plimsoll_client::Lenient;
use plimsoll_kube::sizing::{self, restored};
use plimsoll_load::sizing::{Record, Request, State};
use serde::Serialize;
use serde_json::json;

use crate::cluster::{Cluster, code, found};

/// How often a pod that another writer has changed is read again.
const RETRIES: usize = 4;

/// A pod that sizing has noted its originals on.
#[derive(Clone, Serialize)]
pub(super) struct Sized {
    pub(super) namespace: String,
    pub(super) name: String,
    /// Each request that changes, in words. There may be none.
    pub(super) changes: Vec<String>,
}

pub(super) async fn list(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<Sized>> {
    let keep = |object: Pod| {
        let pod = Some(sizing::pod(&object))
            .filter(|pod| pod.record.is_some() && object.metadata.deletion_timestamp.is_none())?;
        let spell = |(Request { container, resource, current, .. }, declared): (&Request, _)| {
            format!(
                "{resource} of {container} from {} to {}",
                resource.quantity(*current),
                resource.quantity(declared)
            )
        };
        Some(Sized {
            changes: pod.sized().map(spell).collect(),
            namespace: pod.workload.namespace,
            name: pod.name,
        })
    };
    let living = ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
    cluster.list(&cluster.api(namespace), living, keep).await
}

pub(super) async fn restore(cluster: &Cluster, pod: &Sized) -> Result<()> {
    let mut retries = 0..RETRIES;
    loop {
        match found(attempt(cluster, pod).await) {
            Err(error) if code(&error) == Some(409) && retries.next().is_some() => {}
            result => {
                return result
                    .map(drop)
                    .with_context(|| format!("{}/{} runs on as it is", pod.namespace, pod.name));
            }
        }
    }
}

/// The originals stay on the pod until they have been restored.
async fn attempt(cluster: &Cluster, Sized { namespace, name, .. }: &Sized) -> Result<()> {
    let pods = cluster.api::<Pod>(Some(namespace));
    let mut object = cluster.get(&pods, name).await?;
    let pod = sizing::pod(&object);
    if let Some(spec) = restored(&pod) {
        let patch = Patch::Strategic(
            json!({"metadata": {"resourceVersion": object.resource_version()}, "spec": spec}),
        );
        let send = async |params| {
            cluster
                .call(pods.patch_subresource("resize", name, &params, &patch))
                .await
                .map(Lenient::into_inner)
        };
        let tried = sizing::pod(&send(PatchParams::default().dry_run()).await?);
        let is_exact = pod
            .requests
            .iter()
            .zip(&tried.requests)
            .all(|(old, new)| (pod.declared(old), old.limit) == (new.current, new.limit));
        ensure!(is_exact, "a resize would also give it a LimitRange's defaults");
        object = send(PatchParams::default()).await?;
    }
    let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "annotations": {Record::KEY: null}}});
    cluster.call(pods.patch(name, &PatchParams::default(), &Patch::Merge(patch))).await.map(drop)
}

/// Those of the pods whose kubelets have no room for what they were given back.
pub(super) async fn waiting(
    cluster: &Cluster,
    namespace: Option<&str>,
    pods: &[Sized],
) -> Result<Vec<String>> {
    let restored: HashSet<_> = pods.iter().map(|pod| (&pod.namespace, &pod.name)).collect();
    let keep = |object: Pod| {
        let pod = sizing::pod(&object);
        let waits = matches!(pod.state, State::Deferred(_) | State::Infeasible)
            && restored.contains(&(&pod.workload.namespace, &pod.name));
        waits.then(|| format!("{}/{}", pod.workload.namespace, pod.name))
    };
    cluster.list(&cluster.api(namespace), ListParams::default().fields("status.phase=Running"), keep).await
}
