//! A model of crane-scheduler's Dynamic plugin, as of October 2023, with its default policy.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use plimsoll_engine::model::Pod;
use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;

use super::{FiveMinutes, Plugin};
use crate::scenario::Machine;
use crate::world::{Loaded, Past, TICK};

const WEIGHT: f64 = 3.0;
const MINUTE: usize = 60 / TICK.as_secs() as usize;

/// The highest five-minute average of a window. Times are in ticks.
struct Figure {
    window: usize,
    refreshed_every: usize,
    limit: f64,
    weight: f64,
}

const FIGURES: [Figure; 3] = [
    Figure { window: 1, refreshed_every: 3 * MINUTE, limit: 0.65, weight: 0.2 },
    Figure { window: 60 * MINUTE, refreshed_every: 15 * MINUTE, limit: 0.75, weight: 0.3 },
    Figure { window: 1440 * MINUTE, refreshed_every: 180 * MINUTE, limit: f64::INFINITY, weight: 0.5 },
];

#[derive(Clone, Default)]
struct Node {
    recent: FiveMinutes,
    /// The newest first.
    averages: VecDeque<Usage>,
    binds: Vec<Time>,
    /// What the annotations say.
    figures: [Usage; 3],
    hot: usize,
}

pub(super) struct Crane {
    nodes: BTreeMap<usize, Node>,
    ticks: usize,
}

impl Crane {
    pub(super) fn new(rng: &mut Rng) -> Self {
        Self { nodes: BTreeMap::new(), ticks: rng.usize(..180 * MINUTE) }
    }
}

impl Plugin for Crane {
    fn add_node(&mut self, index: usize, _: &Machine, _: Time, _: &mut Rng) {
        self.nodes.insert(index, Node::default());
    }

    fn observe(&mut self, past: &Past) {
        self.ticks += 1;
        for Loaded { index, load, .. } in &past.nodes {
            let node = self.nodes.entry(*index).or_default();
            node.recent.add(load.usage());
            node.averages.push_front(node.recent.mean());
            node.averages.truncate(1440 * MINUTE);
            node.binds.retain(|at| past.until.since(*at) < Duration::from_mins(5));
            for (figure, annotation) in FIGURES.iter().zip(&mut node.figures) {
                if node.averages.len() == 1 || self.ticks.is_multiple_of(figure.refreshed_every) {
                    *annotation =
                        node.averages.iter().take(figure.window).copied().fold(Usage::default(), Usage::max);
                    let last_minute =
                        node.binds.iter().filter(|at| past.until.since(**at) < Duration::from_mins(1));
                    node.hot = node.binds.len() / 5 + last_minute.count() / 2;
                }
            }
        }
    }

    fn score(&self, _: &Pod, node: usize) -> Option<f64> {
        let Node { figures, hot, .. } = &self.nodes[&node];
        let mut free = 0.0;
        for (figure, used) in FIGURES.iter().zip(figures) {
            if used.cpu.max(used.memory) > figure.limit {
                return None;
            }
            free += figure.weight * (1.0 - used.cpu.midpoint(used.memory));
        }
        Some(WEIGHT * ((100.0 * free).trunc() - 10.0 * *hot as f64).clamp(0.0, 100.0))
    }

    fn bound(&mut self, _: &Pod, node: usize, now: Time) {
        self.nodes.entry(node).or_default().binds.push(now);
    }
}
