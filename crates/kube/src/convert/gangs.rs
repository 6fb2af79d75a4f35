//! The three conventions for gangs, into the engine's one.

use std::time::Duration;

use k8s_openapi::api::core::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube_core::ResourceExt;
use plimsoll_engine::model::{GangApi, GangKey, Key, Membership, Name, PodGroup};
use plimsoll_engine::{GangUpdate, Update};
use plimsoll_load::Time;

use super::common::{annotation, name, stated};
use crate::newer_kinds::{GroupSpec, SchedulingPolicy};
use crate::slim::Slim;

const PLUGINS_LABEL: &str = "scheduling.x-k8s.io/pod-group";
const VOLCANO_ANNOTATIONS: [&str; 2] = ["scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"];
const VOLCANO_ROLE: &str = "volcano.sh/task-spec";
/// The labels and annotations that put a pod in a gang, with those of older scheduler-plugins and of Koordinator.
const MARKS: [&str; 6] = [
    PLUGINS_LABEL,
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
    VOLCANO_ANNOTATIONS[0],
    VOLCANO_ANNOTATIONS[1],
    "gang.scheduling.koordinator.sh/name",
];

/// The label or annotation that puts the pod in a gang.
pub fn gang_mark(pod: &api::Pod) -> Option<&'static str> {
    let has = |key| [pod.labels(), pod.annotations()].iter().any(|marks| stated(marks.get(key)).is_some());
    MARKS.into_iter().find(|key| has(*key))
}

/// The pod's place in a gang, if it follows one of the conventions that are supported.
pub fn membership(Slim { object: pod, newer }: &Slim<api::Pod>) -> Option<Membership> {
    let of_volcano = VOLCANO_ANNOTATIONS.into_iter().find_map(|key| stated(annotation(&pod.metadata, key)));
    let named = [
        (GangApi::Kubernetes, newer.pod_group.clone()),
        (GangApi::SchedulerPlugins, stated(pod.labels().get(PLUGINS_LABEL))),
        (GangApi::Volcano, of_volcano),
    ];
    let (api, group) = named.into_iter().find_map(|(api, group)| Some((api, group?)))?;
    let role = name(annotation(&pod.metadata, VOLCANO_ROLE).or_else(|| pod.labels().get(VOLCANO_ROLE)));
    let scheduler = name(pod.spec.as_ref().and_then(|spec| spec.scheduler_name.as_ref()));
    Some(Membership::new(
        GangKey::new(api, Key::new(name(pod.metadata.namespace.as_ref()), group)),
        role,
        scheduler,
    ))
}

pub(crate) fn pod_group(metadata: &ObjectMeta, spec: &GroupSpec) -> PodGroup {
    let (mut group, count) = (PodGroup::default(), |count: i64| usize::try_from(count).unwrap_or(0));
    group.uid = name(metadata.uid.as_ref());
    group.created_at = metadata.creation_timestamp.as_ref().map(|time| time.0.into()).unwrap_or_default();
    let policy = spec.scheduling_policy.as_ref();
    group.minimum =
        spec.min_member.or(policy.and_then(|it| Some(it.gang.as_ref()?.min_count))).map_or(0, count);
    let roles: Vec<_> = spec
        .min_task_member
        .iter()
        .flatten()
        .map(|(role, least)| (Name::from(role), count(*least)))
        .collect();
    // Volcano goes by them only if they leave the minimum as it is.
    if roles.iter().fold(0, |sum: usize, (_, least)| sum.saturating_add(*least)) <= group.minimum {
        group.role_minimums = roles;
    }
    let seconds = spec.schedule_timeout_seconds.filter(|seconds| *seconds > 0);
    group.timeout = seconds.map(|seconds| Duration::from_secs(seconds.min(i32::MAX.into()) as u64));
    group.is_indivisible = spec.disruption_mode.as_ref().is_some_and(|mode| mode.all.is_some());
    let restrictions = [
        (
            "networkTopology",
            spec.network_topology.as_ref().is_some_and(|it| it.mode.as_deref() != Some("soft")),
        ),
        ("subGroupPolicy", spec.sub_group_policy.iter().any(|policies| !policies.is_empty())),
        ("schedulingPolicy", matches!(policy, Some(SchedulingPolicy { basic: None, gang: None }))),
        ("schedulingConstraints", spec.scheduling_constraints.is_some()),
        ("resourceClaims", spec.resource_claims.iter().any(|claims| !claims.is_empty())),
        ("parentCompositePodGroupName", spec.parent_composite_pod_group_name.is_some()),
    ];
    group.unsupported = restrictions
        .into_iter()
        .find(|(_, is_set)| *is_set)
        .map(|(field, _)| format!("spec.{field} in its PodGroup"));
    group
}

/// What the engine should know of a pod that has succeeded, if that is a member of a gang.
pub fn succeeded(object: &Slim<api::Pod>, now: Time) -> Option<Update> {
    let (member, pod) = (membership(object)?, super::pod::pod(object, now));
    Some(Update::Gangs(GangUpdate::Succeeded(pod.key, Some((member, pod.life.bound_at?)))))
}
