//! The calls that resize one pod. Each write names the version that it is for.

use std::time::Duration;

use k8s_openapi::api::core::v1 as api;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use plimsoll_client::Lenient;
use plimsoll_kube::sizing::{self, requests_patch};
use plimsoll_load::sizing::{Cause, Pod, Record, Request, Resize};
use plimsoll_runtime::kubernetes::{CallError, call};
use serde_json::json;

use super::Sizing;

/// Where a new pod cannot be tried out, the webhook is taken to work for so long after it last has.
const WEBHOOK_LASTS: Duration = Duration::from_mins(10);

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("the pod has changed")]
    Outdated,
    /// A replacement would be larger, and bring back the node that the pod has let go.
    #[error("{0}")]
    Unmatched(String),
    #[error("that would also change its limits or other requests, as a LimitRange's defaults do")]
    SideEffects,
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unanswered(String),
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        match error.code() {
            Some(404 | 409) => Self::Outdated,
            Some(400..429) => Self::Refused(error.to_string()),
            _ => Self::Unanswered(error.to_string()),
        }
    }
}

impl Sizing {
    pub(super) async fn attempt(&self, pod: &Pod, resize: &Resize) -> Result<(), Failure> {
        let pods = Api::<Lenient<api::Pod>>::namespaced(self.client.clone(), &pod.workload.namespace);
        let object = call(pods.get(&pod.name)).await?.into_inner();
        if sizing::pod(&object) != *pod {
            return Err(Failure::Outdated);
        }
        let mut expected = pod.clone();
        resize.clone().apply_to(&mut expected);
        let changed = expected
            .requests
            .iter()
            .filter(|request| !pod.requests.iter().any(|it| amounts(it) == amounts(request)));
        let spec = requests_patch(changed.map(|request| (request, request.current)));
        let send = async |version: Option<String>, params: PatchParams| {
            let patch = Patch::Strategic(json!({"metadata": {"resourceVersion": version}, "spec": spec}));
            self.leader
                .call(pods.patch_subresource("resize", &pod.name, &params, &patch))
                .await
                .map(Lenient::into_inner)
        };

        if resize.changes.iter().all(|change| change.cause != Cause::Refused) {
            let tried = send(object.resource_version(), PatchParams::default().dry_run()).await?;
            if !sizing::pod(&tried).requests.iter().map(amounts).eq(expected.requests.iter().map(amounts)) {
                return Err(Failure::SideEffects);
            }
        }
        if resize.lowerings().next().is_some() {
            self.try_replacement(&object, pod, resize).await?;
        }
        // `resize` drops metadata, and the originals must outlast a crash between the two.
        let metadata = json!({"resourceVersion": object.resource_version(), "annotations": {Record::KEY: resize.record.write()}});
        let (params, patch) = (PatchParams::default(), Patch::Merge(json!({"metadata": metadata})));
        let noted = self.leader.call(pods.patch(&pod.name, &params, &patch)).await?.into_inner();
        Ok(send(noted.resource_version(), params).await.map(drop)?)
    }

    /// Sends a replacement through admission, in a dry run. It must come out as small as the pod is to be.
    async fn try_replacement(&self, object: &api::Pod, pod: &Pod, resize: &Resize) -> Result<(), Failure> {
        let pods = Api::<api::Pod>::namespaced(self.client.clone(), &pod.workload.namespace);
        let params = PostParams { dry_run: true, ..PostParams::default() };
        let admitted = match call(pods.create(&params, &replacement(object, pod))).await {
            Ok(admitted) => sizing::pod(&admitted),
            // Quota is checked after the webhooks, and a full one is the best reason to lower.
            Err(error) if error.to_string().contains("exceeded quota") && self.has_webhook_worked().await => {
                return Ok(());
            }
            Err(error) => {
                return Err(Failure::Unmatched(format!("a replacement could not be tried out: {error}")));
            }
        };
        let is_matched = resize.lowerings().all(|change| {
            let same = admitted
                .requests
                .iter()
                .find(|it| it.container == change.container && it.resource == change.resource);
            same.is_some_and(|it| {
                it.current < change.from && it.current <= change.to.saturating_add(change.to / 10)
            })
        });
        if is_matched {
            self.facts.lock().await.note_webhook();
            Ok(())
        } else if admitted.record.is_some() {
            Err(Failure::Unmatched(
                "a replacement would get other requests, perhaps from another webhook".into(),
            ))
        } else {
            Err(Failure::Unmatched("the webhook does not size its new pods".into()))
        }
    }

    async fn has_webhook_worked(&self) -> bool {
        self.facts.lock().await.webhook_seen_at.is_some_and(|at| at.elapsed() < WEBHOOK_LASTS)
    }
}

fn amounts(request: &Request) -> impl PartialEq {
    (&request.container, request.resource, request.current, request.limit)
}

/// The pod as its controller would send it.
fn replacement(object: &api::Pod, pod: &Pod) -> api::Pod {
    let mut spec = object.spec.clone().unwrap_or_default();
    (spec.node_name, spec.ephemeral_containers) = (None, None);
    for (request, declared) in pod.sized() {
        let same = spec
            .containers
            .iter_mut()
            .chain(spec.init_containers.iter_mut().flatten())
            .find(|it| it.name == request.container);
        if let Some(requests) = same.and_then(|it| it.resources.as_mut()?.requests.as_mut()) {
            requests.insert(request.resource.to_string(), Quantity(request.resource.quantity(declared)));
        }
    }
    // To block an owner's deletion would take a further right.
    let owners = object
        .owner_references()
        .iter()
        .map(|owner| OwnerReference { block_owner_deletion: None, ..owner.clone() });
    let mut annotations = object.annotations().clone();
    annotations.remove(Record::KEY);
    let metadata = ObjectMeta {
        generate_name: Some(object.metadata.generate_name.clone().unwrap_or_else(|| "replacement-".into())),
        labels: object.metadata.labels.clone(),
        annotations: Some(annotations),
        owner_references: Some(owners.collect()),
        ..ObjectMeta::default()
    };
    api::Pod { metadata, spec: Some(spec), status: None }
}
