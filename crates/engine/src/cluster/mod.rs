//! The cluster's state, indexed so that a question about all nodes costs about one pass over a column.

mod amounts;
mod change;
mod groups;
mod images;
mod index;
mod node_set;
mod nodes;
mod nominees;
mod owners;
mod pods;
mod replicas;
mod storage;
mod tally;
mod terms;
#[cfg(test)]
mod tests;
mod topology;

use std::hash::Hash;
use std::sync::Arc;

pub(crate) use amounts::{Amount, Amounts};
pub(crate) use change::Change;
pub(crate) use node_set::{Column, NodeId, NodeSet, RUN};
pub(crate) use replicas::Replicas;
use rustc_hash::FxHashMap;
pub use storage::StorageUpdate;
pub(crate) use storage::{Storage, StorageChange};
use tally::{Counts, Tally};
use terms::Terms;
pub(crate) use topology::{Sums, Topology};

use crate::model::{AffinityTerm, Key, Labels, Name, Node, Placement, Pod, PodExtras};

#[derive(Debug, Default)]
pub(crate) struct Cluster {
    pub(crate) nodes: nodes::Nodes,
    pub(crate) pods: pods::Pods,
    pub(crate) nominees: nominees::Nominees,
    pub(crate) owners: owners::Owners,
    pub(crate) storage: Storage,
    namespaces: FxHashMap<Name, Labels>,
    no_labels: Labels,
    /// Of the few pods that have any.
    extras: FxHashMap<Key, PodExtras>,
    no_extras: PodExtras,
}

impl Cluster {
    pub(crate) fn set_node(&mut self, name: &Name, mut node: Option<Node>) -> Option<Change> {
        let id = self.nodes.intern(name);
        self.pods.reserve(id);
        // Images only score, so a change in them alone is no change to anyone who waits.
        self.nodes
            .images
            .set(id, &node.as_mut().map(|it| std::mem::take(&mut it.images)).unwrap_or_default());
        if self.nodes.get(id) == node.as_ref() {
            self.release_if_unused(id);
            return None;
        }
        let (old, new) = (self.nodes.remove(id), node.map(Arc::new));
        if let Some(node) = &new {
            self.nodes.insert(id, node.clone());
        }
        self.release_if_unused(id);
        Some(Change::Node { old, new })
    }

    pub(crate) fn set_pod(&mut self, key: &Key, new: Option<Placement>) -> Option<Change> {
        if self.placement(key) == new {
            return None;
        }
        let old = self.pods.remove(key).map(|(pod, id)| {
            let node = self.nodes.name(id).clone();
            self.release_if_unused(id);
            Placement { pod, node }
        });
        if let Some(Placement { pod, node }) = &new {
            self.pods.insert(pod.clone(), self.nodes.intern(node));
        }
        Some(Change::Pod { old, new })
    }

    pub(crate) fn set_namespace(&mut self, name: Name, labels: Option<Labels>) -> Option<Change> {
        replace(&mut self.namespaces, name, labels).then_some(Change::NamespaceLabels)
    }

    /// Returns whether they have changed.
    pub(crate) fn set_extras(&mut self, pod: Key, extras: Option<PodExtras>) -> bool {
        replace(&mut self.extras, pod, extras)
    }

    pub(crate) fn extras(&self, pod: &Pod) -> &PodExtras {
        self.extras.get(&pod.key).unwrap_or(&self.no_extras)
    }

    fn release_if_unused(&mut self, id: NodeId) {
        if !self.nodes.all.contains(id) && self.pods.on(id).is_empty() {
            self.nodes.release(id);
        }
    }

    pub(crate) fn placement(&self, key: &Key) -> Option<Placement> {
        self.pods.get(key).map(|(pod, id)| Placement { pod: pod.clone(), node: self.nodes.name(id).clone() })
    }

    fn covers(&self, term: &AffinityTerm, namespace: &Name) -> bool {
        term.covers(namespace, self.namespaces.get(namespace).unwrap_or(&self.no_labels))
    }

    /// Whether `term` is about `pod`.
    pub(crate) fn selects(&self, term: &AffinityTerm, pod: &Pod) -> bool {
        term.selector.matches(&pod.labels) && self.covers(term, &pod.key.namespace)
    }

    /// Those of `terms` that are about `pod`, each with its amount on each node.
    pub(crate) fn about<'a>(
        &'a self,
        pod: &'a Pod,
        terms: &'a Terms,
    ) -> impl Iterator<Item = (&'a AffinityTerm, &'a Counts)> {
        terms.matching(&pod.labels).filter(|(term, _)| self.covers(term, &pod.key.namespace))
    }

    /// Whether some placed pod has required affinity to `pod`, and is near `node`.
    pub(crate) fn is_needed(&self, pod: &Pod, node: NodeId) -> bool {
        self.about(pod, &self.pods.attracting).any(|(term, owners)| {
            let topology = self.nodes.topology(&term.topology_key);
            topology
                .domain(node)
                .is_some_and(|domain| owners.nodes().any(|owner| topology.domain(owner) == Some(domain)))
        })
    }

    /// How many pods that all of `terms` select are on each node. A node may come up more than once.
    pub(crate) fn selected_by(&self, terms: &[AffinityTerm]) -> Vec<(NodeId, i64)> {
        let Some(first) = terms.first() else { return Vec::new() };
        let mut namespaces: Vec<_> = match first.namespace_selector {
            Some(_) => self.pods.groups.namespaces().collect(),
            None => first.namespaces.iter().filter(|it| self.pods.groups.has_namespace(it)).collect(),
        };
        namespaces.sort_unstable();
        namespaces.dedup();
        (namespaces.into_iter().filter(|namespace| terms.iter().all(|term| self.covers(term, namespace))))
            .flat_map(|namespace| self.pods.groups.matching(namespace, &first.selector))
            .filter(|(group, _)| terms[1..].iter().all(|term| term.selector.matches(&group.labels)))
            .flat_map(|(_, counts)| counts.iter())
            .collect()
    }

    /// How many pods that `term` selects are in each of its domains.
    pub(crate) fn selected_around(&self, term: &AffinityTerm) -> Sums<'_> {
        self.nodes.topology(&term.topology_key).sum(self.selected_by(std::slice::from_ref(term)))
    }
}

/// Sets or removes an entry, and returns whether that changed it.
fn replace<K: Eq + Hash, V: PartialEq>(map: &mut FxHashMap<K, V>, key: K, value: Option<V>) -> bool {
    let changed = map.get(&key) != value.as_ref();
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
    trim(map);
    changed
}

/// Gives back the memory of a map that has lost most of its entries. The cost is spread over their removal.
pub(crate) fn trim<K: Eq + Hash, V>(map: &mut FxHashMap<K, V>) {
    if map.capacity() > 64 + 8 * map.len() {
        map.shrink_to(2 * map.len());
    }
}
