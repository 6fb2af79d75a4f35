//! What every plugin has: a name, and a say in when the pods that it has rejected are tried again.

use std::fmt::Debug;
use std::panic::RefUnwindSafe;

use crate::cache::{Cache, ClusterEvent, EventKind};
use crate::model::{Node, Pod};

/// A plugin holds only its configuration. What it must remember is in the cache, where a transaction can undo it.
pub(crate) trait Plugin: Debug + Send + Sync + RefUnwindSafe {
    /// The name in decisions and metrics. One that stands for a plugin of kube-scheduler has that one's.
    fn name(&self) -> &'static str;

    /// The kinds of event that could lift a rejection of its own. A pod that it has rejected waits for one of
    /// them, for a change to itself, for a node that every filter [admits](super::Filter::admits_node), or for
    /// five minutes.
    fn events(&self) -> &'static [EventKind] {
        &[]
    }

    /// Whether the pod should be tried again. It runs for each event of those kinds, once for all pods of one
    /// shape that it has rejected. A needless `true` costs an attempt, and a wrong `false` five minutes.
    fn queueing_hint(&self, _: EventContext) -> bool {
        true
    }
}

/// An event, and an unschedulable pod that it may concern.
#[derive(Clone, Copy)]
pub(crate) struct EventContext<'a> {
    /// It shows the event already.
    pub(crate) cache: &'a Cache,
    pub(crate) pod: &'a Pod,
    pub(crate) event: &'a ClusterEvent,
    /// Whether a node could take the pod if it were empty, in the eyes of every filter.
    pub(crate) admits: &'a dyn Fn(&Node) -> bool,
}

impl EventContext<'_> {
    pub(crate) fn admits_named(&self, node: &str) -> bool {
        self.cache.nodes.named(node).is_some_and(self.admits)
    }
}
