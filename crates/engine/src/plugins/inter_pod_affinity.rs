//! The pods that a pod must, or would rather, be near or away from.

use std::sync::Arc;

use multiversion::multiversion;

use crate::cache::{Cache, ClusterEvent, EventKind, NodeId, NodeSet, Sums};
use crate::config::Arguments;
use crate::framework::{
    Blockers, Diagnosis, EventContext, Filter, PerNode, Plugin, Reason, Score, ScoreContext, Scorer, Tier,
    near,
};
use crate::model::{AffinityTerm, Pod};

const ALONE: Reason = Reason::unresolvable("node(s) didn't match pod affinity rules");
const REPELS: Reason = Reason::resolvable("node(s) didn't match pod anti-affinity rules");
const REPELLED: Reason = Reason::resolvable("node(s) didn't satisfy existing pods anti-affinity rules");

/// Required affinity and anti-affinity between pods. Anti-affinity binds in both directions.
#[derive(Debug)]
pub(crate) struct InterPodAffinity(pub(crate) Arc<Arguments>);

impl Plugin for InterPodAffinity {
    fn name(&self) -> &'static str {
        "InterPodAffinity"
    }

    fn events(&self) -> &'static [EventKind] {
        &[EventKind::Node, EventKind::PodRelease, EventKind::PodUpdate, EventKind::Namespace]
    }

    fn queueing_hint(&self, EventContext { cache, pod, event, .. }: EventContext) -> bool {
        let own = || pod.affinity.required.iter().chain(&pod.anti_affinity.required);
        let theirs = || cache.pods.repelling.matching(&pod.labels).map(|(term, _)| term);
        match event {
            ClusterEvent::Pod { .. } => {
                let repels = |from: &Pod, to: &Pod| {
                    from.anti_affinity.required.iter().any(|term| cache.selects(term, to))
                };
                let was_in_the_way = |other: &Pod| repels(pod, other) || repels(other, pod);
                let one_has_left = event.old_placement().is_some_and(|old| was_in_the_way(&old.pod))
                    && (event.departure().is_some() || event.relabels_pod());
                one_has_left || event.moves_pod(|other| is_partner(cache, pod, other))
            }
            // A new node changes nothing for the others, unless pods were bound to it before it came.
            ClusterEvent::Node { old: None, new: Some(new) }
                if cache.nodes.id(&new.name).is_none_or(|id| cache.pods.on(id).is_empty()) =>
            {
                false
            }
            ClusterEvent::Node { .. } => own().chain(theirs()).any(|term| event.relabels(&term.topology_key)),
            ClusterEvent::NamespaceLabels => {
                own().chain(theirs()).any(|term| term.namespace_selector.is_some())
            }
            _ => false,
        }
    }
}

impl Filter for InterPodAffinity {
    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        if !pod.affinity.required.is_empty() {
            diagnosis.reject(ALONE, alone(cache, pod, diagnosis.remaining()));
        }
        for term in &pod.anti_affinity.required {
            diagnosis.reject(REPELS, cache.selected_around(term).above(0, diagnosis.remaining()));
        }
        for (term, owners) in cache.about(pod, &cache.pods.repelling) {
            let near = cache.nodes.topology(&term.topology_key).sum(owners.iter());
            diagnosis.reject(REPELLED, near.above(0, diagnosis.remaining()));
        }
    }

    fn blockers(&self, cache: &Cache, pod: &Pod, node: NodeId) -> Option<Blockers> {
        let topology = |term: &AffinityTerm| cache.nodes.topology(&term.topology_key);
        let own = pod.anti_affinity.required.iter().find_map(|term| {
            let nodes = cache.selected_by(std::slice::from_ref(term)).into_iter().map(|(node, _)| node);
            Blockers::all(cache, near(topology(term), node, nodes), |other| cache.selects(term, other))
        });
        own.or_else(|| {
            cache.about(pod, &cache.pods.repelling).find_map(|(term, owners)| {
                Blockers::all(cache, near(topology(term), node, owners.nodes()), |other| {
                    other.anti_affinity.required.contains(term)
                })
            })
        })
    }

    /// A pod that goes cannot become a partner.
    fn rules_out(&self, cache: &Cache, pod: &Pod, node: NodeId) -> bool {
        !pod.affinity.required.is_empty() && !alone(cache, pod, &NodeSet::only(node)).is_empty()
    }
}

