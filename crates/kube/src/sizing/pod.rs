//! A Pod as the sizer reads it.

use k8s_openapi::api::core::v1 as api;
use kube_core::ResourceExt;
use plimsoll_engine::model::{ContainerKind, Owner, OwnerKind};
use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
use plimsoll_load::sizing::{Exemption, Pod, Record, Request, Resource, State};

use super::facts::{of, usage};
use crate::convert::{self, condition, containers, statuses};
use crate::slim::Newer;

/// The annotation or label by which a pod opts out.
pub const DO_NOT_SIZE: &str = "plimsoll.dev/do-not-size";
/// It opts a pod out of routing too.
const OPT_OUT: &str = "plimsoll.dev/opt-out";

/// What sizing reads of a Pod, which may be one that is being admitted.
pub fn pod(object: &api::Pod) -> Pod {
    let (no_spec, no_status) = (api::PodSpec::default(), api::PodStatus::default());
    let (spec, status) =
        (object.spec.as_ref().unwrap_or(&no_spec), object.status.as_ref().unwrap_or(&no_status));
    let (identity, noted) = (convert::identity(&object.metadata), object.annotations().get(Record::KEY));
    let mut pod = Pod::default();
    (pod.name, pod.uid) = (identity.key.name.to_string(), identity.uid.to_string());
    (pod.workload, pod.revision) = (identity.workload(), identity.revision().into());
    pod.node = spec.node_name.clone().filter(|name| !name.is_empty());
    pod.requests = containers(spec)
        .filter(|(kind, _)| *kind != ContainerKind::Init)
        .flat_map(|(kind, container)| {
            Resource::ALL.map(|resource| request(spec, status, kind, container, resource))
        })
        .collect();
    pod.total = convert::requests(spec, status, &Newer::default()).usage();
    pod.overhead = usage(spec.overhead.as_ref());
    let inits = containers(spec)
        .filter(|(kind, _)| *kind == ContainerKind::Init)
        .filter_map(|(_, it)| it.resources.as_ref());
    pod.init = inits.map(|it| usage(it.requests.as_ref())).fold(Usage::default(), Usage::max);
    pod.record = noted.and_then(|text| Record::read(text));
    let is_unreadable = noted.is_some() && pod.record.is_none();
    pod.exemption = exemption(object, spec, identity.owner.as_ref())
        .or(is_unreadable.then_some(Exemption::UnreadableRecord));
    pod.state = state(object, status, &pod.requests);
    pod.out_of_memory_at = out_of_memory_at(status);
    pod
}

fn request(
    spec: &api::PodSpec,
    status: &api::PodStatus,
    kind: ContainerKind,
    container: &api::Container,
    resource: Resource,
) -> Request {
    let (name, resources) = (&container.name, container.resources.as_ref());
    let mut request = Request::new(
        name,
        resource,
        of(resources.and_then(|it| it.requests.as_ref()), resource).unwrap_or(0),
    );
    let in_force =
        statuses(status).find(|it| it.name == *name).and_then(|it| it.resources.as_ref()?.requests.as_ref());
    request.in_force = of(in_force, resource).unwrap_or(request.current);
    request.limit = of(resources.and_then(|it| it.limits.as_ref()), resource).filter(|limit| *limit > 0);
    request.is_sidecar = kind == ContainerKind::Sidecar;
    let restarts = |it: &api::ContainerResizePolicy| {
        it.resource_name == resource.name() && it.restart_policy == "RestartContainer"
    };
    let is_read = read_resources(spec).any(|(owner, field)| {
        field.container_name.as_deref().filter(|it| !it.is_empty()).or(owner) == Some(name)
            && field.resource.strip_prefix("requests.") == Some(resource.name())
    });
    let restarts = container.resize_policy.iter().flatten().any(restarts);
    request.exemption =
        is_read.then_some(Exemption::ReadByContainer).or(restarts.then_some(Exemption::Restarts));
    request
}

/// Each `resourceFieldRef`, with the container in whose environment it is.
fn read_resources(spec: &api::PodSpec) -> impl Iterator<Item = (Option<&str>, &api::ResourceFieldSelector)> {
    let variables = containers(spec).flat_map(|(_, container)| {
        let fields = container
            .env
            .iter()
            .flatten()
            .filter_map(|it| it.value_from.as_ref()?.resource_field_ref.as_ref());
        fields.map(|field| (Some(container.name.as_str()), field))
    });
    let files = spec.volumes.iter().flatten().flat_map(|volume| {
        let sources = volume.projected.iter().flat_map(|it| it.sources.iter().flatten());
        let projected = sources.filter_map(|it| it.downward_api.as_ref()?.items.as_ref());
        volume.downward_api.iter().filter_map(|it| it.items.as_ref()).chain(projected).flatten()
    });
    variables.chain(files.filter_map(|file| Some((None, file.resource_field_ref.as_ref()?))))
}

