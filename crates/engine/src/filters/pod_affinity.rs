use super::blockers::near;
use super::{Blockers, Filter, Reason, Sieve};
use crate::cluster::{Change, Cluster, NodeId, NodeSet, Sums};
use crate::model::{AffinityTerm, Pod};

const ALONE: Reason = Reason::incurable("node(s) didn't match pod affinity rules");
const REPELS: Reason = Reason::curable("node(s) didn't match pod anti-affinity rules");
const REPELLED: Reason = Reason::curable("node(s) didn't satisfy existing pods anti-affinity rules");

/// Required affinity and anti-affinity between pods. Anti-affinity binds in both directions.
pub(super) struct InterPodAffinity;

impl Filter for InterPodAffinity {
    fn name(&self) -> &'static str {
        "InterPodAffinity"
    }

    fn filter(&self, cluster: &Cluster, pod: &Pod, sieve: &mut Sieve) {
        if !pod.affinity.required.is_empty() {
            sieve.reject(ALONE, alone(cluster, pod, sieve.remaining()));
        }
        for term in &pod.anti_affinity.required {
            sieve.reject(REPELS, cluster.selected_around(term).above(0, sieve.remaining()));
        }
        for (term, owners) in cluster.about(pod, &cluster.pods.repelling) {
            let near = cluster.nodes.topology(&term.topology_key).sum(owners.iter());
            sieve.reject(REPELLED, near.above(0, sieve.remaining()));
        }
    }

    fn blockers(&self, cluster: &Cluster, pod: &Pod, node: NodeId) -> Option<Blockers> {
        let topology = |term: &AffinityTerm| cluster.nodes.topology(&term.topology_key);
        let own = pod.anti_affinity.required.iter().find_map(|term| {
            let nodes = cluster.selected_by(std::slice::from_ref(term)).into_iter().map(|(node, _)| node);
            Blockers::all(cluster, near(topology(term), node, nodes), |other| cluster.selects(term, other))
        });
        own.or_else(|| {
            cluster.about(pod, &cluster.pods.repelling).find_map(|(term, owners)| {
                Blockers::all(cluster, near(topology(term), node, owners.nodes()), |other| {
                    other.anti_affinity.required.contains(term)
                })
            })
        })
    }

    fn counts_pods(&self) -> bool {
        true
    }

    fn wakes(&self, cluster: &Cluster, pod: &Pod, change: &Change) -> bool {
        let own = || pod.affinity.required.iter().chain(&pod.anti_affinity.required);
        let theirs = || cluster.pods.repelling.matching(&pod.labels).map(|(term, _)| term);
        match change {
            Change::Pod { .. } => {
                let repels = |from: &Pod, to: &Pod| {
                    from.anti_affinity.required.iter().any(|term| cluster.selects(term, to))
                };
                let was_in_the_way = |other: &Pod| repels(pod, other) || repels(other, pod);
                let one_has_left = change.old_placement().is_some_and(|old| was_in_the_way(&old.pod))
                    && (change.departure().is_some() || change.relabels_pod());
                one_has_left || change.moves_pod(|other| is_partner(cluster, pod, other))
            }
            // A new node changes nothing for the others, unless pods were bound to it before it came.
            Change::Node { old: None, new: Some(new) }
                if cluster.nodes.id(&new.name).is_none_or(|id| cluster.pods.on(id).is_empty()) =>
            {
                false
            }
            Change::Node { .. } => own().chain(theirs()).any(|term| change.relabels(&term.topology_key)),
            Change::NamespaceLabels => own().chain(theirs()).any(|term| term.namespace_selector.is_some()),
            Change::Storage(_) => false,
        }
    }
}

/// Whether `other` meets all of the pod's required affinity.
fn is_partner(cluster: &Cluster, pod: &Pod, other: &Pod) -> bool {
    !pod.affinity.required.is_empty() && pod.affinity.required.iter().all(|term| cluster.selects(term, other))
}

/// Those of `nodes` that are not near pods which meet all of the pod's required affinity.
pub(super) fn alone(cluster: &Cluster, pod: &Pod, nodes: &NodeSet) -> NodeSet {
    let terms = &pod.affinity.required;
    let partners = cluster.selected_by(terms);
    let near: Vec<_> = terms
        .iter()
        .map(|it| cluster.nodes.topology(&it.topology_key).sum(partners.iter().copied()))
        .collect();
    // The first of a set of pods that want each other has to start somewhere.
    let is_first = near.iter().all(Sums::is_zero) && is_partner(cluster, pod, pod);
    nodes.filter(|node| !near.iter().all(|it| it.around(node).is_some_and(|count| count > 0 || is_first)))
}
