//! Constraints that say `ScheduleAnyway`, and the default ones.

use multiversion::multiversion;

use super::crowding::Crowding;
use super::filter::{PodTopologySpread, with_every_key};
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
        let is_default = pod.spread.is_empty() && self.0.default_spread == DefaultSpread::System;
        let crowding = if is_default { by_default(cache, pod, nodes) } else { as_stated(cache, pod, nodes) }?;
        // A pool that packs has asked for stacking. Without load data no strategy counts.
        let packing = &cache.load.columns.packing;
        if is_default && cache.load.data != LoadData::None && nodes.overlaps(packing) {
            let mut raw = crowding.per_node();
            let (least, _) = raw.range();
            nodes.intersection(packing).iter().for_each(|node| raw.0[node.index()] = least);
            let (range, raw) = (raw.range(), raw.into_scorer());
            return Some(sparseness(range, move |first, scores| raw.fill(first, scores)));
        }
        Some(sparseness(crowding.range(), move |first, scores| crowding.fill(first, scores)))
    }

    fn tier(&self, pod: &Pod) -> Tier {
        if pod.spread.is_empty() { Tier::Utilisation } else { Tier::Preference }
    }

    fn crowding(&self, cache: &Cache, pod: &Pod, nodes: &NodeSet) -> Option<PerNode> {
        Some(as_stated(cache, pod, nodes)?.per_node())
    }
}

fn as_stated<'a>(cache: &'a Cache, pod: &Pod, nodes: &NodeSet) -> Option<Crowding<'a>> {
    let constraints: Vec<_> = pod.spread.iter().filter(|constraint| !constraint.is_required).collect();
    (!constraints.is_empty()).then(|| {
        Crowding::new(cache, pod, &constraints, &with_every_key(cache, constraints.iter().copied()), nodes)
    })
}

/// Spreads the pod from those that share its Services and its controller, over hosts and zones.
fn by_default<'a>(cache: &'a Cache, pod: &Pod, nodes: &NodeSet) -> Option<Crowding<'a>> {
    let selector = Some(cache.owners.siblings(pod)).filter(|selector| !selector.is_empty())?;
    let constraints = [(HOSTNAME, 3), (ZONE, 5)].map(|(key, max_skew)| SpreadConstraint {
        selector: selector.clone(),
        topology_key: key.into(),
        max_skew,
        ..SpreadConstraint::default()
    });
    Some(Crowding::new(cache, pod, &constraints.each_ref(), &cache.nodes.all, nodes))
}

fn sparseness<'a>((min, max): (f64, f64), raw: impl Fn(usize, &mut [f64]) + 'a) -> Scorer<'a> {
    Scorer::capped(move |first, scores| {
        raw(first, scores);
        normalise(scores, min, max);
    })
}

#[multiversion(targets("x86_64+avx2"))]
fn normalise(scores: &mut [f64], min: f64, max: f64) {
    for score in scores {
        let scaled = if max == 0.0 { 100.0 } else { (100.0 * (max + min - *score) / max).floor() };
        *score = if *score < f64::INFINITY { scaled } else { 0.0 };
    }
}
