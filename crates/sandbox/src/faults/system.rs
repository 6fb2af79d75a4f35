//! The whole of Plimsoll with two replicas where it matters, and the ways to hurt it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::checker::NODES;
use crate::objects::{With, node};
use crate::preemption::priority_classes;
use crate::{Cluster, Meddle, Nats, Proxy, Service, StandIns, User, until};

/// Something that goes wrong, and is then put right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each is named for what happens")]
pub enum Fault {
    CollectorKilled,
    AggregatorKilled,
    AnnotatorKilled,
    LeaderKilled,
    LeaderStopped,
    LeaderFrozenPastItsLease,
    LeaderCutOff,
    NatsKilled,
    NatsCutOff,
    NatsWiped,
    ApiServerKilled,
    WatchesExpire,
    BindsConflict,
    BindsThrottled,
    BindAnswersLost,
    BindsTimeOutAndLandLate,
}

impl Fault {
    pub(super) const ALL: [Self; 16] = [
        Self::CollectorKilled,
        Self::AggregatorKilled,
        Self::AnnotatorKilled,
        Self::LeaderKilled,
        Self::LeaderStopped,
        Self::LeaderFrozenPastItsLease,
        Self::LeaderCutOff,
        Self::NatsKilled,
        Self::NatsCutOff,
        Self::NatsWiped,
        Self::ApiServerKilled,
        Self::WatchesExpire,
        Self::BindsConflict,
        Self::BindsThrottled,
        Self::BindAnswersLost,
        Self::BindsTimeOutAndLandLate,
    ];
}

pub(super) struct System {
    pub(super) cluster: Cluster,
    pub(super) nats: Nats,
    collector: Service,
    pub(super) aggregators: [Service; 2],
    annotator: Service,
    /// Each reaches the API server through a proxy of its own.
    schedulers: Vec<(Service, Proxy)>,
    _stand_ins: StandIns,
}

impl System {
    pub(super) async fn start() -> Result<Self> {
        let cluster = Cluster::start().await?;
        let (nats, mut stand_ins) = (Nats::start(&cluster.sandbox).await?, StandIns::start(&cluster)?);
        cluster.create_all(priority_classes()).await?;
        for name in NODES {
            stand_ins
                .add(&cluster, node(name).labels(json!({"disk": name.rsplit('-').next()})), 0.05)
                .await?;
        }
        let start = async |name, args: &[&str]| {
            Service::start(&cluster.sandbox, name, &[&["--nats-url", &nats.url], args].concat()).await
        };
        let (port, kubeconfig) = (stand_ins.exporter_port.to_string(), cluster.kubeconfig(User::Collector));
        let collector = start(
            "collector",
            &[
                "--source=node-exporter",
                "--interval=1s",
                "--exporter-port",
                &port,
                "--kubeconfig",
                &kubeconfig,
            ],
        )
        .await?;
        let aggregators = [start("aggregator", &[]).await?, start("aggregator", &[]).await?];
        let annotator = start("annotator", &["--kubeconfig", &cluster.kubeconfig(User::Annotator)]).await?;
        let mut schedulers = Vec::new();
        for aggregator in &aggregators {
            let proxy = Proxy::start(&cluster, |_| None).await?;
            schedulers.push((
                start(
                    "scheduler",
                    &["--kubeconfig", &proxy.kubeconfig, "--aggregator-url", &aggregator.grpc],
                )
                .await?,
                proxy,
            ));
        }
        Ok(Self { cluster, nats, collector, aggregators, annotator, schedulers, _stand_ins: stand_ins })
    }

    async fn leads(&self, index: usize) -> bool {
        self.schedulers[index].0.metric("plimsoll_leader", &[]).await.is_ok_and(|leads| leads > 0.0)
    }

    /// Waits until both replicas have got over the last fault, so that a takeover is timed from a ready standby.
    async fn leader(&self) -> Result<usize> {
        for (scheduler, _) in &self.schedulers {
            scheduler.reports("lease", true, "").await?;
        }
        until(async || match [self.leads(0).await, self.leads(1).await] {
            [true, false] => Ok(0),
            [false, true] => Ok(1),
            both => anyhow::bail!("the schedulers lead: {both:?}"),
        })
        .await
    }

    /// Waits until the other scheduler leads, and returns how long that took.
    async fn takeover(&self, from: usize, since: Instant) -> Result<Option<Duration>> {
        until(async || {
            self.leads(1 - from)
                .await
                .then(|| Some(since.elapsed()))
                .context("the standby has not taken over")
        })
        .await
    }

    /// Returns how long a standby took to lead, if one had to.
    pub(super) async fn suffer(&mut self, fault: Fault, rng: &mut Rng) -> Result<Option<Duration>> {
        let (leader, began, healed) = (self.leader().await?, Instant::now(), CancellationToken::new());
        let _heal = healed.clone().drop_guard();
        let mut takeover = None;
        match fault {
            Fault::CollectorKilled => self.collector.restart().await?,
            Fault::AggregatorKilled => self.aggregators[rng.usize(..2)].restart().await?,
            Fault::AnnotatorKilled => self.annotator.restart().await?,
            Fault::LeaderKilled | Fault::LeaderStopped => {
                let process = &mut self.schedulers[leader].0.process;
                if fault == Fault::LeaderKilled {
                    process.kill()
                } else {
                    process.terminate()?
                }
                takeover = self.takeover(leader, began).await?;
                self.schedulers[leader].0.restart().await?;
            }
            Fault::LeaderFrozenPastItsLease => {
                self.schedulers[leader].0.process.freeze(true)?;
                takeover = self.takeover(leader, began).await?;
                self.schedulers[leader].0.process.freeze(false)?;
            }
            Fault::LeaderCutOff => {
                let proxy = &self.schedulers[leader].1;
                proxy.set_rule(|_| Some(Meddle::Hold(CancellationToken::new())));
                proxy.stall_watches(healed);
                takeover = self.takeover(leader, began).await?;
                proxy.set_rule(|_| None);
            }
            Fault::NatsKilled => self.nats.process.restart()?,
            Fault::NatsWiped => self.nats.wipe()?,
            Fault::NatsCutOff => {
                self.nats.process.freeze(true)?;
                self.aggregators[0].reports("replicas", false, "do not come back").await?;
                self.nats.process.freeze(false)?;
            }
            Fault::ApiServerKilled => self.cluster.restart_api_server().await?,
            Fault::WatchesExpire => self.schedulers.iter().for_each(|(_, proxy)| proxy.expire_watches()),
            Fault::BindsConflict => self.spoil_binds(leader, Meddle::Refuse(409)).await?,
            Fault::BindsThrottled => self.spoil_binds(leader, Meddle::Refuse(429)).await?,
            Fault::BindAnswersLost => self.spoil_binds(leader, Meddle::LoseAnswer).await?,
            Fault::BindsTimeOutAndLandLate => self.spoil_binds(leader, Meddle::Linger(healed)).await?,
        }
        Ok(takeover)
    }

    async fn spoil_binds(&self, leader: usize, meddle: Meddle) -> Result<()> {
        let proxy = &self.schedulers[leader].1;
        let before = proxy.count("/binding");
        proxy.set_rule(move |line| line.contains("/binding").then(|| meddle.clone()));
        until(async || (proxy.count("/binding") >= before + 5).then_some(()).context("too few binds"))
            .await?;
        proxy.set_rule(|_| None);
        Ok(())
    }
}
