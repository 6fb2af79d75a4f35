//! The Spread tier: keeps load from stacking a workload's replicas, first by node and then by zone.
//!
//! It judges only the nodes that lead in the tiers above it, so each of its scores is all or nothing.

use multiversion::multiversion;

use super::Aim;
use crate::cache::{Cache, NodeSet, RUN, Replicas};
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
    Some(Box::new(move |first, scores| marks(scores, first, winners.words())))
}

#[multiversion(targets("x86_64+avx2"))]
fn marks(scores: &mut [f64], first: usize, words: &[usize]) {
    let word = |index: usize| words.get(index).copied().unwrap_or(0);
    for (start, run) in (first..).step_by(RUN).zip(scores.chunks_mut(RUN)) {
        let pair = (word(start / RUN + 1) as u128) << RUN | word(start / RUN) as u128;
        let bits = (pair >> (start % RUN)) as usize;
        for (bit, score) in run.iter_mut().enumerate() {
            *score = if bits >> bit & 1 == 1 { 100.0 } else { 0.0 };
        }
    }
}
