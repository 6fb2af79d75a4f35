//! A number for every node, for scores that must see all nodes before they can judge one.

use multiversion::multiversion;

use super::Scorer;
use crate::cache::{Cache, NodeId, NodeSet, RUN};

/// By the node's index.
pub(crate) struct PerNode(pub(crate) Vec<f64>);

impl PerNode {
    pub(crate) fn zeros(cache: &Cache) -> Self {
        Self(vec![0.0; cache.nodes.all.slots()])
    }

    pub(crate) fn of(cache: &Cache, amounts: impl Iterator<Item = (NodeId, i64)>) -> Self {
        let mut sums = Self::zeros(cache);
        amounts.for_each(|(node, amount)| sums.add(node, amount as f64));
        sums
    }

    pub(crate) fn get(&self, node: NodeId) -> f64 {
        self.0.get(node.index()).copied().unwrap_or(0.0)
    }

    /// A node that does not exist is passed over.
    pub(crate) fn add(&mut self, node: NodeId, amount: f64) {
        if let Some(value) = self.0.get_mut(node.index()) {
            *value += amount;
        }
    }

    /// Makes infinite the number of every node but these.
    pub(crate) fn keep_only(&mut self, nodes: &NodeSet) {
        for (run, word) in self.0.chunks_mut(RUN).zip(nodes.words().iter().chain(std::iter::repeat(&0))) {
            for other in NodeSet::unpack(0, !word) {
                if let Some(value) = run.get_mut(other.index()) {
                    *value = f64::INFINITY;
                }
            }
        }
    }

    /// The least and the greatest of the numbers that are finite.
    pub(crate) fn range(&self) -> (f64, f64) {
        range(&self.0)
    }

    /// Scales numbers that start at 0 so that the greatest among `nodes` is 100, in whole numbers.
    pub(crate) fn share_of_greatest(mut self, nodes: &NodeSet) -> impl Fn(usize, &mut [f64]) + use<> {
        self.keep_only(nodes);
        let greatest = self.range().1.max(1.0);
        move |first, scores| shares(scores, &self.0[first..], greatest)
    }

    /// The numbers as they are.
    pub(crate) fn into_scorer(self) -> Scorer<'static> {
        Scorer::open(move |first, scores| scores.copy_from_slice(&self.0[first..][..scores.len()]))
    }
}

/// Floats may not be reordered, so each lane keeps a least and a greatest of its own.
#[multiversion(targets("x86_64+avx2"))]
fn range(values: &[f64]) -> (f64, f64) {
    const LANES: usize = 16;
    let (mut least, mut greatest) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
    let (chunks, rest) = values.as_chunks::<LANES>();
    let mut last = [f64::INFINITY; LANES];
    last[..rest.len()].copy_from_slice(rest);
    for chunk in chunks.iter().chain([&last]) {
        for ((least, greatest), &value) in least.iter_mut().zip(&mut greatest).zip(chunk) {
            let finite = if value < f64::INFINITY { value } else { f64::NEG_INFINITY };
            *least = if value < *least { value } else { *least };
            *greatest = if finite > *greatest { finite } else { *greatest };
        }
    }
    (least.into_iter().fold(f64::INFINITY, f64::min), greatest.into_iter().fold(f64::NEG_INFINITY, f64::max))
}

#[multiversion(targets("x86_64+avx2"))]
fn shares(scores: &mut [f64], values: &[f64], greatest: f64) {
    for (score, value) in scores.iter_mut().zip(values) {
        *score = (100.0 * value / greatest).floor();
    }
}
