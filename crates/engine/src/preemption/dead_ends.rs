//! Searches that have just found no plan, so that a pod's replicas need not repeat them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::Time;

use super::Verdict;
use crate::model::{Key, Pod};

const REMEMBERED: usize = 16;
/// A message counts nodes, and so goes out of date even while its verdict holds.
const LIFETIME: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct DeadEnds(VecDeque<(Arc<Pod>, Time, Verdict)>);

impl DeadEnds {
    pub(crate) fn remember(&mut self, pod: Arc<Pod>, verdict: Verdict, now: Time) {
        self.0.retain(|(other, ..)| !other.is_like(&pod));
        self.0.truncate(REMEMBERED - 1);
        self.0.push_front((pod, now, verdict));
    }

    /// A pod that is tried again may be parked again for some other reason.
    pub(crate) fn forget(&mut self, pod: &Key) {
        self.0.retain(|(other, ..)| other.key != *pod);
    }

    /// The verdict on a pod like this one that `is_parked` still, since anything that could help would wake it.
    pub(crate) fn recall(&self, pod: &Pod, now: Time, is_parked: impl Fn(&Pod) -> bool) -> Option<&Verdict> {
        let mut recent = self.0.iter().filter(|(_, at, _)| (*at..*at + LIFETIME).contains(&now));
        recent.find(|(other, ..)| is_parked(other) && other.is_like(pod)).map(|(.., verdict)| verdict)
    }
}
