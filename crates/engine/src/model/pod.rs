use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::Time;
use plimsoll_load::profile::{Workload, revision};

use super::{
    AffinityTerm, ExtendedRequest, HOSTNAME, Key, Labels, Membership, Name, NodeSelector, NodeSelectorTerm,
    NumericToleration, PodAffinity, PodClaim, PodVolume, Requests, Selector, SpreadConstraint, Taint,
    Toleration,
};

/// What scheduling reads of a Pod.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Pod {
    /// Its namespace and name.
    pub key: Key,
    /// Tells it from an earlier pod of the same name.
    pub uid: Name,
    /// `metadata.labels`.
    pub labels: Labels,
    /// The owner reference that is marked as its controller.
    pub owner: Option<Owner>,
    /// `spec.priority`, which admission fills in from the PriorityClass.
    pub priority: i32,
    /// Whether its `preemptionPolicy` is `Never`.
    pub never_preempts: bool,
    /// Whether its quality of service is BestEffort.
    pub is_best_effort: bool,
    /// What it requests, all told.
    pub requests: Requests,
    /// The image of each init and app container, with a tag.
    pub images: Vec<Name>,
    /// The ports that it takes on its node.
    pub ports: Vec<HostPort>,
    /// Its tolerations with the operators `Exists` and `Equal`. The others are among its [extras](PodExtras).
    pub tolerations: Vec<Toleration>,
    /// Its `nodeSelector`.
    pub node_selector: Selector,
    /// Its required node affinity.
    pub node_affinity: Option<NodeSelector>,
    /// Its preferred node affinity, each term with its weight.
    pub preferred_nodes: Vec<(NodeSelectorTerm, i32)>,
    /// The pods that it wants to be near.
    pub affinity: PodAffinity,
    /// The pods that it wants to be away from.
    pub anti_affinity: PodAffinity,
    /// Its topology spread constraints.
    pub spread: Vec<SpreadConstraint>,
    /// Those of its volumes that bear on where it can run.
    pub volumes: Vec<PodVolume>,
    /// Whether it uses dynamic resource allocation.
    pub has_resource_claims: bool,
    /// Whether rebalancing may evict it, as far as its scheduler, its volumes and its annotations say.
    pub may_move: bool,
    /// How far along it is.
    pub life: Life,
}

/// What else is known of a pod. [`Pod`] can be built literally, and so gains no field.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PodExtras {
    /// Why it must not be placed: it restricts placement in a way that the engine cannot honour.
    pub unsupported: Option<String>,
    /// The features that its node must [declare](super::NodeExtras::declared_features).
    pub required_features: Vec<Name>,
    /// Its tolerations with the operators `Gt` and `Lt`.
    pub numeric_tolerations: Vec<NumericToleration>,
    /// The image of each of its `image` volumes, with a tag.
    pub image_volumes: Vec<Name>,
    /// Whether it is in a pod group, which may be of no use without it.
    pub is_in_group: bool,
    /// The gang that it is placed with. A pod that is terminating is in none.
    pub gang: Option<Membership>,
    /// One for each of its `resourceClaims`.
    pub resource_claims: Vec<PodClaim>,
    /// What its containers request of extended resources.
    pub extended_requests: Vec<ExtendedRequest>,
    /// Whether its owner lets rebalancing move it even if no other replica serves meanwhile.
    pub may_interrupt_service: bool,
    /// Its profile, if that is one of the [other ones](crate::config::Configuration::other_profiles).
    pub profile: Option<Name>,
    /// What extenders have a say in.
    pub extenders: Extenders,
}

/// What the extenders that manage a pod do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extenders {
    /// Whether any filters or prioritizes nodes.
    pub judge_nodes: bool,
    /// Whether any takes part in preemption.
    pub judge_victims: bool,
    /// Whether one binds it.
    pub bind: bool,
}

impl Extenders {
    /// Whether they are asked anything before the pod is bound.
    pub fn are_consulted(self) -> bool {
        self.judge_nodes || self.judge_victims
    }
}

/// The moments of a pod's life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Life {
    /// When it was created, or lost its last scheduling gate.
    pub waiting_since: Time,
    /// When it was given its node.
    pub bound_at: Option<Time>,
    /// When the last of its containers started, if it is running.
    pub started_at: Option<Time>,
    /// When its grace period ends, if it is terminating.
    pub ends_at: Option<Time>,
    /// How long it may take to terminate.
    pub grace_period: Duration,
    /// Whether it is Ready.
    pub is_ready: bool,
}

/// A pod's controller, in the pod's namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// Decides which pods count as its replicas.
    pub kind: OwnerKind,
    /// The controller's name, in the pod's namespace.
    pub name: Name,
}

/// The kinds of controller that scheduling knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is named for its kind")]
pub enum OwnerKind {
    DaemonSet,
    /// A mirror pod belongs to its Node.
    Node,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    Job,
    /// Any that is not built in.
    Other,
}

impl OwnerKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::DaemonSet => "DaemonSet",
            Self::Node => "Node",
            Self::ReplicaSet => "ReplicaSet",
            Self::ReplicationController => "ReplicationController",
            Self::StatefulSet => "StatefulSet",
            Self::Job => "Job",
            Self::Other => "Controller",
        }
    }
}

