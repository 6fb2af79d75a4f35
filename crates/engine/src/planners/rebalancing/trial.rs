//! Chooses the pods to move off one node, by trying their replacements out.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use plimsoll_load::estimate::Usage;
use plimsoll_load::{Policy, Time};

use super::{Move, Obstacle, moves};
use crate::cache::{Cache, EvictionCost, NodeId, Overload, Replicas, Txn, Victim};
use crate::framework::{Outcome, Profiles, SchedulingCycle};
use crate::model::{Life, Pod, PodExtras};

/// A pod that may be moved, and what it uses.
type Candidate = (Arc<Pod>, Usage);

/// How replacements would be placed.
pub(crate) struct Scheduling<'a> {
    pub(crate) profiles: &'a Profiles,
    pub(crate) policy: &'a Policy,
    pub(crate) rng: &'a mut Rng,
    pub(crate) now: Time,
}

/// One round's moves. The transaction that it is given has each of their pods at its destination.
pub(super) struct Trial<'a> {
    scheduling: Scheduling<'a>,
    pub(super) moves: Vec<Move>,
    /// Whether a move may leave a pod beside more of its replicas than it was.
    may_stack: bool,
    /// Whether that has ruled out a move.
    would_stack: bool,
}

/// A node that is to be relieved.
#[derive(Clone, Copy)]
struct Source<'a> {
    node: NodeId,
    overload: &'a Overload,
    /// What must go, besides the pods that are leaving anyway.
    to_shed: Usage,
}

impl<'a> Trial<'a> {
    pub(super) fn new(scheduling: Scheduling<'a>) -> Self {
        Self { scheduling, moves: Vec::new(), may_stack: false, would_stack: false }
    }

    /// Adds moves that cure the node, or none. The least harm goes first, however many pods that takes.
    pub(super) fn relieve(
        &mut self,
        txn: &mut Txn,
        node: NodeId,
        overload: &Overload,
    ) -> Result<(), Obstacle> {
        let now = self.scheduling.now;
        let (mut source, mut by_harm) =
            (Source { node, overload, to_shed: overload.to_shed }, BTreeMap::<_, Vec<_>>::new());
        for pod in txn.pods.on(node) {
            let Some(usage) = txn.load.measured(pod, now) else { continue };
            if txn.disruptions.leaves_at(pod, now).is_some() {
                source.to_shed = source.to_shed.above(usage);
            } else if is_replaceable(pod, txn.extras(pod)) {
                let harm = (!is_dispensable(txn, pod, now), pod.priority);
                by_harm.entry(harm).or_default().push((pod.clone(), usage));
            }
        }
        let (mut result, mut allowed) = (self.choose(txn, source, Vec::new()), Vec::new());
        for mut peers in by_harm.into_values() {
            peers.sort_by(|(a, _), (b, _)| a.key.cmp(&b.key));
            allowed.extend(peers);
            if result.is_err() {
                (self.may_stack, self.would_stack) = (false, false);
                result = self.choose(txn, source, allowed.clone());
            }
            if result.is_err() && self.would_stack {
                self.may_stack = true;
                result = self.choose(txn, source, allowed.clone());
            }
        }
        result
    }

    fn choose(
        &mut self,
        txn: &mut Txn,
        source: Source,
        mut candidates: Vec<Candidate>,
    ) -> Result<(), Obstacle> {
        let (mut txn, mut moves) = (txn.begin(), Vec::new());
        let (mut to_shed, mut obstacle) = (source.to_shed, Obstacle::NothingToMove);
        while to_shed != Usage::default() {
            let (pod, usage) = take_next(&mut candidates, to_shed).ok_or(obstacle)?;
            match self.try_move(&mut txn, source, pod, usage) {
                Ok(moved) => {
                    moves.push(moved);
                    to_shed = to_shed.above(usage);
                }
                Err(Obstacle::NothingToMove) => {}
                // What stops a pod that could be spared says more.
                Err(Obstacle::WouldInterruptService) if obstacle != Obstacle::NothingToMove => {}
                Err(other) => obstacle = other,
            }
        }
        txn.commit();
        self.moves.extend(moves);
        Ok(())
    }

