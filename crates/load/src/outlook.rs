//! Judges one node's load: whether it is over a limit, and how good a place it is.

use crate::estimate::Usage;
use crate::policy::Preset;
use crate::{Figures, Fraction, PerSignal, Policy, Signal, Window};

pub use self::LoadAssessment as Outlook;

/// The kubelet evicts at 100 MiB of free memory, which is sudden.
const MEMORY_DANGER: f64 = 0.95;
/// It acts at 85% of the disk that holds the images, and on most nodes that is the only one.
const DISK_DANGER: f64 = 0.84;
/// How much of the memory that pods cannot have is taken to be in use. The rest is the system's margin.
const RESERVED_IN_USE: f64 = 1.0 / 3.0;
const CONTENDED: [Signal; 5] =
    [Signal::DiskIo, Signal::Network, Signal::CpuPressure, Signal::MemoryPressure, Signal::IoPressure];
/// The part of a node's level that is its peak, under the adaptive preset.
const PEAK_SHARE: f64 = 0.2;

/// What pods that are on their way will add to each window, less what departed ones have left in it, as
/// fractions of the node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arriving {
    /// To `now`.
    pub now: Usage,
    /// To `average` and `peak`.
    pub average: Usage,
}

/// A figure that is over its limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Excess {
    /// What is measured.
    pub signal: Signal,
    /// Over what time.
    pub window: Window,
    /// The figure, with the pods that are on their way.
    pub value: f64,
    /// The highest value that the policy allows there.
    pub limit: f64,
}

/// A node's figures, with the pods that are on their way, as one policy sees them.
#[derive(Clone, Copy, Debug)]
pub struct LoadAssessment<'a> {
    /// The one for the node's pool.
    pub policy: &'a Policy,
    /// `None` for a signal that is not known.
    pub signals: &'a PerSignal<Option<Figures>>,
    /// What is to be added to them.
    pub arriving: Arriving,
}

impl LoadAssessment<'_> {
    /// One figure, with the pods that are on their way.
    pub fn figure(&self, signal: Signal, window: Window) -> Option<f64> {
        let arriving = if window == Window::Now { self.arriving.now } else { self.arriving.average };
        let added = match signal {
            Signal::Cpu => arriving.cpu,
            Signal::Memory => arriving.memory,
            _ => 0.0,
        };
        Some((self.signals[signal]?.get(window)?.get() + added).max(0.0))
    }

    /// Each of a signal's figures that has a limit which filters.
    fn limited(&self, signal: Signal) -> impl Iterator<Item = Excess> {
        let windows = match self.policy.preset {
            Preset::Adaptive => [Window::Now, Window::Average],
            Preset::Classic => [Window::Average, Window::Peak],
        };
        windows.into_iter().filter_map(move |window| {
            let limit = self.policy.signals[signal].limits.get(window)?.get();
            Some(Excess { signal, window, value: self.figure(signal, window)?, limit })
        })
    }

    /// The first figure that is strictly above its limit.
    pub fn excess(&self) -> Option<Excess> {
        Signal::ALL
            .into_iter()
            .flat_map(|signal| self.limited(signal))
            .find(|figure| figure.value > figure.limit)
    }

    /// The fraction of the node that can be added before a limit is passed.
    pub fn headroom(&self) -> Usage {
        let room = |signal| {
            self.limited(signal).map(|figure| figure.limit - figure.value).fold(f64::INFINITY, f64::min)
        };
        Usage { cpu: room(Signal::Cpu), memory: room(Signal::Memory) }
    }

    /// Whether the kubelet is close to evicting pods, on a node that lets them have all of its memory.
    pub fn is_in_danger(&self) -> bool {
        self.is_in_danger_with(1.0)
    }

    /// The same, if they may have only the `allocatable` fraction of it. The kubelet holds them to that too.
    pub fn is_in_danger_with(&self, allocatable: f64) -> bool {
        let memory = MEMORY_DANGER.min(allocatable + RESERVED_IN_USE * (1.0 - allocatable));
        [(Signal::Memory, memory), (Signal::Disk, DISK_DANGER)].into_iter().any(|(signal, threshold)| {
            self.figure(signal, Window::Now).or_else(|| self.figure(signal, Window::Average))
                >= Some(threshold)
        })
    }

    /// One figure for how much of a signal is in use, over all of its windows.
    pub fn level(&self, signal: Signal) -> Option<f64> {
        let (average, peak) = (self.figure(signal, Window::Average)?, self.figure(signal, Window::Peak)?);
        Some(match self.policy.preset {
            Preset::Classic => average.midpoint(peak),
            Preset::Adaptive => {
                let recent = self.figure(signal, Window::Now).map_or(average, |now| now.max(average));
                (1.0 - PEAK_SHARE) * recent + PEAK_SHARE * peak
            }
        })
    }

    /// The points of the score that a signal is worth. One that is not known is worth none.
    fn points(&self, signal: Signal) -> f64 {
        let all: f64 = self.signals.known().map(|(signal, _)| self.policy.signals[signal].weight).sum();
        if all > 0.0 && self.signals[signal].is_some() {
            100.0 * self.policy.signals[signal].weight / all
        } else {
            0.0
        }
    }

    /// 100 for an idle node, and 0 for a full one. Pods on their way can take it below that.
    pub fn score(&self) -> f64 {
        Signal::ALL
            .into_iter()
            .filter(|signal| self.policy.signals[*signal].weight > 0.0)
            .filter_map(|signal| Some(self.points(signal) * (1.0 - self.level(signal)?)))
            .sum()
    }

    /// The square of the highest level of disk I/O, network and pressure, so that only a device that is near
    /// saturation counts for much. A signal that has a weight is in the score already, and is left out.
    pub fn contention(&self) -> Option<f64> {
        let unweighted = CONTENDED.into_iter().filter(|signal| self.policy.signals[*signal].weight == 0.0);
        unweighted.filter_map(|signal| self.level(signal)).reduce(f64::max).map(|level| level * level)
    }

    /// The points that the score loses when the whole of the node's CPU, or of its memory, is added.
    pub fn cost(&self) -> Usage {
        Usage { cpu: self.points(Signal::Cpu), memory: self.points(Signal::Memory) }
    }
}

