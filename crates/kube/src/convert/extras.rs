//! What a pod says in newer fields, of gangs, of being moved, and of what Plimsoll cannot honour.

use k8s_openapi::api::core::v1 as api;
use kube_core::ResourceExt;
use plimsoll_engine::model::PodExtras;

use super::common::annotation;
use super::parts::{containers, tagged};
use super::requests::requested;
use super::tolerations;
use crate::slim::Slim;

/// The labels and annotations that put a pod in a gang, for scheduler-plugins, Volcano and Koordinator.
const GANG_MARKS: [&str; 6] = [
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-name",
    "gang.scheduling.koordinator.sh/name",
];
const OPT_OUTS: [&str; 3] =
    ["plimsoll.dev/do-not-move", "karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict"];
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
/// A request of this form is met by dynamic resource allocation.
const DEVICE_CLASS: &str = "deviceclass.resource.kubernetes.io/";

/// What the engine should know of a Pod besides [`pod`](super::pod()).
pub fn extras(slim @ Slim { object: pod, newer }: &Slim<api::Pod>) -> PodExtras {
    let mut extras = PodExtras::default();
    if pod.spec.iter().all(|spec| spec.node_name.is_none()) {
        extras.unsupported = unsupported(slim);
    }
    if let Some(spec) = &pod.spec {
        let images = spec.volumes.iter().flatten().filter_map(|volume| volume.image.as_ref());
        extras.image_volumes = images.filter_map(|image| image.reference.as_deref()).map(tagged).collect();
        extras.numeric_tolerations = tolerations::numeric(spec);
    }
    extras.required_features.clone_from(&newer.features);
    extras.is_in_group = newer.is_in_group;
    extras.may_interrupt_service = says(pod, SAFE_TO_EVICT, "true");
    extras
}

/// Why the engine must not place a pod like this one.
pub fn unsupported(Slim { object: pod, newer }: &Slim<api::Pod>) -> Option<String> {
    if let Some(mark) = gang_mark(pod) {
        return Some(format!("the pod has {mark}, and gang scheduling is not supported by Plimsoll"));
    }
    if let Some(resource) = requested_resources(pod).find(|name| name.starts_with(DEVICE_CLASS)) {
        return Some(format!(
            "the pod has a request for {resource}, and dynamic resource allocation is not supported by Plimsoll"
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

/// The label or annotation that puts the pod in a gang.
pub fn gang_mark(pod: &api::Pod) -> Option<&'static str> {
    let has = |key| {
        [pod.labels(), pod.annotations()]
            .iter()
            .any(|marks| marks.get(key).is_some_and(|value| !value.is_empty()))
    };
    GANG_MARKS.into_iter().find(|key| has(*key))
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
