//! The preferences that rank the nodes which can take a pod.
//!
//! To add one, implement [`Score`] in a file of its own and list it in [`SCORES`].

mod balanced_allocation;
mod image_locality;
mod least_allocated;
mod node_affinity;
mod pod_affinity;
mod spread;
mod taints;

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

/// A preference among nodes.
pub(crate) trait Score: Sync {
    /// The name of the kube-scheduler plugin that it stands for.
    fn name(&self) -> &'static str;

    /// Its weight in the policy.
    fn weight(&self, policy: &Policy) -> Weight;

    /// From 0 to 100 for each of `nodes`, in their order; `None` if it has nothing to say of this pod.
    fn score(&self, cluster: &Cluster, pod: &Pod, nodes: &NodeSet) -> Option<Vec<f64>>;

    /// Whether it expresses what someone asked for, which load must not outweigh.
    fn is_asked_for(&self, _: &Pod) -> bool {
        false
    }

    /// How near each of `nodes` is to pods that this one asks to be apart from, in any unit.
    fn crowding(&self, _: &Cluster, _: &Pod, _: &NodeSet) -> Option<Vec<f64>> {
        None
    }
}

/// The least and the greatest of the values that are finite.
fn range(values: &[f64]) -> (f64, f64) {
    let finite = values.iter().filter(|value| value.is_finite());
    finite.fold((f64::INFINITY, f64::NEG_INFINITY), |(min, max), value| (min.min(*value), max.max(*value)))
}

/// Scales values that start at 0 so that the greatest is 100, in whole numbers.
fn share_of_greatest(values: Vec<f64>) -> Vec<f64> {
    let greatest = range(&values).1.max(1.0);
    values.into_iter().map(|value| (100.0 * value / greatest).floor()).collect()
}

/// Adds `amount` for each of `nodes` that is in `chosen`.
fn credit(values: &mut [f64], nodes: &NodeSet, chosen: &NodeSet, amount: f64) {
    nodes
        .iter()
        .zip(values)
        .filter(|(node, _)| chosen.contains(*node))
        .for_each(|(_, value)| *value += amount);
}
