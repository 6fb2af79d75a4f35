//! The parts of the cache that load is worked out from.

use plimsoll_load::Policy;
use plimsoll_load::estimate::Usage;

use crate::cache::NodeId;
use crate::cache::nodes::Nodes;
use crate::cache::pods::Pods;
use crate::model::Name;

#[derive(Clone, Copy)]
pub(crate) struct ClusterView<'a> {
    pub(crate) nodes: &'a Nodes,
    pub(crate) pods: &'a Pods,
}

impl ClusterView<'_> {
    /// The policy as it holds for the node's pool.
    pub(super) fn policy_of(self, policy: &Policy, node: NodeId) -> &Policy {
        policy.for_node(|key| self.nodes.get(node)?.labels.get(key).map(Name::as_str))
    }

    /// The millicores and bytes that the node's load is a fraction of.
    pub(super) fn capacity(self, node: NodeId) -> Usage {
        let Some(node) = self.nodes.get(node) else { return Usage::default() };
        let cpu = node.capacity.get("cpu").or_else(|| node.allocatable.get("cpu"));
        Usage { cpu: cpu.map_or(0.0, |cpu| *cpu as f64), memory: node.ordinary_memory().unwrap_or(0) as f64 }
    }

    /// The fraction of its memory that pods may have.
    pub(super) fn allocatable_memory(self, node: NodeId, capacity: Usage) -> f64 {
        let share = self.nodes.allocatable.usage(node).of(capacity).memory;
        if share > 0.0 { share } else { 1.0 }
    }
}
