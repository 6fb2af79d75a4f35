//! Pods that are of no use until enough of them run.

use std::fmt;
use std::time::Duration;

use plimsoll_load::Time;

use super::{Key, Name};

/// Whose PodGroup a gang has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum GangApi {
    /// That of `scheduling.x-k8s.io`.
    SchedulerPlugins,
    /// That of `scheduling.volcano.sh`.
    Volcano,
    /// That of `scheduling.k8s.io`.
    Kubernetes,
}

impl GangApi {
    /// The API group.
    pub const fn group(self) -> &'static str {
        match self {
            Self::SchedulerPlugins => "scheduling.x-k8s.io",
            Self::Volcano => "scheduling.volcano.sh",
            Self::Kubernetes => "scheduling.k8s.io",
        }
    }
}

/// What identifies a gang.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct GangKey {
    /// PodGroups of two APIs may have one name.
    pub api: GangApi,
    /// The PodGroup's namespace and name.
    pub group: Key,
}

impl GangKey {
    /// The gang of this PodGroup.
    pub fn new(api: GangApi, group: Key) -> Self {
        Self { api, group }
    }
}

impl fmt::Display for GangKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.group.fmt(f)
    }
}

/// A pod's place in a gang.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Membership {
    /// The gang.
    pub gang: GangKey,
    /// Its task, in Volcano's words. It is empty if it has none.
    pub role: Name,
    /// Its `schedulerName`, on which all members must agree.
    pub scheduler: Name,
}

impl Membership {
    /// That of a pod which names this scheduler.
    pub fn new(gang: GangKey, role: Name, scheduler: Name) -> Self {
        Self { gang, role, scheduler }
    }
}

/// What scheduling reads of a PodGroup of any API.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PodGroup {
    /// Tells it from an earlier group of the same name.
    pub uid: Name,
    /// Older gangs go first.
    pub created_at: Time,
    /// How many members must run for any to be of use.
    pub minimum: usize,
    /// The same for each role that has a minimum of its own.
    pub role_minimums: Vec<(Name, usize)>,
    /// How long it may be partly bound before that is reported. `None` means a minute.
    pub timeout: Option<Duration>,
    /// Whether even a member above the minimum is evicted only together with all others.
    pub is_indivisible: bool,
    /// What it asks for that the engine cannot honour, so that its members must wait.
    pub unsupported: Option<String>,
}
