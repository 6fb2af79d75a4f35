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
        let of = |resource| {
            let node = self.nodes.get(node)?;
            node.capacity
                .get(resource)
                .or_else(|| node.allocatable.get(resource))
                .map(|amount| *amount as f64)
        };
        Usage { cpu: of("cpu").unwrap_or(0.0), memory: of("memory").unwrap_or(0.0) }
    }
}
