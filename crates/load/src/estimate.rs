//! What a pod will use, and how much of that a node's windows do not show yet.

use std::time::Duration;

use crate::Time;

/// The millicores that a pod without a request is taken to use, as in kube-scheduler's scoring.
pub const DEFAULT_CPU: i64 = 100;
/// The bytes, likewise.
pub const DEFAULT_MEMORY: i64 = 200 << 20;

/// A figure for each of the two resources that pods request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// Millicores, or a fraction of a node's.
    pub cpu: f64,
    /// Bytes, or a fraction of a node's.
    pub memory: f64,
}

impl Usage {
    /// Adds `share` of `other`.
    pub fn add(&mut self, other: Self, share: f64) {
        self.cpu += other.cpu * share;
        self.memory += other.memory * share;
    }

    /// The greater of each resource.
    pub fn max(self, other: Self) -> Self {
        Self { cpu: self.cpu.max(other.cpu), memory: self.memory.max(other.memory) }
    }

    /// The lesser of each resource.
    pub fn min(self, other: Self) -> Self {
        Self { cpu: self.cpu.min(other.cpu), memory: self.memory.min(other.memory) }
    }

    /// By how much each resource is above `other`, if it is.
    pub fn above(mut self, other: Self) -> Self {
        self.add(other, -1.0);
        self.max(Self::default())
    }

    /// As fractions of `capacity`. Of a resource that a node does not state, nothing is taken.
    pub fn of(self, capacity: Self) -> Self {
        let share = |part: f64, all: f64| if all > 0.0 { part / all } else { 0.0 };
        Self { cpu: share(self.cpu, capacity.cpu), memory: share(self.memory, capacity.memory) }
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, usage| Self {
            cpu: sum.cpu + usage.cpu,
            memory: sum.memory + usage.memory,
        })
    }
}

/// What an estimate was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The pod's requests, and how the cluster's use compares with its requests.
    Requests,
    /// Nothing: the pod requests neither CPU nor memory.
    Default,
    /// What other pods of its workload and revision have used.
    Siblings,
    /// What pods of another revision of its workload have used.
    PreviousRevision,
}

impl Origin {
    /// The name in decisions.
    pub fn name(self) -> &'static str {
        match self {
            Self::Requests => "requests",
            Self::Default => "default",
            Self::Siblings => "siblings",
            Self::PreviousRevision => "previous revision",
        }
    }
}

/// What a pod is expected to use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// Millicores and bytes. Neither is ever zero.
    pub usage: Usage,
    /// What they were made from.
    pub origin: Origin,
}

/// One resource, summed over the nodes on which its use is known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Observed {
    /// What is in use.
    pub used: f64,
    /// What the pods behind that use request.
    pub requested: f64,
    /// What there is.
    pub capacity: f64,
}

impl Observed {
    /// Use for each unit requested. Where little is requested, use is mostly the system's and says nothing of pods.
    pub fn rate(self) -> Option<f64> {
        (self.requested > 0.1 * self.capacity).then(|| self.used / self.requested)
    }

    /// One workload may be far from the mean, so the mean is trusted only so far.
    fn ratio(self) -> f64 {
        self.rate().map_or(1.0, |rate| rate.clamp(0.5, 1.5))
    }
}

/// Makes estimates from requests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimator {
    /// The cluster's CPU.
    pub cpu: Observed,
    /// The cluster's memory.
    pub memory: Observed,
}

impl Estimator {
    /// The estimate for a pod that requests these millicores and bytes.
    pub fn estimate(&self, cpu: i64, memory: i64) -> Estimate {
        let scale = |request: i64, observed: Observed, default: i64| {
            if request > 0 { request as f64 * observed.ratio() } else { default as f64 }
        };
        Estimate {
            usage: Usage {
                cpu: scale(cpu, self.cpu, DEFAULT_CPU),
                memory: scale(memory, self.memory, DEFAULT_MEMORY),
            },
            origin: if cpu > 0 || memory > 0 { Origin::Requests } else { Origin::Default },
        }
    }
}

/// The share of a pod's use that is missing from a mean over the `window` that ends at `sampled_at`.
pub fn unabsorbed(started_at: Time, sampled_at: Time, window: Duration) -> f64 {
    (1.0 - sampled_at.since(started_at).div_duration_f64(window)).max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_estimate_fades_only_as_samples_cover_the_pod() {
        let at = |second: i64| Time::from_millis(1_000_000 + second * 1000);
        let left = [-50, 0, 75, 300, 900].map(|second| unabsorbed(at(0), at(second), Duration::from_mins(5)));
        assert_eq!(left.map(|share| (share * 100.0) as i64), [100, 100, 75, 0, 0]);
    }

    #[test]
    fn requests_are_scaled_by_the_clusters_use_within_bounds() {
        let cpu = |used, requested| {
            let estimator =
                Estimator { cpu: Observed { used, requested, capacity: 100.0 }, ..Estimator::default() };
            estimator.estimate(1000, 0).usage.cpu as i64
        };
        assert_eq!(
            [cpu(30.0, 40.0), cpu(1.0, 80.0), cpu(90.0, 20.0), cpu(90.0, 5.0)],
            [750, 500, 1500, 1000]
        );
    }
}
