//! One pending pod's way to its node.
//!
//! ```text
//! Queued ─▶ Claiming ─▶ AwaitingClaims ─▶ Binding ─▶ Bound
//!   ▲ └──────────────────────────────────▶ │ ▲
//!   │                                      ▼ │ only the version was stale
//!   └────── the pod is seen unbound ────── Unsure
//! ```
//!
//! A pod is charged to its node in every phase but `Queued`. At most one write is under way for it, and
//! none is sent for a version that is known to be out of date.

use std::time::{Instant, SystemTime};

use plimsoll_engine::ClaimBinding;
use plimsoll_engine::model::Name;

use super::attempt::Attempt;
use super::evicting::Evictions;
use crate::events::Series;
use crate::input::{Report, Seen};

#[derive(Debug)]
pub(super) struct Pending {
    pub(super) seen: Seen,
    pub(super) phase: Phase,
    /// When it was first seen, or last decided.
    pub(super) queued_at: SystemTime,
    /// The attempt that has chosen a node, until it has ended.
    pub(super) attempt: Option<Box<Attempt>>,
    /// What the pod's condition should say.
    pub(super) report: Option<Report>,
    /// The Event that says the same.
    pub(super) series: Option<Series>,
    pub(super) evictions: Evictions,
    pub(super) is_busy: bool,
    /// A version that the API server has moved on from.
    pub(super) superseded: Option<Name>,
}

#[derive(Debug)]
pub(super) enum Phase {
    /// In the engine's queue.
    Queued,
    /// Its volumes are to be reserved or asked for.
    Claiming(Vec<ClaimBinding>),
    AwaitingClaims {
        since: Instant,
    },
    Binding {
        conflicts: u8,
    },
    /// A bind of this version failed in a way that leaves open whether it took effect, or yet will. Once
    /// the pod has another version it cannot, and writing the report gives it one.
    Unsure {
        version: Name,
        conflicts: Option<u8>,
        message: String,
    },
    /// The API server has said so, and the watch has yet to.
    Bound,
}

/// A request to the API server. They are apart so that reports cannot crowd out binds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lane {
    Bind,
    Report,
    Evict,
}

impl Lane {
    pub(super) const ALL: [Self; 3] = [Self::Bind, Self::Report, Self::Evict];
}

impl Pending {
    pub(super) fn new(seen: Seen) -> Self {
        Self {
            seen,
            phase: Phase::Queued,
            queued_at: SystemTime::now(),
            attempt: None,
            report: None,
            series: None,
            evictions: Evictions::default(),
            is_busy: false,
            superseded: None,
        }
    }

    /// The kind of request that should be sent now, if any.
    pub(super) fn due(&self) -> Option<Lane> {
        if self.is_busy || self.superseded.as_ref() == Some(&self.seen.version) {
            return None;
        }
        match self.phase {
            Phase::Claiming(_) | Phase::Binding { .. } => Some(Lane::Bind),
            Phase::Unsure { .. } => Some(Lane::Report),
            Phase::Queued if self.report.is_some() && self.report != self.seen.report => Some(Lane::Report),
            Phase::Queued if self.evictions.are_due() => Some(Lane::Evict),
            Phase::Queued | Phase::AwaitingClaims { .. } | Phase::Bound => None,
        }
    }
}
