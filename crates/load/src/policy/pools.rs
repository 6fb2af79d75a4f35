//! Which pool a node is in.

use super::{Policy, Pool};

impl Pool {
    pub(crate) fn selects<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.node_selector.iter().all(|(key, value)| label(key) == Some(value))
    }
}

impl Policy {
    /// The first pool that a Node with these labels is in.
    pub fn pool_of<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.selects(&label))
    }

    /// The policy as it holds for a Node with these labels.
    pub fn for_node<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> &Self {
        self.pool_of(label).map_or(self, |pool| &pool.policy)
    }

    /// The policy as it holds for each pool, and for the nodes that are in none.
    pub fn variants(&self) -> impl Iterator<Item = &Self> {
        self.pools.iter().map(|pool| &pool.policy).chain([self])
    }
}
