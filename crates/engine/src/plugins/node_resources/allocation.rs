//! One resource, as the scores read it.

use crate::cache::{Amount, Amounts, Cache, NodeId};
use crate::model::Name;

/// Scores of just these have loops of their own, which vectorise.
pub(super) fn are_cpu_and_memory<'a>(resources: impl Iterator<Item = &'a Name>) -> bool {
    resources.eq(["cpu", "memory"])
}

pub(super) struct Allocation<'a> {
    allocatable: Amount<'a>,
    requested: Amount<'a>,
    /// What the pod requests.
    pub(super) own: i64,
}

impl<'a> Allocation<'a> {
    /// `None` if the resource has no say for this pod. One that asks for no GPU is not scored by them.
    pub(super) fn new(cache: &'a Cache, requested: &'a Amounts, resource: &str, own: i64) -> Option<Self> {
        (own > 0 || matches!(resource, "cpu" | "memory" | "ephemeral-storage")).then(|| Self {
            allocatable: cache.nodes.allocatable.of(resource),
            requested: requested.of(resource),
            own,
        })
    }

    /// How much of it would be requested with so much `added`, and how much there is, on a node that has any.
    pub(super) fn on(&self, node: NodeId, added: i64) -> Option<(i64, i64)> {
        let all = Some(self.allocatable.on(node)).filter(|all| *all > 0)?;
        Some((self.requested.on(node).saturating_add(added).min(all), all))
    }
}
