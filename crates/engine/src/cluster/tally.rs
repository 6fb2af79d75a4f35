use std::borrow::Borrow;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{NodeId, trim};

/// How much of something each node has. Nodes that have none are left out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Counts(FxHashMap<NodeId, i64>);

impl Counts {
    pub(crate) fn get(&self, node: NodeId) -> i64 {
        self.0.get(&node).copied().unwrap_or(0)
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (NodeId, i64)> {
        self.0.iter().map(|(node, count)| (*node, *count))
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.0.keys().copied()
    }
}

/// Counts by key. A key is kept only while some node has any of it, so memory returns when objects go.
#[derive(Clone, Debug)]
pub(crate) struct Tally<K> {
    counts: FxHashMap<K, Counts>,
    none: Counts,
}

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self { counts: FxHashMap::default(), none: Counts::default() }
    }
}

impl<K: Clone + Eq + Hash> Tally<K> {
    /// Adds `amount`, which is negative to take back what was added. Wrapping keeps that exact.
    pub(super) fn add(&mut self, key: &K, node: NodeId, amount: i64) {
        let Some(Counts(counts)) = self.counts.get_mut(key) else {
            if amount != 0 {
                self.counts.insert(key.clone(), Counts([(node, amount)].into_iter().collect()));
            }
            return;
        };
        let count = counts.entry(node).or_default();
        *count = count.wrapping_add(amount);
        if *count == 0 {
            counts.remove(&node);
            trim(counts);
            if counts.is_empty() {
                self.counts.remove(key);
                trim(&mut self.counts);
            }
        }
    }

    pub(crate) fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> &Counts
    where
        K: Borrow<Q>,
    {
        self.counts.get(key).unwrap_or(&self.none)
    }

    pub(crate) fn contains(&self, key: &K) -> bool {
        self.counts.contains_key(key)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &Counts)> {
        self.counts.iter()
    }
}
