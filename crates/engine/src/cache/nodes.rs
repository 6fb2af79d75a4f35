//! The Nodes, indexed by their labels, taints, resources and images.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::images::Images;
use super::{Amounts, Column, NodeId, NodeSet, Topology, trim};
use crate::model::{
    GPU_RESOURCES, Name, Node, NodeSelector, NodeSelectorTerm, Pod, Requirement, Selector, Taint,
};

#[derive(Debug, Default)]
pub(crate) struct Nodes {
    /// A name has an id while its Node exists or a pod is on it.
    ids: FxHashMap<Name, NodeId>,
    unused: Vec<NodeId>,
    names: Column<Name>,
    objects: Column<Option<Arc<Node>>>,
    /// How many nodes have each label. Most labels are never asked about, so a topology is built on first use.
    topologies: FxHashMap<Name, (u32, OnceLock<Box<Topology>>)>,
    no_topology: Topology,
    taints: FxHashMap<Taint, NodeSet>,
    /// The nodes that exist.
    pub(crate) all: NodeSet,
    pub(crate) cordoned: NodeSet,
    /// Those on which a device plugin offers GPUs.
    pub(crate) with_gpus: NodeSet,
    pub(crate) allocatable: Amounts,
    pub(crate) images: Images,
}

impl Nodes {
    pub(crate) fn id(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    /// Like [`id`](Self::id), but not for a name that only pods have left behind.
    pub(crate) fn existing(&self, name: &str) -> Option<NodeId> {
        self.id(name).filter(|id| self.all.contains(*id))
    }

    pub(crate) fn name(&self, id: NodeId) -> &Name {
        self.names.get(id)
    }

    pub(crate) fn get(&self, id: NodeId) -> Option<&Node> {
        self.objects.get(id).as_deref()
    }

    pub(crate) fn shared(&self, id: NodeId) -> Option<Arc<Node>> {
        self.objects.get(id).clone()
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Node> {
        self.get(self.id(name)?)
    }

    pub(super) fn intern(&mut self, name: &Name) -> NodeId {
        self.id(name).unwrap_or_else(|| {
            let id = self.unused.pop().unwrap_or(NodeId(self.ids.len() as u32));
            self.ids.insert(name.clone(), id);
            *self.names.get_mut(id) = name.clone();
            id
        })
    }

    pub(super) fn release(&mut self, id: NodeId) {
        self.ids.remove(&std::mem::take(self.names.get_mut(id)));
        trim(&mut self.ids);
        self.unused.push(id);
    }

    pub(super) fn insert(&mut self, id: NodeId, node: Arc<Node>) {
        self.all.insert(id);
        self.allocatable.reserve(id);
        self.with_gpus
            .set(id, GPU_RESOURCES.iter().any(|resource| node.allocatable.get(*resource) > Some(&0)));
        if node.unschedulable {
            self.cordoned.insert(id);
        }
        for (key, value) in node.labels.iter() {
            let (users, topology) = self.topologies.entry(key.clone()).or_default();
            *users += 1;
            if let Some(topology) = topology.get_mut() {
                topology.insert(id, value);
            }
        }
        for taint in &node.taints {
            self.taints.entry(taint.clone()).or_default().insert(id);
        }
        self.count(id, &node, 1);
        *self.objects.get_mut(id) = Some(node);
    }

    pub(super) fn remove(&mut self, id: NodeId) -> Option<Arc<Node>> {
        let node = self.objects.get_mut(id).take()?;
        self.all.remove(id);
        self.cordoned.remove(id);
        self.with_gpus.remove(id);
        for (key, value) in node.labels.iter() {
            if let Some((users, topology)) = self.topologies.get_mut(key) {
                *users -= 1;
                if let Some(topology) = topology.get_mut() {
                    topology.remove(id, value);
                }
                if *users == 0 {
                    self.topologies.remove(key);
                    trim(&mut self.topologies);
                }
            }
        }
        for taint in &node.taints {
            if let Some(nodes) = self.taints.get_mut(taint) {
                nodes.remove(id);
                if nodes.is_empty() {
                    self.taints.remove(taint);
                }
            }
        }
        self.count(id, &node, -1);
        Some(node)
    }

    fn count(&mut self, id: NodeId, node: &Node, sign: i64) {
        for (resource, amount) in &node.allocatable {
            self.allocatable.add(resource, id, sign * amount);
        }
    }

    /// Whether the node has enough for all of `pods` together, of each resource that `pod` needs.
    pub(crate) fn has_room<'a>(
        &self,
        node: NodeId,
        mut needs: impl Iterator<Item = (&'a str, i64)>,
        pods: impl Iterator<Item = &'a Pod>,
    ) -> bool {
        let (mut count, mut cpu, mut memory, mut other) = (0, 0, 0, FxHashMap::<&str, i128>::default());
        for Pod { requests, .. } in pods {
            count += 1;
            cpu += i128::from(requests.cpu);
            memory += i128::from(requests.memory);
            for (resource, amount) in &requests.other {
                *other.entry(resource).or_default() += i128::from(*amount);
            }
        }
        needs.all(|(resource, _)| {
            let taken = match resource {
                "pods" => count,
                "cpu" => cpu,
                "memory" => memory,
                _ => other.get(resource).copied().unwrap_or(0),
            };
            taken <= self.allocatable.of(resource).on(node).into()
        })
    }

    pub(crate) fn topology(&self, key: &str) -> &Topology {
        let Some((_, topology)) = self.topologies.get(key) else { return &self.no_topology };
        topology.get_or_init(|| {
            let mut topology = Box::<Topology>::default();
            for (id, value) in self.all.iter().filter_map(|id| Some((id, self.get(id)?.labels.get(key)?))) {
                topology.insert(id, value);
            }
            topology
        })
    }

    pub(crate) fn label_keys(&self) -> impl Iterator<Item = &Name> {
        self.topologies.keys()
    }

    /// Each taint, with the nodes that have it.
    pub(crate) fn taints(&self) -> impl Iterator<Item = (&Taint, &NodeSet)> {
        self.taints.iter()
    }

    /// Those that an autoscaler is emptying in order to remove them.
    pub(crate) fn leaving(&self) -> NodeSet {
        let is_theirs = |taint: &Taint| {
            matches!(taint.key.as_str(), "ToBeDeletedByClusterAutoscaler" | "karpenter.sh/disrupted")
        };
        self.taints().filter(|(taint, _)| is_theirs(taint)).flat_map(|(_, nodes)| nodes.iter()).collect()
    }

    /// Those of `among` whose labels match.
    pub(crate) fn with_labels(&self, among: &NodeSet, selector: &Selector) -> NodeSet {
        selector.0.iter().fold(among.clone(), |nodes, Requirement { key, operator }| {
            self.topology(key).select(&nodes, operator)
        })
    }

    pub(crate) fn matching_term(&self, among: &NodeSet, term: &NodeSelectorTerm) -> NodeSet {
        match (&term.name[..], self.with_labels(among, &term.labels)) {
            _ if term.is_empty() => NodeSet::default(),
            ([], nodes) => nodes,
            (tests, nodes) => {
                nodes.filter(|node| tests.iter().all(|test| test.accepts(Some(self.name(node)))))
            }
        }
    }

    /// Those of `among` that match. No selector is no restriction.
    pub(crate) fn matching(&self, among: &NodeSet, selector: Option<&NodeSelector>) -> NodeSet {
        let Some(NodeSelector(terms)) = selector else { return among.clone() };
        terms.iter().fold(NodeSet::default(), |mut nodes, term| {
            nodes |= &self.matching_term(among, term);
            nodes
        })
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.ids.is_empty() && self.topologies.is_empty() && self.taints.is_empty() && self.images.is_empty()
    }
}
