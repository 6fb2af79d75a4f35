//! How busy a GPU is. A [`Signal`](crate::Signal) is of a whole node, and a busy GPU says nothing of its neighbour.

use std::time::Duration;

use crate::{Fraction, Time};

/// A GPU that works for less than this share of the time is at rest.
const AT_REST: f64 = 0.05;

/// What is known of one GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct GpuLoad {
    /// The share of the time in which it works, over about the `average` window.
    pub busy: Fraction,
    /// The share of its memory that is in use.
    pub memory: Option<Fraction>,
    /// The time of its latest reading.
    pub sampled_at: Time,
    /// From then on nothing is known of it, unless another reading comes.
    pub expires_at: Time,
    /// The first of the readings that have all found it at rest, up to the latest.
    pub resting_since: Option<Time>,
}

impl GpuLoad {
    /// That of a single reading. The next is due after `period`.
    pub fn new(busy: Fraction, memory: Option<Fraction>, at: Time, period: Duration) -> Self {
        let (expires_at, resting_since) =
            (at + period.saturating_mul(3), (busy.get() < AT_REST).then_some(at));
        Self { busy, memory, sampled_at: at, expires_at, resting_since }
    }

    /// Takes in a later reading. After a gap it begins anew, as the GPU may have done anything meanwhile.
    #[must_use]
    pub fn followed_by(self, next: Self, window: Duration) -> Self {
        if !(self.sampled_at..=self.expires_at).contains(&next.sampled_at) {
            return next;
        }
        let weight = (2.0 * next.sampled_at.since(self.sampled_at).div_duration_f64(window)).min(1.0);
        let busy = self.busy.get() + weight * (next.busy.get() - self.busy.get());
        Self {
            busy: Fraction::measured(busy).unwrap_or(next.busy),
            resting_since: next.resting_since.map(|now| self.resting_since.unwrap_or(now)),
            ..next
        }
    }

    /// For how long it has been at rest, if that is a whole `window`.
    pub fn idle_for(&self, window: Duration) -> Option<Duration> {
        self.resting_since.map(|since| self.sampled_at.since(since)).filter(|rest| *rest >= window)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Duration = Duration::from_mins(5);

    /// Of readings at these seconds.
    fn after(readings: impl IntoIterator<Item = (i64, f64)>) -> GpuLoad {
        let read = |(second, busy): (i64, f64)| {
            GpuLoad::new(
                Fraction::new(busy).unwrap(),
                None,
                Time::from_millis(1000 * second),
                Duration::from_secs(30),
            )
        };
        readings.into_iter().map(read).reduce(|old, new| old.followed_by(new, WINDOW)).unwrap()
    }

    fn resting(seconds: std::ops::RangeInclusive<i64>) -> impl Iterator<Item = (i64, f64)> {
        seconds.step_by(30).map(|second| (second, 0.01))
    }

    #[test]
    fn a_gpu_is_idle_only_after_a_whole_window_at_rest() {
        assert_eq!(after(resting(0..=270)).idle_for(WINDOW), None);
        assert_eq!(after(resting(0..=330)).idle_for(WINDOW), Some(Duration::from_secs(330)));
    }

    #[test]
    fn one_burst_or_a_gap_ends_the_rest() {
        assert_eq!(
            after(resting(0..=600).chain([(630, 0.5)]).chain(resting(660..=690))).idle_for(WINDOW),
            None
        );
        assert_eq!(after(resting(0..=600).chain(resting(720..=750))).idle_for(WINDOW), None);
    }

    #[test]
    fn a_pause_between_two_steps_hardly_lowers_the_average() {
        assert!((after([(0, 1.0), (30, 0.0)]).busy.get() - 0.8).abs() < 1e-9);
    }
}
