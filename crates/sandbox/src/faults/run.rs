//! The system at work under the flow of pods, with the checker looking on.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use plimsoll_load::Signal;
use plimsoll_runtime::now;
use tokio::sync::Mutex;

use super::audit::{self, Tally};
use super::checker::{Rule, Violation, millicores};
use super::flow::{self, Flow};
use super::site::SIZED;
use super::system::{AGGREGATORS, SCHEDULERS, System};
use crate::samples::{publish, steady};
use crate::{Cli, User, until, until_within};

const SLOW: Duration = Duration::from_secs(10);

pub(super) struct Run {
    pub(super) system: System,
    pub(super) flow: Arc<Mutex<Flow>>,
    tally: Arc<parking_lot::Mutex<Tally>>,
    /// How long the system may take to come right.
    pub(super) patience: Duration,
}

impl Run {
    pub(super) fn new(system: System, rng: Rng) -> Self {
        let flow = Arc::new(Flow::new((*system.cluster).clone(), rng));
        // A device may rightly stay taken for three minutes, after a write that was lost on its way.
        Self { system, flow, tally: Arc::default(), patience: Duration::from_mins(4) }
    }

    pub(super) fn tally(&self) -> Tally {
        *self.tally.lock()
    }

    /// Waits until `check` succeeds, and says what for if that takes long.
    pub(super) async fn comes_to_hold<T>(&self, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        match until_within(SLOW, &mut check).await {
            Err(error) => eprintln!("        {:.300}", format!("{error:#}")),
            held => return held,
        }
        until_within(self.patience, check).await
    }

    /// Does `work`, unless the checker finds a violation first.
    pub(super) async fn watched<T>(&mut self, work: impl AsyncFnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (objects, bus) = ((*self.system.cluster).clone(), self.system.bus.clone());
        let (flow, tally) = (self.flow.clone(), self.tally.clone());
        until(async || self.system.leader().await).await?;
        // The budget is held to only once its pods have found room.
        until(async || Ok(audit::list::<k8s_openapi::api::core::v1::Pod>(&objects).await?.check_budget()?))
            .await?;
        let work = async {
            flow.lock().await.fill().await?;
            tokio::select! { result = work(self) => result, never = Flow::run(&flow) => match never {} }
        };
        tokio::select! {
            result = work => result,
            Err(error) = audit::run(&objects, &tally) => Err(error),
            never = flow::report_use(&objects, &bus) => match never {},
        }
    }

    /// Waits until pods are placed again and, with the flow held up, until none waits that need not. Returns the leader.
    pub(super) async fn recover(&self) -> Result<usize> {
        let before = self.tally().bound;
        self.comes_to_hold(async || {
            (self.tally().bound >= before + 3).then_some(()).context("no pod is being placed")
        })
        .await?;
        let held = self.flow.lock().await;
        self.comes_to_hold(async || audit::check_at_rest(&self.system.cluster).await).await?;
        drop(held);
        self.comes_to_hold(async || self.system.leader().await).await
    }

    /// Gives a made-up node a hot spell that has just left its average.
    pub(super) async fn give_a_peak(&self, node: &str) -> Result<()> {
        publish(&self.system.bus, [steady(node, 0.9, 12, 6), steady(node, 0.1, 6, 1)].concat()).await?;
        self.has_its_peak(node).await
    }

    /// Sends further samples, so that the answer has to come from the windows. One would not do: the load that follows
    /// from a sample is published once, and is lost if its stream has no leader just then.
    pub(super) async fn has_its_peak(&self, node: &str) -> Result<()> {
        let sent_at = now() - Duration::from_millis(1);
        for aggregator in AGGREGATORS.map(|index| &self.system.replicas[index].service) {
            let load = self
                .comes_to_hold(async || {
                    publish(&self.system.bus, steady(node, 0.1, 1, 0)).await?;
                    Some(aggregator.load(node).await?)
                        .filter(|it| it.sampled_at >= sent_at)
                        .context("the load is old")
                })
                .await?;
            let has_peak = load.signals[Signal::Cpu].is_some_and(|cpu| cpu.peak.get() > 0.89);
            ensure!(has_peak, Violation(Rule::LoadRemembered, format!("{node} has lost its peak: {load:?}")));
        }
        Ok(())
    }

    /// Has `plimsoll release` give the sized pods their requests back. The checker would take that for overcommitment.
    pub(super) async fn release(&self) -> Result<()> {
        let System { cluster, replicas, .. } = &self.system;
        let cli = Cli::new(&cluster.kubeconfig(User::Admin))
            .with("PLIMSOLL_SCHEDULER_URL", &replicas[SCHEDULERS[0]].service.grpc);
        let ran = cli.run("release --yes").await?;
        for pod in flow::sized_pods(cluster).await? {
            let requested = millicores(&serde_json::to_value(pod)?);
            ensure!(
                requested == SIZED.1,
                Violation(Rule::Restorable, format!("a pod still requests {requested}m after {ran:?}"))
            );
        }
        Ok(())
    }
}
