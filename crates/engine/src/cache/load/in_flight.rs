//! What a node's windows do not show yet: the pods that are on their way, and those that have gone.

use std::time::Duration;

use plimsoll_load::estimate::{Usage, unabsorbed};
use plimsoll_load::outlook::Arriving;
use plimsoll_load::profile::UsageProfile;
use plimsoll_load::{NodeLoad, Policy, Signal, Time};

use super::profiles::{Measured, Profiles};
use crate::model::Pod;

/// How much of the way back to its typical use a pod is expected to go.
const REVERSION: f64 = 0.75;
/// How many departures a node remembers. Forgetting one errs on the side of caution.
const DEPARTURES: usize = 256;

#[derive(Clone, Copy, Debug)]
struct Departure {
    usage: Usage,
    is_measured: bool,
    started_at: Time,
    left_at: Time,
}

/// The pods that have left one node, and are still in its windows.
#[derive(Clone, Debug, Default)]
pub(super) struct Departures(Vec<Departure>);

impl Departures {
    pub(super) fn add(&mut self, pod: &Pod, profiles: &Profiles, now: Time) {
        let Some(started_at) = pod.life.started_at.filter(|_| self.0.len() < DEPARTURES) else { return };
        let measured = profiles.measured(pod, now).map(|reading| reading.latest);
        let usage = measured.unwrap_or_else(|| profiles.expect(pod).estimate.usage);
        self.0.push(Departure { usage, is_measured: measured.is_some(), started_at, left_at: now });
    }

    /// Forgets those that left before `time`.
    pub(super) fn forget(&mut self, time: Time) {
        self.0.retain(|departure| departure.left_at >= time);
    }

    /// What they have left in the mean over the `window` that ends at `sampled_at`.
    fn in_window(&self, is_measured: bool, sampled_at: Time, window: Duration) -> Usage {
        let mut left = Usage::default();
        for departure in self.0.iter().filter(|departure| departure.is_measured == is_measured) {
            let until_start = unabsorbed(departure.started_at, sampled_at, window);
            let until_end = unabsorbed(departure.left_at, sampled_at, window);
            left.add(departure.usage, (until_end - until_start).max(0.0));
        }
        left
    }
}

/// Corrections to one node's figures, in millicores and bytes.
#[derive(Default)]
pub(super) struct InFlightUsage {
    to_now: Usage,
    /// What the pods on their way will add to the average.
    pub(super) to_average: Usage,
    /// What the measured pods will add as they return to what is typical of them. It only scores.
    pub(super) lull: Usage,
    /// How many pods are on their way.
    pub(super) pods: u32,
}

impl InFlightUsage {
    /// Returns what the node's figures then count the pod with, unless it is neither measured nor on its way.
    pub(super) fn add(
        &mut self,
        pod: &Pod,
        measured: Option<&Measured>,
        profiles: &Profiles,
        policy: &Policy,
        sampled_at: Time,
    ) -> Option<Usage> {
        let started_at = started_at(policy, pod);
        // Older pods need no look at their profiles.
        if started_at + UsageProfile::LONGEST_WARM_UP + policy.windows.average > sampled_at {
            let expected = profiles.expect(pod);
            let warm_at = started_at + expected.warm_up;
            // Once it is warm, its own reading is better than any estimate.
            let latest = measured.map(|reading| reading.latest);
            let usage = match latest {
                Some(latest) if expected.warm_up.is_zero() => latest,
                _ => expected.estimate.usage.max(latest.unwrap_or_default()),
            };
            let early = latest.filter(|_| sampled_at < warm_at).unwrap_or_default();
            for (sum, window) in
                [(&mut self.to_now, policy.windows.now), (&mut self.to_average, policy.windows.average)]
            {
                sum.add(usage.above(early), unabsorbed(warm_at, sampled_at, window));
                sum.add(early, unabsorbed(started_at, sampled_at, window));
            }
            if sampled_at < warm_at + policy.windows.average {
                self.pods += 1;
                return Some(usage);
            }
        }
        let Measured { latest, typical, .. } = *measured?;
        self.lull.add(typical, REVERSION);
        self.lull.add(latest, -REVERSION);
        Some(latest)
    }

    /// As fractions of the node, less what its departed pods have left in its windows.
    pub(super) fn net(
        &self,
        departures: &Departures,
        load: Option<&NodeLoad>,
        policy: &Policy,
        capacity: Usage,
    ) -> Arriving {
        let mut net = Arriving { now: self.to_now.of(capacity), average: self.to_average.of(capacity) };
        let Some(load) = load.filter(|_| !departures.0.is_empty()) else { return net };
        let left =
            |is_measured, window| departures.in_window(is_measured, load.sampled_at, window).of(capacity);
        let (now, average) = (left(true, policy.windows.now), left(true, policy.windows.average));
        net.now.add(now, -1.0);
        net.average.add(average, -1.0);

        // A pod that was never measured may have used nothing, so it comes off only as far as `now` has fallen.
        let fall = |signal: Signal| {
            load.signals[signal]
                .and_then(|figures| Some(figures.average.get() - figures.now?.get()))
                .unwrap_or(0.0)
        };
        let fall = Usage { cpu: fall(Signal::Cpu), memory: fall(Signal::Memory) }.above(average);
        net.average.add(left(false, policy.windows.average).min(fall), -1.0);
        net
    }
}

/// A pod that is stuck before its start uses nothing, and must not count against its node for ever.
pub(super) fn started_at(policy: &Policy, pod: &Pod) -> Time {
    let presumed = || pod.life.bound_at.map_or(Time::MAX, |bound_at| bound_at + policy.windows.average);
    pod.life.started_at.unwrap_or_else(presumed)
}
