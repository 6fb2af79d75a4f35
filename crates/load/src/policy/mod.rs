//! The policy file: what counts as load, and what to do about it.

mod file;
mod gangs;
mod pools;
mod rebalancing;
mod reclaiming;
mod schema;
mod taints;
#[cfg(test)]
mod tests;
mod thresholds;
mod values;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

pub use file::Error;
pub use gangs::Gangs;
pub use rebalancing::{MaxMoves, Rebalancing};
pub use reclaiming::{Consolidation, Mode, Placeholders, Sizing};
use schemars::JsonSchema;
use serde::Deserialize;
pub use taints::{ConditionStatus, ConditionTaint, TaintEffect, Taints};
pub use values::Weight;

use crate::{Fraction, PerSignal, Signal, Window};

/// A checked policy.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Policy {
    /// How load is used.
    pub preset: Preset,
    /// What placement aims for.
    pub strategy: Strategy,
    /// The lengths of the windows.
    pub windows: Windows,
    /// The age at which annotations no longer count.
    pub stale_after: Duration,
    /// How long a pod waits when every node that fits it is over a limit.
    pub relax_after: Duration,
    /// How long a pod waits for another scheduler's pods, before it takes the last room on a node.
    pub yield_for: Duration,
    /// Each signal's weight and limits.
    pub signals: PerSignal<SignalPolicy>,
    /// The weights of the scores.
    pub scores: Scores,
    /// How often Nodes are written.
    pub annotations: Annotations,
    /// How preemption treats disruption budgets.
    pub preemption: Preemption,
    /// The taints that the annotator keeps.
    pub taints: Taints,
    /// When pods are moved off a node.
    pub rebalancing: Rebalancing,
    /// How requests are set from use.
    pub sizing: Sizing,
    /// When a nearly empty node is emptied.
    pub consolidation: Consolidation,
    /// When heat adds a node.
    pub placeholders: Placeholders,
    /// What is done for gangs.
    pub gangs: Gangs,
    /// The node pools for which some of this is different.
    pub pools: Vec<Pool>,
    names_strategy: Spelling,
}

/// Whether a file has spelt out a default. Like its comments, that has no part in equality or the fingerprint.
#[derive(Clone, Copy, Default)]
struct Spelling(bool);

impl PartialEq for Spelling {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Spelling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("_")
    }
}

/// Nodes that have a strategy, weights or limits of their own.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pool {
    /// What metrics and messages call it.
    pub name: String,
    /// The labels that its nodes have.
    pub node_selector: BTreeMap<String, String>,
    /// The policy as it holds for them.
    pub policy: Policy,
}

/// How load is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Preset {
    /// Live load, with the pods that are on their way.
    #[default]
    Adaptive,
    /// The annotations alone, as they stand.
    Classic,
}

/// What placement aims for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Strategy {
    /// Even load over all nodes.
    #[default]
    Balance,
    /// Nodes that are full up to their limits, so that an autoscaler can remove the rest.
    Pack,
    /// The node that is closest to the ideal in use, power, containers and the time to fetch the images.
    Topsis,
    /// The node on which CPU and disk I/O stay closest to each other.
    CpuIo,
}

/// The lengths of the three windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Windows {
    /// The time over which the current figure is averaged.
    #[serde(deserialize_with = "values::period")]
    #[schemars(schema_with = "schema::duration")]
    pub now: Duration,
    /// The time over which the average is taken.
    #[serde(deserialize_with = "values::period")]
    #[schemars(schema_with = "schema::duration")]
    pub average: Duration,
    /// The time for which a peak is remembered.
    #[serde(deserialize_with = "values::period")]
    #[schemars(schema_with = "schema::duration")]
    pub peak: Duration,
}

/// How much one signal matters.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SignalPolicy {
    /// Its share of the load score, relative to the other signals' weights.
    pub weight: f64,
    /// The highest figures at which a node still takes pods.
    pub limits: Limits,
}

/// A limit for each window that has one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits([Option<Fraction>; 3]);

impl Limits {
    /// The limit of one window.
    pub fn get(&self, window: Window) -> Option<Fraction> {
        self.0[window as usize]
    }
}

impl SignalPolicy {
    /// Whether the signal has a weight or a limit.
    pub fn matters(&self) -> bool {
        self.weight > 0.0 || self.limits != Limits::default()
    }
}

/// The weight of each score. Those before `load` are kube-scheduler's plugins, and have its defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is named for its score")]
pub struct Scores {
    pub taint_toleration: Weight,
    pub node_affinity: Weight,
    pub pod_topology_spread: Weight,
    pub inter_pod_affinity: Weight,
    pub node_resources_fit: Weight,
    pub node_resources_balanced_allocation: Weight,
    pub image_locality: Weight,
    pub load: Weight,
    pub forecast: Weight,
    pub complement: Weight,
    pub contention: Weight,
    pub gpu_packing: Weight,
    pub gpu_load: Weight,
}

