use multiversion::multiversion;
use plimsoll_load::Policy;
use plimsoll_load::policy::Weight;

use super::{PerNode, Score, Scorer};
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

    fn score<'a>(&self, cluster: &'a Cluster, pod: &Pod, nodes: &NodeSet) -> Option<Scorer<'a>> {
        let own = pod.preferences().map(|(term, weight)| (cluster.selected_around(term), weight));
        let theirs = cluster.about(pod, &cluster.pods.weighted);
        let theirs =
            theirs.map(|(term, weights)| (cluster.nodes.topology(&term.topology_key).sum(weights.iter()), 1));
        let mut sums = weigh(own.chain(theirs), cluster)?;
        sums.keep_only(nodes);
        let (min, max) = sums.range();
        Some(Box::new(move |first, scores| nearness(scores, &sums.0[first..], min, max)))
    }

    fn is_asked_for(&self, _: &Pod) -> bool {
        true
    }

    fn crowding(&self, cluster: &Cluster, pod: &Pod, _: &NodeSet) -> Option<PerNode> {
        let terms = pod.anti_affinity.preferred.iter();
        weigh(terms.map(|(term, weight)| (cluster.selected_around(term), (*weight).into())), cluster)
    }
}

/// The weighted sum of the amounts in each node's domains; `None` if there are no amounts.
fn weigh<'a>(amounts: impl Iterator<Item = (Sums<'a>, i64)>, cluster: &Cluster) -> Option<PerNode> {
    let mut totals = None;
    for (Sums { topology, sums }, weight) in amounts.filter(|(sums, _)| !sums.is_zero()) {
        let amounts: Vec<_> = sums.into_iter().map(|sum| (sum * weight) as f64).collect();
        totals.get_or_insert_with(|| PerNode::zeros(cluster)).add_by_domain(topology, &amounts);
    }
    totals
}

#[multiversion(targets("x86_64+avx2"))]
fn nearness(scores: &mut [f64], sums: &[f64], min: f64, max: f64) {
    for (score, sum) in scores.iter_mut().zip(sums) {
        *score = (100.0 * ((sum - min) / (max - min).max(1.0))).floor();
    }
}
