//! The scheduler's writes. Each names the UID or resourceVersion that it was decided on, so none can land
//! on anything else.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Binding, ObjectReference, PersistentVolume, PersistentVolumeClaim};
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use plimsoll_client::Lenient;
use plimsoll_engine::model::{self, Name};
use plimsoll_engine::{Choice, ClaimBinding};
use plimsoll_kube::convert::SELECTED_NODE;
use plimsoll_runtime::Clock;
use plimsoll_runtime::kubernetes::CallError;
use plimsoll_runtime::lease::LeaderGuard;
use plimsoll_runtime::rights::Right;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::deletions::Deletions;
use crate::binding::{ObservedPod, Report, VICTIMS, WriteError};
use crate::extenders::Extenders;
use crate::throttled::Throttled;

const TRACE_ID: &str = "plimsoll.dev/trace-id";

pub(crate) const EVICT: Right = ["create", "", "pods/eviction"];
/// What any pod may need. The webhook routes none without them.
pub(crate) const BASIC_RIGHTS: &[Right] = &[
    ["create", "", "pods/binding"],
    EVICT,
    ["patch", "", "pods/status"],
    ["create", "events.k8s.io", "events"],
];
/// Those of the other writes.
pub(crate) const FURTHER_RIGHTS: &[Right] = &[
    ["get", "", "pods"],
    ["delete", "", "pods"],
    ["patch", "", "persistentvolumes"],
    ["patch", "", "persistentvolumeclaims"],
    ["patch", "events.k8s.io", "events"],
];

/// Those of dynamic resource allocation.
pub(crate) const DEVICE_RIGHTS: &[Right] = &[
    ["list", DEVICES, "deviceclasses"],
    ["list", DEVICES, "resourceslices"],
    ["list", DEVICES, "resourceclaims"],
    ["get", DEVICES, "resourceclaims"],
    ["patch", DEVICES, "resourceclaims"],
    ["patch", DEVICES, "resourceclaims/status"],
];
const DEVICES: &str = "resource.k8s.io";

#[derive(Clone)]
pub(crate) struct Writer {
    /// For binds, and for the claims and evictions that lead to them. Its pause holds up every other write too.
    pub(crate) binds: Throttled,
    /// For pods' statuses.
    pub(crate) reports: Throttled,
    /// The API server's, by which the scheduler keeps all of its times.
    pub(crate) clock: Clock,
    /// The `schedulerName` that victims are told of.
    pub(crate) scheduler: &'static str,
    pub(crate) extenders: Arc<Extenders>,
    pub(crate) leader: LeaderGuard,
    pub(crate) deletions: Arc<Mutex<Deletions>>,
}

impl Writer {
    /// Makes a call, unless the Lease is lost.
    pub(crate) async fn call<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, WriteError> {
        self.leader.call_if_leading(request).await.ok_or(WriteError::NotLeader)?.map_err(
            |error| match error {
                CallError::Refused { code, message } => WriteError::Refused { code, message },
                CallError::Unanswered(cause) => WriteError::Unanswered(cause),
            },
        )
    }

    /// The API server copies a Binding's annotations to the pod, so the trace's ID costs no second write.
    pub(crate) async fn bind(
        &self,
        observed: &ObservedPod,
        node: &str,
        trace_id: &str,
    ) -> Result<(), WriteError> {
        let name = observed.pod.key.name.as_str();
        let binding = Binding {
            metadata: ObjectMeta {
                name: Some(name.into()),
                uid: Some(observed.pod.uid.to_string()),
                resource_version: Some(observed.version.to_string()),
                annotations: Some(BTreeMap::from([(TRACE_ID.into(), trace_id.into())])),
                ..ObjectMeta::default()
            },
            target: ObjectReference {
                kind: Some("Node".into()),
                name: Some(node.into()),
                ..ObjectReference::default()
            },
        };
        let pods = self.binds.pods(&observed.pod.key);
        let IgnoredAny =
            self.call(pods.create_subresource("binding", name, &PostParams::default(), &binding)).await?;
        if observed.nominated.as_ref().is_some_and(|other| other != node) {
            self.tidy(&observed.pod, json!({"nominatedNodeName": null})).await;
        }
        Ok(())
    }

