//! Dense node ids, and the sets and columns that they index.

use std::ops::{BitAndAssign, BitOrAssign, SubAssign};

use fixedbitset::FixedBitSet;

/// A node's place in every set and column. It is used again once the node and its pods are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(pub(super) u32);

impl NodeId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// How many nodes one word of a set holds.
pub(crate) const RUN: usize = usize::BITS as usize;

#[derive(Clone, Debug, Default)]
pub(crate) struct NodeSet(FixedBitSet);

impl NodeSet {
    /// An empty one that need not grow for the indices below this.
    pub(crate) fn with_slots(slots: usize) -> Self {
        Self(FixedBitSet::with_capacity(slots))
    }

    pub(crate) fn only(node: NodeId) -> Self {
        [node].into_iter().collect()
    }

    pub(crate) fn insert(&mut self, node: NodeId) {
        self.0.grow_and_insert(node.index());
    }

    pub(crate) fn remove(&mut self, node: NodeId) {
        if self.contains(node) {
            self.0.remove(node.index());
        }
    }

    pub(crate) fn contains(&self, node: NodeId) -> bool {
        self.0.contains(node.index())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.count_ones(..)
    }

    /// Like [`len`](Self::len), but it counts no further than `most`.
    pub(crate) fn len_up_to(&self, most: usize) -> usize {
        let mut words = self.words().iter().filter(|word| **word != 0);
        let len =
            words.try_fold(0, |len, word| Some(len + word.count_ones() as usize).filter(|len| *len < most));
        len.unwrap_or(most)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_clear()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = NodeId> {
        self.0.ones().map(|index| NodeId(index as u32))
    }

    /// Every index in the set is below this.
    pub(crate) fn slots(&self) -> usize {
        self.0.len()
    }

    /// A bit for each node, [`RUN`] to a word.
    pub(crate) fn words(&self) -> &[usize] {
        self.0.as_slice()
    }

    /// Adds the nodes whose bits are set in the word that begins at the index `first`.
    pub(crate) fn insert_word(&mut self, first: usize, word: usize) {
        self.0.grow(first + RUN);
        self.0.as_mut_slice()[first / RUN] |= word;
    }

    /// The nodes whose bits are set in the word that begins at the index `first`.
    pub(crate) fn unpack(first: usize, word: usize) -> impl Iterator<Item = NodeId> + Clone {
        let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|rest| *rest != 0).map(move |rest| NodeId(first as u32 + rest.trailing_zeros()))
    }

    /// Like [`filter`](Self::filter), a word at a time. `test` is given the index at which the word begins.
    pub(crate) fn filter_runs(&self, test: impl Fn(usize) -> usize) -> Self {
        let mut passed = self.clone();
        for (index, word) in passed.0.as_mut_slice().iter_mut().enumerate().filter(|(_, word)| **word != 0) {
            *word &= test(index * RUN);
        }
        passed
    }

    pub(crate) fn intersection(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both &= other;
        both
    }

    pub(crate) fn difference(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest -= other;
        rest
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    pub(crate) fn set(&mut self, node: NodeId, is_in: bool) {
        if is_in { self.insert(node) } else { self.remove(node) }
    }

    /// Those of the nodes that pass `test`.
    pub(crate) fn filter(&self, mut test: impl FnMut(NodeId) -> bool) -> Self {
        let mut passed = FixedBitSet::with_capacity(self.0.len());
        self.iter().filter(|node| test(*node)).for_each(|node| passed.insert(node.index()));
        Self(passed)
    }
}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        Self(nodes.into_iter().map(NodeId::index).collect())
    }
}

impl Extend<NodeId> for NodeSet {
    fn extend<I: IntoIterator<Item = NodeId>>(&mut self, nodes: I) {
        self.0.extend(nodes.into_iter().map(NodeId::index));
    }
}

impl BitAndAssign<&Self> for NodeSet {
    fn bitand_assign(&mut self, other: &Self) {
        self.0.intersect_with(&other.0);
    }
}

impl BitOrAssign<&Self> for NodeSet {
    fn bitor_assign(&mut self, other: &Self) {
        self.0.union_with(&other.0);
    }
}

impl SubAssign<&Self> for NodeSet {
    fn sub_assign(&mut self, other: &Self) {
        self.0.difference_with(&other.0);
    }
}

/// A value for each node. One that was never set is the default.
#[derive(Clone, Debug, Default)]
pub(crate) struct Column<T> {
    values: Vec<T>,
    default: T,
}

impl<T: Default> Column<T> {
    pub(crate) fn get(&self, node: NodeId) -> &T {
        self.values.get(node.index()).unwrap_or(&self.default)
    }

    /// The values from this index on, as far as any has been set.
    pub(crate) fn from(&self, first: usize) -> &[T] {
        self.values.get(first..).unwrap_or_default()
    }

    pub(crate) fn get_mut(&mut self, node: NodeId) -> &mut T {
        if self.values.len() <= node.index() {
            self.values.resize_with(node.index() + 1, T::default);
        }
        &mut self.values[node.index()]
    }
}
