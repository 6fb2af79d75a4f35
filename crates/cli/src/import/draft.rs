//! The policy that is being written. It names every default limit, since a policy changes only what it names.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use plimsoll_load::Policy;
use plimsoll_load::policy::spell;
use serde::Serialize;

/// The longest window, or age, that a policy allows.
const LONGEST: Duration = Duration::from_hours(168);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Draft {
    api_version: &'static str,
    kind: &'static str,
    pub(super) preset: &'static str,
    pub(super) strategy: &'static str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) windows: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stale_after: Option<String>,
    pub(super) signals: Signals,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) scores: BTreeMap<&'static str, u8>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) rebalancing: Option<Rebalancing>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) pools: Vec<Pool>,
}

/// The signals that the peers know.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Resource {
    Cpu,
    Memory,
}

#[derive(Default, Serialize)]
pub(super) struct Signals {
    cpu: Signal,
    memory: Signal,
    disk: Signal,
}

#[derive(Default, Serialize)]
pub(super) struct Signal {
    pub(super) weight: f64,
    pub(super) limits: Limits,
}

#[derive(Default, Serialize)]
pub(super) struct Limits {
    now: Option<f64>,
    pub(super) average: Option<f64>,
    pub(super) peak: Option<f64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rebalancing {
    pub(super) enabled: bool,
    pub(super) dry_run: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) after: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) evict_above: BTreeMap<Resource, f64>,
    pub(super) max_moves: BTreeMap<&'static str, u16>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Pool {
    pub(super) name: String,
    pub(super) node_selector: BTreeMap<&'static str, String>,
    pub(super) signals: BTreeMap<Resource, PoolSignal>,
}

#[derive(Serialize)]
pub(super) struct PoolSignal {
    pub(super) limits: Limits,
}

impl Resource {
    pub(super) const ALL: [Self; 2] = [Self::Cpu, Self::Memory];

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|resource| resource.name() == name)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }
}

impl Limits {
    pub(super) fn of_average(average: Option<f64>) -> Self {
        Self { average, ..Self::default() }
    }
}

impl Draft {
    /// One with no limits, in which CPU and memory weigh the same.
    pub(super) fn new(preset: &'static str) -> Self {
        let even = || Signal { weight: 50.0, ..Signal::default() };
        Self {
            api_version: "plimsoll.dev/v1alpha1",
            kind: "Policy",
            preset,
            strategy: "balance",
            windows: BTreeMap::new(),
            stale_after: None,
            signals: Signals { cpu: even(), memory: even(), ..Signals::default() },
            scores: BTreeMap::new(),
            annotations: BTreeMap::new(),
            rebalancing: None,
            pools: Vec::new(),
        }
    }

    /// Sets the nearest age that is allowed, and has annotations written in time. Returns that age.
    pub(super) fn set_stale_after(&mut self, age: Duration) -> Duration {
        let (age, usual) = (age.clamp(Duration::from_secs(2), LONGEST), Policy::default().annotations);
        self.stale_after = Some(spell(age));
        for (key, usual) in [("heartbeat", usual.heartbeat), ("minInterval", usual.min_interval)] {
            if age / 2 < usual {
                self.annotations.insert(key, spell(age / 2));
            }
        }
        age
    }

    /// Sets the nearest length that is allowed, and keeps the other windows in order. Returns that length.
    pub(super) fn set_average_window(&mut self, length: Duration) -> Duration {
        let usual = Policy::default().windows;
        let length = length.clamp(usual.now, LONGEST);
        self.windows.insert("average", spell(length));
        if length > usual.peak {
            self.windows.insert("peak", spell(length));
        }
        length
    }

    /// The highest limit of the average that any node has, unless some node has none.
    pub(super) fn highest_average(&self, resource: Resource) -> Option<f64> {
        let mut pools = self.pools.iter().filter_map(|pool| pool.signals.get(&resource));
        let rest = self.signals[resource].limits.average?;
        pools.try_fold(rest, |highest, signal| Some(highest.max(signal.limits.average?)))
    }
}

impl Index<Resource> for Signals {
    type Output = Signal;

    fn index(&self, resource: Resource) -> &Signal {
        [&self.cpu, &self.memory][resource as usize]
    }
}

impl IndexMut<Resource> for Signals {
    fn index_mut(&mut self, resource: Resource) -> &mut Signal {
        match resource {
            Resource::Cpu => &mut self.cpu,
            Resource::Memory => &mut self.memory,
        }
    }
}

/// Without the stray digits that a division leaves.
pub(super) fn ratio(part: f64, whole: f64) -> f64 {
    (1e6 * part / whole).round() / 1e6
}
