use plimsoll_load::Policy;
use plimsoll_load::policy::Weight;

use super::Score;
use crate::cluster::{Cluster, NodeSet};
use crate::model::Pod;

/// Prefers nodes with more CPU and memory left unrequested.
pub(super) struct NodeResourcesFit;

impl Score for NodeResourcesFit {
    fn name(&self) -> &'static str {
        "NodeResourcesFit"
    }

    fn weight(&self, policy: &Policy) -> Weight {
        policy.scores.node_resources_fit
    }

    fn score(&self, cluster: &Cluster, pod: &Pod, nodes: &NodeSet) -> Option<Vec<f64>> {
        let free = |allocatable: i64, requested: i64, own: i64| {
            let left = (allocatable as f64 - requested as f64 - own as f64).max(0.0);
            (allocatable > 0).then(|| (left * 100.0 / allocatable as f64).floor())
        };
        let (all, taken) = (&cluster.nodes.allocatable, &cluster.pods.nonzero);
        let score = |node| {
            let cpu = free(*all.cpu.get(node), *taken.cpu.get(node), pod.requests.nonzero_cpu);
            let memory = free(*all.memory.get(node), *taken.memory.get(node), pod.requests.nonzero_memory);
            cpu.zip(memory)
                .map(|(cpu, memory)| cpu.midpoint(memory).floor())
                .or(cpu)
                .or(memory)
                .unwrap_or(0.0)
        };
        Some(nodes.iter().map(score).collect())
    }
}
