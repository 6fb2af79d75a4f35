//! Where one pod stands.

use std::collections::VecDeque;
use std::sync::Arc;

use plimsoll_engine::model::{Key, Name};
use plimsoll_engine::{ClaimBinding, ClaimRelease, ClaimReservation, Victim};
use plimsoll_load::Time;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Attempt, CallKind, ObservedPod, Report};

/// The pods that are ours to place, until the watch shows them with a node.
#[derive(Debug)]
pub(super) struct PendingPods<R> {
    pub(super) by_key: FxHashMap<Key, Pending<R>>,
    /// At least those in [`Progress::AwaitingClaims`].
    pub(super) awaiting_claims: FxHashSet<Key>,
    /// Those whose last write has failed, or has changed nothing. It is tried again at the next tick.
    pub(super) awaiting_tick: FxHashSet<Key>,
    /// By a victim that is being evicted, the other victims of its gang. They are of no use without it, and so follow it
    /// whatever becomes of their preemptor.
    pub(super) companions: FxHashMap<Key, VecDeque<(Victim, R)>>,
}

#[derive(Debug)]
pub(super) struct Pending<R> {
    pub(super) observed: ObservedPod,
    pub(super) phase: Phase<R>,
    /// What the pod's condition should say. `None` until this leader has judged it.
    pub(super) report: Option<Report>,
    /// Those of its plan that have not been asked to go, each with the record of the attempt that chose it.
    pub(super) victims: VecDeque<(Victim, R)>,
    /// The ResourceClaims that have been written to for it, and that it lets go of whenever it is queued.
    pub(super) releases: Vec<ClaimRelease>,
    pub(super) cohort: Option<Cohort>,
    pub(super) is_writing: bool,
    /// Whether the Lease has been lost since its node was chosen, so that another leader may have filled that node.
    pub(super) is_outdated: bool,
    pub(super) evictions: Evictions,
    /// A version that the API server has moved on from.
    pub(super) superseded: Option<Name>,
}

/// The evictions that are under way for one pod.
///
/// A refusal should find few victims gone for nothing. So the first goes alone, as does each that a budget covers.
#[derive(Debug, Default)]
pub(super) struct Evictions {
    pub(super) under_way: usize,
    /// Whether one of the plan has been accepted, and none that a budget covers has been sent since.
    pub(super) may_overlap: bool,
}

impl Evictions {
    fn admit(&self, next: &Victim) -> bool {
        self.under_way == 0 || (self.may_overlap && next.budget.is_none())
    }
}

/// The members of a gang that were decided for together.
#[derive(Clone, Debug)]
pub(super) enum Cohort {
    /// None of them is bound, and nobody is evicted for them, until all are [prepared](Pending::is_prepared).
    Preparing(Arc<[Key]>),
    Prepared(Arc<[Key]>),
    /// Another has failed to be, for this reason, and this one follows once its write has been answered.
    Broken(String),
}

#[derive(Debug)]
pub(super) enum Phase<R> {
    /// In the engine's queue.
    Queued,
    /// Charged to a node, with nothing to say that it is there.
    Assumed(Attempt<R>, Progress),
    /// The API server has said so, and the watch has yet to.
    Bound,
}

#[derive(Debug)]
pub(super) enum Progress {
    /// Its ResourceClaims are to be written, and then its volumes seen to.
    Reserving {
        devices: Vec<ClaimReservation>,
        volumes: Vec<ClaimBinding>,
        tries: u8,
    },
    /// It is to be nominated, and its volumes reserved or asked for.
    Claiming(Vec<ClaimBinding>),
    AwaitingClaims {
        since: Time,
    },
    Binding {
        conflicts: u8,
    },
    /// A bind of this version failed in a way that leaves open whether it took effect, or yet will. Once
    /// the pod has another version it cannot, and writing the report gives it one.
    Unsure {
        version: Name,
        /// `Some` if the version was stale, and the bind may be sent again.
        conflicts: Option<u8>,
        message: String,
    },
}

impl Progress {
    /// That of a pod whose devices have been seen to.
    pub(super) fn with_volumes(volumes: Vec<ClaimBinding>) -> Self {
        if volumes.is_empty() { Self::Binding { conflicts: 0 } } else { Self::Claiming(volumes) }
    }
}

impl<R> Pending<R> {
    pub(super) fn new(observed: ObservedPod) -> Self {
        Self {
            observed,
            phase: Phase::Queued,
            report: None,
            victims: VecDeque::new(),
            releases: Vec::new(),
            cohort: None,
            is_writing: false,
            is_outdated: false,
            evictions: Evictions::default(),
            superseded: None,
        }
    }

    /// The kind of call that should be made now, if any.
    pub(super) fn due(&self) -> Option<CallKind> {
        if self.is_writing || self.superseded.as_ref() == Some(&self.observed.version) {
            return None;
        }
        let is_held = matches!(self.cohort, Some(Cohort::Preparing(_)));
        match self.phase {
            Phase::Assumed(_, Progress::Reserving { .. } | Progress::Claiming(_)) => Some(CallKind::Bind),
            Phase::Assumed(_, Progress::Binding { .. }) => (!is_held).then_some(CallKind::Bind),
            Phase::Assumed(_, Progress::Unsure { .. }) => Some(CallKind::Report),
            Phase::Queued if self.has_unwritten_report() || !self.releases.is_empty() => {
                Some(CallKind::Report)
            }
            Phase::Queued
                if !is_held && self.victims.front().is_some_and(|(next, _)| self.evictions.admit(next)) =>
            {
                Some(CallKind::Evict)
            }
            Phase::Queued | Phase::Assumed(_, Progress::AwaitingClaims { .. }) | Phase::Bound => None,
        }
    }

    pub(super) fn has_unwritten_report(&self) -> bool {
        self.report.is_some() && self.report != self.observed.report
    }

    /// Whether only its bind is left to do, or if it waits, whether its nomination is on the pod.
    pub(super) fn is_prepared(&self) -> bool {
        match self.phase {
            Phase::Queued => !self.has_unwritten_report(),
            Phase::Assumed(_, Progress::Binding { .. }) | Phase::Bound => true,
            Phase::Assumed(..) => false,
        }
    }

    /// Whether it is charged to a node, and no bind can take effect unless another is sent.
    pub(super) fn is_unsent(&self) -> bool {
        matches!(&self.phase, Phase::Assumed(_, progress) if !matches!(progress, Progress::Unsure { .. }))
            && !self.is_writing
    }
}