/// A port on a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    /// `hostPort`, which is never 0.
    pub port: u16,
    /// `TCP`, `UDP` or `SCTP`.
    pub protocol: Name,
    /// The address; `None` for all of the node's.
    pub ip: Option<IpAddr>,
}

/// A pod on a node, which need not exist.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    /// Shared with the cache, which never changes it.
    pub pod: Arc<Pod>,
    /// The node's name.
    pub node: Name,
}

impl Pod {
    /// Whether it differs from `other` in anything that bears on where it is placed.
    pub fn differs_from(&self, other: &Self) -> bool {
        (&self.key, &self.uid) != (&other.key, &other.uid) || !self.is_like(other)
    }

    /// Whether placement can tell it from `other` only by its name.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        // Every field is named, so that a new one cannot be forgotten here.
        let Self {
            key,
            uid: _,
            life: _,
            may_move: _,
            labels,
            owner,
            priority,
            never_preempts,
            is_best_effort,
            requests,
            images,
            ports,
            tolerations,
            node_selector,
            node_affinity,
            preferred_nodes,
            affinity,
            anti_affinity,
            spread,
            volumes,
            has_resource_claims,
        } = other;
        (&self.key.namespace, &self.labels, &self.owner, &self.requests)
            == (&key.namespace, labels, owner, requests)
            && (self.priority, self.never_preempts, self.is_best_effort)
                == (*priority, *never_preempts, *is_best_effort)
            && (&self.images, &self.ports, &self.tolerations, &self.volumes)
                == (images, ports, tolerations, volumes)
            && (&self.node_selector, &self.node_affinity, &self.preferred_nodes)
                == (node_selector, node_affinity, preferred_nodes)
            && (&self.affinity, &self.anti_affinity, &self.spread) == (affinity, anti_affinity, spread)
            && self.has_resource_claims == *has_resource_claims
    }

    /// The workload whose profile is about it.
    pub fn workload(&self) -> Workload {
        let controller = self.owner.as_ref().map(|owner| (owner.kind.name(), owner.name.as_str()));
        Workload::of(&self.key.namespace, &self.key.name, controller, self.revision())
    }

    /// The hash of its controller's template. It is empty if there is none.
    pub fn revision(&self) -> &str {
        revision(|key| self.labels.get(key).map(Name::as_str))
    }

    /// One like it to try out, under a name and a UID that no real pod has.
    pub(crate) fn copy(&self, index: u32) -> Self {
        let name = Name::from(format!("{}/{index}", self.key.name));
        Self { key: self.key.sibling(&name), uid: name, ..self.clone() }
    }

    /// Each resource that it takes any of, with its place among the node's `pods` first.
    pub(crate) fn needs(&self) -> impl Iterator<Item = (&str, i64)> {
        [("pods", 1)].into_iter().chain(self.requests.iter())
    }

    /// Whether it adds to its domain's count, for a constraint of a pod in `namespace`.
    pub(crate) fn counts_for(&self, constraint: &SpreadConstraint, namespace: &Name) -> bool {
        self.key.namespace == *namespace
            && !self.is_terminating()
            && !constraint.selector.is_empty()
            && constraint.selector.matches(&self.labels)
    }

    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
        (taint.is_for_best_effort && !self.is_best_effort)
            || self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    pub(crate) fn is_owned_by(&self, kind: OwnerKind) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.kind == kind)
    }

    /// Whether its controller keeps a number of like pods running, and replaces one that is evicted.
    pub(crate) fn is_replica(&self) -> bool {
        use OwnerKind::{ReplicaSet, ReplicationController, StatefulSet};
        [ReplicaSet, StatefulSet, ReplicationController].into_iter().any(|kind| self.is_owned_by(kind))
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.life.ends_at.is_some()
    }

    /// Only the system's own priority classes may be above a thousand million.
    pub(crate) fn is_system_critical(&self) -> bool {
        self.priority > 1_000_000_000
    }

    /// Whether it names the one node that it can run on.
    pub(crate) fn is_pinned(&self) -> bool {
        let names_a_host =
            |selector: &Selector| selector.lists().any(|(key, hosts)| key == HOSTNAME && hosts.len() == 1);
        self.is_owned_by(OwnerKind::DaemonSet)
            || names_a_host(&self.node_selector)
            || self.node_affinity.as_ref().is_some_and(|affinity| {
                matches!(&affinity.0[..], [term] if names_a_host(&term.labels))
                    || affinity.named_nodes().is_some_and(|nodes| nodes.len() == 1)
            })
    }

    /// Its preferred terms about other pods. Those of anti-affinity have negative weights.
    pub(crate) fn preferences(&self) -> impl Iterator<Item = (&AffinityTerm, i64)> {
        let near = self.affinity.preferred.iter().map(|(term, weight)| (term, i64::from(*weight)));
        near.chain(self.anti_affinity.preferred.iter().map(|(term, weight)| (term, -i64::from(*weight))))
    }

    /// Whether it may need devices that a scheduler allocates.
    pub(crate) fn may_need_devices(&self) -> bool {
        self.has_resource_claims || !self.requests.other.is_empty()
    }

    /// The claims that it uses.
    pub(crate) fn claims(&self) -> impl Iterator<Item = Key> {
        self.volumes.iter().filter_map(|volume| match volume {
            PodVolume::Claim(name) | PodVolume::Ephemeral(name) => Some(self.key.sibling(name)),
            PodVolume::Inline(_) => None,
        })
    }
}
