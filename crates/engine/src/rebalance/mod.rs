//! Moves pods off nodes that stay over a threshold.

mod plan;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use plimsoll_load::Time;
use plimsoll_load::outlook::Excess;
use plimsoll_load::profile::Workload;

use crate::cluster::{Cluster, NodeSet};
use crate::model::{Name, Pod};
use crate::{Engine, Eviction, Victim};

/// How many nodes get a plan in one round, so that a cluster which is hot all over holds up no pod.
const NODES_PER_ROUND: usize = 3;

/// A pod that should be evicted, so that its controller makes one that goes elsewhere.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Move {
    /// The pod and its node.
    pub victim: Victim,
    /// Where its replacement would go now.
    pub destination: Name,
    /// The figure that is over its threshold.
    pub cause: Excess,
}

/// Why a node that is over a threshold keeps its pods.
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
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Rebalancer {
    strained: BTreeMap<Name, Strained>,
    /// The moves of the last period, the oldest first.
    history: VecDeque<Moved>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Strained {
    /// It counts as over its threshold from the sample of this time.
    since: Time,
    planned_at: Time,
    /// A dry run has told its moves, and does not tell them again before this.
    quiet_until: Time,
    stuck: Option<(Excess, Obstacle)>,
}

#[derive(Debug)]
struct Moved {
    at: Time,
    uid: Name,
    from: Name,
    workload: Workload,
    /// When the node's `now` will have stopped showing the pod.
    shows_until: Time,
}

impl Rebalancer {
    pub(crate) fn forget(&mut self, before: Time) {
        self.history.retain(|it| it.at.max(it.shows_until) >= before);
    }

    /// Only the moves that were made count.
    fn undo(&mut self, victim: &Victim) {
        self.history.retain(|it| it.uid != victim.pod.uid);
    }

    /// A replacement keeps off the node that it was moved from, even if it prefers that one.
    pub(crate) fn shunned_by(&self, pod: &Pod, cluster: &Cluster) -> NodeSet {
        let workload = (!self.history.is_empty()).then(|| pod.workload());
        let own = self.history.iter().filter(|it| Some(&it.workload) == workload.as_ref());
        own.filter_map(|it| cluster.nodes.id(&it.from)).collect()
    }
}

impl Engine {
    /// The moves to make now. Call it about every second, after [`advance`](Self::advance), and unless the
    /// policy asks for a dry run, tell [`move_ended`](Self::move_ended) of each.
    pub fn rebalance(&mut self, now: Time) -> Vec<Move> {
        let Self { policy, cluster, loads, rebalancer, .. } = self;
        let (before, mut due) = (std::mem::take(&mut rebalancer.strained), Vec::new());
        for node in cluster.nodes.all.iter().take_while(|_| policy.rebalancing.enabled) {
            let Some(strain) = loads.strain(cluster, policy, node, now) else { continue };
            let name = cluster.nodes.name(node);
            let mut state = before
                .get(name)
                .copied()
                .unwrap_or(Strained { since: strain.sampled_at, ..Strained::default() });
            let moved = rebalancer.history.iter().filter(|it| it.from == *name);
            state.since = moved.map(|it| it.shows_until).fold(state.since, Time::max);
            let is_quiet = policy.rebalancing.dry_run && now < state.quiet_until;
            if strain.sampled_at >= state.since + policy.rebalancing.after && !is_quiet {
                due.push((state.planned_at, node, strain));
            }
            rebalancer.strained.insert(name.clone(), state);
        }
        due.sort_by(|a, b| a.0.cmp(&b.0).then(b.2.cause.value.total_cmp(&a.2.cause.value)));

        let mut trial = plan::Trial::new(self, now);
        for (_, node, strain) in due.into_iter().take(NODES_PER_ROUND) {
            let stuck = trial.relieve(node, &strain).err().map(|obstacle| (strain.cause, obstacle));
            let Self { policy, cluster, rebalancer, .. } = trial.engine;
            if let Some(state) = rebalancer.strained.get_mut(cluster.nodes.name(node)) {
                (state.planned_at, state.stuck) = (now, stuck);
                if stuck.is_none() && policy.rebalancing.dry_run {
                    state.quiet_until = now + policy.rebalancing.period;
                }
            }
        }
        trial.finish()
    }

    /// Says how the eviction of a move has ended.
    pub fn move_ended(&mut self, moved: &Move, eviction: Eviction, now: Time) {
        self.preemption.ledger.settle(&moved.victim, eviction, now);
        if matches!(eviction, Eviction::Refused { .. } | Eviction::Cancelled) {
            self.rebalancer.undo(&moved.victim);
        }
    }

    /// The nodes that rebalancing cannot cure, each with its figure and the reason.
    pub fn incurable(&self) -> impl Iterator<Item = (&Name, Excess, Obstacle)> {
        self.rebalancer
            .strained
            .iter()
            .filter_map(|(node, it)| it.stuck.map(|(cause, why)| (node, cause, why)))
    }
}
