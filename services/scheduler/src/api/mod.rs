//! The scheduler's writes. Each names the UID or resourceVersion that it was decided on, so none can land
//! on anything else.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client};
use plimsoll_engine::model::{self, Key, Name};
use plimsoll_engine::{Choice, ClaimBinding, Victim};
use plimsoll_runtime::kubernetes::CallError;
use plimsoll_runtime::lease::Mandate;
use plimsoll_runtime::now;
use plimsoll_runtime::rights::Right;
use plimsoll_runtime::throttle::Throttle;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::convert::storage::SELECTED_NODE;
use crate::input::{Report, Seen, VICTIMS};

const TRACE_ID: &str = "plimsoll.dev/trace-id";

/// What placing and preempting need. The watches report their own rights.
pub(crate) const RIGHTS: &[Right] = &[
    ["create", "", "pods/binding"],
    ["create", "", "pods/eviction"],
    ["patch", "", "pods/status"],
    ["create", "events.k8s.io", "events"],
];

#[derive(Clone)]
pub(crate) struct Writer {
    pub(crate) client: Client,
    pub(crate) scheduler: Name,
    pub(crate) mandate: Mandate,
    pub(crate) throttle: Throttle,
}

impl Writer {
    fn pods(&self, key: &Key) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &key.namespace)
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
        let pods = self.pods(&seen.pod.key);
        let IgnoredAny = self
            .mandate
            .call(pods.create_subresource("binding", name, &PostParams::default(), &binding))
            .await?;
        if seen.report.as_ref().is_some_and(|it| it.nominated.as_ref().is_some_and(|other| other != node)) {
            self.tidy(&seen.pod, json!({"nominatedNodeName": null})).await;
        }
        Ok(())
    }

    /// Sets `PodScheduled=False`, the nomination and its plan in one patch. Returns the pod's version afterwards.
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
            "metadata": {"uid": *seen.pod.uid, "resourceVersion": *seen.version, "annotations": {VICTIMS: report.plan()}},
            "status": {"conditions": [condition], "nominatedNodeName": report.nominated.as_deref()},
        }));
        let pod = self
            .mandate
            .call(self.pods(&seen.pod.key).patch_status(&seen.pod.key.name, &PatchParams::default(), &patch))
            .await?;
        Ok(pod.metadata.resource_version.unwrap_or_default().into())
    }

    /// Evicts this very pod, or deletes it if its budget is to be broken.
    pub(crate) async fn preempt(&self, victim: &Victim) -> Result<(), CallError> {
        let (pods, name, uid) =
            (self.pods(&victim.pod.key), victim.pod.key.name.as_str(), victim.pod.uid.as_str());
        if victim.breaks_budget {
            // A deletion sets no condition, and the pod may be gone at once.
            self.mark_preempted(&victim.pod).await;
            let preconditions = Preconditions { uid: Some(uid.into()), resource_version: None };
            return self
                .mandate
                .call(pods.delete(name, &DeleteParams::default().preconditions(preconditions)))
                .await
                .map(drop);
        }
        self.evict(victim).await?;
        // The eviction has set the condition, with a reason of its own.
        self.mark_preempted(&victim.pod).await;
        Ok(())
    }

    /// Evicts this very pod, if its budget allows.
    pub(crate) async fn evict(&self, victim: &Victim) -> Result<(), CallError> {
        let (pods, name, uid) =
            (self.pods(&victim.pod.key), victim.pod.key.name.as_str(), victim.pod.uid.as_str());
        // An eviction with the wrong UID is refused, but spends the budget all the same.
        if victim.budget.is_some()
            && self.mandate.call(pods.get_metadata(name)).await?.metadata.uid.as_deref() != Some(uid)
        {
            return Err(CallError::Refused { code: 409, message: "another pod has taken its name".into() });
        }
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        let IgnoredAny = self
            .mandate
            .call(pods.create_subresource("eviction", name, &PostParams::default(), &eviction))
            .await?;
        Ok(())
    }

    async fn mark_preempted(&self, pod: &model::Pod) {
        let condition = json!({
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": format!("{}: preempting to accommodate a higher priority pod", self.scheduler),
            "lastTransitionTime": now().to_string(),
        });
        self.tidy(pod, json!({"conditions": [condition]})).await;
    }

    /// Patches a status that nothing depends on.
    async fn tidy(&self, pod: &model::Pod, status: Value) {
        let patch = Patch::Strategic(json!({"metadata": {"uid": *pod.uid}, "status": status}));
        if let Err(error) = self
            .mandate
            .call(self.pods(&pod.key).patch_status(&pod.key.name, &PatchParams::default(), &patch))
            .await
        {
            tracing::debug!(pod = %pod.key, %error, "a status was not updated");
        }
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
                    self.mandate
                        .call(Api::<PersistentVolume>::all(self.client.clone()).patch(
                            volume,
                            &params,
                            &Patch::Merge(patch),
                        ))
                        .await?;
                }
                Choice::Provision => {
                    let patch = json!({"metadata": {"resourceVersion": version, "annotations": {SELECTED_NODE: node}}});
                    let claims =
                        Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), &claim.namespace);
                    self.mandate.call(claims.patch(&claim.name, &params, &Patch::Merge(patch))).await?;
                }
            }
        }
        Ok(())
    }
}
