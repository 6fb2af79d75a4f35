use plimsoll_load::Policy;
use plimsoll_load::policy::Weight;

use super::{Score, credit, share_of_greatest};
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

    fn score(&self, cluster: &Cluster, pod: &Pod, nodes: &NodeSet) -> Option<Vec<f64>> {
        let mut counts = vec![0.0; nodes.len()];
        for (taint, tainted) in cluster.nodes.taints() {
            if taint.effect == Effect::PreferNoSchedule && !pod.tolerates(taint) {
                credit(&mut counts, nodes, tainted, 1.0);
            }
        }
        Some(share_of_greatest(counts).into_iter().map(|share| 100.0 - share).collect())
    }

    fn is_asked_for(&self, _: &Pod) -> bool {
        true
    }
}
