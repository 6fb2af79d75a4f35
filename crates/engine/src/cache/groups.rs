//! Placed pods by their labels. Replicas share a group, so a selector is tried once for all of them.

use rustc_hash::FxHashMap;

use super::index::{Index, Label};
use super::tally::Counts;
use super::{NodeId, trim};
use crate::model::{Labels, Name, Pod, Selector};

/// What the pods of a group have in common, besides their namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Group {
    pub(crate) labels: Labels,
    pub(crate) is_terminating: bool,
}

/// By namespace.
#[derive(Debug, Default)]
pub(crate) struct Groups(FxHashMap<Name, Index<Group>>);

impl Groups {
    pub(super) fn add(&mut self, pod: &Pod, node: NodeId, sign: i64) {
        let group = Group { labels: pod.labels.clone(), is_terminating: pod.is_terminating() };
        let groups = self.0.entry(pod.key.namespace.clone()).or_default();
        groups.add(&group, pod.labels.iter().cloned(), node, sign);
        if groups.is_empty() {
            self.0.remove(&pod.key.namespace);
            trim(&mut self.0);
        }
    }

    /// The namespaces that have placed pods.
    pub(crate) fn namespaces(&self) -> impl Iterator<Item = &Name> {
        self.0.keys()
    }

    pub(super) fn has_namespace(&self, namespace: &Name) -> bool {
        self.0.contains_key(namespace)
    }

    /// The groups in `namespace` that `selector` matches, each with its pods on each node.
    pub(crate) fn matching(&self, namespace: &Name, selector: &Selector) -> Vec<(&Group, &Counts)> {
        let Some(groups) = self.0.get(namespace) else { return Vec::new() };
        let labels = |(key, values): (&Name, &[Name])| {
            let mut labels: Vec<Label> = values.iter().map(|value| (key.clone(), value.clone())).collect();
            labels.sort_unstable();
            labels.dedup();
            labels
        };
        let listed =
            |labels: &Vec<Label>| labels.iter().map(|label| groups.count_under(label)).sum::<usize>();
        let matches = |(group, _): &(&Group, _)| selector.matches(&group.labels);
        match selector.lists().map(labels).min_by_key(listed) {
            Some(rarest) => rarest.iter().flat_map(|label| groups.under(label)).filter(matches).collect(),
            None => groups.iter().filter(matches).collect(),
        }
    }
}
