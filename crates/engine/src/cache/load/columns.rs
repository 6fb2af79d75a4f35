//! What each decision reads of every node's load, laid out for loops that vectorise.
//!
//! Each formula is written once, to fill a slice for the nodes from the index `first` on. One node is a slice of one.

use multiversion::multiversion;
use plimsoll_load::estimate::Usage;
use plimsoll_load::policy::Strategy;

use super::NodeLoadState;
use crate::cache::{Column, Margins, NodeId, NodeSet};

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
    /// Of the CPU, and of memory.
    headroom: [Margins<f64>; 2],
    slack: UsageColumns,
    calm: Column<f64>,
    forecast: Column<f64>,
    /// The nodes whose kubelets are close to evicting pods.
    pub(crate) in_danger: NodeSet,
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
        let headroom = if state.seems_over { NO_ROOM } else { row.headroom };
        self.headroom[0].set(node, headroom.cpu);
        self.headroom[1].set(node, headroom.memory);
        self.slack.set(node, if is_balanced { row.slack } else { Usage::default() });
        *self.calm.get_mut(node) = 100.0 * (1.0 - row.contention.unwrap_or(0.0));
        *self.forecast.get_mut(node) = state.coming_day.map_or(0.0, |day| 100.0 * (1.0 - day.level));
        self.in_danger.set(node, state.is_in_danger);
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

    /// Those of `nodes` on which a pod that uses `usage` passes no limit.
    pub(crate) fn within_limits(&self, usage: Usage, nodes: &NodeSet) -> NodeSet {
        let mut within = nodes.difference(&self.headroom[0].lacking(usage.cpu, nodes));
        within -= &self.headroom[1].lacking(usage.memory, nodes);
        within
    }

    pub(crate) fn stays_within_limits(&self, usage: Usage, node: NodeId) -> bool {
        usage.cpu <= self.headroom[0].get(node) && usage.memory <= self.headroom[1].get(node)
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
