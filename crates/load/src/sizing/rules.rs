//! What sizes depend on in a policy. It is apart, so that a program without the policy can be told it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Resource;
use crate::{Fraction, Policy, Signal, Window};

/// What stands in for a limit that a policy has removed.
const NO_LIMIT: f64 = 0.9;

/// The default is that of the default policy.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rules {
    /// The policy's `sizing.minHistory`.
    pub min_history: Duration,
    /// The age at which a history no longer counts.
    pub stale_after: Duration,
    /// A node is in the first that selects it.
    pub pools: Vec<PoolRules>,
}

/// One of a policy's pools, or the nodes that are in none.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PoolRules {
    /// Empty for the latter.
    pub name: String,
    /// The labels that its nodes have.
    pub node_selector: BTreeMap<String, String>,
    /// The limit of the CPU's average.
    pub average: f64,
    /// That of its peak.
    pub peak: f64,
}

impl Rules {
    /// Those of a policy.
    pub fn of(policy: &Policy) -> Self {
        let named = policy.pools.iter().map(|pool| (pool.name.clone(), pool.node_selector.clone()));
        let pool = |((name, node_selector), policy): (_, &Policy)| {
            let limit =
                |window| policy.signals[Signal::Cpu].limits.get(window).map_or(NO_LIMIT, Fraction::get);
            PoolRules { name, node_selector, average: limit(Window::Average), peak: limit(Window::Peak) }
        };
        Self {
            min_history: policy.sizing.min_history,
            stale_after: policy.stale_after,
            pools: named.chain([Default::default()]).zip(policy.variants()).map(pool).collect(),
        }
    }

    pub(super) fn history_to_lower(&self, resource: Resource) -> Duration {
        self.min_history.saturating_mul([1, 7][resource as usize])
    }
}

impl Default for Rules {
    fn default() -> Self {
        Self::of(&Policy::default())
    }
}
