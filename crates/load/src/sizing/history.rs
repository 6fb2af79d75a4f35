//! A week of what the containers of one name have used.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Replicas, Resource};
use crate::Time;
use crate::forecast::{Band, Hour, WEEK};
use crate::profile::{Reading, UsageProfile};
use crate::shard::hash;

/// The name under which a pod's total is kept, where its containers are not measured.
pub const WHOLE_POD: &str = "";

/// A container is starting for so long.
const START: Duration = Duration::from_mins(5);
/// Memory has grown when its peak is so many times what it was.
const GROWTH: f64 = 1.03;
/// Nothing real is larger, and sums of larger figures' squares would overflow.
const LARGEST: f64 = 1e15;

/// Its size has a bound, whatever the number of pods and readings. Its fields are public so that it can be stored.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ContainerHistory {
    /// The time of the first reading.
    pub since: Time,
    /// The time of the newest, which is in the present hour.
    pub sampled_at: Time,
    /// The revision of the pod that has started last.
    pub revision: String,
    /// When that followed another. 1970 if it has not.
    pub revised_at: Time,
    /// Millicores in each hour before the present one, the oldest first. `None` where no pod was measured.
    pub cpu: VecDeque<Option<Band>>,
    /// The most bytes in those hours on each day of UTC, the oldest first and the present day last.
    pub memory: VecDeque<f64>,
    /// When the peak of memory last grew, and to what.
    pub growth: (Time, f64),
    /// Of the pods that have started last: when, the hash of the UID, and the most millicores while starting.
    pub starts: Vec<(Time, u32, f64)>,
    /// The present hour of each [resource](Resource::ALL).
    pub replicas: [Replicas; 2],
}

impl ContainerHistory {
    /// How many days of memory are kept. With the present one, seven are always whole.
    pub const DAYS: usize = 8;
    /// How many starts are kept.
    pub const STARTS: usize = 3;

    /// Takes in a reading. One of an hour that has been closed is passed over.
    pub fn add(&mut self, reading: &Reading) {
        let (pod, is_first) = (hash(&reading.uid), self.memory.is_empty());
        if is_first {
            (self.since, self.sampled_at, self.memory) = (reading.at, reading.at, [0.0].into());
            self.revision.clone_from(&reading.revision);
        }
        self.advance(reading.at);
        if Hour::of(reading.at) != Hour::of(self.sampled_at) {
            return;
        }
        for (resource, replicas) in Resource::ALL.into_iter().zip(&mut self.replicas) {
            replicas.add(
                pod,
                resource.of(reading.usage).min(LARGEST),
                reading.period.as_secs_f64(),
                reading.at,
            );
        }
        let peak = self.memory_peak(Time::default());
        self.growth = if peak > GROWTH * self.growth.1 {
            (reading.at, peak)
        } else {
            (self.growth.0, self.growth.1.min(peak))
        };
        self.note_start(pod, reading);
    }

    fn note_start(&mut self, pod: u32, reading: &Reading) {
        let is_latest = self.starts.iter().all(|(started_at, ..)| reading.started_at > *started_at);
        if is_latest && reading.revision != self.revision {
            self.revision.clone_from(&reading.revision);
            self.revised_at = reading.started_at;
        }
        // A pod whose start was missed is noted too, so that it is known which has started last.
        let used = if reading.at.since(reading.started_at) <= START { reading.usage.cpu } else { 0.0 };
        let has_room = self.starts.len() < Self::STARTS;
        match self.starts.iter_mut().find(|(_, other, _)| *other == pod) {
            Some((started_at, _, most)) if *started_at >= reading.started_at => *most = most.max(used),
            Some(restarted) => *restarted = (reading.started_at, pod, used),
            None if has_room => self.starts.push((reading.started_at, pod, used)),
            None => {
                let oldest = self.starts.iter_mut().min_by_key(|(started_at, ..)| *started_at);
                if let Some(oldest) = oldest.filter(|(started_at, ..)| *started_at < reading.started_at) {
                    *oldest = (reading.started_at, pod, used);
                }
            }
        }
    }

    fn advance(&mut self, now: Time) {
        let (open, last) = (Hour::of(self.sampled_at), self.sampled_at);
        self.sampled_at = last.max(now);
        let Some(passed @ 1..) = Hour::of(now).since(open) else { return };
        let [cpu, memory] = self.replicas.map(|replicas| replicas.hour(last));
        for band in [cpu.band()].into_iter().chain(std::iter::repeat(None)).take(passed.min(WEEK + 1)) {
            if self.cpu.len() == WEEK {
                self.cpu.pop_front();
            }
            // Doubling would leave a third of it unused.
            self.cpu.reserve_exact(1);
            self.cpu.push_back(band);
        }
        if let Some(today) = self.memory.back_mut() {
            *today = today.max(memory.most);
        }
        self.memory.extend((day(last)..day(now)).take(Self::DAYS).map(|_| 0.0));
        self.memory.drain(..self.memory.len().saturating_sub(Self::DAYS));
        for replicas in &mut self.replicas {
            replicas.begin_hour(Hour::of(now).start().since(open.start()));
        }
    }

    /// The most bytes on the day of `from` and since.
    pub(super) fn memory_peak(&self, from: Time) -> f64 {
        let days = usize::try_from(day(self.sampled_at) - day(from) + 1).unwrap_or(0);
        let present = self.replicas[Resource::Memory as usize].hour(self.sampled_at).most;
        self.memory.iter().rev().take(days).copied().fold(present, f64::max)
    }

    /// Replaces each of its times, as when they are put on another clock. Its hours move with them.
    pub fn map_times(&mut self, map: impl Fn(Time) -> Time) {
        let own = [&mut self.since, &mut self.sampled_at, &mut self.revised_at, &mut self.growth.0];
        let starts = self.starts.iter_mut().map(|(started_at, ..)| started_at);
        let company = self.replicas.iter_mut().map(|replicas| &mut replicas.company_at);
        for time in own.into_iter().chain(starts).chain(company).filter(|time| **time > Time::default()) {
            *time = map(*time);
        }
    }
}

/// What a pod's profile says of its total, for want of anything better.
impl From<&UsageProfile> for ContainerHistory {
    fn from(profile: &UsageProfile) -> Self {
        let mut history = Self::default();
        if let Some(usage) = profile.typical() {
            let (at, period) = (profile.sampled_at, Duration::from_secs(1));
            history.add(&Reading { at, period, usage, ..Reading::default() });
            history.memory = [profile.peak().memory].into();
            (history.since, history.growth.0) = (profile.since, profile.since);
        }
        history
    }
}

fn day(time: Time) -> i64 {
    time.millis() / 86_400_000
}
