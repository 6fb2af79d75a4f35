//! What must be set aside for a pod, and written, before it can be bound.

use super::Plugin;
use crate::cache::{Cache, ClaimBinding, ClusterEvent, NodeId, Txn};
use crate::model::{Key, Pod};

pub(crate) trait Reserve: Plugin {
    /// Sets aside what the pod needs on the chosen node, and returns the writes that must precede its binding.
    /// It cannot fail, because the plugin's filter has just passed the node.
    ///
    /// If the decision is not carried out, dropping `txn` undoes it. After that, `unreserve` does.
    fn reserve(&self, txn: &mut Txn, pod: &Pod, node: NodeId) -> Vec<ClaimBinding>;

    /// Whether those writes have had their effect, so that the pod may be bound. It is asked again until it says
    /// yes, or gives the reason why it never will. A pod without a reservation is ready.
    fn is_ready(&self, cache: &Cache, pod: &Key) -> Result<bool, String>;

    /// Ends the reservation, and returns the events by which other pods may gain from that. It runs whenever a
    /// pod is seen bound, gone or pending, so it must do nothing for one that has no reservation.
    fn unreserve(&self, txn: &mut Txn, pod: &Key) -> Vec<ClusterEvent>;
}
