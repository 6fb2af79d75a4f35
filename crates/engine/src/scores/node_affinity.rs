use plimsoll_load::Policy;
use plimsoll_load::policy::Weight;

use super::{PerNode, Score, Scorer};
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

    fn score<'a>(&self, cluster: &'a Cluster, pod: &Pod, nodes: &NodeSet) -> Option<Scorer<'a>> {
        pod.preferred_nodes.first()?;
        let mut sums = PerNode::zeros(cluster);
        for (term, weight) in &pod.preferred_nodes {
            cluster.nodes.matching_term(nodes, term).iter().for_each(|node| sums.add(node, (*weight).into()));
        }
        Some(Box::new(sums.share_of_greatest(nodes)))
    }

    fn is_asked_for(&self, _: &Pod) -> bool {
        true
    }
}