/// Whether `other` meets all of the pod's required affinity.
fn is_partner(cache: &Cache, pod: &Pod, other: &Pod) -> bool {
    !pod.affinity.required.is_empty() && pod.affinity.required.iter().all(|term| cache.selects(term, other))
}

/// Those of `nodes` that are not near pods which meet all of the pod's required affinity.
fn alone(cache: &Cache, pod: &Pod, nodes: &NodeSet) -> NodeSet {
    let terms = &pod.affinity.required;
    let partners = cache.selected_by(terms);
    let near: Vec<_> = terms
        .iter()
        .map(|term| cache.nodes.topology(&term.topology_key).sum(partners.iter().copied()))
        .collect();
    // The first of a set of pods that want each other has to start somewhere.
    let is_first = near.iter().all(Sums::is_zero) && is_partner(cache, pod, pod);
    let most = if is_first { -1 } else { 0 };
    nodes.difference(&near.iter().fold(nodes.clone(), |accompanied, sums| sums.above(most, &accompanied)))
}

/// Prefers nodes near the pods that this one likes or that like it, and far from the opposite.
impl Score for InterPodAffinity {
    fn score<'a>(
        &self,
        cache: &'a Cache,
        ScoreContext { pod, nodes, .. }: ScoreContext,
    ) -> Option<Scorer<'a>> {
        if self.0.ignore_preferred_terms_of_existing_pods && pod.preferences().next().is_none() {
            return None;
        }
        let own = pod.preferences().map(|(term, weight)| (cache.selected_around(term), weight));
        let theirs = |terms, weight| {
            let about = cache.about(pod, terms);
            about.map(move |(term, sums)| (cache.nodes.topology(&term.topology_key).sum(sums.iter()), weight))
        };
        let preferred = theirs(&cache.pods.weighted, 1);
        let required = theirs(&cache.pods.attracting, self.0.hard_pod_affinity_weight.into());
        let mut sums = weigh(own.chain(preferred).chain(required), cache)?;
        sums.keep_only(nodes);
        let (min, max) = sums.range();
        Some(Scorer::capped(move |first, scores| nearness(scores, &sums.0[first..], min, max)))
    }

    fn tier(&self, _: &Pod) -> Tier {
        Tier::Preference
    }

    fn crowding(&self, cache: &Cache, pod: &Pod, _: &NodeSet) -> Option<PerNode> {
        let terms = pod.anti_affinity.preferred.iter();
        weigh(terms.map(|(term, weight)| (cache.selected_around(term), (*weight).into())), cache)
    }
}

/// The weighted sum of the amounts in each node's domains; `None` if there are no amounts.
fn weigh<'a>(amounts: impl Iterator<Item = (Sums<'a>, i64)>, cache: &Cache) -> Option<PerNode> {
    let mut totals = None;
    for (Sums { topology, sums }, weight) in amounts.filter(|(sums, _)| !sums.is_zero()) {
        let totals = totals.get_or_insert_with(|| PerNode::zeros(cache));
        for (domain, sum) in sums {
            topology.members(domain).iter().for_each(|node| totals.add(*node, (sum * weight) as f64));
        }
    }
    totals
}

#[multiversion(targets("x86_64+avx2"))]
fn nearness(scores: &mut [f64], sums: &[f64], min: f64, max: f64) {
    for (score, sum) in scores.iter_mut().zip(sums) {
        *score = (100.0 * ((sum - min) / (max - min).max(1.0))).floor();
    }
}
