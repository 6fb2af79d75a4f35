//! A node's past day and its coming one, as the coordinates of an SVG drawing.

use std::time::Duration;

use plimsoll_load::{PastDay, Time};

use crate::explain::node::Report;
use crate::spell::{now, percent};

const DAY: Duration = Duration::from_hours(24);
const HOUR: Duration = Duration::from_hours(1);
/// The plot, in the units of the template's `viewBox`.
const WIDTH: f64 = 480.0;
const HEIGHT: f64 = 160.0;

#[derive(Clone, Copy)]
pub(super) enum Resource {
    Cpu,
    Memory,
}

/// Each text but the names is an SVG path, which is empty for what is not known.
pub(super) struct Chart {
    pub(super) name: &'static str,
    pub(super) past: String,
    pub(super) mean: String,
    /// The area from the mean up to the 95th percentile.
    pub(super) band: String,
    pub(super) present: Option<Level>,
    pub(super) limit: Option<Level>,
    pub(super) requested: Level,
}

pub(super) struct Level {
    pub(super) y: String,
    pub(super) figure: String,
}

impl Resource {
    fn of<T>(self, cpu: T, memory: T) -> T {
        match self {
            Self::Cpu => cpu,
            Self::Memory => memory,
        }
    }
}

impl Chart {
    pub(super) fn new(report: &Report, resource: Resource) -> Self {
        let (now, node, signal) = (now(), &report.node, resource.of("cpu", "memory"));
        let present = node.of(signal).average;
        let steps = report.past_day.iter().filter(|step| step.at.0 + DAY >= now);
        let past = steps.map(|step| {
            Some((now.min(step.at.0 + PastDay::STEP / 2), resource.of(step.used.cpu, step.used.memory)?))
        });
        // The present carries the line on, unless that would hide a silence.
        let is_recent = report.past_day.last().is_some_and(|step| step.at.0 + PastDay::STEP * 2 >= now);
        let past = past.chain(present.filter(|_| is_recent).map(|share| Some((now, share))));

        let hours = || {
            report.coming_day.iter().enumerate().map(|(index, hour)| {
                // The first hour has begun, and so is drawn from now.
                (if index == 0 { now } else { hour.at.0 + HOUR / 2 }, hour)
            })
        };
        let means = || hours().map(|(at, hour)| Some((at, resource.of(hour.mean.cpu, hour.mean.memory))));
        let highs = hours().map(|(at, hour)| Some((at, resource.of(hour.high.cpu, hour.high.memory))));
        let level = |share: f64| Level { y: format!("{:.1}", y(share)), figure: percent(share) };
        Self {
            name: resource.of("CPU", "Memory"),
            past: path(past, now),
            mean: path(means(), now),
            band: path(highs.chain(means().rev()), now),
            present: present.map(level),
            limit: report.limit(signal, "average").map(level),
            requested: level(resource.of(node.requested.cpu, node.requested.memory)),
        }
    }
}

fn y(share: f64) -> f64 {
    HEIGHT * (1.0 - share.clamp(0.0, 1.0))
}

/// A line through the points, which breaks off at each `None`.
fn path(points: impl Iterator<Item = Option<(Time, f64)>>, now: Time) -> String {
    let mut is_drawing = false;
    let commands = points.filter_map(|point| {
        let was_drawing = std::mem::replace(&mut is_drawing, point.is_some());
        let (at, share) = point?;
        let x = WIDTH * at.since(now - DAY).div_duration_f64(2 * DAY).min(1.0);
        // A point that stands alone is a stroke of no length, which shows as a dot.
        Some(if was_drawing {
            format!("L{x:.1} {:.1}", y(share))
        } else {
            format!("M{x:.1} {:.1}h0", y(share))
        })
    });
    commands.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silence_is_a_gap_and_never_a_zero() {
        let now = Time::default() + 2 * DAY;
        let points = [Some((now - DAY, 0.0)), Some((now - DAY / 2, 0.5)), None, Some((now, 1.2))];
        assert_eq!(path(points.into_iter(), now), "M0.0 160.0h0L120.0 80.0M240.0 0.0h0");
    }
}
