//! Pods that hold room on a node while it is being made for them.
//!
//! A nominee is in the index like any placed pod, so its room, its ports and its anti-affinity hold across
//! whole domains. For a decision that it does not bind, a transaction lifts it out.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::model::{Key, Name, Pod};

#[derive(Debug, Default)]
pub(crate) struct Nominees {
    /// Each one's priority, and the UIDs of the victims that were chosen for it.
    entries: FxHashMap<Key, (i32, Vec<Name>)>,
    by_priority: BTreeSet<(i32, Key)>,
    /// Those that have required spread constraints.
    pub(crate) spreading: BTreeSet<Key>,
}

impl Nominees {
    pub(crate) fn insert(&mut self, pod: &Pod, victims: Vec<Name>) {
        self.remove(&pod.key);
        self.entries.insert(pod.key.clone(), (pod.priority, victims));
        self.by_priority.insert((pod.priority, pod.key.clone()));
        if pod.spread.iter().any(|constraint| constraint.is_required) {
            self.spreading.insert(pod.key.clone());
        }
    }

    pub(crate) fn remove(&mut self, key: &Key) -> bool {
        let Some((priority, _)) = self.entries.remove(key) else { return false };
        self.spreading.remove(key);
        self.by_priority.remove(&(priority, key.clone()))
    }

    pub(crate) fn contains(&self, key: &Key) -> bool {
        self.entries.contains_key(key)
    }

    pub(crate) fn victims(&self, key: &Key) -> &[Name] {
        self.entries.get(key).map_or(&[], |(_, victims)| victims)
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.entries.keys()
    }

    /// The pod itself if it is one, and those that it outranks.
    pub(crate) fn yielding_to(&self, pod: &Pod) -> Vec<Key> {
        let lower = self.by_priority.range(..(pod.priority, Key::default())).map(|(_, key)| key);
        lower.chain(self.contains(&pod.key).then_some(&pod.key)).cloned().collect()
    }
}
