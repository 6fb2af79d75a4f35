//! What a `KubeSchedulerConfiguration` says of placement, once it has been checked and given its defaults.

mod arguments;
mod profile;

use std::time::Duration;

pub use arguments::{Arguments, DefaultSpread, ScoringStrategy, Shape};
pub use profile::{PluginName, Profile};

/// The rules of placement. The default ones are those of a kube-scheduler that has no file.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Configuration {
    /// The profile of each pod that [names](crate::model::PodExtras::profile) none of the others.
    pub profile: Profile,
    /// The further profiles. All share one queue and one cache.
    pub other_profiles: Vec<Profile>,
    /// How long a pod waits after a failed attempt.
    pub backoff: Backoff,
}

/// A wait that doubles with each failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backoff {
    /// `podInitialBackoffSeconds`.
    pub initial: Duration,
    /// `podMaxBackoffSeconds`.
    pub max: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { initial: Duration::from_secs(1), max: Duration::from_secs(10) }
    }
}

impl Backoff {
    pub(crate) fn after(self, failures: u32) -> Duration {
        self.initial.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(self.max)
    }
}
