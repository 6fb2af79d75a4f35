//! The parts of the file that every component of Kubernetes has.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::GoDuration;
use super::checks::{at_least, expect};
use super::document::or_default;
use super::error::Result;

/// How to reach the API server.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClientConnection {
    /// The path of a kubeconfig. It is empty for the pod's service account.
    pub kubeconfig: String,
    /// How many requests may be made in a second. It is 0 if none is stated, and negative for no limit.
    pub qps: f32,
    /// How many may be made at once, or 0.
    pub burst: i32,
    content_type: String,
    accept_content_types: String,
}

impl ClientConnection {
    /// The rate and the burst, if either is stated. kube-scheduler's default limit is not kept to.
    pub fn rate_limit(&self) -> Option<(f32, u32)> {
        let (mut qps, mut burst) = (self.qps, self.burst.unsigned_abs());
        let is_stated = qps > 0.0 || (qps == 0.0 && burst > 0);
        or_default(&mut qps, 50.0_f32);
        or_default(&mut burst, 100_u32);
        is_stated.then_some((qps, burst))
    }

    pub(super) fn complete(&mut self) -> Result {
        or_default(&mut self.content_type, "application/vnd.kubernetes.protobuf");
        at_least("burst", self.burst, 0)
    }
}

/// The Lease, and how it is competed for.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct LeaderElection {
    /// Whether there is an election at all.
    pub leader_elect: bool,
    /// How long others wait for a silent leader.
    pub lease_duration: GoDuration,
    /// How long the leader goes on without renewing.
    pub renew_deadline: GoDuration,
    /// The time between attempts.
    pub retry_period: GoDuration,
    /// The kind of lock. There is only `leases`.
    pub resource_lock: String,
    /// The Lease's name.
    pub resource_name: String,
    /// Its namespace.
    pub resource_namespace: String,
}

impl Default for LeaderElection {
    fn default() -> Self {
        Self {
            leader_elect: true,
            lease_duration: Duration::from_secs(15).into(),
            renew_deadline: Duration::from_secs(10).into(),
            retry_period: Duration::from_secs(2).into(),
            resource_lock: "leases".into(),
            resource_name: "kube-scheduler".into(),
            resource_namespace: "kube-system".into(),
        }
    }
}

impl LeaderElection {
    pub(super) fn complete(&mut self) -> Result {
        let default = Self::default();
        or_default(&mut self.resource_lock, default.resource_lock);
        or_default(&mut self.resource_name, default.resource_name);
        or_default(&mut self.resource_namespace, default.resource_namespace);
        for (field, duration, default) in [
            ("leaseDuration", &mut self.lease_duration, default.lease_duration),
            ("renewDeadline", &mut self.renew_deadline, default.renew_deadline),
            ("retryPeriod", &mut self.retry_period, default.retry_period),
        ] {
            or_default(duration, default);
            expect(
                !self.leader_elect || !duration.is_negative(),
                field,
                format_args!("{duration}"),
                "more than 0s",
            )?;
        }
        if !self.leader_elect {
            return Ok(());
        }
        let (lease, renew) = (self.lease_duration, self.renew_deadline);
        expect(
            lease > renew,
            "leaseDuration",
            format_args!("{lease}"),
            format_args!("more than renewDeadline, {renew}"),
        )?;
        expect(self.resource_lock == "leases", "resourceLock", &self.resource_lock, "leases")
    }
}
