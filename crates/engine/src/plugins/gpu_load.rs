//! Prefers, for a pod that takes GPUs, the nodes whose GPUs work least: they share power, cooling and buses.

use super::gpu_packing::gpus_taken;
use crate::cache::Cache;
use crate::framework::{PerNode, Plugin, Score, ScoreContext, Scorer};

#[derive(Debug)]
pub(crate) struct GpuLoad;

impl Plugin for GpuLoad {
    fn name(&self) -> &'static str {
        "GpuLoad"
    }
}

impl Score for GpuLoad {
    fn needs_load(&self) -> bool {
        false
    }

    fn score<'a>(
        &self,
        cache: &'a Cache,
        ScoreContext { pod, leaders, .. }: ScoreContext,
    ) -> Option<Scorer<'a>> {
        let loads = &cache.devices.gpu_loads;
        if loads.is_empty() || !pod.may_need_devices() {
            return None;
        }
        let taken = gpus_taken(cache, pod, leaders);
        let busy = |node| loads.mean(cache.nodes.name(node), |load| Some(load.busy));
        let nodes: Vec<_> =
            leaders.iter().filter(|node| taken.get(*node) > 0.0).map(|node| (node, busy(node))).collect();
        // A node that is not measured must not pass for idle, so it counts as the busiest.
        let busiest = nodes.iter().filter_map(|(_, busy)| *busy).reduce(f64::max)?;
        let mut scores = PerNode::zeros(cache);
        for (node, busy) in nodes {
            scores.add(node, 100.0 * (1.0 - busy.unwrap_or(busiest)));
        }
        Some(scores.into_scorer())
    }
}
