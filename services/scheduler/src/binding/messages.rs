//! What goes into the state machine, and what comes out.
//!
//! `R` is the caller's record of an attempt. It is only carried along, and comes back with whatever the attempt leads to.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_engine::model::{Key, Name, Placement, Pod};
use plimsoll_engine::{ClaimBinding, ClaimRelease, ClaimReservation, Outcome, Victim};

use super::{EvictionError, ObservedPod, Removal, Report, WriteError};

/// Something that has happened.
#[derive(Debug)]
pub(crate) enum Event<R> {
    /// The watch shows a pod that is ours to place.
    Pending(ObservedPod),
    /// The watch shows a pod with a node.
    Placed(Placement),
    /// The watch shows that a pod is gone, or not ours to place.
    Gone(Key),
    /// The engine has decided for the pod as it then was.
    Decided(Decided<R>),
    /// It has for several members of a gang.
    DecidedTogether(Vec<Decided<R>>),
    /// There is room for a call that was [due](Effect::Due).
    MayCall(CallKind, Key),
    /// A claim, a bind or a report has been answered.
    Answered(Answer<R>),
    /// An eviction has.
    Evicted { preemptor: Arc<Pod>, victim: Victim, result: Result<Removal, EvictionError> },
    /// The engine has been told of a claim or a volume.
    StorageChanged,
    /// The Lease was lost or won. Another replica may have written in between.
    LeaderChanged,
    /// About a second has passed.
    Tick,
}

#[derive(Debug)]
pub(crate) struct Decided<R> {
    pub(crate) pod: Arc<Pod>,
    pub(crate) outcome: Outcome,
    pub(crate) record: R,
}

/// How the writes to a pod's ResourceClaims have ended.
#[derive(Debug)]
pub(crate) struct Reserved {
    /// One for each claim that was to be allocated.
    pub(crate) allocations: Vec<(Key, AllocationWrite)>,
    /// With the pod's version, if the pod was written to as well.
    pub(crate) result: Result<Option<Name>, WriteError>,
}

/// What has become of the write of one claim's allocation.
#[derive(Debug)]
pub(crate) enum AllocationWrite {
    /// With the claim's version afterwards.
    Accepted(Name),
    /// With the version that the write was meant for.
    Unanswered(Name),
    /// It was refused, or never sent.
    NotMade,
}

/// The answer to a write for one version of a pending pod.
#[derive(Debug)]
pub(crate) struct Answer<R> {
    pub(crate) pod: Arc<Pod>,
    pub(crate) version: Name,
    pub(crate) reply: Reply<R>,
}

#[derive(Debug)]
pub(crate) enum Reply<R> {
    Reserve(Reserved),
    Claim(Result<(), WriteError>),
    Release(Vec<ClaimRelease>, Result<(), WriteError>),
    /// The attempt comes back with it, because the watch may show the pod as bound first.
    Bind(Attempt<R>, Result<(), WriteError>),
    /// With the pod's new version.
    Report(Result<Name, WriteError>),
}

/// A node that was chosen for a pod.
#[derive(Clone, Debug)]
pub(crate) struct Attempt<R> {
    /// The pod as it was decided for.
    pub(crate) pod: Arc<Pod>,
    pub(crate) node: Name,
    pub(crate) record: R,
}

/// Something for the caller to do.
#[derive(Debug)]
pub(crate) enum Effect<R> {
    /// Put the pod in line, and send [`Event::MayCall`] at its turn. The call is made up only then, so that it is
    /// for the pod's latest version.
    Due(CallKind, Arc<Pod>),
    /// Make the call now. Exactly one [`Event::Answered`] or [`Event::Evicted`] must follow.
    Call(ApiCall<R>),
    /// Tell those who keep records.
    Notice(Notice<R>),
}

/// Each kind has a line of its own, so that reports cannot crowd out binds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CallKind {
    /// A bind, or the claims before it.
    Bind,
    Report,
    Evict,
}

impl CallKind {
    pub(crate) const ALL: [Self; 3] = [Self::Bind, Self::Report, Self::Evict];
}

#[derive(Debug)]
pub(crate) enum ApiCall<R> {
    Reserve { pod: ObservedPod, attempt: Attempt<R>, devices: Vec<ClaimReservation> },
    Release { pod: ObservedPod, releases: Vec<ClaimRelease> },
    Claim { pod: ObservedPod, attempt: Attempt<R>, claims: Vec<ClaimBinding> },
    Bind { pod: ObservedPod, attempt: Attempt<R> },
    Report { pod: ObservedPod, report: Report },
    Evict { preemptor: Arc<Pod>, victim: Victim, record: R },
}

/// An attempt ends in at most one of `Bound`, `Unschedulable`, `Undecided` and `BindFailed`.
#[derive(Debug)]
pub(crate) enum Notice<R> {
    /// A pod is followed from now on.
    Queued(Arc<Pod>),
    /// It no longer is.
    Forgotten(Key),
    Bound(Attempt<R>),
    /// With the number of pods that are newly to be evicted for it.
    Unschedulable {
        record: R,
        victims: usize,
    },
    /// An extender has failed.
    Undecided(R),
    BindFailed {
        record: R,
        message: String,
    },
    /// The pod's condition is to have this message.
    Reported {
        pod: Arc<Pod>,
        message: String,
    },
    /// The wait for a pod's volumes has ended.
    ClaimsEnded {
        record: R,
        are_bound: bool,
        waited: Duration,
    },
    Evicting {
        preemptor: Arc<Pod>,
        victim: Victim,
    },
    Evicted {
        preemptor: Arc<Pod>,
        victim: Victim,
        result: Result<Removal, EvictionError>,
    },
}
