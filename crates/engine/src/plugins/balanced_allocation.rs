//! The balance between a node's requested CPU and memory.

use multiversion::multiversion;

use crate::cache::{Amounts, Cache};
use crate::framework::{Plugin, Score, ScoreContext, Scorer};

/// Prefers nodes whose CPU and memory would be requested in equal shares.
#[derive(Debug)]
pub(crate) struct BalancedAllocation;

impl Plugin for BalancedAllocation {
    fn name(&self) -> &'static str {
        "NodeResourcesBalancedAllocation"
    }
}

impl Score for BalancedAllocation {
    fn score<'a>(&self, cache: &'a Cache, ScoreContext { pod, .. }: ScoreContext) -> Option<Scorer<'a>> {
        let (own, all, taken) =
            ((pod.requests.cpu, pod.requests.memory), &cache.nodes.allocatable, &cache.pods.requested);
        (own.0 > 0 || own.1 > 0)
            .then(|| Box::new(move |first, scores: &mut _| evenness(scores, first, all, taken, own)) as _)
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn evenness(scores: &mut [f64], first: usize, all: &Amounts, taken: &Amounts, own: (i64, i64)) {
    let share = |all: f64, taken: f64, own: i64| ((taken + own as f64) / all).min(1.0);
    for (score, (all, taken)) in scores.iter_mut().zip(all.floats(first).zip(taken.floats(first))) {
        let deviation = (share(all.0, taken.0, own.0) - share(all.1, taken.1, own.1)).abs() / 2.0;
        *score = if all.0 > 0.0 && all.1 > 0.0 { ((1.0 - deviation) * 100.0).floor() } else { 100.0 };
    }
}
