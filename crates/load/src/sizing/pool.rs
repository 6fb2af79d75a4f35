//! What a pool allows of the containers in it.

use super::demand::{Demand, Week};
use super::joint::{Joint, Mix};
use super::{PoolRules, Resource};
use crate::estimate::Usage;

/// How many times its peak a container's memory is sized at.
const MEMORY_MARGIN: f64 = 1.15;
/// How far under its limit a node is to be that is full by requests.
const UNDER_LIMIT: f64 = 0.05;

/// The nodes of one of the policy's pools, or those that are in none.
#[derive(Clone, Debug, Default)]
pub(super) struct Pool {
    pub(super) rules: PoolRules,
    pub(super) nodes: usize,
    /// What they have together.
    pub(super) allocatable: Usage,
    /// The most that any one has.
    pub(super) largest: Usage,
    /// How many times its [share](Demand::share) of the CPU a container requests.
    factor: f64,
    /// What its measured containers must request together, for it to be within its limits when it is full.
    pub(super) needed: Usage,
    /// The share of each lowering that is withheld, because other pods request too little.
    pub(super) withheld: [f64; 2],
}

impl Pool {
    pub(super) fn new(rules: PoolRules) -> Self {
        Self { rules, ..Self::default() }
    }

    /// Works out each container's share of the CPU, and the pool's factor. Each comes with its number of pods.
    pub(super) fn weigh(&mut self, members: Vec<(&mut Demand, Week, f64)>) {
        let (mut joint, mut mix) = (Joint::new(self.allocatable.cpu / self.nodes as f64), Mix::default());
        for (_, week, count) in &members {
            joint.add(week, *count);
        }
        let emphasis = joint.emphasis();
        let typical: f64 = members.iter().map(|(demand, _, count)| count * demand.level).sum();
        for (demand, week, count) in members {
            demand.share = emphasis.share(&week);
            mix.add(&week, demand.share, count);
        }
        self.factor = joint.factor(&mix);
        self.needed.cpu = f64::max(
            typical / self.rules.average.max(UNDER_LIMIT),
            joint.peak() / self.rules.peak.max(UNDER_LIMIT),
        );
    }

    /// The request at which a pool of such containers would be within its limits.
    pub(super) fn wanted(&self, demand: &Demand, resource: Resource) -> f64 {
        match resource {
            Resource::Cpu => (self.factor * demand.share)
                .min(demand.peak / self.rules.peak)
                .max(demand.level / (self.rules.average - UNDER_LIMIT).max(UNDER_LIMIT)),
            Resource::Memory => MEMORY_MARGIN * demand.level,
        }
    }
}
