//! What one container requests of one resource.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Exemption;
use crate::estimate::Usage;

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
