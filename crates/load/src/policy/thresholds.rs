//! The figures above which rebalancing moves pods.

use super::Policy;
use crate::estimate::Usage;
use crate::{Fraction, Signal, Window};

/// The share of time that tasks may wait for memory, where the policy names neither a threshold nor a limit.
const MEMORY_PRESSURE: f64 = 0.2;
/// The fraction of its CPU or memory above which a node is overloaded.
const OVERLOAD: f64 = 0.9;

impl Policy {
    /// Each signal for which pods are moved whatever that gains, and the figure above which they are.
    pub fn eviction_thresholds(&self) -> impl Iterator<Item = (Signal, f64)> {
        self.rebalancing.evict_above.all().into_iter().filter_map(|(signal, stated)| {
            let is_pressure = matches!(signal, Signal::CpuPressure | Signal::MemoryPressure);
            let limit = self.signals[signal].limits.get(Window::Average).filter(|_| is_pressure);
            let threshold = stated.or(limit).map(Fraction::get);
            Some((signal, threshold.or((signal == Signal::MemoryPressure).then_some(MEMORY_PRESSURE))?))
        })
    }

    /// The fractions above which a node is overloaded, so that a move may be worth its cost. That is never below
    /// what the node admits. It is infinite for a resource that has no limit, or that has a threshold instead.
    pub fn overload_lines(&self) -> Usage {
        let line = |signal: Signal| {
            let has_threshold = self.eviction_thresholds().any(|(other, _)| other == signal);
            let limit = self.signals[signal].limits.get(Window::Average).filter(|_| !has_threshold);
            limit.map_or(f64::INFINITY, |limit| limit.get().max(OVERLOAD))
        };
        Usage { cpu: line(Signal::Cpu), memory: line(Signal::Memory) }
    }

    /// The fractions up to which `pack` lets a node's forecast rise: the limits of the peak.
    pub fn load_line(&self) -> Usage {
        let line = |signal: Signal| {
            self.signals[signal].limits.get(Window::Peak).map_or(f64::INFINITY, Fraction::get)
        };
        Usage { cpu: line(Signal::Cpu), memory: line(Signal::Memory) }
    }

    /// A signal for which pods would be evicted from a node that still admits them, and the problem in words.
    pub(super) fn evicts_what_it_admits(&self) -> Option<(Signal, String)> {
        self.rebalancing.evict_above.all().into_iter().find_map(|(signal, stated)| {
            let (stated, limit) = (stated?, format!("signals.{signal}.limits.average"));
            let expected = match self.signals[signal].limits.get(Window::Average) {
                Some(admitted) if stated < admitted => format!("at least {limit}, {admitted}"),
                None if matches!(signal, Signal::Cpu | Signal::Memory) => format!("{limit} to be set"),
                _ => return None,
            };
            Some((
                signal,
                format!("{stated} would evict from nodes that still admit pods: expected {expected}"),
            ))
        })
    }
}
