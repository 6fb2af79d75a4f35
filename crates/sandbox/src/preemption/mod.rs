//! Preemption scenarios that any scheduler can be put through, with budgets kept by the real controller.
//!
//! They all run at once on one cluster, each on its own nodes and in its own namespace.

mod scenarios;
mod stage;

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde_json::{Value, json};
pub use stage::Outcome;
use stage::Stage;

use crate::objects::{With, named};
use crate::{Cluster, Service, StandIns, User};

/// Who schedules.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contender {
    /// Plimsoll, with its default policy.
    Plimsoll,
    /// kube-scheduler, with its default profile.
    KubeScheduler,
}

/// The priority classes `low`, `medium` and `high`.
pub fn priority_classes() -> [Value; 3] {
    [("low", 10), ("medium", 100), ("high", 1000)].map(|(name, value)| {
        named("scheduling.k8s.io/v1", "PriorityClass", name).with(json!({"value": value}))
    })
}

/// Runs every scenario, and gives each so long to come right. Returns each one's title and outcome.
pub async fn run(contender: Contender, patience: Duration) -> Result<Vec<(&'static str, Outcome)>> {
    let cluster = Cluster::start().await?;
    // Without the node lifecycle controller, no taint ever follows a condition.
    let _budgets = cluster.controller_manager(&["--controllers=disruption"])?;
    let _kubelet = StandIns::start(&cluster)?;
    cluster.create_all(priority_classes()).await?;
    let _scheduler = match contender {
        Contender::KubeScheduler => cluster.kube_scheduler(User::Admin, &[])?,
        Contender::Plimsoll => {
            let args = [
                "--kubeconfig",
                &cluster.kubeconfig(User::Scheduler),
                "--leader-elect=false",
                "--scheduler-name=default-scheduler",
            ];
            Service::start(&cluster.sandbox, "scheduler", &args).await?.process
        }
    };
    let runs = scenarios::ALL.iter().enumerate().map(async |(index, (title, scenario))| {
        let mut stage = Stage::new(&cluster, format!("s{index}"), patience).await?;
        Ok((*title, scenario(&mut stage).await.with_context(|| format!("scenario {title:?}"))?))
    });
    try_join_all(runs).await
}
