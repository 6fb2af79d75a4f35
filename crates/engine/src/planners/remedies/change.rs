//! One change to a pod or to the cluster: what it does to the pod, and how large it is.

use crate::model::{
    Effect, Name, NodeSelectorTerm, Pod, PodVolume, Requirement, Selector, Taint, Toleration,
};

/// Changes that have been tried on the engine, and let a waiting pod run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Remedy {
    /// Where it would go, or the node that a new one should be like.
    pub node: Name,
    /// Empty if it would be placed as it is.
    pub changes: Vec<Change>,
}

/// Something that could be different, so that a node would take a pod.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Change {
    /// The pod tolerates a taint that someone has set.
    #[non_exhaustive]
    Tolerate {
        /// The node's.
        taint: Taint,
        /// Whether it plainly keeps the node for others: for the control plane, or for the users of a device.
        is_intrusion: bool,
    },
    /// The node loses a taint that reports its condition.
    Recover(Taint),
    /// The node is uncordoned.
    Uncordon,
    /// The pod asks for other labels.
    Select(Reselection),
    /// The pod requests less.
    #[non_exhaustive]
    Request {
        /// Such as `cpu`.
        resource: Name,
        /// What it requests.
        from: i64,
        /// What the node has left.
        to: i64,
    },
    /// The pod does without a host port.
    DropPort(u16),
    /// Its spread over this topology key is only preferred.
    SoftenSpread(Name),
    /// Its pod affinity by this topology key is only preferred.
    SoftenAffinity(Name),
    /// Its pod anti-affinity by this topology key is only preferred.
    SoftenAntiAffinity(Name),
    /// This claim has a volume that the node can use.
    ProvideVolume(Name, ClaimTrouble),
    /// The node comes back within its load limits.
    Cool,
    /// There is one more node like it, which has no need of these changes.
    AddNode(Vec<Change>),
}

/// Why a pod cannot mount a claim on a node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClaimTrouble {
    /// It does not exist, is being deleted, or has lost its volume.
    Missing,
    /// It names this StorageClass, which does not exist.
    NoClass(Name),
    /// It should have been bound without waiting for a pod.
    Unbound,
    /// Another pod uses it, and only one may.
    InUse,
    /// The node can attach no more volumes.
    AttachLimit,
    /// Its volume cannot be reached from the node.
    Elsewhere,
    /// No volume can be found or made for it there.
    NoVolume,
}

/// A change to one requirement of a pod's `nodeSelector` or node affinity.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reselection {
    /// The requirement that the node does not meet.
    pub from: Requirement,
    /// What takes its place, if anything does.
    pub to: Option<Requirement>,
    /// Whether it is in the `nodeSelector`.
    pub is_in_selector: bool,
    /// Whether no node meets it, and it is only a letter or two from its replacement.
    pub is_misspelt: bool,
}

impl Change {
    /// Its name in JSON.
    pub fn kind(&self) -> &'static str {
        if let Self::Select(Reselection { is_misspelt: true, .. }) = self {
            "correctLabel"
        } else {
            self.aim().0
        }
    }

    /// What it is about, whatever the amount.
    pub(super) fn aim(&self) -> (&'static str, &str) {
        match self {
            Self::Tolerate { taint, .. } => ("tolerate", &taint.key),
            Self::Recover(taint) => ("recover", &taint.key),
            Self::Uncordon => ("uncordon", ""),
            Self::Select(Reselection { from, .. }) => ("select", &from.key),
            Self::Request { resource, .. } => ("request", resource),
            Self::DropPort(_) => ("dropPort", ""),
            Self::SoftenSpread(key) => ("softenSpread", key),
            Self::SoftenAffinity(key) => ("softenAffinity", key),
            Self::SoftenAntiAffinity(key) => ("softenAntiAffinity", key),
            Self::ProvideVolume(claim, _) => ("provideVolume", claim),
            Self::Cool => ("cool", ""),
            Self::AddNode(_) => ("addNode", ""),
        }
    }

    /// How far it departs from what the pod's owner meant. Mending a slip is least. A node costs money, but is less
    /// than halving a request, and a pod without its GPU is hardly the same pod.
    pub(super) fn size(&self) -> f64 {
        match self {
            Self::Select(Reselection { is_misspelt: true, .. }) | Self::Cool => 1.0,
            Self::Tolerate { is_intrusion: true, .. } => 9.0,
            Self::Tolerate { .. } | Self::Uncordon => 3.0,
            Self::Recover(_) => 4.0,
            Self::Request { to: 0, .. } => 20.0,
            Self::Request { from, to, .. } => 2.0 + 6.0 * (1.0 - *to as f64 / *from as f64),
            Self::AddNode(_) => 5.0,
            Self::SoftenSpread(_) | Self::SoftenAffinity(_) | Self::SoftenAntiAffinity(_) => 5.5,
            Self::Select(_) | Self::DropPort(_) => 6.0,
            Self::ProvideVolume(..) => 8.0,
        }
    }

    pub(super) fn is_to_the_cluster(&self) -> bool {
        matches!(self, Self::Recover(_) | Self::Uncordon | Self::Cool | Self::AddNode(_))
    }

    /// What a change to the node would do for the pod is done to the pod, since filters cannot tell the two apart.
    pub(super) fn apply(&self, pod: &mut Pod) {
        match self {
            Self::Tolerate { taint, .. } | Self::Recover(taint) => pod.tolerations.push(Toleration {
                key: Some(taint.key.clone()),
                value: Some(taint.value.clone()),
                effect: Some(taint.effect),
            }),
            Self::Uncordon => pod.tolerations.push(Toleration {
                key: Some(Taint::CORDON.into()),
                value: None,
                effect: Some(Effect::NoSchedule),
            }),
            Self::Select(reselection) => reselection.apply(pod),
            Self::Request { resource, to, .. } => pod.requests.set(resource, *to),
            Self::DropPort(port) => pod.ports.retain(|it| it.port != *port),
            Self::SoftenSpread(key) => pod
                .spread
                .iter_mut()
                .filter(|it| it.topology_key == *key)
                .for_each(|it| it.is_required = false),
            Self::SoftenAffinity(key) => pod.affinity.required.retain(|it| it.topology_key != *key),
            Self::SoftenAntiAffinity(key) => pod.anti_affinity.required.retain(|it| it.topology_key != *key),
            Self::ProvideVolume(claim, _) => pod.volumes.retain(
                |it| !matches!(it, PodVolume::Claim(name) | PodVolume::Ephemeral(name) if name == claim),
            ),
            Self::Cool | Self::AddNode(_) => {}
        }
    }
}

pub(super) fn size(changes: &[Change]) -> f64 {
    changes.iter().map(Change::size).sum()
}

impl Reselection {
    fn apply(&self, pod: &mut Pod) {
        let replace = |selector: &mut Selector| {
            if selector.0.extract_if(.., |it| *it == self.from).count() > 0 {
                selector.0.extend(self.to.clone());
            }
        };
        if self.is_in_selector {
            return replace(&mut pod.node_selector);
        }
        let Some(affinity) = &mut pod.node_affinity else { return };
        affinity.0.retain(|term| !term.is_empty());
        affinity.0.iter_mut().for_each(|term| replace(&mut term.labels));
        // A term that has lost its last requirement would select nothing, where it should select everything.
        if affinity.0.iter().any(NodeSelectorTerm::is_empty) {
            pod.node_affinity = None;
        }
    }
}
