use std::sync::Arc;

use super::{DeviceEvent, StorageEvent};
use crate::model::{Name, Node, Placement, Pod};

/// Something that has happened to the cluster, and might let a waiting pod in.
#[derive(Clone, Debug)]
pub(crate) enum ClusterEvent {
    Node {
        old: Option<Arc<Node>>,
        new: Option<Arc<Node>>,
    },
    /// What the node of this name declares has changed.
    NodeFeatures(Name),
    Pod {
        old: Option<Placement>,
        new: Option<Placement>,
    },
    /// A Node has changed, but in nothing that the cache holds.
    NodeMetadata,
    NamespaceLabels,
    Storage(StorageEvent),
    Devices(DeviceEvent),
    /// Nodes are no longer kept for a gang.
    HoldEnded,
    DisruptionBudget,
    /// An eviction that was counted on has failed, or a refusal has run out.
    EvictionEnded,
}

/// The kinds of event that a plugin can ask to hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EventKind {
    Node,
    NodeMetadata,
    NodeFeatures,
    /// A pod has left its node, or its requests have changed.
    PodRelease,
    /// A pod has come, or has changed without freeing anything. These are by far the most frequent.
    PodUpdate,
    Namespace,
    Storage,
    Devices,
    HoldEnded,
    DisruptionBudget,
    EvictionEnded,
    /// A node has fallen within its load limits. Such pods are let in one at a time, without a hint.
    NodeLoad,
}

impl ClusterEvent {
    pub(crate) fn kind(&self) -> EventKind {
        match self {
            Self::Node { .. } => EventKind::Node,
            Self::NodeFeatures(_) => EventKind::NodeFeatures,
            Self::Pod { .. } if self.departure().is_some() => EventKind::PodRelease,
            Self::Pod { old: Some(old), new: Some(new) } if old.pod.requests != new.pod.requests => {
                EventKind::PodRelease
            }
            Self::Pod { .. } => EventKind::PodUpdate,
            Self::NodeMetadata => EventKind::NodeMetadata,
            Self::NamespaceLabels => EventKind::Namespace,
            Self::Storage(_) => EventKind::Storage,
            Self::Devices(_) => EventKind::Devices,
            Self::HoldEnded => EventKind::HoldEnded,
            Self::DisruptionBudget => EventKind::DisruptionBudget,
            Self::EvictionEnded => EventKind::EvictionEnded,
        }
    }

    /// The name in kube-scheduler's metrics.
    pub(crate) fn label(&self) -> &'static str {
        match self {
            Self::Node { old: None, .. } => "NodeAdd",
            Self::Node { new: None, .. } => "NodeDelete",
            Self::Node { .. } | Self::NodeMetadata | Self::NodeFeatures(_) => "NodeUpdate",
            Self::Pod { old: None, .. } => "AssignedPodAdd",
            Self::Pod { new: None, .. } => "AssignedPodDelete",
            Self::Pod { .. } => "AssignedPodUpdate",
            Self::NamespaceLabels => "NamespaceUpdate",
            Self::Storage(_) => "StorageUpdate",
            Self::Devices(DeviceEvent::Claim(_)) => "ResourceClaimChange",
            Self::Devices(DeviceEvent::Supply(_)) => "DeviceChange",
            Self::HoldEnded => "GangHoldEnded",
            Self::DisruptionBudget => "PodDisruptionBudgetChange",
            Self::EvictionEnded => "EvictionEnded",
        }
    }

    /// The nodes that it touches.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Name> {
        let names = match self {
            Self::Node { old, new } => [old, new].map(|node| Some(&node.as_ref()?.name)),
            Self::Pod { old, new } => [old, new].map(|placement| Some(&placement.as_ref()?.node)),
            Self::NodeFeatures(node) => [Some(node), None],
            _ => [None, None],
        };
        names.into_iter().flatten()
    }

    /// The pod whose placement has changed, as it was.
    pub(crate) fn old_placement(&self) -> Option<&Placement> {
        if let Self::Pod { old, .. } = self { old.as_ref() } else { None }
    }

    /// The pod that has left a node.
    pub(crate) fn departure(&self) -> Option<&Placement> {
        let Self::Pod { old: Some(old), new } = self else { return None };
        new.as_ref().is_none_or(|new| (&new.node, &new.pod.uid) != (&old.node, &old.pod.uid)).then_some(old)
    }

    /// Whether the nodes that hold the pods which pass `test` have changed.
    pub(crate) fn moves_pod(&self, test: impl Fn(&Pod) -> bool) -> bool {
        let Self::Pod { old, new } = self else { return false };
        let [old, new] = [old, new].map(|placement| {
            let Placement { pod, node } = placement.as_ref()?;
            test(pod).then_some(node)
        });
        old != new
    }

    pub(crate) fn relabels_pod(&self) -> bool {
        matches!(self, Self::Pod { old: Some(old), new: Some(new) } if old.pod.labels != new.pod.labels)
    }

    /// Whether a node has gained, lost or changed this label, which it also does by coming or going.
    pub(crate) fn relabels(&self, key: &str) -> bool {
        let Self::Node { old, new } = self else { return false };
        let [old, new] = [old, new].map(|node| node.as_ref()?.labels.get(key));
        old != new
    }

    /// The node whose labels have changed, as it is now.
    pub(crate) fn relabelled_node(&self) -> Option<&Node> {
        let Self::Node { old: Some(old), new: Some(new) } = self else { return None };
        (old.labels != new.labels).then_some(new)
    }
}
