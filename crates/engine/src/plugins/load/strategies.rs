//! The `Load` score of each node, by the strategy of its pool.

use plimsoll_load::estimate::Usage;
use plimsoll_load::policy::Strategy;
use plimsoll_load::topsis::closeness;

use super::{Aim, pack};
use crate::cache::{Cache, NodeId, NodeLoadState, NodeSet};
use crate::framework::{PerNode, Plugin, Score, ScoreContext, Scorer, Tier};
use crate::model::Pod;

/// From 0 to 100, unless pods overfill the node. The preset says in which tier it counts.
#[derive(Debug)]
pub(crate) struct Load(pub(crate) Tier, pub(crate) Aim);

impl Plugin for Load {
    fn name(&self) -> &'static str {
        "Load"
    }
}

impl Score for Load {
    fn tier(&self, _: &Pod) -> Tier {
        self.0
    }

    fn score<'a>(
        &self,
        cache: &'a Cache,
        ScoreContext { pod, usage, nodes, .. }: ScoreContext,
    ) -> Option<Scorer<'a>> {
        let (columns, states) = (&cache.load.columns, &cache.load.states);
        let unbalanced = nodes.intersection(&self.1.extend(cache, &columns.unbalanced));
        if unbalanced.is_empty() {
            return Some(Scorer::open(move |first, scores| columns.free_with(usage, first, scores)));
        }
        let mut scores = PerNode::zeros(cache);
        columns.free_with(usage, 0, &mut scores.0);
        let in_topsis = unbalanced.filter(|node| states.get(node).strategy == Some(Strategy::Topsis));
        let mut by_topsis = topsis(cache, pod, usage, &in_topsis).into_iter();
        for node in unbalanced.iter() {
            let (state, free) = (states.get(node), scores.get(node));
            let score = match self.1.strategy(cache, node) {
                // Once the pod fits under no limit, the fullest node is the worst place.
                Strategy::Pack if columns.stays_within_limits(usage, node) => {
                    pack::score(cache, pod, node, free)
                }
                Strategy::Topsis => by_topsis.next().map_or(free, |closeness| 100.0 * closeness),
                Strategy::CpuIo => cpu_io(state, usage).unwrap_or(free),
                _ => free,
            };
            scores.0[node.index()] = score;
        }
        Some(scores.into_scorer())
    }
}

fn topsis(cache: &Cache, pod: &Pod, usage: Usage, nodes: &NodeSet) -> Vec<f64> {
    if nodes.is_empty() {
        return Vec::new();
    }
    // The time to fetch an image goes with its size, which is known if any node holds it.
    let images: Vec<_> = pod.images.iter().filter_map(|image| cache.nodes.images.get(image)).collect();
    let to_fetch = |node| {
        let missing = images.iter().filter(|image| image.holders.binary_search(&node).is_err());
        missing.map(|image| image.size as f64).sum()
    };
    let state = |node| cache.load.states.get(node);
    let criteria: [&dyn Fn(NodeId) -> Option<f64>; 6] = [
        &|node| Some(state(node).levels.cpu? + usage.of(state(node).capacity).cpu),
        &|node| Some(state(node).levels.memory? + usage.of(state(node).capacity).memory),
        &|node| state(node).levels.disk,
        &|node| state(node).watts,
        &|node| Some(*cache.pods.containers.get(node) as f64),
        &|node| Some(to_fetch(node)),
    ];
    closeness(nodes.len(), &criteria.map(|criterion| nodes.iter().map(criterion).collect()))
}

fn cpu_io(state: &NodeLoadState, usage: Usage) -> Option<f64> {
    let cpu = state.levels.cpu? + usage.of(state.capacity).cpu;
    Some(100.0 * (1.0 - (cpu - state.levels.disk_io?).abs()))
}