fn exemption(object: &api::Pod, spec: &api::PodSpec, owner: Option<&Owner>) -> Option<Exemption> {
    let opts_out = [object.labels(), object.annotations()].iter().any(|marks| {
        [DO_NOT_SIZE, OPT_OUT].iter().any(|key| marks.get(*key).is_some_and(|value| value != "false"))
    });
    let amounts = || {
        containers(spec).flat_map(|(_, container)| {
            let (requests, limits) = container
                .resources
                .as_ref()
                .map_or((None, None), |it| (it.requests.as_ref(), it.limits.as_ref()));
            Resource::ALL.map(|resource| [requests, limits].map(|list| of(list, resource).unwrap_or(0)))
        })
    };
    let is_critical = spec.priority.is_some_and(|priority| priority > 1_000_000_000)
        || spec.priority_class_name.as_ref().is_some_and(|name| name.starts_with("system-"));
    let is_windows = spec.os.as_ref().is_some_and(|os| os.name == "windows")
        || spec
            .node_selector
            .iter()
            .flatten()
            .any(|(key, value)| key == "kubernetes.io/os" && value == "windows");
    let of_owner = match owner.map(|owner| owner.kind) {
        Some(OwnerKind::ReplicaSet | OwnerKind::StatefulSet | OwnerKind::ReplicationController) => None,
        Some(OwnerKind::DaemonSet) => Some(Exemption::DaemonSet),
        Some(OwnerKind::Job) => Some(Exemption::Job),
        Some(OwnerKind::Node) | None => Some(Exemption::NoOwner),
        Some(_) => Some(Exemption::OtherController),
    };
    let reasons = [
        (Exemption::OptedOut, opts_out),
        (
            Exemption::PodLevel,
            spec.resources.as_ref().is_some_and(|it| *it != api::ResourceRequirements::default()),
        ),
        (Exemption::BestEffort, amounts().all(|amounts| amounts == [0, 0])),
        (Exemption::Guaranteed, amounts().all(|[request, limit]| limit > 0 && request == limit)),
        (Exemption::SystemCritical, is_critical),
        (Exemption::Windows, is_windows),
    ];
    reasons.into_iter().find_map(|(exemption, holds)| holds.then_some(exemption)).or(of_owner)
}

fn state(object: &api::Pod, status: &api::PodStatus, requests: &[Request]) -> State {
    let holds = |kind| condition(status, kind).filter(|condition| condition.status == "True");
    let is_running =
        |it: &&api::ContainerStatus| it.state.as_ref().is_some_and(|state| state.running.is_some());
    match (status.phase.as_deref(), holds("PodResizePending")) {
        (Some("Succeeded" | "Failed"), _) => State::Ended,
        (phase, _) if phase != Some("Running") => State::New,
        _ if object.metadata.deletion_timestamp.is_some() => State::Fixed,
        _ if statuses(status).filter(is_running).any(|it| it.resources.is_none()) => State::Fixed,
        (_, Some(pending)) if pending.reason.as_deref() == Some("Infeasible") => State::Infeasible,
        (_, Some(pending)) => State::Deferred(
            pending.last_transition_time.as_ref().map_or_else(Time::default, |it| it.0.into()),
        ),
        _ if holds("PodResizeInProgress").is_some()
            || requests.iter().any(|it| it.current != it.in_force) =>
        {
            State::Resizing
        }
        _ => State::Running,
    }
}

fn out_of_memory_at(status: &api::PodStatus) -> Option<Time> {
    let changes =
        status.conditions.iter().flatten().filter_map(|condition| condition.last_transition_time.as_ref());
    let changed_at = changes.chain(&status.start_time).map(|time| Time::from(time.0)).max();
    let ends = statuses(status)
        .flat_map(|it| [&it.state, &it.last_state])
        .filter_map(|it| it.as_ref()?.terminated.as_ref());
    let kills = ends.filter(|end| end.reason.as_deref() == Some("OOMKilled"));
    let killed_at =
        kills.filter_map(|end| end.finished_at.as_ref().map(|time| time.0.into()).or(changed_at)).max();
    let is_evicted = status.reason.as_deref() == Some("Evicted")
        && status.message.as_ref().is_some_and(|it| it.contains("memory"));
    killed_at.max(changed_at.filter(|_| is_evicted))
}
