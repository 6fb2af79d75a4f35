//! Chooses the pods to move off one node, by trying their replacements out on the cluster's index.

use std::sync::Arc;

use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;

use super::{Move, Moved, Obstacle};
use crate::cluster::{Change, NodeId};
use crate::load::Strain;
use crate::model::{Life, Name, OwnerKind, Placement, Pod};
use crate::preemption::Toll;
use crate::{Engine, Eviction, LoadData, Outcome, Victim};

/// Any other controller may not replace a pod, or may count its eviction as a failure.
const REPLACING: [OwnerKind; 3] =
    [OwnerKind::ReplicaSet, OwnerKind::StatefulSet, OwnerKind::ReplicationController];

/// A pod that may be moved, and what it uses.
type Candidate = (Arc<Pod>, Usage);

/// One round's moves. Until it is finished, the index has each of their pods at its destination.
pub(super) struct Trial<'a> {
    pub(super) engine: &'a mut Engine,
    now: Time,
    moves: Vec<Move>,
}

impl<'a> Trial<'a> {
    pub(super) fn new(engine: &'a mut Engine, now: Time) -> Self {
        Self { engine, now, moves: Vec::new() }
    }

    /// Adds moves that cure the node, or none. A lower priority goes first, however many pods that takes.
    pub(super) fn relieve(&mut self, node: NodeId, strain: &Strain) -> Result<(), Obstacle> {
        let Engine { cluster, loads, preemption, .. } = &*self.engine;
        let (mut to_shed, mut candidates) = (strain.to_shed, Vec::new());
        for pod in cluster.pods.on(node) {
            let Some(usage) = loads.measured(pod, self.now) else { continue };
            if preemption.ledger.leaves_at(pod, self.now).is_some() {
                to_shed = to_shed.above(usage);
            } else if is_replaceable(pod) {
                candidates.push((pod.clone(), usage));
            }
        }
        candidates.sort_by(|(a, _), (b, _)| (a.priority, &a.key).cmp(&(b.priority, &b.key)));
        let (mut result, mut allowed) = (self.choose(node, strain, to_shed, Vec::new()), 0);
        for peers in candidates.chunk_by(|(a, _), (b, _)| a.priority == b.priority) {
            if result.is_err() {
                allowed += peers.len();
                result = self.choose(node, strain, to_shed, candidates[..allowed].to_vec());
            }
        }
        result
    }

    fn choose(
        &mut self,
        node: NodeId,
        strain: &Strain,
        mut to_shed: Usage,
        mut candidates: Vec<Candidate>,
    ) -> Result<(), Obstacle> {
        let (before, mut obstacle) = (self.moves.len(), Obstacle::NothingToMove);
        while to_shed != Usage::default() {
            let Some((pod, usage)) = take_next(&mut candidates, to_shed) else {
                self.undo_from(before);
                return Err(obstacle);
            };
            match self.try_move(&pod, usage, node, strain) {
                Ok(()) => to_shed = to_shed.above(usage),
                Err(Obstacle::NothingToMove) => {}
                Err(other) => obstacle = other,
            }
        }
        Ok(())
    }

    fn try_move(
        &mut self,
        pod: &Arc<Pod>,
        usage: Usage,
        node: NodeId,
        strain: &Strain,
    ) -> Result<(), Obstacle> {
        let Engine { policy, cluster, preemption, rebalancer, .. } = &mut *self.engine;
        let budget = match preemption.ledger.toll(pod) {
            Toll::Free => None,
            Toll::Budget(budget) if preemption.ledger.left(&budget) > 0 => Some(budget),
            _ => return Err(Obstacle::NothingToMove),
        };
        let (from, workload, most) =
            (cluster.nodes.name(node).clone(), pod.workload(), policy.rebalancing.max_moves);
        let history = || rebalancer.history.iter();
        if history().len() >= most.per_cluster
            || history().filter(|it| it.from == from).count() >= most.per_node
            || history().filter(|it| it.workload == workload).count() >= most.per_workload
        {
            return Err(Obstacle::RateLimit);
        }
        let shows_until = self.now + pod.life.grace_period + policy.windows.now;
        rebalancer.history.push_back(Moved {
            at: self.now,
            from: from.clone(),
            workload,
            shows_until,
            is_real: true,
        });

        let victim = Victim { pod: pod.clone(), node: from, budget, breaks_budget: false };
        self.put(pod, None);
        let life = Life { waiting_since: self.now, bound_at: Some(self.now), ..Life::default() };
        let replacement = Pod { life, ..(**pod).clone() };
        let Some(destination) = self.destination(&replacement, usage).filter(|it| *it != victim.node) else {
            self.restore(&victim);
            self.engine.rebalancer.history.pop_back();
            return Err(Obstacle::NoDestination);
        };
        self.put(pod, Some(Placement { pod: replacement.into(), node: destination.clone() }));
        self.engine.preemption.ledger.doom(&victim);
        self.moves.push(Move { victim, destination, cause: strain.cause });
        Ok(())
    }

