use plimsoll_load::Policy;
use plimsoll_load::policy::Weight;

use super::{Score, credit, share_of_greatest};
use crate::cluster::{Cluster, NodeSet};
use crate::model::Pod;

/// Prefers nodes that match more of the pod's preferred node affinity.
pub(super) struct NodeAffinity;

impl Score for NodeAffinity {
    fn name(&self) -> &'static str {
        "NodeAffinity"
    }

    fn weight(&self, policy: &Policy) -> Weight {
        policy.scores.node_affinity
    }

    fn score(&self, cluster: &Cluster, pod: &Pod, nodes: &NodeSet) -> Option<Vec<f64>> {
        pod.preferred_nodes.first()?;
        let mut sums = vec![0.0; nodes.len()];
        for (term, weight) in &pod.preferred_nodes {
            credit(&mut sums, nodes, &cluster.nodes.matching_term(nodes, term), (*weight).into());
        }
        Some(share_of_greatest(sums))
    }

    fn is_asked_for(&self, _: &Pod) -> bool {
        true
    }
}