    pub(crate) async fn bind_through_extender(
        &self,
        observed: &ObservedPod,
        node: &str,
        trace_id: &str,
    ) -> Result<(), WriteError> {
        let bind = self.extenders.bind(&observed.pod, node);
        match self.leader.run_if_leading(bind).await.ok_or(WriteError::NotLeader)? {
            Some(result) => result,
            None => self.bind(observed, node, trace_id).await,
        }
    }

    /// Sets `PodScheduled=False`, the nomination and its plan in one patch. Returns the pod's version afterwards.
    pub(crate) async fn report(&self, observed: &ObservedPod, report: &Report) -> Result<Name, WriteError> {
        let mut condition = json!({
            "type": "PodScheduled",
            "status": "False",
            "reason": *report.reason,
            "message": report.message,
            "lastProbeTime": observed.pod.life.waiting_since.to_string(),
            "observedGeneration": observed.generation,
        });
        if observed.report.is_none() {
            condition["lastTransitionTime"] = self.clock.now().to_string().into();
        }
        let patch = Patch::Strategic(json!({
            "metadata": {"uid": *observed.pod.uid, "resourceVersion": *observed.version, "annotations": {VICTIMS: report.plan()}},
            "status": {"conditions": [condition], "nominatedNodeName": report.nominated.as_deref()},
        }));
        let pod = self
            .call(self.reports.pods(&observed.pod.key).patch_status(
                &observed.pod.key.name,
                &PatchParams::default(),
                &patch,
            ))
            .await?;
        Ok(pod.resource_version().unwrap_or_default().into())
    }

    /// Patches a status that nothing depends on.
    pub(super) async fn tidy(&self, pod: &model::Pod, status: Value) {
        let patch = Patch::Strategic(json!({"metadata": {"uid": *pod.uid}, "status": status}));
        if let Err(error) = self
            .call(self.reports.pods(&pod.key).patch_status(&pod.key.name, &PatchParams::default(), &patch))
            .await
        {
            tracing::debug!(pod = %pod.key, %error, "a status was not updated");
        }
    }

    /// Tells autoscalers, and the next leader, that the pod's room on the node is taken while it waits for its volumes.
    /// The pod can be bound without that, so a failure is only logged.
    pub(crate) async fn nominate(&self, ObservedPod { pod, nominated, .. }: &ObservedPod, node: &Name) {
        if nominated.as_ref() == Some(node) {
            return;
        }
        let patch = Patch::Strategic(json!({
            "metadata": {"uid": *pod.uid, "annotations": {VICTIMS: null}},
            "status": {"nominatedNodeName": **node},
        }));
        let (pods, params) = (self.binds.pods(&pod.key), PatchParams::default());
        if let Err(error) = self.call(pods.patch_status(&pod.key.name, &params, &patch)).await {
            tracing::warn!(pod = %pod.key, %node, %error, "the pod's nomination was not written");
        }
    }

    /// Reserves each chosen volume for its claim, and asks for the others to be made.
    pub(crate) async fn claim_volumes(&self, node: &str, claims: &[ClaimBinding]) -> Result<(), WriteError> {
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
                    self.call(Api::<Lenient<PersistentVolume>>::all(self.binds.client.clone()).patch(
                        volume,
                        &params,
                        &Patch::Merge(patch),
                    ))
                    .await?;
                }
                Choice::Provision => {
                    let patch = json!({"metadata": {"resourceVersion": version, "annotations": {SELECTED_NODE: node}}});
                    let claims = Api::<Lenient<PersistentVolumeClaim>>::namespaced(
                        self.binds.client.clone(),
                        &claim.namespace,
                    );
                    self.call(claims.patch(&claim.name, &params, &Patch::Merge(patch))).await?;
                }
            }
        }
        Ok(())
    }
}
