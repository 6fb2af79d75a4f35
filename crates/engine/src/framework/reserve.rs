//! What must be set aside for a pod, and written, before it can be bound.

use super::{Plugin, Rejection};
use crate::cache::{Cache, ClaimBinding, ClaimRelease, ClaimReservation, ClusterEvent, NodeId, Txn};
use crate::model::{Key, Pod};

/// The writes that must precede a binding.
#[derive(Debug, Default)]
pub(crate) struct Reserved {
    pub(crate) volumes: Vec<ClaimBinding>,
    pub(crate) devices: Vec<ClaimReservation>,
}

pub(crate) trait Reserve: Plugin {
    /// Sets aside what the pod needs on the chosen node, and adds its writes to `reserved`. The plugin's filter has
    /// just passed the node, so an error is a fault. It keeps the pod from being bound without what it needs.
    ///
    /// If the decision is not carried out, dropping `txn` undoes it. After that, `unreserve` does.
    fn reserve(&self, txn: &mut Txn, pod: &Pod, node: NodeId, reserved: &mut Reserved) -> Result<(), String>;

    /// Whether those writes have had their effect, so that the pod may be bound. It is asked again until it says
    /// yes, or gives the reason why it never will. A pod without a reservation is ready.
    fn is_ready(&self, _: &Cache, _: &Key) -> Result<bool, String> {
        Ok(true)
    }

    /// Ends the reservation, and returns the events by which other pods may gain from that. It runs whenever a
    /// pod is seen bound, gone or pending, so it must do nothing for one that has no reservation.
    fn unreserve(&self, txn: &mut Txn, pod: &Key) -> Vec<ClusterEvent>;

    /// What earlier attempts have written for a pod that now has to wait, and must be taken back. While there is
    /// any, nobody is evicted for the pod.
    fn leftovers(&self, _: &Cache, _: &Pod, _: &[Rejection]) -> Vec<ClaimRelease> {
        Vec::new()
    }

    /// Frees for the pod what others have left behind on being taken off the node, as controllers would in time.
    fn reclaim(&self, _: &mut Txn, _: &Pod, _: NodeId) {}
}
