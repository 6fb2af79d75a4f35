//! How much overload a node is in for, with and without some pod.

use std::time::Duration;

use plimsoll_load::estimate::Usage;
use plimsoll_load::forecast::NodeForecast;
use plimsoll_load::outlook::Excess;
use plimsoll_load::{Policy, Signal, Time, Window};

use super::{LoadCache, NodeLoadState};
use crate::cache::NodeId;
use crate::model::Pod;

/// The hours for which a node's present load is taken to last, whatever its forecast says.
const PRESENT_LASTS: f64 = 0.5;

/// Overload that a node has, or that its forecast has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Risk {
    /// The figure that is nearest to its line, or furthest over it.
    pub(crate) cause: Excess,
    /// When that figure is expected. `None` if it has been measured.
    pub(crate) expected_at: Option<Time>,
    pub(crate) sampled_at: Time,
}

/// A copy of what bears on one node's overload, on which to try pods out.
#[derive(Clone, Debug)]
pub(crate) struct Exposure {
    present: Usage,
    capacity: Usage,
    lines: Usage,
    day: Option<NodeForecast>,
}

impl Exposure {
    /// The overload that is expected in the next day.
    pub(crate) fn hours(&self, load: &LoadCache) -> f64 {
        let later = self.day.as_ref().map_or(0.0, |day| day.overload(self.lines, &load.forecasts.horizon));
        PRESENT_LASTS * NodeForecast::overload_at(self.present, self.lines) + later
    }

    pub(crate) fn is_overloaded_now(&self) -> bool {
        self.present.above(self.lines) != Usage::default()
    }

    /// `usage` is what the pod uses now.
    pub(crate) fn with(mut self, pod: &Pod, usage: Usage, load: &LoadCache) -> Self {
        self.present.add(usage.of(self.capacity), 1.0);
        if let Some((day, forecast)) = self.day.as_mut().zip(load.forecast(pod)) {
            day.add(&forecast, None, &load.forecasts.horizon);
            day.observe(self.present, &load.forecasts.horizon);
        }
        self
    }

    pub(crate) fn without(mut self, pod: &Pod, usage: Usage, load: &LoadCache) -> Self {
        self.present.add(usage.of(self.capacity), -1.0);
        if let Some((day, forecast)) = self.day.as_mut().zip(load.forecast(pod)) {
            day.remove(&forecast);
            day.observe(self.present, &load.forecasts.horizon);
        }
        self
    }
}

impl LoadCache {
    /// That of a node that may lose pods. Only what `now` and `average` agree on counts.
    pub(crate) fn exposure_of_source(&self, node: NodeId) -> Exposure {
        self.exposure(node, Usage::min)
    }

    /// That of a node that may gain pods. The worse of the two counts.
    pub(crate) fn exposure_of_destination(&self, node: NodeId) -> Exposure {
        self.exposure(node, Usage::max)
    }

    fn exposure(&self, node: NodeId, choose: fn(Usage, Usage) -> Usage) -> Exposure {
        let &NodeLoadState { now, average, capacity, overload_lines: lines, .. } = self.states.get(node);
        let present = choose(now, average);
        let day = self.is_forecasting.then(|| {
            let mut day = self.forecasts.of_node(node).clone();
            day.observe(present, &self.forecasts.horizon);
            day
        });
        Exposure { present, capacity, lines, day }
    }

    /// `None` unless the node has live figures, and is in for more overload than a move costs.
    pub(crate) fn risk(&self, node: NodeId, name: &str, policy: &Policy, now: Time) -> Option<Risk> {
        let state = self.states.get(node);
        let (present, lines) = (state.now.min(state.average), state.overload_lines);
        let later = state.coming_day.map_or(0.0, |day| day.overload_hours);
        let is_over = present.above(lines) != Usage::default();
        let cost = policy.rebalancing.move_cost.div_duration_f64(Duration::from_hours(1));
        if !is_over && later <= cost {
            return None;
        }
        let (values, times) = match state.coming_day.filter(|_| !is_over) {
            Some(day) => (day.peaks.map(|peak| peak.value), day.peaks.map(|peak| Some(peak.at))),
            None => ([present.cpu, present.memory], [None; 2]),
        };
        let worst = usize::from(values[1] - lines.memory > values[0] - lines.cpu);
        let cause = Excess {
            signal: [Signal::Cpu, Signal::Memory][worst],
            window: if is_over { Window::Average } else { Window::Peak },
            value: values[worst],
            limit: [lines.cpu, lines.memory][worst],
        };
        let load = self.live(name, policy, now).filter(|load| load.signals[cause.signal].is_some())?;
        Some(Risk { cause, expected_at: times[worst], sampled_at: load.sampled_at })
    }
}
