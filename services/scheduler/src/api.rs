//! The scheduler's writes. Each carries the resourceVersion that it was decided on, so none can land late.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use plimsoll_engine::model::Name;
use plimsoll_engine::{Choice, ClaimBinding};
use plimsoll_runtime::kubernetes::{CallError, call};
use plimsoll_runtime::now;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::convert::storage::SELECTED_NODE;
use crate::input::{Report, Seen};

const TRACE_ID: &str = "plimsoll.dev/trace-id";

#[derive(Clone)]
pub(crate) struct Writer(pub(crate) Client);

impl Writer {
    fn pods(&self, seen: &Seen) -> Api<Pod> {
        Api::namespaced(self.0.clone(), &seen.pod.key.namespace)
    }

    /// The API server copies a Binding's annotations to the pod, so the trace's ID costs no second write.
    pub(crate) async fn bind(&self, seen: &Seen, node: &str, trace_id: &str) -> Result<(), CallError> {
        let name = seen.pod.key.name.as_str();
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {
                "name": name,
                "uid": *seen.pod.uid,
                "resourceVersion": *seen.version,
                "annotations": {TRACE_ID: trace_id},
            },
            "target": {"apiVersion": "v1", "kind": "Node", "name": node},
        });
        call(self.pods(seen).create_subresource("binding", name, &PostParams::default(), &binding))
            .await
            .map(|IgnoredAny| ())
    }

    /// Sets `PodScheduled=False`. Returns the pod's version afterwards.
    pub(crate) async fn report(&self, seen: &Seen, report: &Report) -> Result<Name, CallError> {
        let mut condition = json!({
            "type": "PodScheduled",
            "status": "False",
            "reason": *report.reason,
            "message": report.message,
            "lastProbeTime": seen.pod.life.waiting_since.to_string(),
            "observedGeneration": seen.generation,
        });
        if seen.report.is_none() {
            condition["lastTransitionTime"] = now().to_string().into();
        }
        let patch = Patch::Strategic(json!({
            "metadata": {"uid": *seen.pod.uid, "resourceVersion": *seen.version},
            "status": {"conditions": [condition]},
        }));
        let pod =
            call(self.pods(seen).patch_status(&seen.pod.key.name, &PatchParams::default(), &patch)).await?;
        Ok(pod.metadata.resource_version.unwrap_or_default().into())
    }

    /// Reserves each chosen volume for its claim, and asks for the others to be made.
    pub(crate) async fn claim_volumes(&self, node: &str, claims: &[ClaimBinding]) -> Result<(), CallError> {
        let params = PatchParams::default();
        for ClaimBinding { claim, claim_uid, choice, write_version } in claims {
            let Some(version) = write_version.as_deref() else { continue };
            match choice {
                Choice::Bind { volume, was_reserved } => {
                    let mut patch = json!({
                        "metadata": {"resourceVersion": version},
                        "spec": {"claimRef": {
                            "apiVersion": "v1",
                            "kind": "PersistentVolumeClaim",
                            "namespace": *claim.namespace,
                            "name": *claim.name,
                            "uid": **claim_uid,
                        }},
                    });
                    if !was_reserved {
                        patch["metadata"]["annotations"] =
                            json!({"pv.kubernetes.io/bound-by-controller": "yes"});
                    }
                    call(Api::<PersistentVolume>::all(self.0.clone()).patch(
                        volume,
                        &params,
                        &Patch::Merge(patch),
                    ))
                    .await?;
                }
                Choice::Provision => {
                    let patch = json!({"metadata": {"resourceVersion": version, "annotations": {SELECTED_NODE: node}}});
                    let claims = Api::<PersistentVolumeClaim>::namespaced(self.0.clone(), &claim.namespace);
                    call(claims.patch(&claim.name, &params, &Patch::Merge(patch))).await?;
                }
            }
        }
        Ok(())
    }
}
