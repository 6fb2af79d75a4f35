//! What each decision reads of every node's standing, laid out for loops that vectorise.

use multiversion::multiversion;
use plimsoll_load::estimate::Usage;
use plimsoll_load::policy::Strategy;

use super::Standing;
use crate::cluster::{Column, NodeId, NodeSet};
use crate::scores::Scorer;

#[derive(Debug, Default)]
struct Pair([Column<f64>; 2]);

impl Pair {
    fn set(&mut self, node: NodeId, usage: Usage) {
        (*self.0[0].get_mut(node), *self.0[1].get_mut(node)) = (usage.cpu, usage.memory);
    }

    fn from(&self, first: usize) -> impl Iterator<Item = (&f64, &f64)> {
        self.0[0].from(first).iter().zip(self.0[1].from(first))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Columns {
    score: Column<f64>,
    cost: Pair,
    headroom: Pair,
    slack: Pair,
    calm: Column<f64>,
    safety: Column<f64>,
    /// The nodes whose contention is known.
    contended: NodeSet,
    /// Those with another strategy than `balance`.
    pub(super) unbalanced: NodeSet,
    /// Those with the strategy `pack`.
    pub(crate) packing: NodeSet,
}

impl Columns {
    pub(super) fn set(&mut self, node: NodeId, standing: &Standing) {
        let is_balanced = standing.strategy == Strategy::Balance;
        *self.score.get_mut(node) = standing.score;
        self.cost.set(node, standing.cost);
        self.headroom.set(
            node,
            if standing.seems_over { Usage { cpu: -1.0, memory: -1.0 } } else { standing.headroom },
        );
        self.slack.set(node, if is_balanced { standing.slack } else { Usage::default() });
        *self.calm.get_mut(node) = 100.0 * (1.0 - standing.contention.unwrap_or(0.0));
        *self.safety.get_mut(node) = if standing.is_in_danger { 0.0 } else { 100.0 };
        self.contended.set(node, standing.contention.is_some());
        self.unbalanced.set(node, !is_balanced);
        self.packing.set(node, standing.strategy == Strategy::Pack);
    }

    pub(super) fn balance(&self, usage: Usage) -> Scorer<'_> {
        Box::new(move |first, scores| {
            copy(scores, self.score.from(first));
            subtract(scores, first, &self.cost, usage);
        })
    }

    pub(super) fn complement(&self, slack: Usage) -> Scorer<'_> {
        Box::new(move |first, scores| {
            scores.fill(50.0);
            subtract(scores, first, &self.slack, slack);
        })
    }

    pub(crate) fn within_limits(&self, usage: Usage) -> Scorer<'_> {
        Box::new(move |first, scores| within(scores, first, &self.headroom, usage))
    }

    /// `None` if it is known of none of `nodes`.
    pub(crate) fn contention(&self, nodes: &NodeSet) -> Option<Scorer<'_>> {
        self.contended
            .overlaps(nodes)
            .then(|| Box::new(|first, scores: &mut _| copy(scores, self.calm.from(first))) as _)
    }

    pub(crate) fn out_of_danger(&self) -> Scorer<'_> {
        Box::new(|first, scores| copy(scores, self.safety.from(first)))
    }
}

fn copy(scores: &mut [f64], values: &[f64]) {
    let length = scores.len().min(values.len());
    scores[..length].copy_from_slice(&values[..length]);
}

#[multiversion(targets("x86_64+avx2"))]
fn subtract(scores: &mut [f64], first: usize, rates: &Pair, amounts: Usage) {
    for (score, (cpu, memory)) in scores.iter_mut().zip(rates.from(first)) {
        *score = *score - amounts.cpu * cpu - amounts.memory * memory;
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn within(scores: &mut [f64], first: usize, headroom: &Pair, usage: Usage) {
    for (score, (cpu, memory)) in scores.iter_mut().zip(headroom.from(first)) {
        *score = if usage.cpu <= *cpu && usage.memory <= *memory { 100.0 } else { 0.0 };
    }
}
