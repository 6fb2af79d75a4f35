//! Judges a placement that another scheduler has made.

use plimsoll_load::Time;
use plimsoll_load::outlook::Excess;

use super::Engine;
use super::foreign_gangs::ForeignGangs;
use crate::cache::{Cache, Replicas, Txn};
use crate::framework::{Decision, Outcome, Plugin};
use crate::model::{Placement, Pod};
use crate::planners::Scheduling;
use crate::plugins::{Unsupported, forget_allocations};

/// What Plimsoll would have done with a pod, on the cluster as it was.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Review {
    /// Its own decision.
    pub decision: Decision,
    /// How that compares.
    pub verdict: Verdict,
    /// The limit that the other scheduler's node was over.
    pub excess: Option<Excess>,
    /// The CPU level of that node and of Plimsoll's choice, if both are known.
    pub cpu: Option<[f64; 2]>,
    /// How that node and Plimsoll's choice would each stack the pod, if it has replicas that are placed.
    pub stacking: Option<[Stacking; 2]>,
}

/// How near a node would put a pod to its replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stacking {
    /// Whether the node has one already.
    pub by_node: bool,
    /// Whether its zone already has more of them than some other zone.
    pub by_zone: bool,
}

/// How Plimsoll's decision compares with another scheduler's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It would have taken the same node, or one that ties with it.
    Agreed,
    /// It would have taken another.
    Differed,
    /// It would have kept the pod waiting for load to fall.
    Held,
    /// The pod needs something that Plimsoll lacks.
    Unsupported,
    /// It would have found no node, for some other reason.
    Unplaced,
}

impl Engine {
    /// Call this before the placement is applied. A pod that could run on only one node gets no review.
    pub fn review(&mut self, placement: &Placement, now: Time) -> Option<Review> {
        let Self { policy, profiles, cache, foreign_gangs, rng, .. } = self;
        let scheduling = &mut Scheduling { profiles, policy, rng, now };
        let decision = (!placement.pod.is_pinned())
            .then(|| decide_again(&mut cache.begin(), scheduling, foreign_gangs, &placement.pod))?;
        Some(Review::of(&self.cache, placement, decision))
    }
}

/// The decision for a pod as it was before its scheduler allocated its devices.
pub(super) fn decide_again(
    txn: &mut Txn,
    scheduling: &mut Scheduling,
    gangs: &mut ForeignGangs,
    pod: &Pod,
) -> Decision {
    let txn = &mut txn.begin();
    forget_allocations(txn, pod);
    gangs.decide(txn, scheduling, pod)
}

impl Review {
    /// `decision` has just been made on `cache`, which lacks the pod.
    pub(super) fn of(cache: &Cache, Placement { pod, node }: &Placement, decision: Decision) -> Self {
        let state = |name: &str| cache.nodes.id(name).map(|node| cache.load.states.get(node));
        let best = decision.candidates.first();
        let actual = decision.candidates.iter().find(|candidate| candidate.node == *node);
        let is_unsupported = decision.rejections.iter().any(|it| it.filter == Unsupported.name());
        let verdict = match &decision.outcome {
            Outcome::Place(_) if best.zip(actual).is_some_and(|(best, actual)| best.ties_with(actual)) => {
                Verdict::Agreed
            }
            Outcome::Place(_) => Verdict::Differed,
            Outcome::Wait(wait) if wait.is_held => Verdict::Held,
            Outcome::Wait(_) if is_unsupported => Verdict::Unsupported,
            Outcome::Wait(_) => Verdict::Unplaced,
        };
        let (theirs, ours) = (state(node), best.and_then(|best| state(&best.node)));
        Self {
            verdict,
            excess: theirs.and_then(|state| state.excess).map(|(excess, _)| excess),
            cpu: theirs.zip(ours).and_then(|(theirs, ours)| Some([theirs.cpu()?, ours.cpu()?])),
            stacking: best.and_then(|best| stacking(cache, pod, [node, &best.node])),
            decision,
        }
    }
}

fn stacking(cache: &Cache, pod: &Pod, names: [&str; 2]) -> Option<[Stacking; 2]> {
    let (nodes, replicas) = (&cache.nodes, Replicas::of(cache, pod)?);
    let fewest = replicas.zones.occupied(&nodes.all).map(|zone| replicas.in_zones[zone]).min();
    let [theirs, ours] = names.map(|name| {
        nodes.id(name).map(|node| Stacking {
            by_node: replicas.on(node) > 0,
            by_zone: fewest.is_some_and(|fewest| replicas.in_zone_of(node) > fewest),
        })
    });
    Some([theirs?, ours?])
}
