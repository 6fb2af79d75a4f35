//! Has a node autoscaler, which sees only requests, keep as many nodes as a pool's load needs.
//!
//! A *marker* is an empty pod that forbids the removal of its node. A *placeholder* is a pod that no node with a
//! marker can take, so that the autoscaler adds one for it. Those pods are all the state there is, but for timers.

mod pool;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use plimsoll_load::estimate::Usage;
use plimsoll_load::outlook::Excess;
use plimsoll_load::policy::{Mode, Placeholders};
use plimsoll_load::{Policy, Time};

use self::pool::{Member, Pool};
use crate::cache::Cache;
use crate::model::{Name, Selector, Taint};

/// The most of a node that one placeholder requests. The rest is for DaemonSets.
const OF_NODE: f64 = 0.5;

/// Why a node is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Marker {
    /// It was there, and its pool needs it.
    Kept,
    /// It has come for a placeholder.
    Added,
}

/// The markers and placeholders that exist.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Holding {
    /// By node.
    pub markers: BTreeMap<Name, Marker>,
    /// How many each pool has, bound or not.
    pub placeholders: BTreeMap<Name, usize>,
}

/// What one pool should have.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PoolPlan {
    /// Empty for the nodes that are in no pool.
    pub pool: Name,
    /// By node. They must exist before a placeholder is made.
    pub markers: BTreeMap<Name, Marker>,
    /// How many placeholders should be waiting for a node.
    pub placeholders: usize,
    /// What each requests.
    pub requests: Usage,
    /// The labels that its node must have, and must not.
    pub selector: Selector,
    /// The taints that the pool's nodes have.
    pub taints: Vec<Taint>,
    /// The pool's figure that has been over its limit for long enough, and its busiest node.
    pub heat: Option<(Excess, Name)>,
    /// Whether it needs more nodes than `maxNodes` allows.
    pub is_capped: bool,
}

#[derive(Debug, Default)]
pub(crate) struct HeatWatch(BTreeMap<Name, Timers>);

#[derive(Clone, Copy, Debug, Default)]
struct Timers {
    hot_since: Option<Time>,
    /// Since when some marker could have gone.
    cool_since: Option<Time>,
}

impl HeatWatch {
    pub(crate) fn plan(
        &mut self,
        cache: &Cache,
        policy: &Policy,
        holding: &Holding,
        now: Time,
    ) -> Vec<PoolPlan> {
        let before = std::mem::take(&mut self.0);
        if policy.placeholders.mode == Mode::None {
            return Vec::new();
        }
        let plans = Pool::all(cache, policy, now).into_iter().map(|pool| {
            let timers = self
                .0
                .entry(pool.name.clone())
                .or_insert(before.get(&pool.name).copied().unwrap_or_default());
            pool.plan(holding, timers, &policy.placeholders, now)
        });
        plans.collect()
    }
}

impl Pool {
    fn plan(self, holding: &Holding, timers: &mut Timers, rules: &Placeholders, now: Time) -> PoolPlan {
        let marked =
            self.members.iter().filter_map(|it| Some((it.name.clone(), *holding.markers.get(&it.name)?)));
        let (mut markers, waiting) =
            (marked.collect(), holding.placeholders.get(&self.name).copied().unwrap_or(0));
        let mut plan = PoolPlan::default();
        if waiting > 0 {
            self.mark(&mut markers, Marker::Added, |count, _| count < waiting);
        }
        let (excess, is_due) =
            (self.excess(), |since: Option<Time>, time| since.is_some_and(|since| now >= since + time));
        timers.hot_since = excess.map(|_| timers.hot_since.unwrap_or(now));
        // A new leader goes on with what the last has asked for.
        if let Some(excess) = excess.filter(|_| waiting > 0 || is_due(timers.hot_since, rules.after)) {
            self.mark(&mut markers, Marker::Kept, |_, _| true);
            let (lacking, node) = (self.lacking(), self.mean_node());
            let wanted = lacking.of(node).cpu.max(lacking.of(node).memory).ceil() as usize;
            // A node that requests have come to fill would be there anyway.
            let added = markers.values().filter(|marker| **marker == Marker::Added).count();
            let allowed =
                rules.max_nodes.saturating_sub(added.min(self.members.len().saturating_sub(self.filled())));
            plan.requests.add(lacking, 1.0 / wanted.max(1) as f64);
            plan.requests =
                plan.requests.min(Usage { cpu: OF_NODE * node.cpu, memory: OF_NODE * node.memory });
            (plan.placeholders, plan.is_capped) = (wanted.min(allowed), wanted > allowed);
            plan.heat = self.members.first().map(|busiest| (excess, busiest.name.clone()));
        } else if !markers.is_empty() {
            self.mark(&mut markers, Marker::Kept, |_, held| self.would_be_hot_with(held));
        }
        let spare = if excess.is_some() { Vec::new() } else { self.spare(&markers) };
        timers.cool_since = (!spare.is_empty()).then(|| timers.cool_since.unwrap_or(now));
        if is_due(timers.cool_since, rules.cool_for) {
            markers.retain(|node, _| !spare.contains(node));
            timers.cool_since = None;
        }
        PoolPlan { pool: self.name, markers, selector: self.selector, taints: self.taints, ..plan }
    }

    /// Marks nodes, the busiest first, while `goes_on` with how many it has and with the capacity that is held.
    fn mark(
        &self,
        markers: &mut BTreeMap<Name, Marker>,
        marker: Marker,
        goes_on: impl Fn(usize, Usage) -> bool,
    ) {
        let (marked, unmarked): (Vec<_>, Vec<_>) =
            self.members.iter().partition(|it| markers.contains_key(&it.name));
        let mut held = marked.iter().map(|it| it.capacity).sum();
        for (count, Member { name, capacity, .. }) in unmarked.into_iter().enumerate() {
            if !goes_on(count, held) {
                break;
            }
            markers.insert(name.clone(), marker);
            held.add(*capacity, 1.0);
        }
    }

    /// The marked nodes without which the pool would stay cool: those that were added first, and then the idlest.
    fn spare(&self, markers: &BTreeMap<Name, Marker>) -> Vec<Name> {
        let mut marked: Vec<_> =
            self.members.iter().rev().filter(|it| markers.contains_key(&it.name)).collect();
        marked.sort_by_key(|it| markers.get(&it.name) != Some(&Marker::Added));
        let mut held: Usage = marked.iter().map(|it| it.capacity).sum();
        marked.retain(|it| {
            let is_spare = self.would_stay_cool_with(held.above(it.capacity));
            held.add(it.capacity, if is_spare { -1.0 } else { 0.0 });
            is_spare
        });
        marked.into_iter().map(|it| it.name.clone()).collect()
    }
}
