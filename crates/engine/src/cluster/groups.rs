//! Placed pods by their labels. Replicas share a group, so a selector is tried once for all of them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::tally::Counts;
use super::{NodeId, Tally, trim};
use crate::model::{Labels, Name, Pod, Selector};

/// What the pods of a group have in common, besides their namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Group {
    pub(crate) labels: Labels,
    pub(crate) is_terminating: bool,
}

#[derive(Debug, Default)]
struct Namespace {
    groups: Tally<Group>,
    by_label: FxHashMap<(Name, Name), FxHashSet<Group>>,
}

#[derive(Debug, Default)]
pub(crate) struct Groups(FxHashMap<Name, Namespace>);

impl Groups {
    pub(super) fn add(&mut self, pod: &Pod, node: NodeId, sign: i64) {
        let group = Group { labels: pod.labels.clone(), is_terminating: pod.is_terminating() };
        let Namespace { groups, by_label } = self.0.entry(pod.key.namespace.clone()).or_default();
        let existed = groups.contains(&group);
        groups.add(&group, node, sign);
        if existed == groups.contains(&group) {
            return;
        }
        for label in group.labels.iter() {
            let listed = by_label.entry(label.clone()).or_default();
            if !existed {
                listed.insert(group.clone());
            } else if listed.remove(&group) && listed.is_empty() {
                by_label.remove(label);
                trim(by_label);
            }
        }
        if groups.is_empty() {
            self.0.remove(&pod.key.namespace);
            trim(&mut self.0);
        }
    }

    /// The namespaces that have placed pods.
    pub(crate) fn namespaces(&self) -> impl Iterator<Item = &Name> {
        self.0.keys()
    }

    /// The groups in `namespace` that `selector` matches, each with its pods on each node.
    pub(crate) fn matching(&self, namespace: &Name, selector: &Selector) -> Vec<(&Group, &Counts)> {
        let Some(Namespace { groups, by_label }) = self.0.get(namespace) else { return Vec::new() };
        let listed = |(key, values): (&Name, &[Name])| -> Vec<_> {
            let distinct =
                values.iter().enumerate().filter(|(index, value)| !values[..*index].contains(value));
            distinct.filter_map(|(_, value)| by_label.get(&(key.clone(), value.clone()))).collect()
        };
        let shortest =
            selector.lists().map(listed).min_by_key(|lists| lists.iter().map(|it| it.len()).sum::<usize>());
        let matches = |(group, _): &(&Group, _)| selector.matches(&group.labels);
        match shortest {
            Some(lists) => {
                lists.into_iter().flatten().map(|group| (group, groups.get(group))).filter(matches).collect()
            }
            None => groups.iter().filter(matches).collect(),
        }
    }
}
