//! The score of `NodeResourcesFit`.

use multiversion::multiversion;

use super::allocation::{Allocation, are_cpu_and_memory};
use super::fit::NodeResourcesFit;
use crate::cache::{Amounts, Cache, NodeId};
use crate::config::{Arguments, ScoringStrategy};
use crate::framework::{PerNode, Score, ScoreContext, Scorer};

/// Prefers emptier nodes, unless the profile's strategy says otherwise.
impl Score for NodeResourcesFit {
    fn score<'a>(&self, cache: &'a Cache, context: ScoreContext) -> Option<Scorer<'a>> {
        let Arguments { scoring_strategy: strategy, scored_resources: resources, .. } = &*self.0;
        let (requests, pods) = (&context.pod.requests, &cache.pods);
        if *strategy == ScoringStrategy::LeastAllocated
            && are_cpu_and_memory(resources.iter().map(|(name, _)| name))
            && resources.iter().all(|(_, weight)| *weight == 1)
        {
            let own = (requests.nonzero_cpu, requests.nonzero_memory);
            return Some(Scorer::capped(move |first, scores| {
                unrequested(scores, first, &cache.nodes.allocatable, &pods.nonzero, own)
            }));
        }
        let allocations = resources.iter().filter_map(|(name, weight)| {
            let (requested, own) = match name.as_str() {
                "cpu" => (&pods.nonzero, requests.nonzero_cpu),
                "memory" => (&pods.nonzero, requests.nonzero_memory),
                other => (&pods.requested, requests.get(other)),
            };
            Some((Allocation::new(cache, requested, name, own)?, *weight))
        });
        let allocations: Vec<_> = allocations.collect();
        let scores = context.nodes.iter().map(|node| (node, weighted_mean(strategy, &allocations, node)));
        Some(PerNode::of(cache, scores).into_scorer())
    }
}

/// In whole numbers, and rounded as kube-scheduler rounds it.
fn weighted_mean(strategy: &ScoringStrategy, allocations: &[(Allocation, i64)], node: NodeId) -> i64 {
    let percent = |part: i64, all: i64| (i128::from(part) * 100 / i128::from(all)) as i64;
    let scores = allocations.iter().filter_map(|(allocation, weight)| {
        let (requested, all) = allocation.on(node, allocation.own)?;
        let score = match strategy {
            ScoringStrategy::LeastAllocated => percent(all - requested, all),
            ScoringStrategy::MostAllocated => percent(requested, all),
            ScoringStrategy::RequestedToCapacityRatio(shape) => {
                Some(shape.at(percent(requested, all))).filter(|score| *score > 0)?
            }
        };
        Some((score, weight))
    });
    let (sum, weights) =
        scores.fold((0, 0), |(sum, all), (score, weight)| (sum + score * weight, all + weight));
    let half = if matches!(strategy, ScoringStrategy::RequestedToCapacityRatio(_)) { weights / 2 } else { 0 };
    (sum + half) / weights.max(1)
}

/// The mean over the resources that the node has.
#[multiversion(targets("x86_64+avx2"))]
fn unrequested(scores: &mut [f64], first: usize, all: &Amounts, taken: &Amounts, own: (i64, i64)) {
    let free =
        |all: f64, taken: f64, own: i64| ((all - taken - own as f64).max(0.0) * 100.0 / all.max(1.0)).floor();
    for (score, (all, taken)) in scores.iter_mut().zip(all.floats(first).zip(taken.floats(first))) {
        let share = if all.0 > 0.0 && all.1 > 0.0 { 0.5 } else { 1.0 };
        *score = (share * (free(all.0, taken.0, own.0) + free(all.1, taken.1, own.1))).floor();
    }
}
