//! The Spread tier: keeps load from stacking a workload's replicas, first by node and then by zone.
//!
//! It judges only the nodes that lead in the tiers above it, so each of its scores is all or nothing.

use super::Aim;
use crate::cache::{Cache, NodeSet, Replicas};
use crate::framework::{Plugin, Score, ScoreContext, Scorer, Tier};
use crate::model::Pod;

/// Prefers the nodes with the fewest of the pod's replicas.
#[derive(Debug)]
pub(crate) struct SpreadByNode(pub(crate) Aim);

impl Plugin for SpreadByNode {
    fn name(&self) -> &'static str {
        "SpreadByNode"
    }
}

impl Score for SpreadByNode {
    fn tier(&self, _: &Pod) -> Tier {
        Tier::Spread
    }

    fn needs_load(&self) -> bool {
        false
    }

    #[expect(clippy::redundant_closure_for_method_calls, reason = "the path is not general over lifetimes")]
    fn score<'a>(&self, cache: &'a Cache, context: ScoreContext) -> Option<Scorer<'a>> {
        full_marks(cache, self.0, context, |replicas, leaders| replicas.fewest_by_node(leaders))
    }
}

/// Among those, prefers the nodes whose zones have the fewest.
#[derive(Debug)]
pub(crate) struct SpreadByZone(pub(crate) Aim);

impl Plugin for SpreadByZone {
    fn name(&self) -> &'static str {
        "SpreadByZone"
    }
}

impl Score for SpreadByZone {
    fn tier(&self, _: &Pod) -> Tier {
        Tier::Spread
    }

    fn needs_load(&self) -> bool {
        false
    }

    fn score<'a>(&self, cache: &'a Cache, context: ScoreContext) -> Option<Scorer<'a>> {
        full_marks(cache, self.0, context, |replicas, leaders| {
            replicas.fewest_by_zone(&replicas.fewest_by_node(leaders))
        })
    }
}

/// 100 for the leaders that `choose` picks, and 0 for the rest. `None` while the pod has no replica.
fn full_marks(
    cache: &Cache,
    aim: Aim,
    ScoreContext { pod, nodes, leaders, .. }: ScoreContext,
    choose: impl Fn(&Replicas, &NodeSet) -> NodeSet,
) -> Option<Scorer<'static>> {
    let packing = &*aim.extend(cache, &cache.load.columns.packing);
    if nodes.difference(packing).is_empty() {
        return None;
    }
    let mut winners = choose(&Replicas::of(cache, pod)?, &leaders.difference(packing));
    // A pool that packs has asked for stacking, and loses nothing by it.
    winners |= packing;
    Some(Scorer::Marks(winners))
}
