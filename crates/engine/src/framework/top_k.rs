//! The best nodes by one sum, in groups that tie.

use fastrand::Rng;
use multiversion::multiversion;

use crate::cache::{NodeSet, RUN};

/// Sums that differ by no more than this differ only by rounding.
pub(super) const TIE: f64 = 1e-6;

/// Keeps the fewest of the best groups that together hold `wanted` nodes. A tie is never split.
pub(super) struct TopK {
    /// The best first.
    groups: Vec<Group>,
    /// Each word that has joined a group, after that group's sum and the index at which the word begins. Most groups are
    /// dropped again, and so get no set of their own.
    words: Vec<(f64, usize, usize)>,
    wanted: usize,
    held: usize,
}

struct Group {
    sum: f64,

    len: usize,
}

impl TopK {
    pub(super) fn new(wanted: usize) -> Self {
        Self { groups: Vec::with_capacity(RUN), words: Vec::with_capacity(2 * RUN), wanted, held: 0 }
    }

    /// Offers the nodes whose bits are set in the word that begins at the index `first`.
    ///
    /// In most words no node can get a place, or all tie, so they are compared a word at a time.
    pub(super) fn offer(&mut self, first: usize, mut word: usize, sums: &[f64; RUN]) {
        while word != 0 {
            let bar = self.bar();
            word &= at_least(sums, bar - TIE);
            if word == 0 {
                return;
            }
            let ahead = word & at_least(sums, bar + TIE);
            if ahead == 0 {
                return self.insert(bar, first, word);
            }
            let best = NodeSet::unpack(0, ahead).map(|bit| sums[bit.index()]).fold(bar, f64::max);
            let tied = word & at_least(sums, best - TIE);
            self.insert(best, first, tied);
            word &= !tied;
        }
    }

    /// A bit for each of these sums that could get a place, were so much `more` added to it.
    pub(super) fn within_reach(&self, sums: &[f64; RUN], more: f64) -> usize {
        at_least(sums, self.bar() - more - 2.0 * TIE)
    }

    pub(super) fn into_groups(self) -> Vec<NodeSet> {
        let mut sets = vec![NodeSet::default(); self.groups.len()];
        // The last word first, so that each set grows once.
        for (sum, first, word) in self.words.iter().rev() {
            if let Some(set) = sets.get_mut(self.groups.partition_point(|group| group.sum > *sum)) {
                set.insert_word(*first, *word);
            }
        }
        sets
    }

    /// No more nodes than are wanted. A tie for the last places is broken at random.
    pub(super) fn draw(self, rng: &mut Rng) -> NodeSet {
        let mut drawn = Vec::with_capacity(self.wanted);
        for Group { sum, len } in &self.groups {
            let room = self.wanted - drawn.len();
            let start = if *len > room { rng.usize(..*len) } else { 0 };
            let words = self.words.iter().filter(|(of, ..)| of.to_bits() == sum.to_bits());
            let tied = words.flat_map(|(_, first, word)| NodeSet::unpack(*first, *word));
            drawn.extend(tied.clone().chain(tied).skip(start).take(room.min(*len)));
        }
        // The last first, so that the set grows once.
        drawn.sort_unstable();
        drawn.into_iter().rev().collect()
    }

    /// No node with a lower sum can get a place.
    fn bar(&self) -> f64 {
        match self.groups.last() {
            Some(last) if self.held >= self.wanted => last.sum,
            _ => f64::NEG_INFINITY,
        }
    }

    fn insert(&mut self, sum: f64, first: usize, word: usize) {
        let place = self.groups.partition_point(|group| group.sum > sum + TIE);
        if self.groups.get(place).is_none_or(|group| group.sum < sum - TIE) {
            self.groups.insert(place, Group { sum, len: 0 });
        }
        let (group, added) = (&mut self.groups[place], word.count_ones() as usize);
        self.words.push((group.sum, first, word));
        group.len += added;
        self.held += added;
        while let Some(last) = self.groups.pop_if(|last| self.held - last.len >= self.wanted) {
            self.held -= last.len;
        }
    }
}

/// A bit for each sum that is.
#[multiversion(targets("x86_64+avx2"))]
fn at_least(sums: &[f64; RUN], bar: f64) -> usize {
    sums.iter().enumerate().fold(0, |word, (bit, sum)| word | usize::from(*sum >= bar) << bit)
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
        fn it_keeps_what_sorting_would(words: [usize; 3], seed: u64, values in 1..50_i32, wanted in 1..40_usize) {
            let (mut top, mut sorted) = (TopK::new(wanted), BTreeMap::<_, Vec<_>>::new());
            let mut rng = fastrand::Rng::with_seed(seed);
            for (first, word) in (0..).step_by(RUN).zip(words) {
                let sums: [i32; RUN] = std::array::from_fn(|_| rng.i32(-values..0));
                top.offer(first, word, &sums.map(|sum| f64::from(sum) + rng.f64() * TIE / 10.0));
                for node in NodeSet::unpack(first, word) {
                    sorted.entry(-sums[node.index() - first]).or_default().push(node);
                }
            }
            let mut expected = Vec::<Vec<_>>::new();
            for group in sorted.into_values() {
                if expected.concat().len() < wanted {
                    expected.push(group);
                }
            }
            prop_assert_eq!(top.into_groups().iter().map(|group| group.iter().collect()).collect::<Vec<Vec<_>>>(), expected);
        }
    }
}
