//! Counts by key, where a key is found through the labels that it is listed under.
//!
//! The lists hold numbers, so a large key with many labels is stored and hashed once.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::tally::Counts;
use super::{NodeId, trim};
use crate::model::Name;

type Id = u64;
/// A label's key and value.
pub(super) type Label = (Name, Name);

#[derive(Debug)]
pub(super) struct Index<K> {
    ids: FxHashMap<Arc<K>, Id>,
    entries: FxHashMap<Id, (Arc<K>, Counts)>,
    by_label: FxHashMap<Label, FxHashSet<Id>>,
    last_id: Id,
}

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self {
            ids: FxHashMap::default(),
            entries: FxHashMap::default(),
            by_label: FxHashMap::default(),
            last_id: 0,
        }
    }
}

impl<K: Clone + Eq + Hash> Index<K> {
    /// Adds `amount`, which is negative to take back what was added. A key must always come with the same labels.
    pub(super) fn add(&mut self, key: &K, labels: impl Iterator<Item = Label>, node: NodeId, amount: i64) {
        let Some(&id) = self.ids.get(key) else {
            if amount != 0 {
                self.insert(key.clone().into(), labels).add(node, amount);
            }
            return;
        };
        let Some((_, counts)) = self.entries.get_mut(&id) else { return };
        counts.add(node, amount);
        if counts.is_empty() {
            self.remove(key, id, labels);
        }
    }

    fn insert(&mut self, key: Arc<K>, labels: impl Iterator<Item = Label>) -> &mut Counts {
        self.last_id += 1;
        for label in labels {
            self.by_label.entry(label).or_default().insert(self.last_id);
        }
        self.ids.insert(key.clone(), self.last_id);
        &mut self.entries.entry(self.last_id).or_insert((key, Counts::default())).1
    }

    fn remove(&mut self, key: &K, id: Id, labels: impl Iterator<Item = Label>) {
        self.ids.remove(key);
        self.entries.remove(&id);
        for label in labels {
            if self.by_label.get_mut(&label).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                self.by_label.remove(&label);
            }
        }
        trim(&mut self.ids);
        trim(&mut self.entries);
        trim(&mut self.by_label);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.by_label.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&K, &Counts)> {
        self.entries.values().map(|(key, counts)| (&**key, counts))
    }

    pub(super) fn count_under(&self, label: &Label) -> usize {
        self.by_label.get(label).map_or(0, FxHashSet::len)
    }

    pub(super) fn under(&self, label: &Label) -> impl Iterator<Item = (&K, &Counts)> + use<'_, K> {
        let entries = self.by_label.get(label).into_iter().flatten().filter_map(|id| self.entries.get(id));
        entries.map(|(key, counts)| (&**key, counts))
    }
}
