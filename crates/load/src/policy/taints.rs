use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::{schema, values};
use crate::Fraction;

/// The taints that the annotator keeps. By default it keeps none.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Taints {
    /// Whether a node whose average is over a limit is tainted.
    #[serde(deserialize_with = "values::switch")]
    #[schemars(schema_with = "schema::switch")]
    pub overloaded: bool,
    /// How far below its limits it must fall to lose that taint.
    pub hysteresis: Fraction,
    /// The conditions that taint a node.
    pub conditions: Vec<ConditionTaint>,
    /// The largest share of the nodes that may have any of these taints.
    pub max_share: Fraction,
}

/// A condition that taints a node.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ConditionTaint {
    /// The condition's type.
    #[serde(rename = "type", deserialize_with = "values::condition_type")]
    #[schemars(length(max = 63))]
    pub kind: String,
    /// The status that taints.
    #[serde(default)]
    #[schemars(schema_with = "schema::condition_status")]
    pub status: ConditionStatus,
    /// The taint's effect.
    #[serde(default)]
    pub effect: TaintEffect,
}

/// A condition's status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ConditionStatus {
    /// It holds.
    #[default]
    True,
    /// It does not.
    False,
    /// Its reporter cannot tell.
    Unknown,
}

impl ConditionStatus {
    /// The name in the API.
    pub fn name(self) -> &'static str {
        match self {
            Self::True => "True",
            Self::False => "False",
            Self::Unknown => "Unknown",
        }
    }
}

/// YAML reads a bare `True` as a boolean.
impl<'de> Deserialize<'de> for ConditionStatus {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        values::parse(deserializer, "True, False or Unknown", |value| match values::boolean(value) {
            Some(true) => Some(Self::True),
            Some(false) => Some(Self::False),
            None => (value == Self::Unknown.name()).then_some(Self::Unknown),
        })
    }
}

/// The effects that Plimsoll's taints can have. None of them evicts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum TaintEffect {
    /// No new pod is placed on the node.
    #[default]
    NoSchedule,
    /// New pods go elsewhere if they can.
    PreferNoSchedule,
}

impl TaintEffect {
    /// The name in the API.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
        }
    }
}

impl Default for Taints {
    fn default() -> Self {
        Self {
            overloaded: false,
            hysteresis: Fraction::clamped(0.05),
            conditions: Vec::new(),
            max_share: Fraction::clamped(0.3),
        }
    }
}
