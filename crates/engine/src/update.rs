use std::sync::Arc;

use plimsoll_load::NodeLoad;
use plimsoll_load::forecast::Forecast;
use plimsoll_load::profile::{UsageProfile, Workload};

use crate::model::{
    DisruptionBudget, Key, Labels, Name, Node, NodeExtras, OwnerKind, Placement, Pod, PodExtras, Selector,
};
use crate::{DeviceUpdate, GangUpdate, StorageUpdate};

/// An object's new state, which is `None` once it is gone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Update {
    /// A Node. Pods that are on it stay charged to its name once it is gone.
    Node(Name, Option<Node>),
    /// What else is known of a Node. Apply it before the Node itself. It lasts until it is replaced.
    NodeExtras(Name, Option<NodeExtras>),
    /// A pod that has a node, whoever gave it one.
    Placed(Placement),
    /// A pod that is ours to place.
    Pending(Arc<Pod>),
    /// A pod that holds room on a node, with the UIDs of its victims: another scheduler's nominee, or one
    /// of ours that an earlier leader nominated.
    Nominated(Placement, Vec<Name>),
    /// A pod of ours that no longer does.
    Unnominated(Key),
    /// A pod that another scheduler has yet to try.
    Rival(Arc<Pod>),
    /// A pod that another scheduler has tried, and found no node for.
    Unschedulable(Arc<Pod>),
    /// A pod that is none of these: it is gone, finished or gated.
    PodGone(Key),
    /// What else is known of a pod. Apply it before the pod itself. It lasts until it is replaced.
    PodExtras(Key, Option<PodExtras>),
    /// A PodDisruptionBudget, with what its status now allows.
    Budget(Key, Option<DisruptionBudget>),
    /// A Namespace's labels.
    Namespace(Name, Option<Labels>),
    /// A Service's selector.
    Service(Key, Option<Selector>),
    /// A controller's selector.
    Controller(OwnerKind, Key, Option<Selector>),
    /// The extended resource that a `DeviceClass` serves.
    DeviceClass(Name, Option<Name>),
    /// Anything else to do with dynamic resource allocation.
    Devices(DeviceUpdate),
    /// A PodGroup, or one of its members that has succeeded.
    Gangs(GangUpdate),
    /// Anything to do with volumes.
    Storage(StorageUpdate),
    /// Whether the API server has CSIStorageCapacity. Without it, capacity is not checked.
    HasCapacityApi(bool),
    /// The minor version of the API server, such as 34. Some scores follow that version's kube-scheduler.
    MinorVersion(u32),
    /// A node's load as the aggregator streams it.
    StreamedLoad(Name, Option<NodeLoad>),
    /// A node's load as its annotations state it.
    AnnotatedLoad(Name, Option<NodeLoad>),
    /// The watts that a node draws. They count for as long as its streamed load does.
    Power(Name, Option<f64>),
    /// What the pods of a workload use.
    Profile(Workload, Option<Box<UsageProfile>>),
    /// What one of them will use in each of the next 24 hours.
    Forecast(Workload, Option<Box<Forecast>>),
}
