use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{schema, values};
use crate::{Fraction, Signal};

/// When pods are moved off a node. By default none is.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Rebalancing {
    /// Whether moves are planned at all.
    #[serde(deserialize_with = "values::switch")]
    #[schemars(schema_with = "schema::switch")]
    pub enabled: bool,
    /// Whether they are only reported.
    #[serde(deserialize_with = "values::switch")]
    #[schemars(schema_with = "schema::switch")]
    pub dry_run: bool,
    /// How long a node must stay strained.
    #[serde(deserialize_with = "values::duration")]
    #[schemars(schema_with = "schema::duration")]
    pub after: Duration,
    /// The overload that a move must be expected to avoid.
    #[serde(deserialize_with = "values::period")]
    #[schemars(schema_with = "schema::duration")]
    pub move_cost: Duration,
    /// The figures above which pods are moved, whatever that gains.
    pub(super) evict_above: Thresholds,
    /// The time over which moves are counted.
    #[serde(deserialize_with = "values::period")]
    #[schemars(schema_with = "schema::duration")]
    pub period: Duration,
    /// The most moves in that time.
    pub max_moves: MaxMoves,
}

/// Only signals that can be traced to pods have one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Thresholds {
    cpu: Option<Fraction>,
    memory: Option<Fraction>,
    cpu_pressure: Option<Fraction>,
    memory_pressure: Option<Fraction>,
}

/// The most moves in one period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct MaxMoves {
    /// Off one node.
    #[serde(deserialize_with = "values::count")]
    #[schemars(schema_with = "schema::count")]
    pub per_node: usize,
    /// Of one workload's pods.
    #[serde(deserialize_with = "values::count")]
    #[schemars(schema_with = "schema::count")]
    pub per_workload: usize,
    /// In all.
    #[serde(deserialize_with = "values::count")]
    #[schemars(schema_with = "schema::count")]
    pub per_cluster: usize,
}

impl Default for Rebalancing {
    fn default() -> Self {
        Self {
            enabled: false,
            dry_run: false,
            after: Duration::from_mins(5),
            move_cost: Duration::from_mins(7),
            evict_above: Thresholds::default(),
            period: Duration::from_mins(10),
            max_moves: MaxMoves::default(),
        }
    }
}

impl Default for MaxMoves {
    fn default() -> Self {
        Self { per_node: 3, per_workload: 1, per_cluster: 10 }
    }
}

impl Thresholds {
    pub(super) fn all(self) -> [(Signal, Option<Fraction>); 4] {
        [
            (Signal::Cpu, self.cpu),
            (Signal::Memory, self.memory),
            (Signal::CpuPressure, self.cpu_pressure),
            (Signal::MemoryPressure, self.memory_pressure),
        ]
    }
}
