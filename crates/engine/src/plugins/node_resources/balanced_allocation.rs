//! The balance between the shares of a node's resources that are requested.

use std::sync::Arc;

use multiversion::multiversion;

use super::allocation::{Allocation, are_cpu_and_memory};
use crate::cache::{Amounts, Cache, NodeId};
use crate::config::Arguments;
use crate::framework::{PerNode, Plugin, Score, ScoreContext, Scorer};

/// From this minor version of Kubernetes on, the score is for the change in balance.
const REWARDS_CHANGE_SINCE: u32 = 37;

/// Prefers nodes whose resources would be requested in equal shares.
#[derive(Debug)]
pub(crate) struct BalancedAllocation(pub(crate) Arc<Arguments>);

impl Plugin for BalancedAllocation {
    fn name(&self) -> &'static str {
        "NodeResourcesBalancedAllocation"
    }
}

impl Score for BalancedAllocation {
    fn score<'a>(&self, cache: &'a Cache, context: ScoreContext) -> Option<Scorer<'a>> {
        let (requests, resources) = (&context.pod.requests, &self.0.balanced_resources);
        if resources.iter().all(|resource| requests.get(resource) == 0) {
            return None;
        }
        let (all, taken) = (&cache.nodes.allocatable, &cache.pods.requested);
        let rewards_change = cache.minor_version >= REWARDS_CHANGE_SINCE;
        if are_cpu_and_memory(resources.iter()) {
            let own = (requests.cpu, requests.memory);
            return Some(Scorer::capped(move |first, scores| {
                pairs(scores, first, all, taken, own, rewards_change)
            }));
        }
        let allocations: Vec<_> = resources
            .iter()
            .filter_map(|name| Allocation::new(cache, taken, name, requests.get(name)))
            .collect();
        let score = |node| {
            let after = evenness_on(node, &allocations, |allocation| allocation.own);
            if rewards_change { change(evenness_on(node, &allocations, |_| 0), after) } else { after }
        };
        let scores = context.nodes.iter().map(|node| (node, score(node) as i64));
        Some(PerNode::of(cache, scores).into_scorer())
    }
}

fn evenness(deviation: f64) -> f64 {
    ((1.0 - deviation) * 100.0).floor()
}

/// 75 if the pod leaves the balance as it is.
fn change(before: f64, after: f64) -> f64 {
    50.0 + (50.0 + after - before).midpoint(0.0).floor()
}

fn evenness_on(node: NodeId, allocations: &[Allocation], added: impl Fn(&Allocation) -> i64) -> f64 {
    let amounts = allocations.iter().filter_map(|allocation| allocation.on(node, added(allocation)));
    let shares: Vec<_> = amounts.map(|(requested, all)| requested as f64 / all as f64).collect();
    let mean = |sum: f64| sum / shares.len() as f64;
    evenness(match shares[..] {
        [] | [_] => 0.0,
        [first, second] => (first - second).abs() / 2.0,
        _ => {
            let middle = mean(shares.iter().sum());
            mean(shares.iter().map(|share| (share - middle) * (share - middle)).sum()).sqrt()
        }
    })
}

#[multiversion(targets("x86_64+avx2"))]
fn pairs(scores: &mut [f64], first: usize, all: &Amounts, taken: &Amounts, own: (i64, i64), by_change: bool) {
    let share = |all: f64, taken: f64, own: i64| ((taken + own as f64) / all).min(1.0);
    for (score, (all, taken)) in scores.iter_mut().zip(all.floats(first).zip(taken.floats(first))) {
        let with = |own: (i64, i64)| {
            let deviation = (share(all.0, taken.0, own.0) - share(all.1, taken.1, own.1)).abs() / 2.0;
            if all.0 > 0.0 && all.1 > 0.0 { evenness(deviation) } else { 100.0 }
        };
        *score = if by_change { change(with((0, 0)), with(own)) } else { with(own) };
    }
}
