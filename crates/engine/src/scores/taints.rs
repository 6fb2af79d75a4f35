use plimsoll_load::Policy;
use plimsoll_load::policy::Weight;

use super::{PerNode, Score, Scorer};
use crate::cluster::{Cluster, NodeSet};
use crate::model::{Effect, Pod};

/// Prefers nodes with fewer `PreferNoSchedule` taints that the pod does not tolerate.
pub(super) struct TaintToleration;

impl Score for TaintToleration {
    fn name(&self) -> &'static str {
        "TaintToleration"
    }

    fn weight(&self, policy: &Policy) -> Weight {
        policy.scores.taint_toleration
    }

    fn score<'a>(&self, cluster: &'a Cluster, pod: &Pod, nodes: &NodeSet) -> Option<Scorer<'a>> {
        let mut counts = None;
        for (taint, tainted) in cluster.nodes.taints() {
            if taint.effect == Effect::PreferNoSchedule && !pod.tolerates(taint) {
                let counts = counts.get_or_insert_with(|| PerNode::zeros(cluster));
                tainted.iter().for_each(|node| counts.add(node, 1.0));
            }
        }
        let Some(counts) = counts else { return Some(Box::new(|_, scores| scores.fill(100.0))) };
        let shares = counts.share_of_greatest(nodes);
        Some(Box::new(move |first, scores| {
            shares(first, scores);
            for score in scores {
                *score = 100.0 - *score;
            }
        }))
    }

    fn is_asked_for(&self, _: &Pod) -> bool {
        true
    }
}
