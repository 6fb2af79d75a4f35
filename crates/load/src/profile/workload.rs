use std::fmt;
use std::time::Duration;

use crate::Time;

/// The pods that are replicas of one another, from one revision to the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Workload {
    /// That of its pods.
    pub namespace: String,
    /// `Deployment`, `CronJob` and so on; `Controller` for one that is not built in; `Pod` for a pod without one.
    pub kind: String,
    /// The controller's, or a bare pod's own.
    pub name: String,
}

impl Workload {
    /// The workload of a pod, from the kind and name of its controller and its [`revision`].
    ///
    /// Deployments and CronJobs are told from the names that they give, so no other object need be read.
    pub fn of(namespace: &str, pod: &str, controller: Option<(&str, &str)>, revision: &str) -> Self {
        let is_minute = |text: &str| text.len() >= 8 && text.bytes().all(|byte| byte.is_ascii_digit());
        let (kind, name) = match controller.map(|(kind, name)| (kind, name, name.rsplit_once('-'))) {
            None | Some(("Node", ..)) => ("Pod", pod),
            Some(("ReplicaSet", _, Some((parent, hash)))) if hash == revision => ("Deployment", parent),
            Some(("Job", _, Some((parent, minute)))) if is_minute(minute) => ("CronJob", parent),
            Some((
                kind @ ("ReplicaSet" | "ReplicationController" | "StatefulSet" | "DaemonSet" | "Job"),
                name,
                _,
            )) => (kind, name),
            Some((_, name, _)) => ("Controller", name),
        };
        Self { namespace: namespace.into(), kind: kind.into(), name: name.into() }
    }

    /// Whether it has been silent for so long that it is taken to be gone. A name that no controller will use
    /// again is forgotten sooner.
    pub fn is_forgotten(&self, sampled_at: Time, now: Time) -> bool {
        let hours = if matches!(self.kind.as_str(), "Pod" | "Job") { 1 } else { 7 * 24 };
        now.since(sampled_at) > Duration::from_hours(hours)
    }
}

/// The revision of a pod with these labels. It is empty if its controller has none.
pub fn revision<'a>(label: impl Fn(&str) -> Option<&'a str>) -> &'a str {
    ["pod-template-hash", "rollouts-pod-template-hash", "controller-revision-hash"]
        .into_iter()
        .find_map(label)
        .unwrap_or_default()
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.namespace, self.kind, self.name)
    }
}