    /// Where the pod would be placed, if that node is known to stay well with it.
    fn destination(&mut self, pod: &Pod, usage: Usage) -> Option<Name> {
        let decision = self.engine.decide(pod, self.now);
        let Outcome::Place(place) = decision.outcome else { return None };
        let Engine { policy, cluster, loads, .. } = &*self.engine;
        let node = cluster.nodes.id(&place.node)?;
        let (standing, usage) = (loads.standings.get(node), usage.max(decision.estimate?.usage));
        let is_well =
            standing.grade == LoadData::Live && !standing.is_in_danger && standing.stays_within_limits(usage);
        (is_well && loads.strain(cluster, policy, node, self.now).is_none()).then_some(place.node)
    }

    /// Changes the index alone: nothing is woken, and no departure is noted.
    fn put(&mut self, pod: &Pod, placement: Option<Placement>) {
        let Engine { cluster, loads, .. } = &mut *self.engine;
        let change = cluster.set_pod(&pod.key, placement);
        for node in change.iter().flat_map(Change::nodes) {
            loads.touch(cluster.nodes.id(node));
        }
    }

    fn restore(&mut self, Victim { pod, node, .. }: &Victim) {
        self.put(pod, Some(Placement { pod: pod.clone(), node: node.clone() }));
    }

    fn undo_from(&mut self, first: usize) {
        for Move { victim, .. } in self.moves.split_off(first) {
            self.restore(&victim);
            self.engine.preemption.ledger.settle(&victim, Eviction::Cancelled, self.now);
            self.engine.rebalancer.history.pop_back();
        }
    }

    pub(super) fn finish(mut self) -> Vec<Move> {
        let moves = std::mem::take(&mut self.moves);
        for it in &moves {
            self.restore(&it.victim);
        }
        // A dry run keeps to the rate limits, and has no other effect.
        if self.engine.policy.rebalancing.dry_run {
            for it in &moves {
                self.engine.move_ended(it, Eviction::Cancelled, self.now);
            }
            self.engine
                .rebalancer
                .history
                .iter_mut()
                .rev()
                .take(moves.len())
                .for_each(|it| it.is_real = false);
        }
        moves
    }
}

fn is_replaceable(pod: &Pod) -> bool {
    pod.may_move && !pod.is_system_critical() && REPLACING.into_iter().any(|kind| pod.is_owned_by(kind))
}

/// The smallest pod that sheds enough alone, or else the one that sheds most. `None` if all together do not.
fn take_next(candidates: &mut Vec<Candidate>, to_shed: Usage) -> Option<Candidate> {
    let all: Usage = candidates.iter().map(|(_, usage)| *usage).sum();
    if to_shed.above(all) != Usage::default() {
        return None;
    }
    let share = |usage: Usage| usage.of(to_shed).cpu + usage.of(to_shed).memory;
    let cost = |(pod, usage): &Candidate| {
        if to_shed.above(*usage) == Usage::default() {
            (false, pod.priority, share(*usage))
        } else {
            (true, 0, -share(usage.min(to_shed)))
        }
    };
    let costs = candidates.iter().map(cost).enumerate();
    let (index, _) = costs.min_by(|(_, a), (_, b)| (a.0, a.1).cmp(&(b.0, b.1)).then(a.2.total_cmp(&b.2)))?;
    Some(candidates.remove(index))
}
