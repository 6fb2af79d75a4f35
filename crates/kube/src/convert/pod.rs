use std::time::Duration;

use k8s_openapi::api::core::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use plimsoll_engine::model::{ContainerKind, HostPort, Life, Name, Owner, OwnerKind, Pod};
use plimsoll_load::Time;

use super::affinity::{Author, node_selector, node_term};
use super::common::{annotation, controller, key, labels, name, stated};
use super::parts::{condition, containers, statuses, tagged};
use super::requests::requests;
use super::{storage, tolerations};
use crate::slim::Slim;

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
        tolerations: tolerations::plain(tolerations::of(spec)),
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
