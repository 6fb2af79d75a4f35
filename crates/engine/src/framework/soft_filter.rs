//! Rules that keep a pod off a node unless that would do more harm.

use plimsoll_load::Time;

use super::{Diagnosis, Plugin, Scores};
use crate::cache::{Cache, NodeId};
use crate::model::Pod;

pub(crate) trait SoftFilter: Plugin {
    /// Rejects some of the nodes that have passed every filter, or [gives way](Diagnosis::give_way). It runs
    /// once for each attempt, after the soft filters before it, unless no node is left. There is nothing to undo.
    ///
    /// If it leaves no node the pod is [held](Diagnosis::is_held): it waits, and nobody is evicted for it.
    fn narrow(&self, context: NarrowContext, diagnosis: &mut Diagnosis);
}

#[derive(Clone, Copy)]
pub(crate) struct NarrowContext<'a> {
    pub(crate) cache: &'a Cache,
    pub(crate) pod: &'a Pod,
    /// The node on which room has been made for it.
    pub(crate) nominated: Option<NodeId>,
    /// Those of the profile, which know what the pod prefers.
    pub(crate) scores: &'a Scores,
    pub(crate) now: Time,
}
