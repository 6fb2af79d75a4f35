//! Whether one pod could be moved, and if not, why.

use std::sync::Arc;

use super::candidates::{fixed_by, victim};
use super::trial::Trial;
use super::{Mobility, Obstacle};
use crate::cache::{EvictionCost, NodeId, Txn};
use crate::model::Pod;
use crate::planners::Scheduling;

/// Whether rebalancing is on, what the move would gain, and `maxMoves` play no part. `txn` is left as it was.
pub(crate) fn mobility(txn: &mut Txn, pod: &Arc<Pod>, node: NodeId, scheduling: Scheduling) -> Mobility {
    let now = scheduling.now;
    if txn.disruptions.leaves_at(pod, now).is_some() {
        return Mobility::Leaving;
    }
    if let Some(fixed) = fixed_by(pod, txn.extras(pod)) {
        return fixed;
    }
    match (victim(txn, pod.clone(), node, now), txn.disruptions.cost(pod, false)) {
        (Ok(_), _) => {}
        (Err(Obstacle::WouldInterruptService), _) if pod.life.is_ready => return Mobility::OnlyReplica,
        (Err(Obstacle::WouldInterruptService), _) => return Mobility::NotReady,
        (_, EvictionCost::Budget(budget) | EvictionCost::Barred(budget)) => {
            return Mobility::Budget(budget.name);
        }
        _ => return Mobility::Refused,
    }
    let Some(usage) = txn.load.measured(pod, now) else { return Mobility::NotMeasured };
    Trial::new(scheduling).room_for(txn, pod, node, usage).map_or(Mobility::NoDestination, Mobility::CanMove)
}
