//! Lets in the pods that load holds, one at a time. A node that has cooled takes a few, and thousands may wait.

use std::collections::VecDeque;

use crate::cache::{NodeSet, Txn};
use crate::framework::Profiles;
use crate::model::{Key, Pod};

#[derive(Debug, Default)]
pub(crate) struct LoadRequeue {
    /// The nodes that have fallen within their limits, and are there still.
    nodes: NodeSet,
    /// The held pods that those may take, the first in line first.
    pub(crate) pods: VecDeque<Key>,
}

impl LoadRequeue {
    pub(crate) fn add_nodes(&mut self, cooled: &NodeSet) {
        self.nodes |= cooled;
    }

    /// Whether the pod fits on one of the nodes that have cooled.
    pub(crate) fn has_node_for(&self, txn: &mut Txn, profiles: &Profiles, pod: &Pod) -> bool {
        let nodes = self.nodes.intersection(&txn.nodes.all);
        let profile = profiles.of(txn, pod);
        let pod = &*profile.complete(txn, pod);
        profile.filters.fits(&txn.without(&txn.nominees.yielding_to(pod)), pod, nodes)
    }

    /// The next pod to wake, unless the nodes are over their limits again. `held` finds a pod that still waits.
    pub(crate) fn next<'a>(
        &mut self,
        txn: &mut Txn,
        profiles: &Profiles,
        held: impl Fn(&Key) -> Option<&'a Pod>,
    ) -> Option<Key> {
        self.nodes -= &txn.load.over;
        while !self.nodes.is_empty()
            && let Some(key) = self.pods.pop_front()
        {
            if held(&key).is_some_and(|pod| self.has_node_for(txn, profiles, pod)) {
                return Some(key);
            }
        }
        *self = Self::default();
        None
    }
}
