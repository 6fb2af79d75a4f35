use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use plimsoll_load::Time;
use serde::{Deserialize, Serialize};

/// Steps of one length, each of which has one figure of everything that is measured.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    start: meta::Time,
    step_seconds: u32,
    steps: usize,
}

impl Timeline {
    /// The longest that one may be.
    pub const LONGEST: Duration = Duration::from_hours(90 * 24);
    /// The most figures that a snapshot should hold.
    const MAX_FIGURES: usize = 128 << 20;
    const STEPS: [u64; 6] = [5, 10, 15, 20, 30, 60];

    /// The one of this length whose last step is the last to have ended by `end`.
    pub fn until(end: Time, length: Duration, step: Duration) -> Self {
        let step_seconds = step.as_secs().clamp(60, 3600);
        let end = Time::from_millis(end.millis() - end.millis() % (1000 * step_seconds as i64));
        let steps = length.min(Self::LONGEST).as_secs() / step_seconds;
        let start = meta::Time((end - Duration::from_secs(steps * step_seconds)).into());
        Self { start, step_seconds: step_seconds as u32, steps: steps as usize }
    }

    /// The shortest step at which so many containers, read at this interval, fit into a snapshot of this length.
    pub fn step_for(length: Duration, containers: usize, interval: Duration) -> Option<Duration> {
        let fits = |step: &Duration| {
            *step >= interval
                && 2.0 * containers as f64 * length.div_duration_f64(*step) <= Self::MAX_FIGURES as f64
        };
        Self::STEPS.into_iter().map(Duration::from_mins).find(fits)
    }

    /// The length of each.
    pub fn step(&self) -> Duration {
        Duration::from_secs(self.step_seconds.into())
    }

    /// How many there are.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// When the step of this index ends.
    pub fn end_of(&self, step: usize) -> Time {
        self.start_of(step + 1)
    }

    pub(crate) fn start_of(&self, step: usize) -> Time {
        Time::from(self.start.0) + self.step() * step as u32
    }

    /// The step that ends nearest to `time`.
    pub(super) fn ending_at(&self, time: Time) -> Option<usize> {
        let ends = time.since(self.start_of(0)).div_duration_f64(self.step()).round() as usize;
        ends.checked_sub(1).filter(|step| *step < self.steps)
    }

    pub(super) fn is_sound(&self) -> bool {
        (60..=3600).contains(&self.step_seconds)
            && self.steps as u64 <= Self::LONGEST.as_secs() / u64::from(self.step_seconds)
    }
}
