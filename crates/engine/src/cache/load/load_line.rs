//! Whether a node's coming day stays under its load line with one more pod.

use std::time::Duration;

use plimsoll_load::estimate::Usage;
use plimsoll_load::forecast::Forecast;

use super::LoadCache;
use crate::cache::NodeId;

impl LoadCache {
    /// A first test that costs little: whether it would if the pod were at its mean when the node peaks.
    pub(crate) fn may_stay_under_line(&self, node: NodeId, pod: &Forecast) -> bool {
        let state = self.states.get(node);
        state.coming_day.is_none_or(|day| {
            let [cpu, memory] = day.peaks.map(|peak| peak.value);
            let peaks: Usage = [Usage { cpu, memory }, pod.mean().of(state.capacity)].into_iter().sum();
            peaks.above(state.load_line) == Usage::default()
        })
    }

    pub(crate) fn stays_under_line(&self, node: NodeId, pod: &Forecast) -> bool {
        let (mut with_pod, horizon) = (self.forecasts.of_node(node).clone(), &self.forecasts.horizon);
        with_pod.add(pod, pod.remaining(Duration::ZERO), horizon);
        with_pod.ceiling(horizon).above(self.states.get(node).load_line) == Usage::default()
    }
}
