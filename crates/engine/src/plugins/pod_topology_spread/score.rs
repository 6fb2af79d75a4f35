//! Constraints that say `ScheduleAnyway`, and the default ones.

use multiversion::multiversion;

use super::filter::{PodTopologySpread, contributing, counted, with_every_key};
use crate::cache::{Cache, LoadData, NodeSet};
use crate::config::DefaultSpread;
use crate::framework::{PerNode, Score, ScoreContext, Scorer, Tier};
use crate::model::{HOSTNAME, Pod, SpreadConstraint, ZONE};

/// Prefers domains with fewer of the pod's kind: by its `ScheduleAnyway` constraints, or by default.
impl Score for PodTopologySpread {
    fn score<'a>(
        &self,
        cache: &'a Cache,
        ScoreContext { pod, nodes, .. }: ScoreContext,
    ) -> Option<Scorer<'a>> {
        let raw = if pod.spread.is_empty() && self.0.default_spread == DefaultSpread::System {
            by_default(cache, pod, nodes)
        } else {
            self.crowding(cache, pod, nodes)
        }?;
        let (min, max) = raw.range();
        Some(Box::new(move |first, scores| sparseness(scores, &raw.0[first..], min, max)))
    }

    fn tier(&self, pod: &Pod) -> Tier {
        if pod.spread.is_empty() { Tier::Utilisation } else { Tier::Preference }
    }

    fn crowding(&self, cache: &Cache, pod: &Pod, nodes: &NodeSet) -> Option<PerNode> {
        let constraints: Vec<_> = pod.spread.iter().filter(|constraint| !constraint.is_required).collect();
        if constraints.is_empty() {
            return None;
        }
        Some(crowding(cache, pod, &constraints, &with_every_key(cache, constraints.iter().copied()), nodes))
    }
}

/// Spreads the pod from those that share its Services and its controller, over hosts and zones.
fn by_default(cache: &Cache, pod: &Pod, nodes: &NodeSet) -> Option<PerNode> {
    let selector = Some(cache.owners.siblings(pod)).filter(|selector| !selector.is_empty())?;
    let constraints = [(HOSTNAME, 3), (ZONE, 5)].map(|(key, max_skew)| SpreadConstraint {
        selector: selector.clone(),
        topology_key: key.into(),
        max_skew,
        ..SpreadConstraint::default()
    });
    let mut raw = crowding(cache, pod, &constraints.each_ref(), &cache.nodes.all, nodes);
    // A pool that packs has asked for stacking. Without load data no strategy counts.
    if cache.load.data != LoadData::None && nodes.overlaps(&cache.load.columns.packing) {
        let (least, _) = raw.range();
        nodes.intersection(&cache.load.columns.packing).iter().for_each(|node| raw.0[node.index()] = least);
    }
    Some(raw)
}

/// The raw score of each of `nodes`. It is infinite for one that is not `eligible`.
fn crowding(
    cache: &Cache,
    pod: &Pod,
    constraints: &[&SpreadConstraint],
    eligible: &NodeSet,
    nodes: &NodeSet,
) -> PerNode {
    let (scored, mut raw) = (nodes.intersection(eligible), PerNode::zeros(cache));
    for constraint in constraints {
        let topology = cache.nodes.topology(&constraint.topology_key);
        let (weight, allowance) =
            (|domains: usize| ((domains + 2) as f64).ln(), f64::from(constraint.max_skew - 1));
        if constraint.topology_key == HOSTNAME {
            let counts = PerNode::of(cache, counted(cache, pod, constraint));
            add_hosts(&mut raw.0, &counts.0, topology.domains.from(0), weight(scored.len()), allowance);
        } else {
            let contributing = contributing(cache, pod, constraint, eligible);
            let counts = topology
                .sum(counted(cache, pod, constraint).filter(|(node, _)| contributing.contains(*node)));
            // The nodes that lack the label count as one more domain.
            let unlabelled = scored.difference(&topology.nodes);
            let weight = weight(topology.occupied(&scored).count() + usize::from(!unlabelled.is_empty()));
            let labelled = counts.sums.iter().skip(1).map(|count| *count as f64 * weight + allowance);
            raw.add_by_domain(topology, &[0.0].into_iter().chain(labelled).collect::<Vec<_>>());
        }
    }
    round(&mut raw.0);
    raw.keep_only(&scored);
    raw
}

#[multiversion(targets("x86_64+avx2"))]
fn add_hosts(raw: &mut [f64], counts: &[f64], domains: &[u32], weight: f64, allowance: f64) {
    for (raw, (count, domain)) in raw.iter_mut().zip(counts.iter().zip(domains)) {
        *raw += if *domain == 0 { 0.0 } else { count * weight + allowance };
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn round(values: &mut [f64]) {
    for value in values {
        *value = value.round();
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn sparseness(scores: &mut [f64], raw: &[f64], min: f64, max: f64) {
    for (score, raw) in scores.iter_mut().zip(raw) {
        let scaled = if max == 0.0 { 100.0 } else { (100.0 * (max + min - raw) / max).floor() };
        *score = if *raw < f64::INFINITY { scaled } else { 0.0 };
    }
}
