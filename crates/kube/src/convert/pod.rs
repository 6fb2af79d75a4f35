use std::time::Duration;

use k8s_openapi::api::core::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use plimsoll_engine::model::{
    Container, ContainerKind, HostPort, Life, Name, Owner, OwnerKind, Pod, Requests, Toleration,
};
use plimsoll_load::Time;
use rustc_hash::FxHashMap;

use super::affinity::{Author, node_selector, node_term};
use super::common::{annotation, controller, effect, key, labels, name, stated, wanted};
use super::storage;
use crate::slim::{Newer, Slim};

/// How far ahead of the API server's clock a kubelet's may be, for its times to be believed.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(2);

/// A pod with only its key, UID, labels and owner. That is enough for [`Pod::workload`].
pub fn identity(metadata: &meta::ObjectMeta) -> Pod {
    Pod {
        key: key(metadata),
        uid: name(metadata.uid.as_ref()),
        labels: labels(metadata),
        owner: owner(metadata),
        ..Pod::default()
    }
}

/// What scheduling reads of a Pod. `now` is by the API server's clock.
pub fn pod(Slim { object: pod, newer }: &Slim<api::Pod>, now: Time) -> Pod {
    let (no_spec, no_status) = (api::PodSpec::default(), api::PodStatus::default());
    let (spec, status) = (pod.spec.as_ref().unwrap_or(&no_spec), pod.status.as_ref().unwrap_or(&no_status));
    let no_affinity = api::Affinity::default();
    let affinity = spec.affinity.as_ref().unwrap_or(&no_affinity);
    let Pod { key, uid, labels, owner, .. } = identity(&pod.metadata);
    let author = Author { namespace: &key.namespace, labels: &labels };
    let nodes = affinity.node_affinity.as_ref();
    let preferred_nodes =
        nodes.and_then(|affinity| affinity.preferred_during_scheduling_ignored_during_execution.as_ref());
    // The two kinds have the same fields, and no type in common.
    macro_rules! to_pods {
        ($terms:expr) => {
            author.affinity(
                $terms.as_ref().and_then(|affinity| {
                    affinity.required_during_scheduling_ignored_during_execution.as_ref()
                }),
                $terms.as_ref().and_then(|affinity| {
                    affinity.preferred_during_scheduling_ignored_during_execution.as_ref()
                }),
            )
        };
    }
    Pod {
        uid,
        owner,
        priority: spec.priority.unwrap_or(0),
        never_preempts: spec.preemption_policy.as_deref() == Some("Never"),
        is_best_effort: status.qos_class.as_deref() == Some("BestEffort"),
        requests: requests(spec, status, newer),
        images: containers(spec)
            .filter_map(|(_, container)| container.image.as_deref())
            .map(tagged)
            .collect(),
        ports: ports(spec),
        tolerations: spec.tolerations.iter().flatten().filter_map(toleration).collect(),
        node_selector: spec.node_selector.iter().flatten().collect(),
        node_affinity: nodes
            .and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.as_ref())
            .map(node_selector),
        preferred_nodes: preferred_nodes
            .into_iter()
            .flatten()
            .map(|weighted| (node_term(&weighted.preference), weighted.weight))
            .collect(),
        affinity: to_pods!(affinity.pod_affinity),
        anti_affinity: to_pods!(affinity.pod_anti_affinity),
        spread: spec
            .topology_spread_constraints
            .iter()
            .flatten()
            .map(|constraint| author.spread(constraint))
            .collect(),
        volumes: spec
            .volumes
            .iter()
            .flatten()
            .filter_map(|volume| storage::pod_volume(&key.name, volume))
            .collect(),
        has_resource_claims: spec.resource_claims.iter().flatten().next().is_some(),
        may_move: false,
        life: life(&pod.metadata, spec, status, now),
        key,
        labels,
    }
}

fn owner(metadata: &meta::ObjectMeta) -> Option<Owner> {
    if annotation(metadata, "kubernetes.io/config.mirror").is_some() {
        return Some(Owner { kind: OwnerKind::Node, name: Name::default() });
    }
    let owner = controller(metadata)?;
    let kind = match (owner.api_version.as_str(), owner.kind.as_str()) {
        (_, "DaemonSet") => OwnerKind::DaemonSet,
        ("apps/v1", "ReplicaSet") => OwnerKind::ReplicaSet,
        ("apps/v1", "StatefulSet") => OwnerKind::StatefulSet,
        ("v1", "ReplicationController") => OwnerKind::ReplicationController,
        ("batch/v1", "Job") => OwnerKind::Job,
        _ => OwnerKind::Other,
    };
    Some(Owner { kind, name: (&owner.name).into() })
}

fn containers(spec: &api::PodSpec) -> impl Iterator<Item = (ContainerKind, &api::Container)> {
    let init = spec.init_containers.iter().flatten().map(|container| {
        let is_sidecar = container.restart_policy.as_deref() == Some("Always");
        (if is_sidecar { ContainerKind::Sidecar } else { ContainerKind::Init }, container)
    });
    init.chain(spec.containers.iter().map(|container| (ContainerKind::App, container)))
}

