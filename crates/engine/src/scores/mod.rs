//! The preferences that rank the nodes which can take a pod.
//!
//! To add one, implement [`Score`] in a file of its own and list it in [`SCORES`].

mod balanced_allocation;
mod image_locality;
mod least_allocated;
mod node_affinity;
mod per_node;
mod pod_affinity;
mod spread;
mod taints;

pub(crate) use per_node::PerNode;
use plimsoll_load::Policy;
use plimsoll_load::policy::Weight;

use crate::cluster::{Cluster, NodeSet};
use crate::model::Pod;

pub(crate) const SCORES: &[&dyn Score] = &[
    &taints::TaintToleration,
    &node_affinity::NodeAffinity,
    &spread::PodTopologySpread,
    &pod_affinity::InterPodAffinity,
    &least_allocated::NodeResourcesFit,
    &balanced_allocation::NodeResourcesBalancedAllocation,
    &image_locality::ImageLocality,
];

/// Fills a slice with the scores of the nodes from an index on. What it gives for a node that is not being
/// ranked means nothing. Its loop should be one that the compiler can vectorise.
pub(crate) type Scorer<'a> = Box<dyn Fn(usize, &mut [f64]) + 'a>;

/// A preference among nodes.
pub(crate) trait Score: Sync {
    /// The name of the kube-scheduler plugin that it stands for.
    fn name(&self) -> &'static str;

    /// Its weight in the policy.
    fn weight(&self, policy: &Policy) -> Weight;

    /// From 0 to 100 for each of `nodes`; `None` if it has nothing to say of this pod.
    fn score<'a>(&self, cluster: &'a Cluster, pod: &Pod, nodes: &NodeSet) -> Option<Scorer<'a>>;

    /// Whether it expresses what someone asked for, which load must not outweigh.
    fn is_asked_for(&self, _: &Pod) -> bool {
        false
    }

    /// How near each of `nodes` is to pods that this one asks to be apart from, in any unit.
    fn crowding(&self, _: &Cluster, _: &Pod, _: &NodeSet) -> Option<PerNode> {
        None
    }
}
