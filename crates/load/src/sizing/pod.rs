//! What sizing reads of a pod.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Exemption, Record};
use crate::Time;
use crate::estimate::Usage;
use crate::profile::Workload;

const MEBIBYTE: i64 = 1 << 20;

/// What can be sized. Amounts are millicores and bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is named for its resource")]
pub enum Resource {
    Cpu,
    Memory,
}

impl Resource {
    /// In the order of the arrays that hold something of each.
    pub const ALL: [Self; 2] = [Self::Cpu, Self::Memory];

    /// Its key in a container's requests.
    pub fn name(self) -> &'static str {
        ["cpu", "memory"][self as usize]
    }

    /// Its part of `usage`.
    pub fn of(self, usage: Usage) -> f64 {
        [usage.cpu, usage.memory][self as usize]
    }

    /// So much of it, and nothing of the other.
    pub fn amount(self, amount: f64) -> Usage {
        match self {
            Self::Cpu => Usage { cpu: amount, memory: 0.0 },
            Self::Memory => Usage { cpu: 0.0, memory: amount },
        }
    }

    /// An amount as a quantity, exactly.
    pub fn quantity(self, amount: i64) -> String {
        match self {
            Self::Cpu => format!("{amount}m"),
            Self::Memory if amount % MEBIBYTE == 0 => format!("{}Mi", amount / MEBIBYTE),
            Self::Memory => amount.to_string(),
        }
    }

    /// The next size that a person would write.
    pub(super) fn round_up(self, amount: f64) -> i64 {
        // A figure that is a hair over a step is so only by rounding.
        ((amount / self.step() - 1e-4).ceil() * self.step()) as i64
    }

    /// The last such size that is no more than `amount`.
    pub(super) fn round_down(self, amount: f64) -> i64 {
        ((amount / self.step()).floor() * self.step()) as i64
    }

    fn step(self) -> f64 {
        [5.0, 16.0 * MEBIBYTE as f64][self as usize]
    }

    /// No request is lowered further.
    pub(super) fn least(self) -> i64 {
        [25, 64 * MEBIBYTE][self as usize]
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One container's request for one resource.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// The container's name.
    pub container: String,
    /// Whether that is among the pod's init containers.
    pub is_sidecar: bool,
    /// What is requested.
    pub resource: Resource,
    /// What the pod's spec says. It is 0 if that says nothing.
    pub current: i64,
    /// What the kubelet has put in force, which differs during a resize.
    pub in_force: i64,
    /// The container's limit for the same resource.
    pub limit: Option<i64>,
    /// What in the container's spec forbids a change.
    pub exemption: Option<Exemption>,
}

impl Request {
    /// One without a limit.
    pub fn new(container: &str, resource: Resource, current: i64) -> Self {
        Self {
            container: container.into(),
            is_sidecar: false,
            resource,
            current,
            in_force: current,
            limit: None,
            exemption: None,
        }
    }
}

/// How far along a pod is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It is being admitted, or does not run yet.
    #[default]
    New,
    /// It runs with what its spec requests.
    Running,
    /// It runs, but is terminating, or its kubelet cannot resize it.
    Fixed,
    /// Its kubelet has yet to act on a resize.
    Resizing,
    /// Its kubelet has had no room for a resize since this time.
    Deferred(Time),
    /// Its kubelet will never make a resize.
    Infeasible,
    /// It has ended, and holds no room.
    Ended,
}

/// A pod, with a request for each resource of each container that runs for as long as it does.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Pod {
    /// Empty while it is being admitted, if its name is generated.
    pub name: String,
    /// As in its [readings](crate::profile::Reading).
    pub uid: String,
    /// It has the pod's namespace.
    pub workload: Workload,
    /// Its [revision](crate::profile::revision).
    pub revision: String,
    /// The name of its node.
    pub node: Option<String>,
    /// In the order of its spec.
    pub requests: Vec<Request>,
    /// What it takes of its node, as a scheduler counts it.
    pub total: Usage,
    /// The part of that which is its runtime's.
    pub overhead: Usage,
    /// The most that one of its other init containers requests, which cannot be resized.
    pub init: Usage,
    /// What in its spec forbids any change.
    pub exemption: Option<Exemption>,
    /// What sizing has noted on it.
    pub record: Option<Record>,
    /// How far along it is.
    pub state: State,
    /// When a container of it was last killed for want of memory, or it was evicted for that.
    pub out_of_memory_at: Option<Time>,
}

impl Pod {
    /// What its owner wrote.
    pub fn declared(&self, request: &Request) -> i64 {
        self.record.as_ref().and_then(|record| record.of(request)).map_or(request.current, |it| it.declared)
    }

    /// Each request that is not what its owner wrote, with that.
    pub fn sized(&self) -> impl Iterator<Item = (&Request, i64)> {
        let all = self.requests.iter().map(|request| (request, self.declared(request)));
        all.filter(|(request, declared)| request.current != *declared)
    }

    /// What it would take of its node with these amounts in place of its requests.
    pub fn total_with(&self, amount: impl Fn(&Request) -> i64) -> Usage {
        let sum: Usage =
            self.requests.iter().map(|request| request.resource.amount(amount(request) as f64)).sum();
        [sum.max(self.init), self.overhead].into_iter().sum()
    }

    pub(super) fn requests_for(&self, resource: Resource) -> impl Iterator<Item = &Request> {
        self.requests.iter().filter(move |request| request.resource == resource)
    }
}
