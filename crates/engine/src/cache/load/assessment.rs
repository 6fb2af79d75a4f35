//! Works out one node's state from its figures, its pods and their forecasts.

use plimsoll_load::estimate::Usage;
use plimsoll_load::outlook::{LoadAssessment, worse};
use plimsoll_load::{PerSignal, Policy, Signal, Time, Window};

use super::columns::Row;
use super::in_flight::InFlightUsage;
use super::node_state::{ComingDay, Levels, Used};
use super::state::FEW;
use super::{ClusterView, LoadCache, LoadData, NodeLoadState};
use crate::cache::NodeId;

impl LoadCache {
    pub(super) fn assess(&mut self, cluster: ClusterView, policy: &Policy, node: NodeId, now: Time) {
        let reports = self.reports.get(cluster.nodes.name(node));
        let grade = reports.map_or(LoadData::None, |reports| reports.grade(policy, now));
        let load = reports.and_then(|reports| reports.latest(policy, now));
        let (own, sampled_at) =
            load.as_ref().map_or((PerSignal::default(), now), |load| (load.signals, load.sampled_at));
        let (capacity, policy) = (cluster.capacity(node), cluster.policy_of(policy, node));

        if self.is_forecasting && self.states.get(node).grade != grade {
            self.forecasts.forget(node);
            self.settled.remove(node);
        }
        let mut in_flight = InFlightUsage::default();
        // Looking up every pod for every sample would take a whole core at a million pods.
        if self.settled.contains(node) {
            in_flight.lull = self.states.get(node).lull;
        } else {
            let pods = if self.is_estimating { cluster.pods.on(node) } else { &[] };
            let mut sum = self.is_forecasting.then(|| self.forecasts.sum(pods, node, now));
            let readings = self.profiles.all_measured(pods, sampled_at);
            for (index, (pod, measured)) in pods.iter().zip(readings).enumerate() {
                let counted = in_flight.add(pod, measured, &self.profiles, policy, sampled_at);
                if let Some(sum) = &mut sum {
                    let counted = counted.unwrap_or_else(|| self.profiles.expect(pod).estimate.usage);
                    sum.take_reading(index, counted, measured.map_or(counted, |measured| measured.typical));
                }
            }
            self.settled.set(node, in_flight.pods == 0 && cluster.nodes.all.slots() > FEW);
        }
        let departures = self.departures.get_mut(node);
        departures.forget(if self.is_estimating { sampled_at - policy.windows.average } else { Time::MAX });
        let arriving = in_flight.net(departures, load.as_deref(), policy, capacity);

        // A node that has fallen behind the others is not taken for idle.
        let assumed = PerSignal::from_fn(|signal| match own[signal] {
            Some(figures) if grade >= self.data => Some(figures),
            last => worse(last, self.median[signal]),
        });
        let assessment = LoadAssessment { policy, signals: &assumed, arriving };
        // Only the score rests on other nodes' figures: what is not known is never over a limit.
        let measured = LoadAssessment { signals: &own, ..assessment };
        let excess = measured.excess().filter(|_| grade != LoadData::None);
        let (headroom, points, lull) = (measured.headroom(), assessment.cost(), in_flight.lull.of(capacity));
        let levels = Levels::of(&assessment);
        let requested = cluster.pods.requested.usage(node);
        let slack = self.profiles.promised_by(requested).map_or_else(Usage::default, |promised| {
            let promised = promised.of(capacity);
            Usage {
                cpu: levels.cpu.map_or(0.0, |level| points.cpu * (promised.cpu - level - lull.cpu)),
                memory: levels
                    .memory
                    .map_or(0.0, |level| points.memory * (promised.memory - level - lull.memory)),
            }
        });
        let used = |signal| measured.figure(signal, Window::Average).filter(|_| grade != LoadData::None);
        let mut state = NodeLoadState {
            used: Used { cpu: used(Signal::Cpu), memory: used(Signal::Memory) },
            grade,
            seems_over: measured.excess().is_some(),
            is_in_danger: measured.is_in_danger_with(cluster.allocatable_memory(node, capacity)),
            excess: excess.map(|excess| (excess, sampled_at)),
            strategy: policy.stated_strategy(),
            levels,
            watts: reports.and_then(|reports| reports.watts).filter(|_| grade == LoadData::Live),
            capacity,
            arriving: in_flight.to_average,
            arriving_pods: in_flight.pods,
            lull: in_flight.lull,
            now: in_use(&assessment, Window::Now),
            average: in_use(&assessment, Window::Average),
            overload_lines: policy.overload_lines(),
            load_line: policy.load_line(),
            weights: points,
            coming_day: None,
        };
        let row = Row {
            score: assessment.score() - lull.cpu * points.cpu - lull.memory * points.memory,
            cost: points.of(capacity),
            headroom: Usage {
                cpu: headroom.cpu * capacity.cpu.max(1.0),
                memory: headroom.memory * capacity.memory.max(1.0),
            },
            slack,
            contention: assessment.contention(),
        };
        state.coming_day = self.is_forecasting.then(|| self.coming_day(node, &state, policy, now));
        self.columns.set(node, &state, &row);
        *self.states.get_mut(node) = state;
        if excess.is_some() {
            self.over.insert(node);
            self.was_over.insert(node);
        } else {
            self.over.remove(node);
        }
    }

    fn coming_day(&mut self, node: NodeId, state: &NodeLoadState, policy: &Policy, now: Time) -> ComingDay {
        self.forecasts.anchor(node, state.capacity, state.average, now);
        let (forecast, horizon) = (self.forecasts.of_node(node), &self.forecasts.horizon);
        let peaks = forecast.peaks(horizon);
        let room = |signal: Signal, peak: f64, capacity: f64| {
            let limit = policy.signals[signal].limits.get(Window::Average);
            limit.map_or(f64::INFINITY, |limit| (limit.get() - peak) * capacity)
        };
        ComingDay {
            level: forecast.level(state.weights, horizon),
            peaks,
            headroom: Usage {
                cpu: room(Signal::Cpu, peaks[0].value, state.capacity.cpu),
                memory: room(Signal::Memory, peaks[1].value, state.capacity.memory),
            },
            overload_hours: if policy.rebalancing.enabled {
                forecast.overload(state.overload_lines, horizon)
            } else {
                0.0
            },
        }
    }
}

/// The fractions of the CPU and of memory in one window, or else in the average.
fn in_use(assessment: &LoadAssessment, window: Window) -> Usage {
    let figure = |signal| {
        assessment
            .figure(signal, window)
            .or_else(|| assessment.figure(signal, Window::Average))
            .unwrap_or(0.0)
    };
    Usage { cpu: figure(Signal::Cpu), memory: figure(Signal::Memory) }
}
