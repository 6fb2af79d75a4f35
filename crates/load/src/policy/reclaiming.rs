//! The settings of what changes the number of nodes. By default none of it is on.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{schema, values};
use crate::Fraction;

/// Whether something is done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Mode {
    /// It is not.
    #[default]
    None,
    /// It is only reported.
    DryRun,
    /// It is.
    Apply,
}

/// How requests are set from use, in the namespaces that have opted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Sizing {
    /// Whether they are.
    pub mode: Mode,
    /// The history that it takes to lower the CPU. Memory takes seven times as much, and a raise a 24th of it.
    #[serde(deserialize_with = "values::duration")]
    #[schemars(schema_with = "schema::duration")]
    pub min_history: Duration,
    /// The most running pods that are resized in a minute.
    #[serde(deserialize_with = "values::count")]
    #[schemars(schema_with = "schema::count")]
    pub max_per_minute: usize,
}

/// When the pods of a nearly empty node are moved, so that an autoscaler can remove it.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Consolidation {
    /// Whether they are.
    pub mode: Mode,
    /// The share of its CPU and of its memory that they must request less than.
    pub below: Fraction,
    /// For how long.
    #[serde(deserialize_with = "values::duration")]
    #[schemars(schema_with = "schema::duration")]
    pub after: Duration,
}

/// When pods are made that have an autoscaler add nodes to a hot pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Placeholders {
    /// Whether they are.
    pub mode: Mode,
    /// How long a pool must stay hot.
    #[serde(deserialize_with = "values::duration")]
    #[schemars(schema_with = "schema::duration")]
    pub after: Duration,
    /// How long it must be able to spare a node before that is let go.
    #[serde(deserialize_with = "values::duration")]
    #[schemars(schema_with = "schema::duration")]
    pub cool_for: Duration,
    /// The most nodes that are added to one pool.
    #[serde(deserialize_with = "values::count")]
    #[schemars(schema_with = "schema::count")]
    pub max_nodes: usize,
}

impl Default for Sizing {
    fn default() -> Self {
        Self { mode: Mode::None, min_history: Duration::from_hours(24), max_per_minute: 120 }
    }
}

impl Default for Consolidation {
    fn default() -> Self {
        Self { mode: Mode::None, below: Fraction::clamped(0.3), after: Duration::from_mins(30) }
    }
}

impl Default for Placeholders {
    fn default() -> Self {
        Self {
            mode: Mode::None,
            after: Duration::from_mins(10),
            cool_for: Duration::from_mins(30),
            max_nodes: 3,
        }
    }
}
