//! Judges a placement that another scheduler has made.

use plimsoll_load::Time;
use plimsoll_load::outlook::Excess;

use crate::cluster::Replicas;
use crate::filters::UNSUPPORTED;
use crate::load::gate;
use crate::model::{Placement, Pod};
use crate::{Decision, Engine, Outcome};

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
    pub fn review(&mut self, Placement { pod, node }: &Placement, now: Time) -> Option<Review> {
        if pod.is_pinned() {
            return None;
        }
        let decision = self.decide(pod, now);
        let standing = |name: &str| self.cluster.nodes.id(name).map(|node| *self.loads.standings.get(node));
        let best = decision.candidates.first();
        let ties = |name: &str| {
            decision.candidates.iter().any(|it| it.node == name && Some(it.total) >= best.map(|it| it.total))
        };
        let verdict = match &decision.outcome {
            Outcome::Place(_) if ties(node) => Verdict::Agreed,
            Outcome::Place(_) => Verdict::Differed,
            Outcome::Wait(wait) if pod.has_resource_claims || wait.waits_on.contains(&UNSUPPORTED) => {
                Verdict::Unsupported
            }
            Outcome::Wait(wait) if wait.waits_on.contains(&gate::FILTER) => Verdict::Held,
            Outcome::Wait(_) => Verdict::Unplaced,
        };
        let (theirs, ours) = (standing(node), best.and_then(|it| standing(&it.node)));
        Some(Review {
            verdict,
            excess: theirs.and_then(|it| it.excess).map(|(excess, _)| excess),
            cpu: theirs.and_then(|it| it.cpu()).zip(ours.and_then(|it| it.cpu())).map(Into::into),
            stacking: best.and_then(|best| self.stacking(pod, [node, &best.node])),
            decision,
        })
    }

    fn stacking(&self, pod: &Pod, names: [&str; 2]) -> Option<[Stacking; 2]> {
        let (nodes, replicas) = (&self.cluster.nodes, Replicas::of(&self.cluster, pod)?);
        let fewest = replicas.zones.occupied(&nodes.all).map(|zone| replicas.in_zones[zone]).min();
        let [theirs, ours] = names.map(|name| {
            nodes.id(name).map(|node| Stacking {
                by_node: replicas.on(node) > 0,
                by_zone: fewest.is_some_and(|fewest| replicas.in_zone_of(node) > fewest),
            })
        });
        Some([theirs?, ours?])
    }
}
