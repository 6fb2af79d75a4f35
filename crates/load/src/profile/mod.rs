//! What the pods of one workload use: typically, at their peak, and while they warm up.
//!
//! A profile's size has a bound, whatever the number of pods and readings. Its fields are public so that it
//! can be stored.

mod lineage;
#[cfg(test)]
mod tests;
mod workload;

use std::collections::BTreeMap;
use std::time::Duration;

pub use self::UsageProfile as Profile;

pub use lineage::Lineage;
pub use workload::{Workload, revision};

use crate::Time;
use crate::estimate::Usage;

/// The age in seconds at which each stage of a pod's life begins.
const STAGES: [u64; 16] = [0, 2, 4, 8, 15, 30, 45, 60, 90, 120, 180, 240, 300, 420, 600, 900];
/// A stage is part of the warm-up while pods use less than this share of what the oldest do.
const WARM: f64 = 0.7;
/// The time in which a reading's weight falls by a factor of e. It spans a day's rise and fall.
const MEMORY: Duration = Duration::from_hours(24);
const DAY: i64 = 86_400_000;

/// What one pod used over a short time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// The pod's UID.
    pub uid: String,
    /// The pod's [`revision`].
    pub revision: String,
    /// When the pod started.
    pub started_at: Time,
    /// The end of the time that this covers.
    pub at: Time,
    /// The length of that time.
    pub period: Duration,
    /// Millicores, and bytes of working set.
    pub usage: Usage,
}

/// The mean use of pods of about one age.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stage {
    /// The seconds of use that are behind it, less what has been forgotten.
    pub weight: f64,
    /// The weighted mean of the readings.
    pub usage: Usage,
}

/// One workload's history.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct UsageProfile {
    /// The revision that `stages` follow: that of the pod which started last, while it has pods.
    pub revision: String,
    /// The time of its newest reading.
    pub revision_sampled_at: Time,
    /// When a pod last started.
    pub last_start: Time,
    /// The time of the first reading.
    pub since: Time,
    /// The time of the newest.
    pub sampled_at: Time,
    /// How many there have been.
    pub readings: u64,
    /// Use by the age of the pod.
    pub stages: [Stage; STAGES.len()],
    /// The highest readings of each of the last days. The nth day since 1970 is at `n % 7`.
    pub peaks: [Usage; 7],
    /// The latest reading of each running pod by its UID, and when that expires.
    pub pods: BTreeMap<String, (Usage, Time)>,
}

impl UsageProfile {
    /// No pod is taken to warm up for longer.
    pub const LONGEST_WARM_UP: Duration = Duration::from_secs(STAGES[STAGES.len() - 1]);
    /// How many pods' latest readings are kept. Any others count as typical.
    pub const MAX_PODS: usize = 500;

    /// Takes in a reading, and returns whether it told anything new.
    pub fn add(&mut self, reading: &Reading) -> bool {
        let expires_at = reading.at + reading.period.saturating_mul(3) + Duration::from_secs(5);
        if self.pods.get(&reading.uid).is_some_and(|(_, known)| *known >= expires_at) {
            return false;
        }
        self.advance(reading.at);
        if self.pods.len() >= Self::MAX_PODS {
            self.forget_departed();
        }
        if self.pods.len() < Self::MAX_PODS || self.pods.contains_key(&reading.uid) {
            self.pods.insert(reading.uid.clone(), (reading.usage, expires_at));
        }
        let peak = &mut self.peaks[slot(self.sampled_at.millis() / DAY)];
        *peak = peak.max(reading.usage);
        self.readings = self.readings.saturating_add(1);

        let weight = reading.period.as_secs_f64();
        let is_latest = reading.started_at > self.last_start;
        self.last_start = self.last_start.max(reading.started_at);
        // The restart of an old pod passes for a new revision, until that has no pod left.
        let is_abandoned = reading.at > self.revision_sampled_at + reading.period.saturating_mul(3);
        if reading.revision != self.revision && (is_latest || is_abandoned) {
            self.revision.clone_from(&reading.revision);
            // The last revision's figures stand, but only until this one has figures of its own.
            self.stages.iter_mut().for_each(|stage| stage.weight = stage.weight.min(weight));
        }
        if reading.revision == self.revision && weight > 0.0 {
            self.revision_sampled_at = self.revision_sampled_at.max(reading.at);
            let age = (reading.at - reading.period / 2).since(reading.started_at).as_secs();
            self.stages[STAGES.partition_point(|begins| *begins <= age) - 1].add(reading.usage, weight);
        }
        true
    }

    fn advance(&mut self, at: Time) {
        if self.readings == 0 {
            (self.since, self.sampled_at) = (at, at);
        }
        if at > self.sampled_at {
            let kept = (-at.since(self.sampled_at).div_duration_f64(MEMORY)).exp();
            self.stages.iter_mut().for_each(|stage| stage.weight *= kept);
            for day in (self.sampled_at.millis() / DAY + 1..=at.millis() / DAY).take(self.peaks.len()) {
                self.peaks[slot(day)] = Usage::default();
            }
            self.sampled_at = at;
        }
    }

    /// Replaces each of its times, as when they are put on another clock.
    pub fn map_times(&mut self, map: impl Fn(Time) -> Time) {
        let own =
            [&mut self.revision_sampled_at, &mut self.last_start, &mut self.since, &mut self.sampled_at];
        for time in own.into_iter().chain(self.pods.values_mut().map(|(_, expires_at)| expires_at)) {
            *time = map(*time);
        }
    }

    /// Drops the readings of the pods that have stopped reporting while others go on.
    pub fn forget_departed(&mut self) {
        self.pods.retain(|_, (_, expires_at)| *expires_at >= self.sampled_at);
    }

    /// The first stage in which pods are warm.
    fn first_warm(&self) -> usize {
        let known = || self.stages.iter().enumerate().filter(|(_, stage)| stage.weight > 0.0);
        let Some((_, oldest)) = known().next_back() else { return 0 };
        let is_cold =
            |used: Usage| used.cpu < WARM * oldest.usage.cpu || used.memory < WARM * oldest.usage.memory;
        known().take_while(|(_, stage)| is_cold(stage.usage)).last().map_or(0, |(index, _)| index + 1)
    }

    /// How long after its start a pod comes to use what is typical.
    pub fn warm_up(&self) -> Duration {
        Duration::from_secs(STAGES.get(self.first_warm()).copied().unwrap_or(0))
    }

    /// The mean use of a pod that is warm, if there has been a reading.
    pub fn typical(&self) -> Option<Usage> {
        let mut mean = Stage::default();
        let warm = self.stages.iter().skip(self.first_warm()).filter(|stage| stage.weight > 0.0);
        warm.for_each(|stage| mean.add(stage.usage, stage.weight));
        (mean.weight > 0.0).then_some(mean.usage)
    }

    /// The highest reading of any pod in the week up to the newest.
    pub fn peak(&self) -> Usage {
        self.peaks.into_iter().fold(Usage::default(), Usage::max)
    }
}

impl Stage {
    fn add(&mut self, usage: Usage, weight: f64) {
        self.weight += weight;
        let mut change = usage;
        change.add(self.usage, -1.0);
        self.usage.add(change, weight / self.weight);
    }
}

fn slot(day: i64) -> usize {
    day.rem_euclid(7) as usize
}
