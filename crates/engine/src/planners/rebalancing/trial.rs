//! Tries a pod's replacement out on the engine.

use std::sync::Arc;

use plimsoll_load::estimate::Usage;
use plimsoll_load::outlook::Excess;
use plimsoll_load::{Signal, Time};

use super::candidates::{Candidate, is_within_rate, victim};
use super::{Move, Obstacle, Purpose, moves};
use crate::cache::{Cache, NodeId, Replicas, Txn, Victim};
use crate::framework::Outcome;
use crate::model::{Life, Name, Pod};
use crate::planners::Scheduling;

/// One round's moves. The transaction that it is given has each of their pods at its destination.
pub(super) struct Trial<'a> {
    pub(super) scheduling: Scheduling<'a>,
    pub(super) moves: Vec<Move>,
    /// Whether a move may leave a pod beside more of its replicas than it was.
    pub(super) may_stack: bool,
    /// Whether that has ruled out a move.
    would_stack: bool,
}

/// A node that is to be relieved, and why.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub(super) node: NodeId,
    pub(super) purpose: Purpose,
    pub(super) cause: Excess,
    pub(super) expected_at: Option<Time>,
}

impl<'a> Trial<'a> {
    pub(super) fn new(scheduling: Scheduling<'a>) -> Self {
        Self { scheduling, moves: Vec::new(), may_stack: false, would_stack: false }
    }

    /// Calls `plan` with more and more of the pods, the least harmful first, until it succeeds. With each group,
    /// moves that stack replicas are allowed only once it has failed without them.
    pub(super) fn with_least_harm<T>(
        &mut self,
        by_harm: &[Vec<Candidate>],
        mut plan: impl FnMut(&mut Self, Vec<Candidate>) -> Result<T, Obstacle>,
    ) -> Result<T, Obstacle> {
        let mut result = plan(self, Vec::new());
        for groups in 1..=by_harm.len() {
            if result.is_err() {
                (self.may_stack, self.would_stack) = (false, false);
                result = plan(self, by_harm[..groups].concat());
            }
            if result.is_err() && self.would_stack {
                self.may_stack = true;
                result = plan(self, by_harm[..groups].concat());
            }
        }
        result
    }

    /// Leaves the pod at its destination in `txn`, unless `judge` objects. That gets the cluster without the pod,
    /// the destination, and what the pod will use there at first.
    pub(super) fn try_move<T>(
        &mut self,
        txn: &mut Txn,
        source: Source,
        (pod, usage): &Candidate,
        judge: impl FnOnce(&Cache, NodeId, Usage) -> Result<T, Obstacle>,
    ) -> Result<(Move, T), Obstacle> {
        let Scheduling { policy, now, .. } = self.scheduling;
        let victim = victim(txn, Arc::clone(pod), source.node, now)?;
        if !is_within_rate(txn, policy, &victim) {
            return Err(Obstacle::RateLimit);
        }
        self.relocate(txn, source, victim, *usage, judge)
    }

    /// The same for a pod that is known to be free to go.
    pub(super) fn relocate<T>(
        &mut self,
        txn: &mut Txn,
        source: Source,
        victim: Victim,
        usage: Usage,
        judge: impl FnOnce(&Cache, NodeId, Usage) -> Result<T, Obstacle>,
    ) -> Result<(Move, T), Obstacle> {
        let Scheduling { policy, now, .. } = self.scheduling;
        let replacement = replacement(&victim.pod, now);
        let mut txn = txn.begin();
        moves::enter(&mut txn, &victim, policy, now);
        txn.remove_pod(&victim.pod.key);
        let (node, estimate) = self
            .destination(&mut txn, source.node, source.cause.signal, &replacement)
            .ok_or(Obstacle::NoDestination)?;
        let verdict = judge(&txn, node, usage.max(estimate))?;
        txn.assume(replacement.into(), node);
        let destination = txn.nodes.name(node).clone();
        txn.commit();
        let Source { purpose, cause, expected_at, .. } = source;
        Ok((Move { victim, destination, purpose, cause, expected_at }, verdict))
    }

    /// The node that would take the pod's replacement and stay within its limits. `txn` is left as it was.
    pub(super) fn room_for(mut self, txn: &mut Txn, pod: &Pod, from: NodeId, usage: Usage) -> Option<Name> {
        let Scheduling { policy, now, .. } = self.scheduling;
        let txn = &mut txn.begin();
        txn.record_move(moves::recent(pod, txn.nodes.name(from), policy, now));
        txn.remove_pod(&pod.key);
        self.may_stack = true;
        let (node, estimate) = self.destination(txn, from, Signal::Cpu, &replacement(pod, now))?;
        txn.load.columns.stays_within_limits(usage.max(estimate), node).then(|| txn.nodes.name(node).clone())
    }

    /// Where the pod would be placed and what it would be taken to use, if that node is known to be well.
    fn destination(
        &mut self,
        txn: &mut Txn,
        from: NodeId,
        signal: Signal,
        pod: &Pod,
    ) -> Option<(NodeId, Usage)> {
        let Scheduling { policy, now, .. } = self.scheduling;
        let decision = self.scheduling.decide(txn, pod);
        let Outcome::Place(place) = decision.outcome else { return None };
        let node = txn.nodes.id(&place.node).filter(|node| *node != from)?;
        let stacks = |replicas: Replicas| {
            replicas.on(node) > replicas.on(from) || replicas.in_zone_of(node) > replicas.in_zone_of(from)
        };
        if !self.may_stack && Replicas::of(txn, pod).is_some_and(stacks) {
            self.would_stack = true;
            return None;
        }
        let load = &txn.load;
        let is_well = load.measures(&place.node, signal, policy, now)
            && !load.states.get(node).is_in_danger
            && load.overload(txn.view(), policy, node, now).is_none();
        Some((node, decision.estimate?.usage)).filter(|_| is_well)
    }
}

fn replacement(pod: &Pod, now: Time) -> Pod {
    Pod { life: Life { waiting_since: now, bound_at: Some(now), ..Life::default() }, ..pod.clone() }
}

impl Obstacle {
    /// Of this one and a later one, that which says more.
    pub(super) fn or(self, later: Self) -> Self {
        match later {
            Self::NothingToMove => self,
            // What stops a pod that could be spared says more.
            Self::WouldInterruptService if self != Self::NothingToMove => self,
            _ => later,
        }
    }
}
