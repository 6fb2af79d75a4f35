//! The settings of gang scheduling.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::reclaiming::Mode;
use super::{schema, values};

/// What is done for gangs besides placing them whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Gangs {
    /// How long a gang waits before nodes are held for it as they empty.
    #[serde(deserialize_with = "values::duration")]
    #[schemars(schema_with = "schema::duration")]
    pub reserve_after: Duration,
    /// How long they are held at the most. With 0 none ever is.
    #[serde(deserialize_with = "values::duration")]
    #[schemars(schema_with = "schema::duration")]
    pub reserve_for: Duration,
    /// Whether the bound members of a gang are evicted once the rest have found no room within its timeout.
    pub evict_partial: Mode,
    /// Whether Volcano's PodGroups are admitted, as Volcano's own scheduler would.
    #[serde(deserialize_with = "values::switch")]
    #[schemars(schema_with = "schema::switch")]
    pub replace_volcano: bool,
}

impl Default for Gangs {
    fn default() -> Self {
        Self {
            reserve_after: Duration::from_secs(30),
            reserve_for: Duration::from_mins(5),
            evict_partial: Mode::None,
            replace_volcano: false,
        }
    }
}
