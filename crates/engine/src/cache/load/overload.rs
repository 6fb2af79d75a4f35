//! What a node would have to shed to be within the thresholds for eviction.

use std::borrow::Cow;

use plimsoll_load::estimate::Usage;
use plimsoll_load::outlook::Excess;
use plimsoll_load::{NodeLoad, Policy, Signal, Time, Window};

use super::in_flight::InFlightUsage;
use super::{ClusterView, LoadCache, LoadData};
use crate::cache::NodeId;
use crate::model::Pod;

/// Pressure cannot be traced to pods. Freeing this share of the node is tried, and tried again if it lasts.
const RELIEF: f64 = 0.05;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Overload {
    /// The first signal that is over its threshold.
    pub(crate) cause: Excess,
    /// Millicores and bytes.
    pub(crate) to_shed: Usage,
    pub(crate) sampled_at: Time,
}

impl LoadCache {
    /// Only live figures count, and only what `now` and `average` agree on. No estimate adds to them.
    pub(crate) fn overload(
        &self,
        cluster: ClusterView,
        policy: &Policy,
        node: NodeId,
        now: Time,
    ) -> Option<Overload> {
        let load = self.live(cluster.nodes.name(node), policy, now)?;
        let capacity = cluster.capacity(node);
        let gone = InFlightUsage::default().net(self.departures.get(node), Some(&load), policy, capacity);
        let (mut cause, mut excess) = (None, Usage::default());
        for (signal, limit) in cluster.policy_of(policy, node).eviction_thresholds() {
            let Some((figures, recent)) =
                load.signals[signal].and_then(|figures| Some((figures, figures.now?)))
            else {
                continue;
            };
            let (sum, gone, relief) = match signal {
                Signal::Cpu => (&mut excess.cpu, [gone.now.cpu, gone.average.cpu], None),
                Signal::Memory => (&mut excess.memory, [gone.now.memory, gone.average.memory], None),
                Signal::CpuPressure => (&mut excess.cpu, [0.0; 2], Some(RELIEF)),
                _ => (&mut excess.memory, [0.0; 2], Some(RELIEF)),
            };
            let value = f64::min(recent.get() + gone[0], figures.average.get() + gone[1]);
            if value > limit {
                *sum = sum.max(relief.unwrap_or(value - limit));
                cause.get_or_insert(Excess { signal, window: Window::Average, value, limit });
            }
        }
        let to_shed = Usage { cpu: excess.cpu * capacity.cpu, memory: excess.memory * capacity.memory };
        Some(Overload { cause: cause?, to_shed, sampled_at: load.sampled_at })
    }

    /// Whether the node has a live figure of this signal.
    pub(crate) fn measures(&self, node: &str, signal: Signal, policy: &Policy, now: Time) -> bool {
        self.live(node, policy, now).is_some_and(|load| load.signals[signal].is_some())
    }

    pub(super) fn live(&self, node: &str, policy: &Policy, now: Time) -> Option<Cow<'_, NodeLoad>> {
        self.reports
            .get(node)
            .filter(|reports| reports.grade(policy, now) == LoadData::Live)?
            .latest(policy, now)
    }

    /// What a pod was last measured to use.
    pub(crate) fn measured(&self, pod: &Pod, now: Time) -> Option<Usage> {
        self.profiles.measured(pod, now).map(|reading| reading.latest)
    }
}
