//! One score of one pod, for every node. The more its form says about it, the less of it the ranking works out.

use multiversion::multiversion;

use crate::cache::{NodeId, NodeSet, RUN};

/// The top of every score's scale.
pub(super) const FULL: f64 = 100.0;

/// Fills a slice with the scores of the nodes from an index on. Its loop should be one that the compiler can vectorise.
type Fill<'a> = Box<dyn Fn(usize, &mut [f64]) + 'a>;

/// What it gives for a node that is not being ranked means nothing.
pub(crate) enum Scorer<'a> {
    /// 100 for these nodes, and 0 for the others.
    Marks(NodeSet),
    /// Never above 100. It is not worked out for a node that would lose even with that.
    Capped(Fill<'a>),
    /// It is worked out for every node: it may pass 100, or weighs too much for that bound to rule a node out.
    Open(Fill<'a>),
}

impl<'a> Scorer<'a> {
    pub(crate) fn capped(fill: impl Fn(usize, &mut [f64]) + 'a) -> Self {
        Self::Capped(Box::new(fill))
    }

    pub(crate) fn open(fill: impl Fn(usize, &mut [f64]) + 'a) -> Self {
        Self::Open(Box::new(fill))
    }

    pub(crate) fn fill(&self, first: usize, scores: &mut [f64]) {
        match self {
            Self::Marks(nodes) => marks(scores, first, nodes.words()),
            Self::Capped(fill) | Self::Open(fill) => fill(first, scores),
        }
    }

    pub(super) fn of(&self, node: NodeId) -> f64 {
        let mut score = [0.0];
        self.fill(node.index(), &mut score);
        score[0]
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn marks(scores: &mut [f64], first: usize, words: &[usize]) {
    let word = |index: usize| words.get(index).copied().unwrap_or(0);
    for (start, run) in (first..).step_by(RUN).zip(scores.chunks_mut(RUN)) {
        let pair = (word(start / RUN + 1) as u128) << RUN | word(start / RUN) as u128;
        let bits = (pair >> (start % RUN)) as usize;
        for (bit, score) in run.iter_mut().enumerate() {
            *score = if bits >> bit & 1 == 1 { FULL } else { 0.0 };
        }
    }
}