fn statuses(status: &api::PodStatus) -> impl Iterator<Item = &api::ContainerStatus> {
    status.container_statuses.iter().chain(&status.init_container_statuses).flatten()
}

fn condition<'a>(status: &'a api::PodStatus, kind: &str) -> Option<&'a api::PodCondition> {
    status.conditions.iter().flatten().find(|condition| condition.type_ == kind)
}

fn requests(spec: &api::PodSpec, status: &api::PodStatus, newer: &Newer) -> Requests {
    let requested = |resources: Option<&api::ResourceRequirements>| {
        wanted(resources.and_then(|resources| resources.requests.as_ref()))
    };
    let is_infeasible = condition(status, "PodResizePending")
        .is_some_and(|pending| pending.reason.as_deref() == Some("Infeasible"));
    let resized: FxHashMap<_, _> = statuses(status)
        .filter(|container| container.resources.is_some())
        .map(|container| (&container.name, container))
        .collect();
    let container = |(kind, container): (_, &api::Container)| {
        let is_resizable = spec.node_name.is_some() && kind != ContainerKind::Init;
        let status = resized.get(&container.name).filter(|_| is_resizable);
        let granted = status.map(|status| {
            vec![requested(status.resources.as_ref()), wanted(status.allocated_resources.as_ref())]
        });
        // The kubelet has refused the resize, so the spec will not come true.
        let resources = container.resources.as_ref().filter(|_| !(is_infeasible && status.is_some()));
        Container { kind, requests: requested(resources), granted: granted.unwrap_or_default() }
    };
    let mut pod_level = requested(spec.resources.as_ref());
    pod_level.retain(|resource, _| {
        matches!(resource.as_str(), "cpu" | "memory") || resource.starts_with("hugepages-")
    });
    for held in newer.held.iter().map(|held| wanted(Some(held))) {
        for (resource, amount) in &mut pod_level {
            *amount = held.get(resource).map_or(*amount, |held| *held.max(amount));
        }
    }
    Requests::new(
        &containers(spec).map(container).collect::<Vec<_>>(),
        &pod_level,
        &wanted(spec.overhead.as_ref()),
    )
}

fn tagged(image: &str) -> Name {
    if image.rfind(':') > image.rfind('/') { image.into() } else { format!("{image}:latest").into() }
}

fn ports(spec: &api::PodSpec) -> Vec<HostPort> {
    let lasting = containers(spec).filter(|(kind, _)| *kind != ContainerKind::Init);
    let port = |port: &api::ContainerPort| {
        Some(HostPort {
            port: u16::try_from(port.host_port?).ok().filter(|port| *port > 0)?,
            protocol: stated(port.protocol.as_ref()).unwrap_or_else(|| "TCP".into()),
            ip: port.host_ip.as_deref().filter(|ip| *ip != "0.0.0.0").and_then(|ip| ip.parse().ok()),
        })
    };
    lasting.flat_map(|(_, container)| container.ports.iter().flatten()).filter_map(port).collect()
}

/// One with an operator or effect that is not known tolerates nothing.
fn toleration(toleration: &api::Toleration) -> Option<Toleration> {
    Some(Toleration {
        key: stated(toleration.key.as_ref()),
        value: match toleration.operator.as_deref().unwrap_or_default() {
            "Exists" => None,
            "Equal" | "" => Some(name(toleration.value.as_ref())),
            _ => return None,
        },
        effect: match stated(toleration.effect.as_ref()) {
            Some(name) => Some(effect(&name)?),
            None => None,
        },
    })
}

/// A kubelet dates things by its own clock, so a time that cannot be true gives way to one that can.
fn life(metadata: &meta::ObjectMeta, spec: &api::PodSpec, status: &api::PodStatus, now: Time) -> Life {
    let any_time = |time: &Option<meta::Time>| time.as_ref().map(|time| Time::from(time.0));
    let time = |time| any_time(time).filter(|time| *time <= now + CLOCK_TOLERANCE);
    let created_at = any_time(&metadata.creation_timestamp).unwrap_or_default().min(now);
    let scheduled = condition(status, "PodScheduled");
    let bound_at = spec
        .node_name
        .as_ref()
        .map(|_| scheduled.and_then(|condition| time(&condition.last_transition_time)).unwrap_or(created_at));
    let started = statuses(status)
        .filter_map(|container| time(&container.state.as_ref()?.running.as_ref()?.started_at));
    let started_at = started.max().or(time(&status.start_time)).or(bound_at).max(scheduled.and(bound_at));
    let is_running = status.phase.as_deref() == Some("Running");
    Life {
        // Nothing else says when a gate was lifted, so our condition keeps that time.
        waiting_since: scheduled.and_then(|condition| time(&condition.last_probe_time)).unwrap_or(created_at),
        bound_at,
        started_at: started_at.filter(|_| is_running),
        ends_at: any_time(&metadata.deletion_timestamp),
        grace_period: Duration::from_secs(spec.termination_grace_period_seconds.unwrap_or(30).max(0) as u64),
        is_ready: condition(status, "Ready").is_some_and(|ready| ready.status == "True"),
    }
}
