use plimsoll_load::Policy;
use plimsoll_load::policy::Weight;

use super::{Score, range};
use crate::cluster::{Cluster, NodeSet, Sums};
use crate::model::Pod;

/// Prefers nodes near the pods that this one likes or that like it, and far from the opposite.
pub(super) struct InterPodAffinity;

impl Score for InterPodAffinity {
    fn name(&self) -> &'static str {
        "InterPodAffinity"
    }

    fn weight(&self, policy: &Policy) -> Weight {
        policy.scores.inter_pod_affinity
    }

    fn score(&self, cluster: &Cluster, pod: &Pod, nodes: &NodeSet) -> Option<Vec<f64>> {
        let own = pod.preferences().map(|(term, weight)| (cluster.selected_around(term), weight));
        let theirs = cluster.pods.weighted.iter().filter(|(term, _)| cluster.selects(term, pod));
        let theirs =
            theirs.map(|(term, weights)| (cluster.nodes.topology(&term.topology_key).sum(weights.iter()), 1));
        let sums = weigh(own.chain(theirs), nodes)?;
        let (min, max) = range(&sums);
        Some(sums.into_iter().map(|sum| (100.0 * ((sum - min) / (max - min).max(1.0))).floor()).collect())
    }

    fn is_asked_for(&self, _: &Pod) -> bool {
        true
    }

    fn crowding(&self, cluster: &Cluster, pod: &Pod, nodes: &NodeSet) -> Option<Vec<f64>> {
        let terms = pod.anti_affinity.preferred.iter();
        weigh(terms.map(|(term, weight)| (cluster.selected_around(term), (*weight).into())), nodes)
    }
}

/// The weighted sum of the amounts in each node's domains; `None` if there are no amounts.
fn weigh<'a>(amounts: impl Iterator<Item = (Sums<'a>, i64)>, nodes: &NodeSet) -> Option<Vec<f64>> {
    let mut totals = None;
    for (sums, weight) in amounts.filter(|(sums, _)| !sums.is_zero()) {
        for (node, total) in nodes.iter().zip(totals.get_or_insert_with(|| vec![0.0; nodes.len()])) {
            *total += (sums.around(node).unwrap_or(0) * weight) as f64;
        }
    }
    totals
}
