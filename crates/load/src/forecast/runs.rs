//! How long the pods of a Job run.

use std::time::Duration;

use crate::Time;
use crate::profile::Reading;

/// How many runs are remembered.
pub(super) const RUNS: usize = 5;

/// Follows one pod at a time to its end, which is a sample of them all at a fixed cost.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Runs {
    /// The latest reading of the pod that is being followed.
    followed: Option<Reading>,
    /// The oldest first.
    pub(super) lengths: Vec<Duration>,
}

impl Runs {
    pub(super) fn add(&mut self, reading: &Reading) {
        self.advance(reading.at);
        if self.followed.as_ref().is_none_or(|last| last.uid == reading.uid && last.at < reading.at) {
            self.followed = Some(reading.clone());
        }
    }

    pub(super) fn advance(&mut self, now: Time) {
        let has_ended =
            |last: &mut Reading| now.since(last.at) > last.period.saturating_mul(3) + Duration::from_mins(1);
        if let Some(last) = self.followed.take_if(has_ended) {
            self.lengths.push((last.at + last.period).since(last.started_at));
            self.lengths.drain(..self.lengths.len().saturating_sub(RUNS));
        }
    }
}
