//! Chooses the pods to move off one node, by trying their replacements out on the cluster's index.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;

use super::{Move, Moved, Obstacle};
use crate::cluster::{Change, NodeId, Replicas};
use crate::load::Strain;
use crate::model::{Life, Name, Placement, Pod};
use crate::preemption::Toll;
use crate::{Engine, Eviction, Outcome, Victim};

/// A pod that may be moved, and what it uses.
type Candidate = (Arc<Pod>, Usage);

/// One round's moves. Until it is finished, the index has each of their pods at its destination.
pub(super) struct Trial<'a> {
    pub(super) engine: &'a mut Engine,
    now: Time,
    moves: Vec<Move>,
    /// Whether a move may leave a pod beside more of its replicas than it was.
    may_stack: bool,
    /// Whether that has ruled out a move.
    would_stack: bool,
}

impl<'a> Trial<'a> {
    pub(super) fn new(engine: &'a mut Engine, now: Time) -> Self {
        Self { engine, now, moves: Vec::new(), may_stack: false, would_stack: false }
    }

    /// Adds moves that cure the node, or none. The least harm goes first, however many pods that takes.
    pub(super) fn relieve(&mut self, node: NodeId, strain: &Strain) -> Result<(), Obstacle> {
        let Engine { cluster, loads, preemption, .. } = &*self.engine;
        let (mut to_shed, mut candidates) = (strain.to_shed, Vec::new());
        for pod in cluster.pods.on(node) {
            let Some(usage) = loads.measured(pod, self.now) else { continue };
            if preemption.ledger.leaves_at(pod, self.now).is_some() {
                to_shed = to_shed.above(usage);
            } else if is_replaceable(pod) && !cluster.extras(pod).is_in_group {
                candidates.push((pod.clone(), usage));
            }
        }
        let mut by_harm = BTreeMap::<_, Vec<_>>::new();
        for (pod, usage) in candidates {
            by_harm.entry((!self.is_dispensable(&pod), pod.priority)).or_default().push((pod, usage));
        }
        let (mut result, mut allowed) = (self.choose(node, strain, to_shed, Vec::new()), Vec::new());
        for mut peers in by_harm.into_values() {
            peers.sort_by(|(a, _), (b, _)| a.key.cmp(&b.key));
            allowed.extend(peers);
            if result.is_err() {
                (self.may_stack, self.would_stack) = (false, false);
                result = self.choose(node, strain, to_shed, allowed.clone());
            }
            if result.is_err() && self.would_stack {
                self.may_stack = true;
                result = self.choose(node, strain, to_shed, allowed.clone());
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
                // What stops a pod that could be spared says more.
                Err(Obstacle::WouldInterruptService) if obstacle != Obstacle::NothingToMove => {}
                Err(other) => obstacle = other,
            }
        }
        Ok(())
    }

    /// Whether it is sound, and another replica goes on serving without it. One that is not Ready may be
    /// starting, when its use says nothing of what is to come.
    fn is_dispensable(&self, pod: &Pod) -> bool {
        let (Engine { cluster, preemption, .. }, workload) = (&*self.engine, pod.workload());
        let serves = |other: &Arc<Pod>| {
            other.life.is_ready
                && other.key != pod.key
                && preemption.ledger.leaves_at(other, self.now).is_none()
                && other.workload() == workload
        };
        pod.life.is_ready
            && Replicas::of(cluster, pod).is_some_and(|replicas| {
                replicas.on_nodes().any(|(node, _)| cluster.pods.on(node).iter().any(serves))
            })
    }

    fn try_move(
        &mut self,
        pod: &Arc<Pod>,
        usage: Usage,
        node: NodeId,
        strain: &Strain,
    ) -> Result<(), Obstacle> {
        if !self.is_dispensable(pod) && !self.engine.cluster.extras(pod).may_interrupt_service {
            return Err(Obstacle::WouldInterruptService);
        }
        let Engine { policy, cluster, preemption, rebalancer, .. } = &mut *self.engine;
        let budget = match preemption.ledger.toll(pod, false) {
            Toll::Free => None,
            Toll::Budget(budget) if preemption.ledger.left(&budget) > 0 => Some(budget),
            Toll::Refused(_) => return Err(Obstacle::Refused),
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
        // A grace period of years must not hold a share of `maxMoves` for as long.
        let shows_until =
            self.now + pod.life.grace_period.min(policy.rebalancing.period) + policy.windows.now;
        let uid = pod.uid.clone();
        rebalancer.history.push_back(Moved { at: self.now, uid, from: from.clone(), workload, shows_until });

        let victim =
            Victim { pod: pod.clone(), node: from, budget, breaks_budget: false, may_be_deleted: false };
        self.put(pod, None);
        let life = Life { waiting_since: self.now, bound_at: Some(self.now), ..Life::default() };
        let replacement = Pod { life, ..(**pod).clone() };
        let Some(destination) = self.destination(&replacement, usage, node, strain) else {
            self.restore(&victim);
            self.engine.rebalancer.undo(&victim);
            return Err(Obstacle::NoDestination);
        };
        self.put(pod, Some(Placement { pod: replacement.into(), node: destination.clone() }));
        self.engine.preemption.ledger.doom(&victim);
        self.moves.push(Move { victim, destination, cause: strain.cause });
        Ok(())
    }

    /// Where the pod would be placed, if that node is known to stay well with it.
    fn destination(&mut self, pod: &Pod, usage: Usage, from: NodeId, strain: &Strain) -> Option<Name> {
        let decision = self.engine.decide(pod, self.now);
        let Outcome::Place(place) = decision.outcome else { return None };
        let Engine { policy, cluster, loads, .. } = &*self.engine;
        let node = cluster.nodes.id(&place.node).filter(|node| *node != from)?;
        let stacks = |replicas: Replicas| {
            replicas.on(node) > replicas.on(from) || replicas.in_zone_of(node) > replicas.in_zone_of(from)
        };
        if !self.may_stack && Replicas::of(cluster, pod).is_some_and(stacks) {
            self.would_stack = true;
            return None;
        }
        let (standing, usage) = (loads.standings.get(node), usage.max(decision.estimate?.usage));
        let is_well = loads.measures(&place.node, strain.cause.signal, policy, self.now)
            && !standing.is_in_danger
            && standing.stays_within_limits(usage);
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
        for it in self.moves.split_off(first) {
            self.restore(&it.victim);
            self.engine.move_ended(&it, Eviction::Cancelled, self.now);
        }
    }

    pub(super) fn finish(mut self) -> Vec<Move> {
        let moves = std::mem::take(&mut self.moves);
        for it in &moves {
            self.restore(&it.victim);
        }
        if self.engine.policy.rebalancing.dry_run {
            for it in &moves {
                self.engine.move_ended(it, Eviction::Cancelled, self.now);
            }
        }
        moves
    }
}

/// Any other controller may not replace a pod, or may count its eviction as a failure.
fn is_replaceable(pod: &Pod) -> bool {
    pod.may_move && !pod.is_system_critical() && pod.is_replica()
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
