//! Finds the best nodes by the weighted sum of one tier's scores.

use std::collections::BTreeMap;

use multiversion::multiversion;

use super::scorer::FULL;
use super::top_k::TopK;
use super::{FINALISTS, Scorer, are_finalists};
use crate::cache::{NodeId, NodeSet, RUN};

/// How many nodes are scored at a time, so that their sums stay in the fastest cache.
pub(super) const BLOCK: usize = 4 * RUN;

/// A score and its weight.
pub(super) type Weighted<'a> = (&'a Scorer<'a>, u32);

/// The best of `nodes` in groups that tie, the best first. Together they hold at least `wanted`, if there are so many.
pub(super) fn best_groups(nodes: NodeSet, terms: &[Weighted], slots: usize, wanted: usize) -> Vec<NodeSet> {
    let marks = terms.iter().map(|(scorer, weight)| match scorer {
        Scorer::Marks(marked) => Some((marked, *weight)),
        _ => None,
    });
    match marks.collect::<Option<Vec<_>>>() {
        Some(marks) => by_marks(nodes, &marks),
        None => top(&nodes, terms, slots, wanted).into_groups(),
    }
}

/// Where every score is all or nothing, no node need be looked at by itself.
fn by_marks(nodes: NodeSet, marks: &[(&NodeSet, u32)]) -> Vec<NodeSet> {
    let mut groups = BTreeMap::from([(0, nodes)]);
    for (marked, weight) in marks {
        for (sum, mut group) in std::mem::take(&mut groups) {
            let rest = group.difference(marked);
            group -= &rest;
            for (sum, part) in [(sum + u64::from(*weight), group), (sum, rest)] {
                if !part.is_empty() {
                    groups.entry(sum).and_modify(|tied| *tied |= &part).or_insert(part);
                }
            }
        }
    }
    groups.into_values().rev().collect()
}

/// Every node counts, but one that could get no place even with full marks in the capped scores is spared those.
pub(super) fn top(nodes: &NodeSet, terms: &[Weighted], slots: usize, wanted: usize) -> TopK {
    let mut top = TopK::new(wanted);
    if are_finalists(nodes) {
        // A block would be scored for the sake of one node.
        for node in nodes.iter() {
            top.offer(node.index() / RUN * RUN, 1 << (node.index() % RUN), &[sum_of(terms, node); RUN]);
        }
        return top;
    }
    let (open, capped): (Vec<_>, Vec<_>) =
        terms.iter().partition(|(scorer, _)| matches!(scorer, Scorer::Open(_)));
    let to_be_had = capped.iter().map(|(_, weight)| FULL * f64::from(*weight)).sum();
    let mut scores = [0.0; BLOCK];
    for (first, words) in (0..slots).step_by(BLOCK).zip(nodes.words().chunks(BLOCK / RUN)) {
        if words.iter().all(|word| *word == 0) {
            continue;
        }
        let mut add = |terms: &[Weighted], sums: &mut [f64; BLOCK]| {
            for (scorer, weight) in terms {
                scorer.fill(first, &mut scores[..BLOCK.min(slots - first)]);
                accumulate(sums, &scores, (*weight).into());
            }
        };
        let (mut sums, mut hopeful) = ([0.0; BLOCK], [0; BLOCK / RUN]);
        add(&open, &mut sums);
        for ((hopeful, word), sums) in hopeful.iter_mut().zip(words).zip(sums.as_chunks().0) {
            *hopeful = word & top.within_reach(sums, to_be_had);
        }
        if hopeful == [0; BLOCK / RUN] {
            continue;
        }
        let runs = (first..).step_by(RUN).zip(hopeful);
        if hopeful.iter().map(|word| word.count_ones() as usize).sum::<usize>() > FINALISTS {
            add(&capped, &mut sums);
        } else {
            for node in runs.clone().flat_map(|(first, word)| NodeSet::unpack(first, word)) {
                sums[node.index() - first] += sum_of(&capped, node);
            }
        }
        for ((first, word), sums) in runs.zip(sums.as_chunks().0) {
            top.offer(first, word, sums);
        }
    }
    top
}

fn sum_of(terms: &[Weighted], node: NodeId) -> f64 {
    terms.iter().map(|(scorer, weight)| f64::from(*weight) * scorer.of(node)).sum()
}

#[multiversion(targets("x86_64+avx2"))]
fn accumulate(sums: &mut [f64; BLOCK], scores: &[f64; BLOCK], weight: f64) {
    for (sum, score) in sums.iter_mut().zip(scores) {
        *sum += weight * score;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const SLOTS: usize = 12 * RUN;

    proptest! {
        #![proptest_config(seeded(200))]
        #[test]
        fn no_shortcut_changes_the_order(
            forms in prop::collection::vec((0..3, 1..30_u32), 1..5), seed: u64, wanted in 1..12_usize,
        ) {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut any_nodes = || -> NodeSet {
                (0..SLOTS).step_by(RUN).flat_map(|first| NodeSet::unpack(first, rng.usize(..))).collect()
            };
            let (nodes, mut rng) = (any_nodes(), fastrand::Rng::with_seed(!seed));
            let scorers: Vec<_> = forms.iter().map(|(form, _)| {
                let range = if *form == 1 { 90..=100 } else { -50..=150 };
                let values: Vec<f64> = (0..SLOTS).map(|_| rng.i32(range.clone()).into()).collect();
                let fill = move |first, scores: &mut [f64]| scores.copy_from_slice(&values[first..][..scores.len()]);
                match form {
                    0 => Scorer::Marks(any_nodes()),
                    1 => Scorer::capped(fill),
                    _ => Scorer::open(fill),
                }
            }).collect();
            let terms: Vec<_> = scorers.iter().zip(forms.iter().map(|(_, weight)| *weight)).collect();
            let mut sorted = BTreeMap::<_, Vec<_>>::new();
            nodes.iter().for_each(|node| sorted.entry(-sum_of(&terms, node) as i64).or_default().push(node));

            let groups = best_groups(nodes, &terms, SLOTS, wanted);
            let groups: Vec<Vec<_>> = groups.iter().map(|group| group.iter().collect()).collect();
            prop_assert!(groups.concat().len() >= wanted);
            prop_assert!(groups.iter().eq(sorted.values().take(groups.len())));
        }
    }
}
