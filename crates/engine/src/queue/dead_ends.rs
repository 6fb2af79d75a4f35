//! Searches that have just found no plan, so that a pod's replicas need not repeat them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::Time;

use super::SchedulingQueue;
use crate::cache::Cache;
use crate::framework::PostFilterResult;
use crate::model::{Key, Pod};

const REMEMBERED: usize = 16;
/// A message counts nodes, and so goes out of date even while its result holds.
const LIFETIME: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct DeadEnds(VecDeque<(Arc<Pod>, Time, PostFilterResult)>);

impl DeadEnds {
    pub(crate) fn remember(&mut self, pod: Arc<Pod>, result: PostFilterResult, now: Time) {
        self.0.retain(|(other, ..)| !other.is_like(&pod));
        self.0.truncate(REMEMBERED - 1);
        self.0.push_front((pod, now, result));
    }

    /// A pod that is tried again may be unschedulable for some other reason.
    pub(crate) fn forget(&mut self, pod: &Key) {
        self.0.retain(|(other, ..)| other.key != *pod);
    }

    /// The result for a pod like this one that is still unschedulable, since anything that could help would wake it.
    pub(crate) fn recall(
        &self,
        cache: &Cache,
        pod: &Pod,
        now: Time,
        queue: &SchedulingQueue,
    ) -> Option<&PostFilterResult> {
        let mut recent = self.0.iter().filter(|(_, at, _)| (*at..*at + LIFETIME).contains(&now));
        recent
            .find(|(other, ..)| {
                queue.unschedulable(&other.key).is_some()
                    && other.is_like(pod)
                    && cache.extras(other) == cache.extras(pod)
            })
            .map(|(.., result)| result)
    }
}
