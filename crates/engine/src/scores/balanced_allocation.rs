use plimsoll_load::Policy;
use plimsoll_load::policy::Weight;

use super::Score;
use crate::cluster::{Cluster, NodeSet};
use crate::model::Pod;

/// Prefers nodes whose CPU and memory would be requested in equal shares.
pub(super) struct NodeResourcesBalancedAllocation;

impl Score for NodeResourcesBalancedAllocation {
    fn name(&self) -> &'static str {
        "NodeResourcesBalancedAllocation"
    }

    fn weight(&self, policy: &Policy) -> Weight {
        policy.scores.node_resources_balanced_allocation
    }

    fn score(&self, cluster: &Cluster, pod: &Pod, nodes: &NodeSet) -> Option<Vec<f64>> {
        let share = |allocatable: i64, requested: i64, own: i64| {
            (allocatable > 0).then(|| ((requested as f64 + own as f64) / allocatable as f64).min(1.0))
        };
        let (all, taken) = (&cluster.nodes.allocatable, &cluster.pods.requested);
        let score = |node| {
            let cpu = share(*all.cpu.get(node), *taken.cpu.get(node), pod.requests.cpu);
            let memory = share(*all.memory.get(node), *taken.memory.get(node), pod.requests.memory);
            let deviation = cpu.zip(memory).map_or(0.0, |(cpu, memory)| (cpu - memory).abs() / 2.0);
            ((1.0 - deviation) * 100.0).floor()
        };
        (pod.requests.cpu > 0 || pod.requests.memory > 0).then(|| nodes.iter().map(score).collect())
    }
}
