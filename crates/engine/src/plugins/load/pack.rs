//! The strategy `pack`: nodes are filled by requests, up to their load lines.

use plimsoll_load::estimate::Usage;
use plimsoll_load::forecast::Forecast;

use crate::cache::{Cache, NodeId, NodeSet};
use crate::framework::FINALISTS;
use crate::model::Pod;

/// How many nodes' days are worked out with one pod, at the most.
const JUDGED: usize = 4 * FINALISTS;

/// Autoscalers go by requests, so it is by those that a node must be left empty. Load, of which `free` is the score,
/// breaks ties.
pub(super) fn score(cache: &Cache, pod: &Pod, node: NodeId, free: f64) -> f64 {
    99.0 * fullness(cache, node, pod.requests.usage()) + (100.0 - free) / 100.0
}

fn fullness(cache: &Cache, node: NodeId, mut requests: Usage) -> f64 {
    requests.add(cache.pods.requested.usage(node), 1.0);
    let Usage { cpu, memory } = requests.of(cache.nodes.allocatable.usage(node));
    cpu.midpoint(memory)
}

/// The nodes that stay within their limits and under their load lines with the pod. Of many, only the fullest are
/// found, which are those that could win.
pub(super) fn under_line(cache: &Cache, pod: &Forecast, usage: Usage, nodes: &NodeSet) -> NodeSet {
    let load = &cache.load;
    let hopeful = nodes.iter().filter(|node| {
        load.columns.stays_within_limits(usage, *node) && load.may_stay_under_line(*node, pod)
    });
    let mut hopeful: Vec<_> = hopeful.map(|node| (fullness(cache, node, Usage::default()), node)).collect();
    hopeful.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    // Were only the fullest judged, a pool with many at their lines would never be seen to have room.
    let rest = hopeful.split_off(hopeful.len().min(JUDGED / 2));
    let judged = hopeful.iter().chain(rest.iter().step_by(rest.len().div_ceil(JUDGED / 2).max(1)));
    judged.map(|(_, node)| *node).filter(|node| load.stays_under_line(*node, pod)).take(FINALISTS).collect()
}