/// How often Nodes are written.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Annotations {
    /// The least time between two writes of one Node for drift.
    #[serde(deserialize_with = "values::duration")]
    #[schemars(schema_with = "schema::duration")]
    pub min_interval: Duration,
    /// The age at which a Node's figures are written again, changed or not.
    #[serde(deserialize_with = "values::period")]
    #[schemars(schema_with = "schema::duration")]
    pub heartbeat: Duration,
    /// The change in a figure that is worth a write.
    pub deadband: Fraction,
    /// The most writes a second, over all Nodes.
    #[serde(deserialize_with = "values::rate")]
    #[schemars(schema_with = "schema::rate")]
    pub max_per_second: f64,
}

/// Settings for preemption.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Preemption {
    /// Whether pods are evicted to make room at all.
    #[serde(deserialize_with = "values::switch")]
    #[schemars(schema_with = "schema::switch")]
    pub enabled: bool,
    /// A pod above this priority may break a budget as the last resort, even under `strict`.
    #[serde(deserialize_with = "values::priority")]
    #[schemars(schema_with = "schema::priority")]
    pub break_budgets_above: i32,
    /// Whether disruption budgets may be broken.
    pub budgets: Budgets,
}

/// Whether disruption budgets may be broken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Budgets {
    /// Only for pods above `breakBudgetsAbove`.
    #[default]
    Strict,
    /// As the last resort.
    BestEffort,
}

impl Policy {
    /// A policy file that spells out the defaults.
    pub const DEFAULT_FILE: &str = include_str!("default.yaml");

    /// Its strategy, unless it has left that to the scheduler's profile by naming none.
    pub fn stated_strategy(&self) -> Option<Strategy> {
        (self.names_strategy.0 || self.strategy != Strategy::default()).then_some(self.strategy)
    }

    /// The same for policies that mean the same, however they were written, within one release.
    pub fn fingerprint(&self) -> String {
        format!("{:08x}", crate::shard::hash(&format!("{self:?}")))
    }
}

impl Default for Policy {
    fn default() -> Self {
        let signal = |weight, limits: [Option<f64>; 3]| SignalPolicy {
            weight,
            limits: Limits(limits.map(|limit| limit.map(Fraction::clamped))),
        };
        Self {
            preset: Preset::default(),
            strategy: Strategy::default(),
            windows: Windows::default(),
            stale_after: Duration::from_mins(10),
            relax_after: Duration::ZERO,
            yield_for: Duration::from_secs(3),
            signals: PerSignal::from_fn(|name| match name {
                Signal::Cpu => signal(50.0, [Some(0.90), Some(0.65), Some(0.85)]),
                Signal::Memory => signal(40.0, [Some(0.92), Some(0.85), Some(0.90)]),
                // Image clean-up lets healthy disks reach 0.85.
                Signal::Disk => signal(10.0, [None, Some(0.85), Some(0.90)]),
                _ => SignalPolicy::default(),
            }),
            scores: Scores::default(),
            annotations: Annotations::default(),
            preemption: Preemption::default(),
            taints: Taints::default(),
            rebalancing: Rebalancing::default(),
            sizing: Sizing::default(),
            consolidation: Consolidation::default(),
            placeholders: Placeholders::default(),
            gangs: Gangs::default(),
            pools: Vec::new(),
            names_strategy: Spelling::default(),
        }
    }
}

impl Default for Windows {
    fn default() -> Self {
        Self { now: Duration::from_secs(10), average: Duration::from_mins(5), peak: Duration::from_hours(1) }
    }
}

impl Default for Scores {
    fn default() -> Self {
        Self {
            taint_toleration: Weight(3),
            node_affinity: Weight(2),
            pod_topology_spread: Weight(2),
            inter_pod_affinity: Weight(2),
            node_resources_fit: Weight(1),
            node_resources_balanced_allocation: Weight(1),
            image_locality: Weight(1),
            load: Weight(20),
            forecast: Weight(100),
            complement: Weight(8),
            contention: Weight(10),
            gpu_packing: Weight(1),
            gpu_load: Weight(20),
        }
    }
}

impl Default for Preemption {
    fn default() -> Self {
        Self { enabled: true, break_budgets_above: 1_000_000_000, budgets: Budgets::default() }
    }
}

impl Default for Annotations {
    fn default() -> Self {
        Self {
            min_interval: Duration::from_mins(1),
            heartbeat: Duration::from_mins(5),
            deadband: Fraction::clamped(0.02),
            max_per_second: 20.0,
        }
    }
}

/// A duration in the largest unit that holds it whole, as policies and annotation keys spell it.
pub fn spell(duration: Duration) -> String {
    let millis = duration.as_millis();
    let units = [(3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let (size, unit) = units.into_iter().find(|(size, _)| millis.is_multiple_of(*size)).unwrap_or((1, "ms"));
    format!("{}{unit}", millis / size)
}
