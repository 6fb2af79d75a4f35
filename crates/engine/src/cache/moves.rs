//! The pods that rebalancing has moved in the last period.

use plimsoll_load::Time;
use plimsoll_load::profile::Workload;

use crate::model::{Name, Pod};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RecentMove {
    pub(crate) at: Time,
    pub(crate) uid: Name,
    pub(crate) from: Name,
    pub(crate) workload: Workload,
    /// When the node's `now` will have stopped showing the pod.
    pub(crate) shows_until: Time,
}

/// The oldest first. `maxMoves` bounds them.
#[derive(Debug, Default)]
pub(crate) struct RecentMoves(pub(super) Vec<RecentMove>);

impl RecentMoves {
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &RecentMove> {
        self.0.iter()
    }

    pub(crate) fn forget_before(&mut self, time: Time) {
        self.0.retain(|moved| moved.at.max(moved.shows_until) >= time);
    }

    /// Only the moves that were made count.
    pub(crate) fn cancel(&mut self, pod: &Pod) {
        self.0.retain(|moved| moved.uid != pod.uid);
    }

    /// The nodes that a pod of the same workload has been moved off.
    pub(crate) fn recently_evicted_from(&self, pod: &Pod) -> Vec<&Name> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let workload = pod.workload();
        self.iter().filter(|moved| moved.workload == workload).map(|moved| &moved.from).collect()
    }
}
