//! The Spread tier: keeps a workload's replicas apart, first by node and then by zone.
//!
//! It judges only the nodes that lead in the tiers above it, so each of its terms is all or nothing.

use super::{Ranking, Scored};
use crate::cluster::{NodeSet, Replicas};
use crate::scores::{PerNode, Scorer};

const BY_NODE: i64 = 2000;
const BY_ZONE: i64 = 1000;

impl Ranking<'_> {
    /// No terms while the pod has no replica to be kept apart from.
    pub(super) fn spread(&self, nodes: &NodeSet, terms: &[Scored]) -> Vec<Scored<'static>> {
        let Self { cluster, loads, policy, pod } = *self;
        let packing = &loads.columns.packing;
        let mut spreading = nodes.clone();
        spreading -= packing;
        if spreading.is_empty() || i64::from(policy.scores.pod_topology_spread) == 0 {
            return Vec::new();
        }
        let Some(replicas) = Replicas::of(cluster, pod) else { return Vec::new() };

        let mut shortfall = PerNode::zeros(cluster);
        for term in terms.iter().filter(|term| term.weight > BY_NODE) {
            shortfall.add_scores(&term.scorer, -term.weight as f64);
        }
        let mut leaders = shortfall.least_among(nodes);
        leaders -= packing;

        let mut term = |name, weight, counts: PerNode| {
            leaders = counts.least_among(&leaders);
            // A pool that packs has asked for stacking, and loses nothing by it.
            let mut winners = leaders.clone();
            winners |= packing;
            Scored { name, weight, scorer: full_marks(winners) }
        };
        let by_node = PerNode::of(cluster, replicas.on_nodes());
        let mut by_zone = PerNode::zeros(cluster);
        // A difference will do, and leaves 0 for the nodes without a zone.
        let in_zones = replicas.in_zones.iter().map(|count| (count - replicas.in_zones[0]) as f64);
        by_zone.add_by_domain(replicas.zones, &in_zones.collect::<Vec<_>>());
        vec![term("SpreadByNode", BY_NODE, by_node), term("SpreadByZone", BY_ZONE, by_zone)]
    }
}

fn full_marks(winners: NodeSet) -> Scorer<'static> {
    Box::new(move |first, scores| {
        for (index, score) in (first..).zip(scores) {
            *score = if winners.contains_index(index) { 100.0 } else { 0.0 };
        }
    })
}
