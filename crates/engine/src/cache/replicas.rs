//! Where a pod's replicas are: the pods that it should not be lost together with.

use super::{Cache, Column, NodeId, NodeSet, Topology};
use crate::model::{Pod, ZONE};

pub(crate) struct Replicas<'a> {
    counts: Vec<(NodeId, i64)>,
    pub(crate) zones: &'a Topology,
    /// By domain. The nodes without a zone count as one more, the first.
    pub(crate) in_zones: Vec<i64>,
}

impl<'a> Replicas<'a> {
    /// `None` if the pod has none that is placed and staying.
    pub(crate) fn of(cache: &'a Cache, pod: &Pod) -> Option<Self> {
        let selector = Some(cache.owners.replicas(pod)).filter(|selector| !selector.is_empty())?;
        let groups = cache.pods.groups.matching(&pod.key.namespace, &selector).into_iter();
        let counts: Vec<_> =
            groups.filter(|(group, _)| !group.is_terminating).flat_map(|(_, counts)| counts.iter()).collect();
        let zones = cache.nodes.topology(ZONE);
        let mut in_zones = vec![0; zones.slots()];
        for (node, count) in &counts {
            in_zones[*zones.domains.get(*node) as usize] += count;
        }
        (!counts.is_empty()).then_some(Self { counts, zones, in_zones })
    }

    /// How many are on each node that has any. A node may come up more than once.
    pub(crate) fn on_nodes(&self) -> impl Iterator<Item = (NodeId, i64)> {
        self.counts.iter().copied()
    }

    pub(crate) fn on(&self, node: NodeId) -> i64 {
        self.on_nodes().filter(|(other, _)| *other == node).map(|(_, count)| count).sum()
    }

    /// Those of `nodes` that have the fewest.
    pub(crate) fn fewest_by_node(&self, nodes: &NodeSet) -> NodeSet {
        let mut without_any = nodes.clone();
        self.on_nodes().for_each(|(node, _)| without_any.remove(node));
        if !without_any.is_empty() {
            return without_any;
        }
        let mut counts = Column::<i64>::default();
        for (node, count) in self.on_nodes() {
            *counts.get_mut(node) += count;
        }
        let fewest = nodes.iter().map(|node| counts.get(node)).min();
        nodes.filter(|node| Some(counts.get(node)) == fewest)
    }

    /// Those of `nodes` whose zones have the fewest.
    pub(crate) fn fewest_by_zone(&self, nodes: &NodeSet) -> NodeSet {
        let unlabelled = nodes.difference(&self.zones.nodes);
        let zones = self.zones.occupied(nodes).chain((!unlabelled.is_empty()).then_some(0));
        let fewest = zones.map(|zone| self.in_zones[zone]).min().unwrap_or(0);
        self.zones.filter(nodes, |zone| self.in_zones[zone as usize] == fewest)
    }

    pub(crate) fn in_zone_of(&self, node: NodeId) -> i64 {
        self.in_zones[*self.zones.domains.get(node) as usize]
    }
}
