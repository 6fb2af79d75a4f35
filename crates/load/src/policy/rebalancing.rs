use std::time::Duration;

use serde::Deserialize;

use super::{Policy, values};
use crate::{Fraction, Signal, Window};

/// The share of time that tasks may wait for memory, where the policy names neither a threshold nor a limit.
const MEMORY_PRESSURE: f64 = 0.2;

/// When pods are moved off a node. By default none is.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Rebalancing {
    /// Whether moves are planned at all.
    #[serde(deserialize_with = "values::switch")]
    pub enabled: bool,
    /// Whether they are only reported.
    #[serde(deserialize_with = "values::switch")]
    pub dry_run: bool,
    /// How long a node must stay over a threshold.
    #[serde(deserialize_with = "values::duration")]
    pub after: Duration,
    pub(super) evict_above: Thresholds,
    /// The time over which moves are counted.
    #[serde(deserialize_with = "values::period")]
    pub period: Duration,
    /// The most moves in that time.
    pub max_moves: MaxMoves,
}

/// Only signals that can be traced to pods have one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Thresholds {
    cpu: Option<Fraction>,
    memory: Option<Fraction>,
    cpu_pressure: Option<Fraction>,
    memory_pressure: Option<Fraction>,
}

/// The most moves in one period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct MaxMoves {
    /// Off one node.
    #[serde(deserialize_with = "values::count")]
    pub per_node: usize,
    /// Of one workload's pods.
    #[serde(deserialize_with = "values::count")]
    pub per_workload: usize,
    /// In all.
    #[serde(deserialize_with = "values::count")]
    pub per_cluster: usize,
}

impl Default for Rebalancing {
    fn default() -> Self {
        Self {
            enabled: false,
            dry_run: false,
            after: Duration::from_mins(5),
            evict_above: Thresholds::default(),
            period: Duration::from_mins(10),
            max_moves: MaxMoves::default(),
        }
    }
}

impl Default for MaxMoves {
    fn default() -> Self {
        Self { per_node: 3, per_workload: 1, per_cluster: 10 }
    }
}

impl Thresholds {
    fn all(self) -> [(Signal, Option<Fraction>); 4] {
        [
            (Signal::Cpu, self.cpu),
            (Signal::Memory, self.memory),
            (Signal::CpuPressure, self.cpu_pressure),
            (Signal::MemoryPressure, self.memory_pressure),
        ]
    }
}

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