    fn try_move(
        &mut self,
        txn: &mut Txn,
        source: Source,
        pod: Arc<Pod>,
        usage: Usage,
    ) -> Result<Move, Obstacle> {
        let Scheduling { policy, now, .. } = self.scheduling;
        let victim = victim(txn, policy, pod, source.node, now)?;
        let life = Life { waiting_since: now, bound_at: Some(now), ..Life::default() };
        let replacement = Pod { life, ..(*victim.pod).clone() };

        let mut txn = txn.begin();
        moves::enter(&mut txn, &victim, policy, now);
        txn.remove_pod(&victim.pod.key);
        let node = self.destination(&mut txn, source, &replacement, usage).ok_or(Obstacle::NoDestination)?;
        txn.assume(replacement.into(), node);
        let destination = txn.nodes.name(node).clone();
        txn.commit();
        Ok(Move { victim, destination, cause: source.overload.cause })
    }

    /// Where the pod would be placed, if that node is known to stay well with it.
    fn destination(&mut self, txn: &mut Txn, source: Source, pod: &Pod, usage: Usage) -> Option<NodeId> {
        let Scheduling { profiles, policy, now, .. } = self.scheduling;
        let profile = profiles.of(txn, pod);
        let cycle = SchedulingCycle { profile, policy, pod, precedent: None, advice: None, now };
        let decision = cycle.select(txn, self.scheduling.rng, &mut |_| {});
        let Outcome::Place(place) = decision.outcome else { return None };
        let (from, node) = (source.node, txn.nodes.id(&place.node).filter(|node| *node != source.node)?);
        let stacks = |replicas: Replicas| {
            replicas.on(node) > replicas.on(from) || replicas.in_zone_of(node) > replicas.in_zone_of(from)
        };
        if !self.may_stack && Replicas::of(txn, pod).is_some_and(stacks) {
            self.would_stack = true;
            return None;
        }
        let load = &txn.load;
        let is_well = load.measures(&place.node, source.overload.cause.signal, policy, now)
            && !load.states.get(node).is_in_danger
            && load.columns.stays_within_limits(usage.max(decision.estimate?.usage), node)
            && load.overload(txn.view(), policy, node, now).is_none();
        is_well.then_some(node)
    }
}

/// The pod as a victim, if its service, its budget and `maxMoves` let it go.
fn victim(
    cache: &Cache,
    policy: &Policy,
    pod: Arc<Pod>,
    node: NodeId,
    now: Time,
) -> Result<Victim, Obstacle> {
    if !is_dispensable(cache, &pod, now) && !cache.extras(&pod).may_interrupt_service {
        return Err(Obstacle::WouldInterruptService);
    }
    let budget = match cache.disruptions.cost(&pod, false) {
        EvictionCost::Free => None,
        EvictionCost::Budget(budget) if cache.disruptions.left(&budget) > 0 => Some(budget),
        EvictionCost::Refused(_) => return Err(Obstacle::Refused),
        EvictionCost::Budget(_) | EvictionCost::Barred(_) => return Err(Obstacle::NothingToMove),
    };
    let (node, workload, most) =
        (cache.nodes.name(node).clone(), pod.workload(), policy.rebalancing.max_moves);
    if cache.moves.iter().len() >= most.per_cluster
        || cache.moves.iter().filter(|moved| moved.from == node).count() >= most.per_node
        || cache.moves.iter().filter(|moved| moved.workload == workload).count() >= most.per_workload
    {
        return Err(Obstacle::RateLimit);
    }
    Ok(Victim { pod, node, budget, breaks_budget: false, may_be_deleted: false })
}

/// Whether it is sound, and another replica goes on serving without it. One that is not Ready may be starting,
/// when its use says nothing of what is to come.
fn is_dispensable(cache: &Cache, pod: &Pod, now: Time) -> bool {
    let workload = pod.workload();
    let serves = |other: &Arc<Pod>| {
        other.life.is_ready
            && other.key != pod.key
            && cache.disruptions.leaves_at(other, now).is_none()
            && other.workload() == workload
    };
    pod.life.is_ready
        && Replicas::of(cache, pod).is_some_and(|replicas| {
            replicas.on_nodes().any(|(node, _)| cache.pods.on(node).iter().any(serves))
        })
}

/// Any other controller may not replace a pod, or may count its eviction as a failure. Where extenders would
/// send a replacement cannot be tried out.
fn is_replaceable(pod: &Pod, extras: &PodExtras) -> bool {
    pod.may_move
        && !extras.is_in_group
        && !extras.extenders.judge_nodes
        && !pod.is_system_critical()
        && pod.is_replica()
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
