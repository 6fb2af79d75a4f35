//! How much of something each node has left, kept so that nodes with plenty cost nothing to check.

use multiversion::multiversion;

use super::{Column, NodeId, NodeSet, RUN};

#[derive(Debug, Default)]
pub(crate) struct Margins<T> {
    left: Column<T>,
    /// For each word of a [`NodeSet`], an amount that all of its nodes have.
    least: Vec<T>,
}

impl<T: Copy + Default + PartialOrd> Margins<T> {
    pub(crate) fn get(&self, node: NodeId) -> T {
        *self.left.get(node)
    }

    pub(super) fn set(&mut self, node: NodeId, amount: T) {
        let (old, word) = (std::mem::replace(self.left.get_mut(node), amount), node.index() / RUN);
        self.least.resize(self.least.len().max(word + 1), T::default());
        if amount <= self.least[word] {
            self.least[word] = amount;
        } else if old <= self.least[word] {
            let run = self.left.from(word * RUN).iter().take(RUN);
            self.least[word] = run.fold(amount, |least, left| if *left < least { *left } else { least });
        }
    }

    /// Those of `nodes` that have less than `amount` left.
    pub(crate) fn lacking(&self, amount: T, nodes: &NodeSet) -> NodeSet {
        nodes.filter_runs(|first| match self.least.get(first / RUN) {
            Some(least) if amount <= *least => 0,
            _ => below(amount, self.left.from(first)),
        })
    }
}

/// A bit for each of the first nodes that has less than `amount`.
#[multiversion(targets("x86_64+avx2"))]
fn below<T: Copy + PartialOrd>(amount: T, left: &[T]) -> usize {
    left.iter().take(RUN).enumerate().fold(0, |word, (bit, left)| word | usize::from(*left < amount) << bit)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(200))]
        #[test]
        fn it_finds_what_a_look_at_every_node_would(
            changes in prop::collection::vec((0..150_u32, -2..40_i64, 0..8_i64), 1..300),
        ) {
            let (mut margins, mut plain) = (Margins::default(), BTreeMap::new());
            for (node, left, amount) in changes {
                margins.set(NodeId(node), left);
                plain.insert(NodeId(node), left);
                let lacking = margins.lacking(amount, &plain.keys().copied().collect());
                prop_assert!(lacking.iter().eq(plain.keys().copied().filter(|node| plain[node] < amount)));
            }
        }
    }
}
