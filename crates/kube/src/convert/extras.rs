//! What a pod says in newer fields, of devices, of being moved, and of what Plimsoll cannot honour.

use k8s_openapi::api::core::v1 as api;
use plimsoll_engine::model::{ExtendedRequest, PodClaim, PodExtras};

use super::common::{amount, annotation, name};
use super::gangs::{gang_mark, membership};
use super::parts::{containers, tagged};
use super::requests::requested;
use super::tolerations;
use crate::slim::Slim;

const OPT_OUTS: [&str; 3] =
    ["plimsoll.dev/do-not-move", "karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict"];
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

/// What the engine should know of a Pod besides [`pod`](super::pod()).
pub fn extras(slim @ Slim { object: pod, newer }: &Slim<api::Pod>) -> PodExtras {
    let mut extras = PodExtras::default();
    extras.unsupported = unsupported(slim);
    if pod.spec.iter().all(|spec| spec.node_name.is_none()) {
        extras.extended_requests = pod.spec.iter().flat_map(extended_requests).collect();
    }
    if let Some(spec) = &pod.spec {
        let images = spec.volumes.iter().flatten().filter_map(|volume| volume.image.as_ref());
        extras.image_volumes = images.filter_map(|image| image.reference.as_deref()).map(tagged).collect();
        extras.numeric_tolerations = tolerations::numeric(spec);
    }
    extras.required_features.clone_from(&newer.features);
    extras.is_in_group = newer.is_in_group;
    extras.gang = membership(slim).filter(|_| pod.metadata.deletion_timestamp.is_none());
    extras.resource_claims = resource_claims(pod);
    extras.may_interrupt_service = says(pod, SAFE_TO_EVICT, "true");
    extras
}

/// Why the engine must not place a pod like this one.
pub fn unsupported(slim @ Slim { object: pod, newer }: &Slim<api::Pod>) -> Option<String> {
    if let Some(mark) = gang_mark(pod).filter(|_| membership(slim).is_none()) {
        return Some(format!(
            "the pod has {mark}, and gang scheduling is not supported by Plimsoll in that form"
        ));
    }
    let field = newer.restriction.clone().or_else(|| {
        let operator = tolerations::unknown_operator(pod.spec.as_ref()?)?;
        Some(format!("spec.tolerations with the operator {operator:.20}"))
    })?;
    Some(format!("the pod has {field}, which is not supported by Plimsoll"))
}

/// The name of each resource in each container's requests.
pub fn requested_resources(pod: &api::Pod) -> impl Iterator<Item = &str> {
    let lists = pod.spec.iter().flat_map(containers).filter_map(|(_, it)| requested(it.resources.as_ref()));
    lists.flatten().map(|(name, _)| name.as_str())
}

fn resource_claims(pod: &api::Pod) -> Vec<PodClaim> {
    let statuses = || pod.status.iter().flat_map(|status| status.resource_claim_statuses.iter().flatten());
    let read = |entry: &api::PodResourceClaim| match (
        &entry.resource_claim_name,
        statuses().find(|it| it.name == entry.name),
    ) {
        (Some(claim), _) => PodClaim::Named(claim.into()),
        (None, Some(made)) => {
            made.resource_claim_name.as_ref().map_or(PodClaim::Unneeded, |it| PodClaim::Generated(it.into()))
        }
        (None, None) => PodClaim::Awaited(name(entry.resource_claim_template_name.as_ref())),
    };
    pod.spec.iter().flat_map(|spec| spec.resource_claims.iter().flatten()).map(read).collect()
}

/// They are named as kube-scheduler names them: for the container's place, and the resource's among its requests.
fn extended_requests(spec: &api::PodSpec) -> Vec<ExtendedRequest> {
    let mut all = Vec::new();
    for (place, (_, container)) in containers(spec).enumerate() {
        let requests = requested(container.resources.as_ref()).into_iter().flatten().enumerate();
        for (index, (resource, quantity)) in requests.filter(|(_, (resource, _))| resource.contains('/')) {
            let mut request = ExtendedRequest::default();
            (request.name, request.resource) =
                (format!("container-{place}-request-{index}").into(), resource.into());
            request.container = (&container.name).into();
            request.count =
                amount(resource, quantity).and_then(|it| it.try_into().ok()).unwrap_or(usize::MAX);
            all.extend((request.count > 0).then_some(request));
        }
    }
    all
}

/// Whether an annotation of the pod asks for it to be left where it is.
pub fn asks_to_stay(pod: &api::Pod) -> bool {
    let opts_out = |key| annotation(&pod.metadata, key).is_some() && !says(pod, key, "false");
    OPT_OUTS.into_iter().any(opts_out) || says(pod, SAFE_TO_EVICT, "false")
}

/// Whether the pod would lose no data that it needs, and has not asked to be left where it is.
pub fn may_move(pod: &api::Pod) -> bool {
    if asks_to_stay(pod) || gang_mark(pod).is_some() {
        return false;
    }
    let listed = annotation(&pod.metadata, SAFE_VOLUMES).into_iter().flat_map(|names| names.split(','));
    let listed: rustc_hash::FxHashSet<_> = listed.map(str::trim).collect();
    let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    says(pod, SAFE_TO_EVICT, "true")
        || volumes.all(|volume| !is_local(volume) || listed.contains(volume.name.as_str()))
}

/// As for the cluster autoscaler, what is only in memory is not counted as data.
fn is_local(volume: &api::Volume) -> bool {
    let is_on_disk = |dir: &api::EmptyDirVolumeSource| dir.medium.as_deref().is_none_or(str::is_empty);
    volume.empty_dir.as_ref().is_some_and(is_on_disk)
        || volume.host_path.is_some()
        || volume.ephemeral.is_some()
}

fn says(pod: &api::Pod, key: &str, word: &str) -> bool {
    annotation(&pod.metadata, key).is_some_and(|value| value.trim().eq_ignore_ascii_case(word))
}
