//! The figures above which rebalancing moves pods.

use super::Policy;
use crate::{Fraction, Signal, Window};

/// The share of time that tasks may wait for memory, where the policy names neither a threshold nor a limit.
const MEMORY_PRESSURE: f64 = 0.2;

impl Policy {
    /// Each signal for which pods are moved, and the figure above which they are.
    pub fn eviction_thresholds(&self) -> impl Iterator<Item = (Signal, f64)> {
        self.rebalancing.evict_above.all().into_iter().filter_map(|(signal, stated)| {
            let threshold = stated.or(self.signals[signal].limits.get(Window::Average)).map(Fraction::get);
            Some((signal, threshold.or((signal == Signal::MemoryPressure).then_some(MEMORY_PRESSURE))?))
        })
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
