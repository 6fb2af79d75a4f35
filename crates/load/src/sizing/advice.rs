//! The sizes as people would put them into a template, and the nodes that they save.

use std::time::Duration;

use super::case::is_well_above;
use super::{Exemption, Pod, Request, Resource, Sizer};
use crate::Time;
use crate::estimate::Usage;

/// What one request should be, without regard to how fast it may get there.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "any of them may hold with any other")]
pub struct Advice {
    /// The mean of the CPU, or the peak of memory, without any replica that has run away.
    pub used: f64,
    /// What to request. It is what is declared if the difference is small, or a change would do harm.
    pub size: i64,
    /// Why Plimsoll would not change it.
    pub exemption: Option<Exemption>,
    /// The time that the advice is from.
    pub history: Duration,
    /// Whether that is long and recent enough to act on.
    pub is_ripe: bool,
    /// Whether one replica uses far more.
    pub has_runaway: bool,
    /// Whether it is memory that is not lowered for that reason, or because it is still growing.
    pub is_kept: bool,
    /// Whether it is lowered less, or not at all, because other pods of its pool request too little.
    pub is_withheld: bool,
}

/// How many of a pool's nodes its pods' requests fill, by whichever resource takes more.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Saving {
    /// Empty for the nodes that are in no pool.
    pub pool: String,
    /// How many it has.
    pub nodes: usize,
    /// As they are.
    pub filled: f64,
    /// With the ripe advice followed, where no exemption stands in the way.
    pub sized: f64,
}

impl Sizer {
    /// That of the last survey's rules.
    pub fn min_history(&self) -> Duration {
        self.rules.min_history
    }

    /// `None` if the request's container is not measured.
    pub fn advise(&self, pod: &Pod, request: &Request, now: Time) -> Option<Advice> {
        let case = self.case(pod, request, now)?;
        let (demand, declared, resource) = (case.demand?, case.entry.declared, request.resource);
        let wanted = case.bounds.clamp(case.wanted);
        let is_lower = is_well_above(declared, wanted);
        let is_kept = is_lower && resource == Resource::Memory && self.is_unsettled(&demand);
        let is_barred = case.bounds.exemption.is_some_and(Exemption::bars_advice);
        let changes = !is_barred && !is_kept && (is_lower || is_well_above(wanted, declared));
        let needed = if is_lower { self.rules.history_to_lower(resource) } else { self.rules.min_history };
        let pool = self.pools.get(self.known.get(&pod.workload)?.pool)?;
        Some(Advice {
            used: demand.level,
            size: if changes { wanted } else { declared },
            exemption: case.bounds.exemption,
            history: demand.span,
            is_ripe: demand.span >= needed && !self.is_stale(&demand),
            has_runaway: demand.runaway.is_some(),
            is_kept,
            is_withheld: pool.withheld[resource as usize] > 0.0
                && is_well_above(
                    wanted,
                    case.bounds.clamp(resource.round_up(pool.wanted(&demand, resource))),
                ),
        })
    }

    /// That of each pool that has nodes, if the pods which `is_sized` picks follow their advice.
    pub fn savings(&self, is_sized: impl Fn(&Pod) -> bool, now: Time) -> Vec<Saving> {
        let mut sums = vec![[Usage::default(); 2]; self.pools.len()];
        for pod in self.cluster.pods() {
            let Some(pool) = pod.node.as_ref().and_then(|node| self.pool_of.get(node)) else { continue };
            let [requested, sized] = &mut sums[*pool];
            requested.add(pod.total, 1.0);
            let size = |request: &Request| {
                self.advise(pod, request, now).filter(|it| it.is_ripe && it.exemption.is_none())
            };
            let is_sized = is_sized(pod) && pod.exemption.is_none();
            sized.add(
                if is_sized {
                    pod.total_with(|it| size(it).map_or(it.current, |advice| advice.size))
                } else {
                    pod.total
                },
                1.0,
            );
        }
        let pools = self.pools.iter().zip(sums).filter(|(pool, _)| pool.nodes > 0);
        let savings = pools.map(|(pool, sums)| {
            let [filled, sized] =
                sums.map(|sum| sum.of(pool.allocatable)).map(|it| it.cpu.max(it.memory) * pool.nodes as f64);
            Saving { pool: pool.rules.name.clone(), nodes: pool.nodes, filled, sized }
        });
        savings.collect()
    }
}
