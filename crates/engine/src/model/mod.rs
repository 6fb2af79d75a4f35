//! Kubernetes objects, cut down to what scheduling reads.

mod budget;
mod devices;
mod gangs;
mod labels;
mod node;
mod pod;
mod quantity;
mod requests;
mod resource_claims;
mod storage;
mod topology;

use std::fmt;

pub use budget::{DisruptionBudget, DisruptionBudget as Budget};
pub use devices::{
    Attribute, CLASS_RESOURCE_PREFIX, Device, DeviceClass, DeviceId, DeviceTaintRule, GPU_RESOURCES, Reach,
    ResourceSlice, is_gpu_driver,
};
pub use gangs::{GangApi, GangKey, Membership, PodGroup};
pub use labels::{Labels, Operator, Requirement, Selector};
pub use node::{
    Effect, Node, NodeExtras, NodeSelector, NodeSelectorTerm, NumericToleration, Taint, Toleration,
};
pub use pod::{Extenders, HostPort, Life, Owner, OwnerKind, Placement, Pod, PodExtras};
pub use quantity::{BadQuantity, Quantity};
pub use requests::{Container, ContainerKind, Requests, Resources};
pub use resource_claims::{
    AllocatedDevice, Allocation, Consumer, DeviceClaim, DeviceConfig, DeviceConstraint, DeviceRequest,
    ExtendedRequest, PodClaim, ResourceClaim,
};
pub use storage::{
    AccessModes, Attachment, Capacity, Claim, ClaimRef, CsiVolume, InlineDisk, PodVolume, StorageClass,
    Volume,
};
pub use topology::{AffinityTerm, PodAffinity, SpreadConstraint};

/// A short string that is cheap to clone.
pub type Name = smol_str::SmolStr;

/// The label that holds a node's host name.
pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// The label that holds a node's zone.
pub const ZONE: &str = "topology.kubernetes.io/zone";

/// What identifies an object in a namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Empty for an object that is cluster-scoped.
    pub namespace: Name,
    /// `metadata.name`.
    pub name: Name,
}

impl Key {
    /// The key of `name` in `namespace`.
    pub fn new(namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The key of another object in the same namespace.
    pub(crate) fn sibling(&self, name: &Name) -> Self {
        Self { namespace: self.namespace.clone(), name: name.clone() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
