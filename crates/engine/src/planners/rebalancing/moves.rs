//! A move, and why there may be none.

use std::fmt;

use plimsoll_load::outlook::Excess;
use plimsoll_load::{Policy, Time};

use crate::cache::{RecentMove, Txn, Victim};
use crate::model::{Name, Pod};

/// A pod that should be evicted, so that its controller makes one that goes elsewhere.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Move {
    /// The pod and its node.
    pub victim: Victim,
    /// Where its replacement would go now.
    pub destination: Name,
    /// What it is for.
    pub purpose: Purpose,
    /// The figure that has called for it. For consolidation that is the share of the node that is requested, and the
    /// share that it is below.
    pub cause: Excess,
    /// When that figure is expected. `None` if it has been measured.
    pub expected_at: Option<Time>,
}

/// What a move is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// To take load off its node.
    Relief,
    /// To leave its node empty.
    Consolidation,
}

/// Why a node that is overloaded, or over a threshold, keeps its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// The pods that are measured, and may be moved, use too little.
    NothingToMove,
    /// They would put any other node over a limit, or fit on none.
    NoDestination,
    /// It would take more moves than the policy has left.
    RateLimit,
    /// The pods that would cure it are all that their workloads have to serve, or are not Ready.
    WouldInterruptService,
    /// The API server has refused to evict the pods that would cure it.
    Refused,
    /// No move would avoid as much overload as it costs.
    NotWorthIt,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NothingToMove => "the pods that are measured and may be moved use too little",
            Self::NoDestination => "no other node would stay within its limits with its pods",
            Self::RateLimit => "it would take more moves than maxMoves has left",
            Self::WouldInterruptService => {
                "the pods that would cure it are not Ready, or have no Ready replica"
            }
            Self::Refused => "the API server has refused to evict the pods that would cure it",
            Self::NotWorthIt => "no move would avoid more overload than moveCost",
        })
    }
}

/// Whether rebalancing could move a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mobility {
    /// Its replacement would go to this node, which would stay within its limits.
    CanMove(Name),
    /// It is terminating, or has been chosen for eviction.
    Leaving,
    /// It is a DaemonSet's or a static pod.
    OfTheNode,
    /// Its priority is one of the system's own.
    SystemCritical,
    /// Nothing would replace it, or its controller may count an eviction as a failure.
    NoReplica,
    /// It is in a pod group.
    InGroup,
    /// Its scheduler, its volumes or its annotations [rule it out](crate::model::Pod::may_move).
    Kept,
    /// An extender has a say in where its replacement goes, which cannot be tried out.
    Extended,
    /// It is not Ready.
    NotReady,
    /// No other replica would serve meanwhile.
    OnlyReplica,
    /// This PodDisruptionBudget allows no disruption.
    Budget(Name),
    /// The API server has lately refused to evict it.
    Refused,
    /// What it uses is not known.
    NotMeasured,
    /// It would put any other node over a limit, or fits on none.
    NoDestination,
}

/// Counts a move from now on: against `maxMoves`, and against its pod's disruption budget.
pub(super) fn enter(txn: &mut Txn, victim: &Victim, policy: &Policy, now: Time) {
    txn.record_move(recent(&victim.pod, &victim.node, policy, now));
    txn.doom(victim);
}

pub(super) fn recent(pod: &Pod, from: &Name, policy: &Policy, now: Time) -> RecentMove {
    // A grace period of years must not hold a share of `maxMoves` for as long.
    let shows_until = now + pod.life.grace_period.min(policy.rebalancing.period) + policy.windows.now;
    RecentMove { at: now, uid: pod.uid.clone(), from: from.clone(), workload: pod.workload(), shows_until }
}
