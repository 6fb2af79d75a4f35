use multiversion::multiversion;
use plimsoll_load::Policy;
use plimsoll_load::policy::Weight;

use super::{Score, Scorer};
use crate::cluster::{Amounts, Cluster, NodeSet};
use crate::model::Pod;

/// Prefers nodes with more CPU and memory left unrequested.
pub(super) struct NodeResourcesFit;

impl Score for NodeResourcesFit {
    fn name(&self) -> &'static str {
        "NodeResourcesFit"
    }

    fn weight(&self, policy: &Policy) -> Weight {
        policy.scores.node_resources_fit
    }

    fn score<'a>(&self, cluster: &'a Cluster, pod: &Pod, _: &NodeSet) -> Option<Scorer<'a>> {
        let own = (pod.requests.nonzero_cpu, pod.requests.nonzero_memory);
        Some(Box::new(move |first, scores| {
            unrequested(scores, first, &cluster.nodes.allocatable, &cluster.pods.nonzero, own)
        }))
    }
}

/// The mean over the resources that the node has.
#[multiversion(targets("x86_64+avx2"))]
fn unrequested(scores: &mut [f64], first: usize, all: &Amounts, taken: &Amounts, own: (i64, i64)) {
    let free =
        |all: f64, taken: f64, own: i64| ((all - taken - own as f64).max(0.0) * 100.0 / all.max(1.0)).floor();
    for (score, (all, taken)) in scores.iter_mut().zip(all.floats(first).zip(taken.floats(first))) {
        let share = if all.0 > 0.0 && all.1 > 0.0 { 0.5 } else { 1.0 };
        *score = (share * (free(all.0, taken.0, own.0) + free(all.1, taken.1, own.1))).floor();
    }
}
