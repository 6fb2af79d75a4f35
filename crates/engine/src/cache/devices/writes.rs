//! What is written to ResourceClaims on a pod's behalf.

use std::sync::Arc;

use crate::model::{Allocation, ExtendedRequest, Key, Name};

/// A claim that must be reserved for a pod before the pod is bound.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClaimReservation {
    /// The claim's namespace and name.
    pub claim: Key,
    /// Its UID. It is empty for a claim that is yet to be made.
    pub uid: Name,
    /// The resourceVersion that a write to it must match.
    pub version: Name,
    /// Whether it has its finalizer already.
    pub is_protected: bool,
    /// The devices that the pod's node was chosen for.
    pub allocation: Arc<Allocation>,
    /// Whether those must be written, as the claim has not been seen with them.
    pub allocates: bool,
    /// What to make it from, if it stands for extended resources.
    pub extended: Option<ExtendedClaim>,
}

/// The requests of a claim that is made for a pod's extended resources.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExtendedClaim {
    /// Each with the class that serves it.
    pub requests: Vec<(ExtendedRequest, Name)>,
}

/// A claim that a pod which has no node must let go of.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClaimRelease {
    /// The claim's namespace and name.
    pub claim: Key,
    /// Whether its allocation is cleared too, unless it has another consumer by then.
    pub deallocates: bool,
    /// Whether it is deleted then, because it was made for the pod's extended resources.
    pub deletes: bool,
}

impl ClaimReservation {
    /// What takes it back.
    pub fn release(&self) -> ClaimRelease {
        ClaimRelease {
            claim: self.claim.clone(),
            deallocates: self.allocates,
            deletes: self.extended.is_some(),
        }
    }
}
