use super::{Key, Labels, Name, NodeSelector, Selector};

/// A volume in a pod's spec.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodVolume {
    /// The claim of this name.
    Claim(Name),
    /// A generic ephemeral volume, whose claim has this name and must belong to the pod.
    Ephemeral(Name),
    /// A disk that the spec names itself.
    Inline(Box<InlineDisk>),
}

/// A disk that a pod names without a claim.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct InlineDisk {
    /// The ways in which it is known. Two disks that share one are the same, and cannot share a node.
    pub identities: Vec<Name>,
    /// Whether it can share a node after all, with other users that say the same.
    pub is_shareable: bool,
    /// What it counts as against a node's attach limits.
    pub csi: Option<CsiVolume>,
}

/// A volume as its CSI driver knows it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CsiVolume {
    /// The CSI driver, against whose attach limit it counts.
    pub driver: Name,
    /// The volume's handle.
    pub handle: Name,
}

/// A set of access modes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AccessModes(u8);

impl AccessModes {
    const NAMES: [&str; 4] = ["ReadWriteOncePod", "ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany"];

    pub(crate) fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub(crate) fn is_once_pod(self) -> bool {
        self.includes(Self(1))
    }
}

impl<S: AsRef<str>> FromIterator<S> for AccessModes {
    fn from_iter<I: IntoIterator<Item = S>>(modes: I) -> Self {
        let bits =
            modes.into_iter().filter_map(|mode| Self::NAMES.iter().position(|name| *name == mode.as_ref()));
        Self(bits.fold(0, |set, bit| set | 1 << bit))
    }
}

/// What scheduling reads of a PersistentVolumeClaim.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "the API states each apart from the others")]
pub struct Claim {
    /// What a bound volume's `claimRef` names.
    pub uid: Name,
    /// The resourceVersion that a write to it must match.
    pub version: Name,
    /// The UID of its controller.
    pub owner_uid: Option<Name>,
    /// Whether it is being deleted.
    pub is_deleted: bool,
    /// Whether its phase is `Lost`.
    pub is_lost: bool,
    /// Its `volumeName`.
    pub volume: Option<Name>,
    /// Whether the controller has finished binding it to that volume.
    pub is_bind_completed: bool,
    /// The node that its volume is to be provisioned for.
    pub selected_node: Option<Name>,
    /// `storageClassName`; empty if there is none.
    pub class: Name,
    /// `volumeAttributesClassName`; empty if there is none.
    pub attributes_class: Name,
    /// The bytes that it asks for.
    pub size: i64,
    /// The access modes that it asks for.
    pub access_modes: AccessModes,
    /// Whether its volume mode is `Block`.
    pub is_block: bool,
    /// What its volume's labels must be.
    pub selector: Selector,
}

impl Claim {
    /// The volume that it is fully bound to.
    pub(crate) fn bound_volume(&self) -> Option<&Name> {
        self.volume.as_ref().filter(|_| self.is_bind_completed)
    }
}

/// The claim that a volume is reserved for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClaimRef {
    /// The claim's namespace and name.
    pub key: Key,
    /// Its UID; `None` for any claim of that name.
    pub uid: Option<Name>,
}

impl ClaimRef {
    pub(crate) fn names(&self, key: &Key, claim: &Claim) -> bool {
        self.key == *key && self.uid.as_ref().is_none_or(|uid| *uid == claim.uid)
    }
}

/// What scheduling reads of a PersistentVolume.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Volume {
    /// The resourceVersion that a write to it must match.
    pub version: Name,
    /// What a claim's selector, and `VolumeZone`, match.
    pub labels: Labels,
    /// Whether it is being deleted.
    pub is_deleted: bool,
    /// Whether its phase is `Available`.
    pub is_available: bool,
    /// The claim that it is reserved for.
    pub claim: Option<ClaimRef>,
    /// `storageClassName`; empty if there is none.
    pub class: Name,
    /// `volumeAttributesClassName`; empty if there is none.
    pub attributes_class: Name,
    /// `capacity.storage`, in bytes.
    pub size: i64,
    /// The access modes that it offers.
    pub access_modes: AccessModes,
    /// Whether its volume mode is `Block`.
    pub is_block: bool,
    /// The nodes that can reach it.
    pub node_affinity: Option<NodeSelector>,
    /// What it counts as against a node's attach limits.
    pub csi: Option<CsiVolume>,
}

/// What scheduling reads of a StorageClass.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StorageClass {
    /// The CSI driver or other provisioner that makes its volumes, if any does.
    pub provisioner: Option<Name>,
    /// Whether its binding mode is `WaitForFirstConsumer`.
    pub waits_for_consumer: bool,
    /// The nodes that volumes may be made for.
    pub allowed_topologies: Option<NodeSelector>,
}

/// What scheduling reads of a CSIStorageCapacity.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Capacity {
    /// `storageClassName`; empty if there is none.
    pub class: Name,
    /// The nodes that it applies to.
    pub nodes: Selector,
    /// The largest volume that can be made, in bytes.
    pub largest: i64,
}

/// What scheduling reads of a VolumeAttachment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attachment {
    /// The node that the volume is attached to.
    pub node: Name,
    /// The PersistentVolume's name.
    pub volume: Name,
}
