//! What is done for a pod that no node takes.

use plimsoll_load::Time;

use super::{Advice, Diagnosis, Filters, Plugin, PostFilterResult};
use crate::cache::{NodeId, Txn};
use crate::model::{Name, Pod};

pub(crate) trait PostFilter: Plugin {
    /// Looks for a way to make room. It runs when the filters and soft filters have left no node, but not after a
    /// refusal by `pre_filter`.
    ///
    /// Whatever it changes in `txn` is taken back, so only the result counts: the cycle dooms the victims of its
    /// nomination, and [`Engine::eviction_ended`](crate::Engine::eviction_ended) lets one off again.
    fn post_filter(&self, txn: &mut Txn, preemptor: Preemptor) -> PostFilterResult;
}

/// A pod that has been kept off every node.
#[derive(Clone, Copy)]
pub(crate) struct Preemptor<'a> {
    pub(crate) pod: &'a Pod,
    pub(crate) diagnosis: &'a Diagnosis,
    pub(crate) filters: &'a Filters,
    /// The node of its standing plan.
    pub(crate) nominated: Option<NodeId>,
    /// The UIDs of the victims of that plan.
    pub(crate) recorded: &'a [Name],
    /// The dead end that a pod like it has just come to.
    pub(crate) precedent: Option<&'a PostFilterResult>,
    /// What extenders have said, if some must approve its plan.
    pub(crate) advice: Option<&'a Advice>,
    pub(crate) now: Time,
}
