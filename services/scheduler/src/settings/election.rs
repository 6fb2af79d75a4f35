//! The flags of the election, which override a configuration file.

use anyhow::{Context, Result};
use clap::Args;
use plimsoll_kube::config::{GoDuration, LeaderElection};
use plimsoll_runtime::lease::Timing;
use plimsoll_runtime::settings::Election;

use crate::pflag::GoFlag;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Leader election")]
pub(super) struct ElectionFlags {
    /// Work only while holding a Lease, so that other replicas can stand by [default: true]
    #[arg(long = "leader-elect", env = "PLIMSOLL_LEADER_ELECT", go_bool(), require_equals = false)]
    is_on: Option<bool>,
    /// The namespace of the Lease [default: that of the kubeconfig's context or the pod, or else, in place of
    /// kube-scheduler, kube-system]
    #[arg(long = "leader-elect-namespace", visible_alias = "leader-elect-resource-namespace")]
    #[arg(env = "PLIMSOLL_LEADER_ELECT_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,
    /// The name of the Lease [default: that of the scheduler, or else, in place of kube-scheduler, kube-scheduler]
    #[arg(long = "leader-elect-resource-name", value_name = "NAME")]
    lease: Option<String>,
    /// The kind of lock
    #[arg(long = "leader-elect-resource-lock", value_name = "KIND", value_parser = ["leases"])]
    lock: Option<String>,
    /// How long the others wait for a leader that is silent [default: 15s]
    #[arg(long = "leader-elect-lease-duration", value_name = "DURATION")]
    lease_duration: Option<GoDuration>,
    /// How long a leader goes on without renewing the Lease [default: 10s]
    #[arg(long = "leader-elect-renew-deadline", value_name = "DURATION")]
    renew_deadline: Option<GoDuration>,
    /// The time between two renewals [default: 2s]
    #[arg(long = "leader-elect-retry-period", value_name = "DURATION")]
    retry_period: Option<GoDuration>,
}

impl ElectionFlags {
    pub(super) fn override_in(&self, file: &mut LeaderElection) {
        fn set<T: Clone>(field: &mut T, flag: Option<&T>) {
            flag.inspect(|flag| field.clone_from(flag));
        }
        set(&mut file.leader_elect, self.is_on.as_ref());
        set(&mut file.resource_namespace, self.namespace.as_ref());
        set(&mut file.resource_name, self.lease.as_ref());
        set(&mut file.resource_lock, self.lock.as_ref());
        set(&mut file.lease_duration, self.lease_duration.as_ref());
        set(&mut file.renew_deadline, self.renew_deadline.as_ref());
        set(&mut file.retry_period, self.retry_period.as_ref());
    }
}

/// With no namespace, the Lease is in the client's own.
pub(super) fn election(settled: &LeaderElection, is_shared: bool) -> Result<Election> {
    if !settled.leader_elect {
        return Ok(Election::new(false, None, Timing::default()));
    }
    let timing =
        Timing::new(settled.lease_duration.get(), settled.renew_deadline.get(), settled.retry_period.get())
            .context("leaderElection, or the flags --leader-elect-*")?;
    let namespace = Some(settled.resource_namespace.clone()).filter(|name| !name.is_empty());
    Ok(Election::new(true, namespace, if is_shared { timing.shared_with_client_go() } else { timing }))
}
