//! What is chosen for a claim that waits for its first pod.

use crate::model::{Key, Name};

/// How one claim gets its volume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimBinding {
    /// The PersistentVolumeClaim that gets it.
    pub claim: Key,
    /// What the volume's `claimRef` must name, so that a later claim of this name does not get it.
    pub claim_uid: Name,
    /// Where the volume comes from.
    pub choice: Choice,
    /// The resourceVersion of the object to write: the volume when binding, and the claim when
    /// provisioning. `None` if it says the right thing already.
    pub write_version: Option<Name>,
}

/// Where a claim's volume comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    /// One that exists, whose `claimRef` is to be set.
    Bind {
        /// The name of the PersistentVolume that matched the claim.
        volume: Name,
        /// Whether someone had set it aside for this claim by name.
        was_reserved: bool,
    },
    /// A provisioner, which is told the node through an annotation on the claim.
    Provision,
}
