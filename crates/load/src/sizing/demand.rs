//! What a container's history comes to.

use std::iter::{repeat, repeat_n, successors};
use std::time::Duration;

use super::{ContainerHistory, Resource};
use crate::Time;
use crate::forecast::{Band, DAY, Hour, Moments, WEEK};

/// The share of its weight that an hour keeps as the next one ends. It falls by a factor of e in three days.
const KEPT: f32 = 0.986;

/// One resource of one container, without any replica that has run away.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Demand {
    /// The mean of the CPU, or the peak of memory.
    pub(super) level: f64,
    /// What the CPU adds to a node's when that matters. The survey fills it in.
    pub(super) share: f64,
    /// The CPU of its busiest moments.
    pub(super) peak: f64,
    /// The CPU that every start has taken, if that is more.
    pub(super) start: f64,
    /// The hash of the UID of a replica that has run away, and its peak.
    pub(super) runaway: Option<(u32, f64)>,
    /// When memory last grew.
    pub(super) grew_at: Time,
    /// The time that all this is from.
    pub(super) span: Duration,
    pub(super) sampled_at: Time,
}

impl Demand {
    /// That of a container which has so large a `part` of what was measured, from one time on.
    pub(super) fn of(history: &ContainerHistory, resource: Resource, part: f64, from: Time) -> Option<Self> {
        let ContainerHistory { since, sampled_at, .. } = *history;
        let runaway = history.replicas[resource as usize].runaway(sampled_at);
        let known = Self {
            runaway: runaway.map(|(pod, peak)| (pod, part * peak)),
            span: sampled_at.since(since.max(from)),
            sampled_at,
            ..Self::default()
        };
        if resource == Resource::Memory {
            let level = part * history.memory_peak(from);
            return (level > 0.0).then_some(Self { level, grew_at: history.growth.0, ..known });
        }
        let weights = successors(Some(1.0), |weight| Some(weight * KEPT));
        let weighted =
            || hourly(history, from).zip(weights.clone()).map(|(band, weight)| Some((band?, weight)));
        let week = weighted().flatten().collect::<Moments>().band()?;
        // A rise counts within a day, and a fall only over the week.
        let yesterday = weighted().take(DAY).flatten().collect::<Moments>().band().unwrap_or(week);
        let peak =
            hourly(history, from).flatten().map(|band| band.mean + 2.0 * band.deviation).fold(0.0, f32::max);
        let starts = history.starts.iter().map(|(.., most)| *most).filter(|most| *most > 0.0);
        // Pods that happened to start at a busy time say nothing of starting.
        let start = starts.reduce(f64::min).filter(|start| *start > peak.into()).unwrap_or(0.0);
        Some(Self {
            level: part * f64::from(week.mean.max(yesterday.mean)),
            peak: part * f64::from(peak),
            start: part * start,
            ..known
        })
    }
}

/// One container's CPU in each hour of the last week.
pub(super) struct Week<'a> {
    history: &'a ContainerHistory,
    part: f32,
    from: Time,
    /// The hours since it was last measured.
    silent: usize,
    /// It stands in for an hour that was not measured.
    overall: Band,
}

impl<'a> Week<'a> {
    pub(super) fn new(history: &'a ContainerHistory, part: f64, from: Time, now: Time) -> Self {
        let overall = hourly(history, from).flatten().map(|band| (band, 1.0)).collect::<Moments>().band();
        let silent = Hour::of(now).since(Hour::of(history.sampled_at)).unwrap_or(0);
        Self { history, part: part as f32, from, silent, overall: overall.unwrap_or_default() }
    }

    /// The latest first, each with whether it was measured.
    pub(super) fn hours(&self) -> impl Iterator<Item = (Band, bool)> {
        let known = repeat_n(None, self.silent).chain(hourly(self.history, self.from)).chain(repeat(None));
        known.take(WEEK).map(|measured| {
            let band = measured.unwrap_or(self.overall);
            (Band::new(self.part * band.mean, self.part * band.deviation), measured.is_some())
        })
    }
}

/// The CPU in each hour from one time on, the present one first. What has not passed of that is taken from the last.
fn hourly(history: &ContainerHistory, from: Time) -> impl Iterator<Item = Option<Band>> {
    let at = history.sampled_at;
    let hours = Hour::of(at).since(Hour::of(from)).map_or(1, |hours| hours + 1);
    let passed = at.since(Hour::of(at).start()).div_duration_f32(Duration::from_hours(1)).max(0.01);
    let (present, last) = (history.replicas[Resource::Cpu as usize].hour(at).band(), history.cpu.back());
    let parts = [(present, passed), (last.copied().flatten(), 1.0 - passed)];
    let present: Moments = parts.into_iter().filter_map(|(band, weight)| Some((band?, weight))).collect();
    [present.band()].into_iter().chain(history.cpu.iter().rev().copied()).take(hours.min(WEEK))
}
