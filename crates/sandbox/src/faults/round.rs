//! A few faults at once: each begins, all last for a while, and each is put right.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Fault;
use super::system::{AGGREGATORS, ANNOTATOR, COLLECTOR, Meddling, SCHEDULERS, System, rule};
use crate::Meddle;
use crate::relay::Route;

/// What puts a fault right.
enum Cure {
    Restart(usize),
    Thaw(usize),
    Upgrade,
    RestartNats(Vec<usize>),
    WipeNats(Vec<usize>),
    ThawNats(usize),
    RestartApiServer,
    StopMeddling(Fault),
    MendWebhook,
    SetClocks,
    None,
}

pub(super) struct Round<'a> {
    system: &'a mut System,
    rng: &'a mut Rng,
    /// The folder of the last release's programs.
    release: Option<&'a Path>,
    /// The scheduler that led at its start.
    leader: usize,
    /// Each with what is cancelled when it ends.
    meddling: Vec<(Fault, Meddling, CancellationToken)>,
}

impl<'a> Round<'a> {
    pub(super) fn new(
        system: &'a mut System,
        rng: &'a mut Rng,
        release: Option<&'a Path>,
        leader: usize,
    ) -> Self {
        Self { system, rng, release, leader, meddling: Vec::new() }
    }

    /// The times here are how long faults last, and no wait for an effect.
    pub(super) async fn suffer(mut self, faults: &[Fault]) -> Result<()> {
        let mut cures = Vec::new();
        for fault in faults {
            sleep(Duration::from_millis(self.rng.u64(..400))).await;
            cures.push(self.begin(*fault)?);
        }
        sleep(faults.iter().map(|fault| fault.lasts()).max().unwrap_or_default()).await;
        self.rng.shuffle(&mut cures);
        // The last release may restore nothing from a NATS server that is catching up, so it is gone before one returns.
        cures.sort_by_key(|cure| !matches!(cure, Cure::Upgrade));
        for cure in cures {
            self.apply(cure).await?;
            sleep(Duration::from_millis(self.rng.u64(..200))).await;
        }
        Ok(())
    }

    fn begin(&mut self, fault: Fault) -> Result<Cure> {
        let (leader, standby) = (SCHEDULERS[self.leader], SCHEDULERS[1 - self.leader]);
        let (aggregator, server) = (AGGREGATORS[self.rng.usize(..2)], self.rng.usize(..3));
        let is_bind: fn(&str) -> bool = |line| line.contains("/binding");
        let end = CancellationToken::new();
        let meddling: Meddling = match fault {
            Fault::CollectorKilled => return Ok(self.kill(COLLECTOR)),
            Fault::AggregatorKilled => return Ok(self.kill(aggregator)),
            Fault::AnnotatorKilled => return Ok(self.kill(ANNOTATOR)),
            Fault::LeaderKilled => return Ok(self.kill(leader)),
            Fault::StandbyKilled => return Ok(self.kill(standby)),
            Fault::AggregatorFrozen => return self.freeze(aggregator),
            Fault::LeaderFrozen => return self.freeze(leader),
            Fault::LeaderStopped => {
                return self.system.replicas[leader]
                    .service
                    .process
                    .terminate()
                    .map(|()| Cure::Restart(leader));
            }
            Fault::RollingUpgrade => return self.roll_back(),
            Fault::NatsServerKilled => return Ok(Cure::RestartNats(self.kill_nats(server, 1))),
            Fault::NatsQuorumLost => return Ok(Cure::RestartNats(self.kill_nats(server, 2))),
            Fault::NatsServerWiped => return Ok(Cure::WipeNats(self.kill_nats(server, 1))),
            Fault::NatsWiped => return Ok(Cure::WipeNats(self.kill_nats(server, 3))),
            Fault::NatsServerFrozen => {
                return self.system.nats.servers[server]
                    .process
                    .freeze(true)
                    .map(|()| Cure::ThawNats(server));
            }
            // As an operator would, the cure gives the server a new volume.
            Fault::NatsDiskFull => {
                return self.system.nats.servers[server]
                    .process
                    .deny_writes()
                    .map(|()| Cure::WipeNats(vec![server]));
            }
            Fault::ApiServerKilled => {
                self.system.cluster.api_server().kill();
                return Ok(Cure::RestartApiServer);
            }
            Fault::WebhookRefuses => return Ok(self.route_webhook(Route::To(Vec::new()))),
            Fault::WebhookHangs => return Ok(self.route_webhook(Route::Nowhere)),
            Fault::ClocksStepForward => return self.step_clocks(1),
            Fault::ClocksStepBack => return self.step_clocks(-1),
            Fault::WatchesExpire => {
                self.expire_watches();
                return Ok(Cure::None);
            }
            Fault::WatchesStall => {
                self.system.proxies.iter().for_each(|proxy| proxy.stall_watches(end.clone()));
                (|_| false, Meddle::LoseAnswer)
            }
            Fault::LeaderCutOff => {
                self.system.proxies[self.leader].stall_watches(end.clone());
                (|_| true, Meddle::Hold(CancellationToken::new()))
            }
            Fault::AnswersSlow => (|_| true, Meddle::Delay(Duration::from_millis(self.rng.u64(100..600)))),
            Fault::WatchesRefused => (|line| line.contains("watch=true"), Meddle::Refuse(500)),
            Fault::ReadsCutShort => {
                (|line| line.starts_with("GET") && !line.contains("/leases"), Meddle::CutShort)
            }
            Fault::BindsConflict => (is_bind, Meddle::Refuse(409)),
            Fault::BindsThrottled => (is_bind, Meddle::Refuse(429)),
            Fault::BindAnswersLost => (is_bind, Meddle::LoseAnswer),
            Fault::BindsLandLate => (is_bind, Meddle::Linger(end.clone())),
            Fault::EvictionAnswersLost => (|line| line.contains("/eviction"), Meddle::LoseAnswer),
            Fault::ClaimAnswersCutShort => {
                (|line| line.starts_with("PATCH") && line.contains("/resourceclaims/"), Meddle::CutShort)
            }
            Fault::StatusWritesFail => {
                (|line| line.contains("/pods/") && line.contains("/status"), Meddle::Refuse(500))
            }
        };
        self.meddling.push((fault, meddling, end));
        self.set_rules();
        if matches!(fault, Fault::WatchesRefused | Fault::ReadsCutShort) {
            self.expire_watches();
        }
        Ok(Cure::StopMeddling(fault))
    }

