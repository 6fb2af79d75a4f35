//! Where one pod stands.

use std::collections::VecDeque;

use plimsoll_engine::model::{Key, Name};
use plimsoll_engine::{ClaimBinding, Victim};
use plimsoll_load::Time;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Attempt, CallKind, ObservedPod, Report};

/// The pods that are ours to place, until the watch shows them with a node.
#[derive(Debug)]
pub(super) struct PendingPods<R> {
    pub(super) by_key: FxHashMap<Key, Pending<R>>,
    /// At least those in [`Progress::AwaitingClaims`].
    pub(super) awaiting_claims: FxHashSet<Key>,
}

#[derive(Debug)]
pub(super) struct Pending<R> {
    pub(super) observed: ObservedPod,
    pub(super) phase: Phase<R>,
    /// What the pod's condition should say. `None` until this leader has judged it.
    pub(super) report: Option<Report>,
    /// Those of its plan that have not been asked to go, each with the record of the attempt that chose it.
    pub(super) victims: VecDeque<(Victim, R)>,
    pub(super) is_writing: bool,
    pub(super) is_evicting: bool,
    /// A version that the API server has moved on from.
    pub(super) superseded: Option<Name>,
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

impl<R> Pending<R> {
    pub(super) fn new(observed: ObservedPod) -> Self {
        Self {
            observed,
            phase: Phase::Queued,
            report: None,
            victims: VecDeque::new(),
            is_writing: false,
            is_evicting: false,
            superseded: None,
        }
    }

    /// The kind of call that should be made now, if any.
    pub(super) fn due(&self) -> Option<CallKind> {
        if self.is_writing || self.superseded.as_ref() == Some(&self.observed.version) {
            return None;
        }
        match self.phase {
            Phase::Assumed(_, Progress::Claiming(_) | Progress::Binding { .. }) => Some(CallKind::Bind),
            Phase::Assumed(_, Progress::Unsure { .. }) => Some(CallKind::Report),
            Phase::Queued if self.report.is_some() && self.report != self.observed.report => {
                Some(CallKind::Report)
            }
            Phase::Queued if !self.is_evicting && !self.victims.is_empty() => Some(CallKind::Evict),
            Phase::Queued | Phase::Assumed(_, Progress::AwaitingClaims { .. }) | Phase::Bound => None,
        }
    }

    /// Whether it is charged to a node, and no bind can take effect unless another is sent.
    pub(super) fn is_unsent(&self) -> bool {
        matches!(&self.phase, Phase::Assumed(_, progress) if !matches!(progress, Progress::Unsure { .. }))
            && !self.is_writing
    }
}
