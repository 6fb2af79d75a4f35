//! The scores that read one of the cache's load columns each.

use plimsoll_load::estimate::Usage;
use plimsoll_load::policy::{Scores, Strategy};

use super::Aim;
use crate::cache::Cache;
use crate::framework::{PerNode, Plugin, Score, ScoreContext, Scorer, Tier};
use crate::model::Pod;

/// Keeps pods off nodes whose kubelets are close to evicting.
#[derive(Debug)]
pub(crate) struct OutOfDanger;

impl Plugin for OutOfDanger {
    fn name(&self) -> &'static str {
        "OutOfDanger"
    }
}

impl Score for OutOfDanger {
    fn tier(&self, _: &Pod) -> Tier {
        Tier::Safety
    }

    fn score<'a>(&self, cache: &'a Cache, context: ScoreContext) -> Option<Scorer<'a>> {
        Some(Scorer::Marks(context.nodes.difference(&cache.load.columns.in_danger)))
    }
}

/// Prefers nodes that stay within their limits with the pod. It has no say if each of those is only in a lull,
/// and will pass a limit within a day.
#[derive(Debug)]
pub(crate) struct WithinLimits(pub(crate) Aim);

impl Plugin for WithinLimits {
    fn name(&self) -> &'static str {
        "WithinLimits"
    }
}

impl Score for WithinLimits {
    fn tier(&self, _: &Pod) -> Tier {
        Tier::Limits
    }

    fn score<'a>(&self, cache: &'a Cache, context: ScoreContext) -> Option<Scorer<'a>> {
        let (ScoreContext { pod, usage, nodes, leaders, .. }, load) = (context, &cache.load);
        if let Some(peak) = load.forecast(pod).map(|forecast| forecast.peak()) {
            let lasts = |node| {
                let day = load
                    .states
                    .get(node)
                    .coming_day
                    .filter(|_| self.0.strategy(cache, node) == Strategy::Balance);
                day.is_none_or(|day| peak.above(day.headroom) == Usage::default())
            };
            leaders.iter().find(|node| lasts(*node) && load.columns.stays_within_limits(usage, *node))?;
        }
        Some(Scorer::Marks(load.columns.within_limits(usage, nodes)))
    }
}

/// Sends a pod that requests much for what it will use to the nodes that use much for what is requested, and the
/// other way round. Requests always bind, so a node that is full of idle requests would otherwise stay idle.
#[derive(Debug)]
pub(crate) struct Complement(pub(crate) Aim);

impl Plugin for Complement {
    fn name(&self) -> &'static str {
        "Complement"
    }
}

impl Score for Complement {
    fn score<'a>(
        &self,
        cache: &'a Cache,
        ScoreContext { pod, usage, .. }: ScoreContext,
    ) -> Option<Scorer<'a>> {
        let promised = cache.load.promised_by(pod.requests.usage())?;
        let slack = |promised: f64, used: f64| (promised - used) / promised.midpoint(used).max(1.0);
        let own = Usage { cpu: slack(promised.cpu, usage.cpu), memory: slack(promised.memory, usage.memory) };
        let columns = &cache.load.columns;
        if self.0 == Aim::Balance {
            return Some(Scorer::open(move |first, scores| columns.complement(own, first, scores)));
        }
        // It has no say where pods are packed.
        let mut scores = PerNode::zeros(cache);
        columns.complement(own, 0, &mut scores.0);
        for node in columns.undirected.intersection(&cache.nodes.all).iter() {
            scores.0[node.index()] = 50.0;
        }
        Some(scores.into_scorer())
    }
}

/// Prefers nodes whose disks, links and run queues are far from saturation.
#[derive(Debug)]
pub(crate) struct Contention {
    /// How many times as much `Load` and `Forecast` weigh as `Load` alone.
    outweighed: u32,
}

impl Contention {
    pub(crate) fn new(weights: &Scores) -> Self {
        Self { outweighed: 1 + u32::from(weights.forecast).checked_div(weights.load.into()).unwrap_or(0) }
    }
}

impl Plugin for Contention {
    fn name(&self) -> &'static str {
        "Contention"
    }
}

impl Score for Contention {
    /// A saturated disk must not matter less once there are forecasts, which know nothing of it.
    fn emphasis(&self, cache: &Cache) -> u32 {
        if cache.load.is_forecasting { self.outweighed } else { 1 }
    }

    fn score<'a>(&self, cache: &'a Cache, ScoreContext { nodes, .. }: ScoreContext) -> Option<Scorer<'a>> {
        let columns = &cache.load.columns;
        if !columns.contended.overlaps(nodes) {
            return None;
        }
        Some(Scorer::open(|first, scores| columns.calm(first, scores)))
    }
}
