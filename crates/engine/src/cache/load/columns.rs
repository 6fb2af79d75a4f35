//! What each decision reads of every node's load, laid out for loops that vectorise.
//!
//! Each formula is written once, to fill a slice for the nodes from the index `first` on. One node is a slice of one.

use multiversion::multiversion;
use plimsoll_load::estimate::Usage;
use plimsoll_load::policy::Strategy;

use super::NodeLoadState;
use crate::cache::{Column, NodeId, NodeSet};

/// One node's entries.
pub(super) struct Row {
    /// 100 for an idle node, and 0 for a full one.
    pub(super) score: f64,
    /// The points that each millicore and byte would take off the score.
    pub(super) cost: Usage,
    /// The millicores and bytes that fit under the limits.
    pub(super) headroom: Usage,
    /// By how many points its requests promise more load than it has. Negative if they promise less.
    pub(super) slack: Usage,
    /// How near its disks, links and run queues are to saturation, from 0 to 1.
    pub(super) contention: Option<f64>,
}

#[derive(Debug, Default)]
struct UsageColumns {
    cpu: Column<f64>,
    memory: Column<f64>,
}

impl UsageColumns {
    fn set(&mut self, node: NodeId, usage: Usage) {
        *self.cpu.get_mut(node) = usage.cpu;
        *self.memory.get_mut(node) = usage.memory;
    }

    fn from(&self, first: usize) -> impl Iterator<Item = (&f64, &f64)> {
        self.cpu.from(first).iter().zip(self.memory.from(first))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Columns {
    pub(crate) score: Column<f64>,
    cost: UsageColumns,
    headroom: UsageColumns,
    slack: UsageColumns,
    calm: Column<f64>,
    forecast: Column<f64>,
    safety: Column<f64>,
    /// The nodes whose contention is known.
    pub(crate) contended: NodeSet,
    /// Those with another strategy than `balance`.
    pub(crate) unbalanced: NodeSet,
    /// Those with the strategy `pack`.
    pub(crate) packing: NodeSet,
    /// Those whose strategy is left to the profile.
    pub(crate) undirected: NodeSet,
}

impl Columns {
    pub(super) fn set(&mut self, node: NodeId, state: &NodeLoadState, row: &Row) {
        const NO_ROOM: Usage = Usage { cpu: -1.0, memory: -1.0 };
        let is_balanced = state.strategy.unwrap_or_default() == Strategy::Balance;
        *self.score.get_mut(node) = row.score;
        self.cost.set(node, row.cost);
        self.headroom.set(node, if state.seems_over { NO_ROOM } else { row.headroom });
        self.slack.set(node, if is_balanced { row.slack } else { Usage::default() });
        *self.calm.get_mut(node) = 100.0 * (1.0 - row.contention.unwrap_or(0.0));
        *self.forecast.get_mut(node) = state.coming_day.map_or(0.0, |day| 100.0 * (1.0 - day.level));
        *self.safety.get_mut(node) = if state.is_in_danger { 0.0 } else { 100.0 };
        self.contended.set(node, row.contention.is_some());
        self.unbalanced.set(node, !is_balanced);
        self.packing.set(node, state.strategy == Some(Strategy::Pack));
        self.undirected.set(node, state.strategy.is_none());
    }

    /// The score with a pod that uses `usage`.
    pub(crate) fn free_with(&self, usage: Usage, first: usize, scores: &mut [f64]) {
        copy(scores, self.score.from(first));
        subtract(scores, first, &self.cost, usage);
    }

    /// Above 50 where the node's slack has the opposite sign of the pod's.
    pub(crate) fn complement(&self, slack: Usage, first: usize, scores: &mut [f64]) {
        scores.fill(50.0);
        subtract(scores, first, &self.slack, slack);
    }

    /// 100 where a pod that uses `usage` passes no limit, and 0 elsewhere.
    pub(crate) fn within_limits(&self, usage: Usage, first: usize, scores: &mut [f64]) {
        within(scores, first, &self.headroom, usage);
    }

    pub(crate) fn stays_within_limits(&self, usage: Usage, node: NodeId) -> bool {
        let mut score = [0.0];
        self.within_limits(usage, node.index(), &mut score);
        score[0] > 0.0
    }

    /// 100 where no device is busy, and 0 where one is saturated.
    pub(crate) fn calm(&self, first: usize, scores: &mut [f64]) {
        copy(scores, self.calm.from(first));
    }

    /// 100 where the coming day is idle, and 0 where it costs as much as a full node's, whatever the pod.
    pub(crate) fn coming_day(&self, first: usize, scores: &mut [f64]) {
        copy(scores, self.forecast.from(first));
    }

    pub(crate) fn coming_day_of(&self, node: NodeId) -> f64 {
        *self.forecast.get(node)
    }

    /// 0 where the kubelet is close to evicting pods, and 100 elsewhere.
    pub(crate) fn out_of_danger(&self, first: usize, scores: &mut [f64]) {
        copy(scores, self.safety.from(first));
    }
}

fn copy(scores: &mut [f64], values: &[f64]) {
    let length = scores.len().min(values.len());
    scores[..length].copy_from_slice(&values[..length]);
}

#[multiversion(targets("x86_64+avx2"))]
fn subtract(scores: &mut [f64], first: usize, rates: &UsageColumns, amounts: Usage) {
    for (score, (cpu, memory)) in scores.iter_mut().zip(rates.from(first)) {
        *score = *score - amounts.cpu * cpu - amounts.memory * memory;
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn within(scores: &mut [f64], first: usize, headroom: &UsageColumns, usage: Usage) {
    for (score, (cpu, memory)) in scores.iter_mut().zip(headroom.from(first)) {
        *score = if usage.cpu <= *cpu && usage.memory <= *memory { 100.0 } else { 0.0 };
    }
}