    fn kill(&mut self, replica: usize) -> Cure {
        self.system.replicas[replica].service.process.kill();
        Cure::Restart(replica)
    }

    fn freeze(&self, replica: usize) -> Result<Cure> {
        self.system.replicas[replica].service.process.freeze(true).map(|()| Cure::Thaw(replica))
    }

    fn roll_back(&mut self) -> Result<Cure> {
        (0..self.system.replicas.len()).try_for_each(|replica| self.start(replica, self.release))?;
        Ok(Cure::Upgrade)
    }

    fn start(&mut self, replica: usize, release: Option<&Path>) -> Result<()> {
        let System { cluster, nats, replicas, .. } = &mut *self.system;
        replicas[replica].start_again(&cluster.sandbox, release, &nats.servers[replica % 3].url)
    }

    fn kill_nats(&mut self, first: usize, count: usize) -> Vec<usize> {
        let killed: Vec<_> = (first..first + count).map(|server| server % 3).collect();
        for server in &killed {
            self.system.nats.servers[*server].process.kill();
        }
        killed
    }

    fn route_webhook(&self, route: Route) -> Cure {
        self.system.webhook.0.route(route);
        self.system.webhook.0.cut();
        Cure::MendWebhook
    }

    /// That of the leader, and that of one other process.
    fn step_clocks(&mut self, direction: i64) -> Result<Cure> {
        for replica in [SCHEDULERS[self.leader], self.rng.usize(..self.system.replicas.len())] {
            self.system.replicas[replica]
                .set_clock(&self.system.cluster.sandbox, direction * self.rng.i64(1..180))?;
        }
        Ok(Cure::SetClocks)
    }

    fn expire_watches(&self) {
        self.system.proxies.iter().for_each(crate::Proxy::expire_watches);
    }

    fn set_rules(&mut self) {
        // What is about every request must not hide the others, unless nothing gets through.
        self.meddling
            .sort_by_key(|(fault, ..)| (*fault != Fault::LeaderCutOff, *fault == Fault::AnswersSlow));
        for (index, proxy) in self.system.proxies.iter().enumerate() {
            let own = self
                .meddling
                .iter()
                .filter(|(fault, ..)| *fault != Fault::LeaderCutOff || index == self.leader);
            proxy.set_rule(rule(&own.map(|(_, meddling, _)| meddling.clone()).collect::<Vec<_>>()));
        }
    }

    async fn apply(&mut self, cure: Cure) -> Result<()> {
        let System { cluster, nats, replicas, webhook, .. } = &mut *self.system;
        match cure {
            Cure::Restart(replica) => replicas[replica].service.process.restart()?,
            Cure::Thaw(replica) => replicas[replica].service.process.freeze(false)?,
            Cure::Upgrade => {
                for replica in 0..replicas.len() {
                    self.system.replicas[replica].service.process.stop().await?;
                    self.start(replica, None)?;
                }
            }
            Cure::RestartNats(servers) => {
                servers.iter().try_for_each(|it| nats.servers[*it].process.restart())?
            }
            Cure::WipeNats(servers) => servers.iter().try_for_each(|it| nats.servers[*it].wipe())?,
            Cure::ThawNats(server) => nats.servers[server].process.freeze(false)?,
            Cure::RestartApiServer => cluster.api_server().restart()?,
            Cure::StopMeddling(fault) => {
                self.meddling
                    .extract_if(.., |(other, ..)| *other == fault)
                    .for_each(|(.., end)| end.cancel());
                self.set_rules();
            }
            Cure::MendWebhook => {
                let sound = webhook.1.clone();
                self.route_webhook(sound);
            }
            Cure::SetClocks => {
                replicas.iter().try_for_each(|replica| replica.set_clock(&cluster.sandbox, 0))?
            }
            Cure::None => {}
        }
        Ok(())
    }
}
