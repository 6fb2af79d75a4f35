//! How much each hour of each possible day counts, seen from one moment.

use std::time::Duration;

use super::{DAY, DAY_WEIGHTS, DAYS, Hour};
use crate::Time;

/// The hours in which the weight of the future falls by a factor of e. Pods come and go, and what is far off can
/// still be mended.
const PATIENCE: f32 = 10.0;
/// The share of a node's distance from its forecast that is expected to last, and the hours in which that falls by e.
const STICKINESS: (f32, f32) = (0.6, 2.0);

/// The next 24 hours. Its arrays are by the hour of the day, in UTC.
#[derive(Clone, Debug)]
pub struct Horizon {
    pub(super) now: Time,
    /// Each weekday's weight. Those of one hour add up to 1.
    pub(super) days: [[f32; DAY]; DAYS],
    /// How many hours each counts for.
    pub(super) hours: [f32; DAY],
    /// How much of a node's distance from its forecast is left by then.
    pub(super) lingering: [f32; DAY],
    /// The hours from now to its start, and to its end.
    spans: [(f32, f32); DAY],
}

impl Default for Horizon {
    fn default() -> Self {
        Self::at(Time::default())
    }
}

impl Horizon {
    /// As it is at `now`.
    pub fn at(now: Time) -> Self {
        let (present, mut days, mut spans) = (Hour::of(now), [[0.0; DAY]; DAYS], [(0.0, 0.0); DAY]);
        for hour in (0..DAY).map(|ahead| present + ahead) {
            spans[hour.of_day()] = (hours(hour.start().since(now)), hours((hour + 1).start().since(now)));
            for (back, weight) in (1..).zip(DAY_WEIGHTS) {
                days[(hour - DAY * back).weekday()][hour.of_day()] = weight;
            }
        }
        let hours = spans.map(|(start, end)| (end - start) * (-start / PATIENCE).exp());
        let lingering = spans.map(|(start, _)| STICKINESS.0 * (-start / STICKINESS.1).exp());
        Self { now, days, hours, lingering, spans }
    }

    /// The share of each hour that lies within `time` from now. With `None` that is all of it.
    pub(super) fn shares_within(&self, time: Option<Duration>) -> [f32; DAY] {
        let Some(limit) = time.map(hours) else { return [1.0; DAY] };
        self.spans.map(|(start, end)| ((limit - start) / (end - start)).clamp(0.0, 1.0))
    }

    /// When this hour of the day next begins, or now if it has.
    pub(super) fn start_of(&self, hour: usize) -> Time {
        let present = Hour::of(self.now);
        (present + (hour + DAY - present.of_day()) % DAY).start().max(self.now)
    }

    /// Each hour's mean over the days. It is written so that the inner loop vectorises.
    #[inline]
    pub(super) fn mean(&self, of: impl Fn(usize, usize) -> f32) -> [f32; DAY] {
        let mut sums = [0.0; DAY];
        for (day, weights) in self.days.iter().enumerate() {
            for (hour, sum) in sums.iter_mut().enumerate() {
                *sum += weights[hour] * of(day, hour);
            }
        }
        sums
    }
}

fn hours(duration: Duration) -> f32 {
    duration.as_secs_f32() / 3600.0
}
