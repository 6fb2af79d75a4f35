//! The scheduler's writes. Each names the UID or resourceVersion that it was decided on, so none can land
//! on anything else.

mod evict;

pub(crate) use evict::{Failure, Removal};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, Config, ResourceExt};
use plimsoll_engine::model::{self, Key, Name};
use plimsoll_engine::{Choice, ClaimBinding};
use plimsoll_kube::Lenient;
use plimsoll_runtime::Clock;
use plimsoll_runtime::kubernetes::CallError;
use plimsoll_runtime::lease::Mandate;
use plimsoll_runtime::rights::Right;
use plimsoll_runtime::throttle::Throttle;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::convert::storage::SELECTED_NODE;
use crate::input::{Report, Seen, VICTIMS};

const TRACE_ID: &str = "plimsoll.dev/trace-id";

const EVICT: Right = ["create", "", "pods/eviction"];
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

/// A client for one kind of write, so that a pause which the API server asks of that kind holds up no other.
#[derive(Clone)]
pub(crate) struct Throttled {
    pub(crate) client: Client,
    pub(crate) throttle: Throttle,
}

impl Throttled {
    pub(crate) fn new(config: Config) -> kube::Result<Self> {
        let throttle = Throttle::default();
        Ok(Self { client: throttle.client(config)?, throttle })
    }

    fn pods(&self, key: &Key) -> Api<Lenient<Pod>> {
        Api::namespaced(self.client.clone(), &key.namespace)
    }
}

#[derive(Clone)]
pub(crate) struct Writer {
    /// For binds, and for the claims and evictions that lead to them. Its pause holds up every other write too.
    pub(crate) binds: Throttled,
    /// For pods' statuses.
    pub(crate) reports: Throttled,
    /// The API server's, by which the scheduler keeps all of its times.
    pub(crate) clock: Clock,
    pub(crate) scheduler: Name,
    pub(crate) mandate: Mandate,
}

impl Writer {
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
        let pods = self.binds.pods(&seen.pod.key);
        let IgnoredAny = self
            .mandate
            .call(pods.create_subresource("binding", name, &PostParams::default(), &binding))
            .await?;
        if seen.nominated.as_ref().is_some_and(|other| other != node) {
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
            condition["lastTransitionTime"] = self.clock.now().to_string().into();
        }
        let patch = Patch::Strategic(json!({
            "metadata": {"uid": *seen.pod.uid, "resourceVersion": *seen.version, "annotations": {VICTIMS: report.plan()}},
            "status": {"conditions": [condition], "nominatedNodeName": report.nominated.as_deref()},
        }));
        let pod = self
            .mandate
            .call(self.reports.pods(&seen.pod.key).patch_status(
                &seen.pod.key.name,
                &PatchParams::default(),
                &patch,
            ))
            .await?;
        Ok(pod.resource_version().unwrap_or_default().into())
    }

    /// Patches a status that nothing depends on.
    async fn tidy(&self, pod: &model::Pod, status: Value) {
        let patch = Patch::Strategic(json!({"metadata": {"uid": *pod.uid}, "status": status}));
        if let Err(error) = self
            .mandate
            .call(self.reports.pods(&pod.key).patch_status(&pod.key.name, &PatchParams::default(), &patch))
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
                        .call(Api::<Lenient<PersistentVolume>>::all(self.binds.client.clone()).patch(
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
                    self.mandate.call(claims.patch(&claim.name, &params, &Patch::Merge(patch))).await?;
                }
            }
        }
        Ok(())
    }
}