/// The median of each figure over the nodes that have it.
pub fn median(nodes: &[&PerSignal<Option<Figures>>]) -> PerSignal<Option<Figures>> {
    PerSignal::from_fn(|signal| {
        let median = |window| {
            let mut values: Vec<_> =
                nodes.iter().filter_map(|node| Some(node[signal]?.get(window)?.get())).collect();
            let middles = [values.len() / 2, values.len().checked_sub(1)? / 2];
            let [upper, lower] = middles.map(|index| *values.select_nth_unstable_by(index, f64::total_cmp).1);
            Some(Fraction::clamped(upper.midpoint(lower)))
        };
        Some(Figures {
            average: median(Window::Average)?,
            peak: median(Window::Peak)?,
            now: median(Window::Now),
        })
    })
}

/// The worse of two sets of figures, each figure apart.
pub fn worse(a: Option<Figures>, b: Option<Figures>) -> Option<Figures> {
    let both = |(a, b): (Figures, Figures)| Figures {
        now: a.now.into_iter().chain(b.now).reduce(Fraction::max),
        average: a.average.max(b.average),
        peak: a.peak.max(b.peak),
    };
    a.zip(b).map(both).or(a).or(b)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signals(figures: &[(Signal, f64, f64)]) -> PerSignal<Option<Figures>> {
        let figures = figures.iter().map(|&(signal, average, peak)| {
            (
                signal,
                Figures { now: None, average: Fraction::clamped(average), peak: Fraction::clamped(peak) },
            )
        });
        figures.collect()
    }

    #[test]
    fn the_classic_score_is_the_plain_formula() {
        let policy = Policy::parse(b"preset: classic").unwrap();
        let signals =
            signals(&[(Signal::Cpu, 0.2, 0.6), (Signal::Memory, 0.5, 0.7), (Signal::Disk, 0.1, 0.3)]);
        let expected = 25.0 * 0.8 + 25.0 * 0.4 + 20.0 * 0.5 + 20.0 * 0.3 + 5.0 * 0.9 + 5.0 * 0.7;
        assert!(
            (LoadAssessment { policy: &policy, signals: &signals, arriving: Arriving::default() }.score()
                - expected)
                .abs()
                < 1e-9
        );
    }

    #[test]
    fn a_limit_is_strict_and_the_peak_filters_only_under_classic() {
        let window = |preset: &str, average, peak| {
            let policy = Policy::parse(format!("preset: {preset}").as_bytes()).unwrap();
            let signals = signals(&[(Signal::Cpu, average, peak)]);
            LoadAssessment { policy: &policy, signals: &signals, arriving: Arriving::default() }
                .excess()
                .map(|figure| figure.window)
        };
        assert_eq!([window("classic", 0.65, 0.85), window("adaptive", 0.65, 0.99)], [None, None]);
        assert_eq!(
            [window("classic", 0.65, 0.851), window("adaptive", 0.651, 0.7)],
            [Some(Window::Peak), Some(Window::Average)]
        );
    }

    #[test]
    fn the_median_is_of_the_nodes_that_know_the_signal() {
        let nodes =
            [signals(&[(Signal::Cpu, 0.25, 0.5)]), signals(&[]), signals(&[(Signal::Cpu, 0.75, 1.0)])];
        assert_eq!(median(&nodes.each_ref()), signals(&[(Signal::Cpu, 0.5, 0.75)]));
    }
}
