//! The steps that have been measured, and which of them are learnt from.

use std::ops::Range;
use std::time::Duration;

use plimsoll_load::Time;

use super::track::quantile;
use crate::snapshot::History;
use crate::{Error, Timeline};

const SHORTEST_HOURS: f64 = 6.0;
/// A step in which fewer than this share of the usual number of pods were measured is a gap.
const QUORUM: f32 = 0.25;

/// Everything past a snapshot counts in measured steps: the gaps have been taken out.
#[derive(Debug)]
pub(crate) struct Period {
    pub(crate) timeline: Timeline,
    /// The index in the timeline of each.
    pub(crate) steps: Vec<usize>,
    /// How many of the first are learnt from. The rest judge.
    learnt: usize,
}

impl Period {
    pub(super) fn of(history: &History) -> Result<Self, Error> {
        let mut counts = vec![0.0; history.timeline.steps()];
        for pod in &history.pods {
            pod.span().filter(|step| pod.amounts(*step).is_some()).for_each(|step| counts[step] += 1.0);
        }
        let mut usual: Vec<_> = counts.iter().copied().filter(|count| *count > 0.0).collect();
        let least = QUORUM * quantile(&mut usual, 0.5).unwrap_or(1.0);
        let steps = (0..counts.len()).filter(|step| counts[*step] >= least).collect();
        let mut period = Self { timeline: history.timeline.clone(), steps, learnt: 0 };

        // Whole days judge where there are enough, so that no time of day counts more than another.
        let judged = match period.hours(period.len()) {
            hours @ ..SHORTEST_HOURS => return Err(Error::TooShort(hours)),
            hours @ ..31.0 => hours / 3.0,
            hours @ ..72.0 => (hours - 25.0).min(24.0),
            hours => 24.0 * (hours / 72.0).floor(),
        };
        period.learnt = period.len() - (judged / period.hours(1)).round() as usize;
        Ok(period)
    }

    pub(crate) fn len(&self) -> usize {
        self.steps.len()
    }

    pub(crate) fn earlier(&self) -> Range<usize> {
        0..self.learnt
    }

    pub(crate) fn later(&self) -> Range<usize> {
        self.learnt..self.len()
    }

    pub(crate) fn hours(&self, steps: usize) -> f64 {
        steps as f64 * self.timeline.step().as_secs_f64() / 3600.0
    }

    pub(super) fn steps_in(&self, duration: Duration) -> usize {
        duration.div_duration_f64(self.timeline.step()).ceil() as usize
    }

    /// Without that, the daily peak is not known.
    pub(crate) fn knows_a_day(&self) -> bool {
        self.hours(self.learnt) >= 24.0
    }

    /// The moment at which the plan is made.
    pub(crate) fn now(&self) -> Time {
        self.timeline.end_of(self.steps[self.learnt - 1])
    }

    pub(super) fn start_of(&self, step: usize) -> Time {
        self.timeline.start_of(self.steps[step])
    }

    pub(super) fn hour_of_day(&self, step: usize) -> usize {
        (self.start_of(step).millis() / 3_600_000 % 24) as usize
    }

    /// The measured steps among these of the timeline.
    pub(super) fn within(&self, span: Range<usize>) -> Range<usize> {
        let [start, end] =
            [span.start, span.end].map(|bound| self.steps.partition_point(|step| *step < bound));
        start..end
    }

    /// The steps of the timeline that have not been measured.
    pub(crate) fn gaps(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = [0].into_iter().chain(self.steps.iter().map(|step| step + 1));
        let ends = self.steps.iter().copied().chain([self.timeline.steps()]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty())
    }
}
