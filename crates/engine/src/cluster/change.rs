use std::sync::Arc;

use super::StorageChange;
use crate::model::{Name, Node, Placement, Pod};

/// Something that has happened to the cluster, and might let a waiting pod in.
#[derive(Clone, Debug)]
pub(crate) enum Change {
    Node { old: Option<Arc<Node>>, new: Option<Arc<Node>> },
    Pod { old: Option<Placement>, new: Option<Placement> },
    NamespaceLabels,
    Storage(StorageChange),
}

impl Change {
    /// The name in kube-scheduler's metrics.
    pub(crate) fn event(&self) -> &'static str {
        match self {
            Self::Node { old: None, .. } => "NodeAdd",
            Self::Node { new: None, .. } => "NodeDelete",
            Self::Node { .. } => "NodeUpdate",
            Self::Pod { old: None, .. } => "AssignedPodAdd",
            Self::Pod { new: None, .. } => "AssignedPodDelete",
            Self::Pod { .. } => "AssignedPodUpdate",
            Self::NamespaceLabels => "NamespaceUpdate",
            Self::Storage(_) => "StorageUpdate",
        }
    }

    /// The nodes that it touches.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Name> {
        let names = match self {
            Self::Node { old, new } => [old, new].map(|node| Some(&node.as_ref()?.name)),
            Self::Pod { old, new } => [old, new].map(|placement| Some(&placement.as_ref()?.node)),
            Self::NamespaceLabels | Self::Storage(_) => [None, None],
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

    /// Whether it is about a pod, and frees nothing that the pod has held.
    pub(crate) fn frees_nothing(&self) -> bool {
        let Self::Pod { old, new } = self else { return false };
        self.departure().is_none()
            && old.iter().zip(new).all(|(old, new)| old.pod.requests == new.pod.requests)
    }

    /// Whether the nodes that hold the pods which pass `test` have changed.
    pub(crate) fn moves_pod(&self, test: impl Fn(&Pod) -> bool) -> bool {
        let Self::Pod { old, new } = self else { return false };
        let [old, new] = [old, new].map(|it| it.as_ref().filter(|it| test(&it.pod)).map(|it| &it.node));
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
