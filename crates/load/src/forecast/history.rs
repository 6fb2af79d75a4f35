//! A week of one workload's use, hour by hour.

use std::collections::VecDeque;
use std::time::Duration;

use super::runs::{RUNS, Runs};
use super::{Band, Hour, Method, Moments, Prediction, WEEK, pair};
use crate::Time;
use crate::profile::{Reading, Workload};

/// What a pod of one workload has used in each hour of the last week, whatever its revision, and what has been
/// made of that. Its size has a bound, whatever the number of pods and readings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// The hour that is being recorded.
    open: Hour,
    readings: [Moments; 2],
    /// The hours before that, the oldest first. `None` where no pod was measured, which the first never is.
    hours: VecDeque<Option<[Band; 2]>>,
    /// Only Jobs have any.
    runs: Option<Box<Runs>>,
    /// The first hour by which the methods have not been judged.
    pub(super) unjudged: Hour,
    /// The recent error of each [method](Method::ALL), for the CPU and for memory.
    pub errors: [[f32; Method::ALL.len()]; 2],
    /// What is expected of the 24 hours from [`open`](Self::open) on, for the CPU and for memory.
    pub predictions: Option<Box<[Prediction; 2]>>,
}

impl History {
    /// An empty one for this workload.
    pub fn of(workload: &Workload) -> Self {
        let is_job = matches!(workload.kind.as_str(), "Job" | "CronJob");
        Self { runs: is_job.then(Box::default), ..Self::default() }
    }

    /// One that was stored. `hours` end where `open` begins, and the methods have been judged by them.
    pub fn restore(workload: &Workload, open: Hour, hours: &[Option<[Band; 2]>], runs: &[Duration]) -> Self {
        let mut history = Self { open, ..Self::of(workload) };
        history.fill(open, hours);
        history.unjudged = open;
        if let Some(own) = &mut history.runs {
            own.lengths = runs[runs.len().saturating_sub(RUNS)..].into();
        }
        history
    }

    /// Takes in a reading. One of an hour that has been closed is passed over.
    pub fn add(&mut self, reading: &Reading) {
        let middle = reading.at - reading.period / 2;
        self.advance(middle);
        if let Some(runs) = &mut self.runs {
            runs.add(reading);
        }
        if Hour::of(middle) == self.open {
            for (moments, used) in self.readings.iter_mut().zip(pair(reading.usage)) {
                moments.add(Band::new(used, 0.0), reading.period.as_secs_f32());
            }
        }
    }

    /// Takes hours that were recorded elsewhere, and end where `until` begins, in place of its own gaps.
    /// Returns whether any was news.
    pub fn fill(&mut self, until: Hour, hours: &[Option<[Band; 2]>]) -> bool {
        let mut has_filled = false;
        for (bands, back) in hours.iter().rev().zip(1..) {
            let age = self.open.since(until - back).filter(|age| (1..=WEEK).contains(age));
            let (Some(bands), Some(age)) = (bands, age) else { continue };
            (self.hours.len()..age).for_each(|_| self.hours.push_front(None));
            let index = self.hours.len() - age;
            has_filled |= self.hours[index].is_none();
            self.hours[index].get_or_insert(*bands);
        }
        if has_filled {
            self.unjudged = Hour::default();
        }
        has_filled
    }

    /// Takes from a stored copy of itself whatever it lacks.
    pub fn merge(&mut self, stored: &Self) {
        let was_empty = self.hours.is_empty();
        self.fill(stored.open, &stored.hours().collect::<Vec<_>>());
        if was_empty {
            (self.errors, self.unjudged) = (stored.errors, stored.unjudged);
        }
        if let Some(runs) = self.runs.as_mut().filter(|runs| runs.lengths.is_empty()) {
            runs.lengths = stored.runs().into();
        }
    }

    /// Closes the hours that have ended by `now`.
    pub fn advance(&mut self, now: Time) {
        if let Some(runs) = &mut self.runs {
            runs.advance(now);
        }
        let Some(passed @ 1..) = Hour::of(now).since(self.open) else { return };
        let [cpu, memory] = std::mem::take(&mut self.readings).map(|moments| moments.band());
        let closed = [cpu.zip(memory).map(Into::into)].into_iter().chain(std::iter::repeat(None));
        for bands in closed.take(passed.min(WEEK + 1)) {
            if self.hours.len() == WEEK {
                self.hours.pop_front();
            }
            // Doubling would leave a third of it unused.
            self.hours.reserve_exact(1);
            self.hours.push_back(bands);
        }
        while self.hours.front() == Some(&None) {
            self.hours.pop_front();
        }
        (self.open, self.predictions) = (Hour::of(now), None);
    }

    /// Drops the hours that lie after `now`, as when a clock has been set back.
    pub fn rewind(&mut self, now: Time) {
        let Some(ahead @ 1..) = self.open.since(Hour::of(now)) else { return };
        self.hours.truncate(self.hours.len().saturating_sub(ahead));
        (self.open, self.readings, self.predictions) = (Hour::of(now), Default::default(), None);
        self.unjudged = self.unjudged.min(self.open);
    }

    /// The hour that is being recorded.
    pub fn open(&self) -> Hour {
        self.open
    }

    /// The hours before that, the oldest first. `None` where no pod was measured.
    pub fn hours(&self) -> impl ExactSizeIterator<Item = Option<[Band; 2]>> {
        self.hours.iter().copied()
    }

    pub(super) fn at(&self, hour: Hour) -> Option<[Band; 2]> {
        *self.hours.get(self.hours.len().checked_sub(self.open.since(hour)?)?)?
    }

    /// The end of the last hour in which a pod was measured.
    pub fn measured_until(&self) -> Time {
        if self.readings[0].band().is_some() {
            return (self.open + 1).start();
        }
        let silent = self.hours.iter().rev().position(Option::is_some);
        silent.map_or_else(Time::default, |silent| (self.open - silent).start())
    }

    /// How long the last few pods of a Job have run, the oldest first.
    pub fn runs(&self) -> &[Duration] {
        self.runs.as_ref().map_or(&[], |runs| &runs.lengths)
    }
}
