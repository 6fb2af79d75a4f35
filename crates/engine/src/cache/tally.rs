use std::borrow::Borrow;
use std::hash::Hash;
use std::ops::AddAssign;

use rustc_hash::FxHashMap;

use super::{NodeId, trim};

/// A type that no sum of the amounts which are counted in it can overflow.
pub(crate) trait Count: Copy + Default + Eq + AddAssign {}
impl Count for i64 {}
impl Count for i128 {}

/// How much of something each node has. Nodes that have none are left out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Counts<N = i64>(FxHashMap<NodeId, N>);

impl<N: Count> Counts<N> {
    /// Adds `amount`, which is negative to take back what was added.
    pub(super) fn add(&mut self, node: NodeId, amount: N) {
        let count = self.0.entry(node).or_default();
        *count += amount;
        if *count == N::default() {
            self.0.remove(&node);
            trim(&mut self.0);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn get(&self, node: NodeId) -> N {
        self.0.get(&node).copied().unwrap_or_default()
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (NodeId, N)> {
        self.0.iter().map(|(node, count)| (*node, *count))
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.0.keys().copied()
    }
}

/// Counts by key. A key is kept only while some node has any of it, so memory returns when objects go.
#[derive(Clone, Debug)]
pub(crate) struct Tally<K, N = i64> {
    counts: FxHashMap<K, Counts<N>>,
    none: Counts<N>,
}

impl<K, N: Count> Default for Tally<K, N> {
    fn default() -> Self {
        Self { counts: FxHashMap::default(), none: Counts::default() }
    }
}

impl<K: Clone + Eq + Hash, N: Count> Tally<K, N> {
    /// Adds `amount`, which is negative to take back what was added.
    pub(super) fn add(&mut self, key: &K, node: NodeId, amount: N) {
        let counts = match self.counts.get_mut(key) {
            Some(counts) => counts,
            None => self.counts.entry(key.clone()).or_default(),
        };
        counts.add(node, amount);
        if counts.is_empty() {
            self.counts.remove(key);
            trim(&mut self.counts);
        }
    }

    pub(crate) fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> &Counts<N>
    where
        K: Borrow<Q>,
    {
        self.counts.get(key).unwrap_or(&self.none)
    }

    pub(crate) fn contains(&self, key: &K) -> bool {
        self.counts.contains_key(key)
    }

    #[cfg(test)]
    pub(crate) fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &Counts<N>)> {
        self.counts.iter()
    }
}
