//! Leader election on a Kubernetes Lease, by client-go's rules.
//!
//! Every write carries the resourceVersion that was read. Another holder's lease has expired when it
//! has not changed for its duration on our own monotonic clock, so wall clocks need not agree.

mod fitness;
mod timing;

use std::time::Duration;

use fitness::{Fitness, Stance};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::api::PostParams;
use kube::{Api, Client};
use plimsoll_client::Lenient;
use prometheus_client::metrics::family::Family;
pub use timing::Timing;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub use {LeaderGuard as Mandate, LeaderLiveness as Pulse};

use crate::kubernetes::{CallError, call};
use crate::metrics::{Gauge, register};
use crate::settings::Election;
use crate::{Check, Service, Status, now, ticker};

/// How long handing the Lease back may take, after any pause.
const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

/// This process's part in an election.
#[derive(Debug)]
pub struct Leadership(Option<Campaign>);

/// The right to write.
#[derive(Clone, Debug)]
pub struct LeaderGuard {
    /// `None` if there is no election.
    until: Option<watch::Receiver<Option<Instant>>>,
    calls: TaskTracker,
}

/// Tells whether any replica is at work.
#[derive(Clone, Debug)]
pub struct LeaderLiveness {
    own: LeaderGuard,
    /// Holds while another replica is seen to renew the Lease.
    others: LeaderGuard,
}

impl LeaderLiveness {
    /// Whether this replica leads, or another has shown within the last seconds that it does.
    pub fn beats(&self) -> bool {
        self.own.holds() || self.others.holds()
    }
}

impl LeaderGuard {
    /// Whether it holds now. The answer turns false by itself, even in a process that was paused.
    pub fn holds(&self) -> bool {
        self.until.as_ref().is_none_or(|until| until.borrow().is_some_and(|until| Instant::now() < until))
    }

    /// Whether it comes from a Lease, so that another replica may have had it before.
    pub fn is_elected(&self) -> bool {
        self.until.is_some()
    }

    /// Makes a call if it holds. If not, nothing is sent, and the answer is `None`.
    pub async fn call_if_leading<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Option<Result<T, CallError>> {
        self.run_if_leading(call(request)).await
    }

    /// The same for a write that has a deadline of its own.
    pub async fn run_if_leading<T>(&self, write: impl Future<Output = T>) -> Option<T> {
        // Taken first, so that the Lease cannot be handed on between the check and the call.
        let _under_way = self.calls.token();
        if self.holds() { Some(write.await) } else { None }
    }

    /// The same for a caller that need not tell a lost Lease from a refusal: the call counts as forbidden.
    pub async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
        let lost =
            || Err(CallError::Refused { code: 403, message: "this replica has lost its Lease".into() });
        self.call_if_leading(request).await.unwrap_or_else(lost)
    }
}

#[derive(Debug)]
struct Campaign {
    leads_until: watch::Receiver<Option<Instant>>,
    other_leads_until: watch::Receiver<Option<Instant>>,
    calls: TaskTracker,
    resign: CancellationToken,
    task: JoinHandle<()>,
    timing: Timing,
}

impl Leadership {
    /// Starts to compete for the Lease `name`. With elections off, this process always leads.
    pub fn campaign(service: &mut Service, settings: &Election, client: Client, name: &str) -> Self {
        Self::start(service, settings, client, name, Fitness::new(Status::default(), &[]))
    }

    /// The same, but it holds the Lease only while the service is ready, so that it keeps it from none that is.
    pub fn campaign_when_ready(
        service: &mut Service,
        settings: &Election,
        client: Client,
        name: &str,
    ) -> Self {
        Self::campaign_when_fit(service, settings, client, name, &[])
    }

    /// The same, but with one of the checks in `handicaps` failing it is still better than no leader. It then
    /// offers the Lease to the other replicas now and then, and takes it back if none does.
    pub fn campaign_when_fit(
        service: &mut Service,
        settings: &Election,
        client: Client,
        name: &str,
        handicaps: &'static [&'static str],
    ) -> Self {
        let fitness = Fitness::new(service.status.clone(), handicaps);
        Self::start(service, settings, client, name, fitness)
    }

    fn start(
        service: &mut Service,
        settings: &Election,
        client: Client,
        name: &str,
        fitness: Fitness,
    ) -> Self {
        let leading: Gauge = register(&mut service.registry, "plimsoll_leader", "Whether this replica leads");
        if !settings.leader_elect {
            leading.set(1);
            return Self(None);
        }
        let stock: Family<[(&str, String); 1], Gauge> = register(
            &mut service.registry,
            "leader_election_master_status",
            "Whether this replica holds the Lease",
        );
        let stock = stock.get_or_create_owned(&[("name", name.to_owned())]);
        let namespace =
            settings.leader_elect_namespace.as_deref().unwrap_or(client.default_namespace()).to_owned();
        let (pulse, other_leads_until) = watch::channel(None);
        let calls = TaskTracker::new();
        let elector = Elector {
            fitness,
            timing: settings.timing,
            calls: calls.clone(),
            shutdown: service.shutdown.clone(),
            pulse,
            leases: Api::namespaced(client, &namespace),
            name: name.to_owned(),
            identity: service.identity.clone(),
            seen: None,
        };
        let ((sender, leads_until), resign) = (watch::channel(None), CancellationToken::new());
        let task = tokio::spawn(elector.run(
            sender,
            service.status.optional("lease"),
            [leading, stock],
            resign.clone(),
        ));
        Self(Some(Campaign { leads_until, other_leads_until, calls, resign, task, timing: settings.timing }))
    }

    /// The means to ask whether this process leads.
    pub fn mandate(&self) -> LeaderGuard {
        LeaderGuard {
            until: self.0.as_ref().map(|campaign| campaign.leads_until.clone()),
            calls: self.0.as_ref().map(|campaign| campaign.calls.clone()).unwrap_or_default(),
        }
    }

    /// The means to ask whether any replica leads.
    pub fn pulse(&self) -> LeaderLiveness {
        let until = self.0.as_ref().map(|campaign| campaign.other_leads_until.clone());
        LeaderLiveness { own: self.mandate(), others: LeaderGuard { until, calls: TaskTracker::new() } }
    }

    /// Hands the Lease back, so that a standby need not wait for it to expire. Finish all writes first.
    pub async fn resign(self) {
        if let Some(campaign) = self.0 {
            campaign.resign.cancel();
            let _ = tokio::time::timeout(campaign.timing.handover + RELEASE_DEADLINE, campaign.task).await;
        }
    }
}

struct Elector {
    fitness: Fitness,
    timing: Timing,
    /// Those that were made through a [`LeaderGuard`], and have not ended.
    calls: TaskTracker,
    shutdown: CancellationToken,
    pulse: watch::Sender<Option<Instant>>,
    leases: Api<Lenient<Lease>>,
    name: String,
    identity: String,
    /// The lease as last read, and since when it has been so.
    seen: Option<(LeaseSpec, Instant)>,
}

impl Elector {
    async fn run(
        mut self,
        leads_until: watch::Sender<Option<Instant>>,
        check: Check,
        [leading, stock]: [Gauge; 2],
        resign: CancellationToken,
    ) {
        let (timing, mut ticker) = (self.timing, ticker(self.timing.retry));
        while resign.run_until_cancelled(ticker.tick()).await.is_some() {
            let started = Instant::now();
            let stance = match self.fitness.stance(leading.get() == 1) {
                // A service that is stopping is unready, and resigns once it has finished its writes.
                _ if self.shutdown.is_cancelled() => Stance::Hold,
                stance => stance,
            };
            if stance == Stance::StepDown {
                leads_until.send_replace(None);
            }
            // The next leader lists once, and would not see a write that lands after that.
            let is_draining = stance == Stance::StepDown && !self.calls.is_empty();
            let attempt = self.acquire(if is_draining { Stance::Hold } else { stance });
            let attempt = tokio::time::timeout(timing.attempt_deadline(), attempt).await;
            match attempt.unwrap_or_else(|_| {
                Err(CallError::Unanswered(format!("timed out after {:?}", timing.attempt_deadline())))
            }) {
                Ok(None) if is_draining => {
                    self.fitness.prolong_offer();
                    ticker.reset_after(timing.standby_poll());
                }
                Ok(None) => {
                    leads_until.send_replace(Some(started + timing.renew_deadline));
                    check.pass("leading");
                }
                Ok(Some(holder)) => {
                    leads_until.send_replace(None);
                    check.pass(format!("standing by for {holder}"));
                    ticker.reset_after(timing.standby_poll());
                }
                // Another replica wrote first. The next read shows which.
                Err(error) if error.code() == Some(409) => {}
                Err(error) => check.fail(format!("cannot hold the Lease {}: {error}", self.name)),
            }
            let leads = leads_until.borrow().is_some_and(|until| Instant::now() < until);
            stock.set(leads.into());
            if leading.set(leads.into()) != i64::from(leads) {
                tracing::info!(lease = self.name, leads, "leadership has changed");
            }
        }
        if leads_until.send_replace(None).is_some()
            && let Err(error) = self.release().await
        {
            tracing::warn!(%error, "the Lease was not handed back, and will expire");
        }
    }

    /// Takes or renews the lease, or else returns who or what it waits for.
    async fn acquire(&mut self, stance: Stance) -> Result<Option<String>, CallError> {
        let unready = (stance != Stance::Compete).then(|| "its own readiness".to_owned());
        let Some(mut lease) = call(self.leases.get_opt(&self.name)).await?.map(Lenient::into_inner) else {
            if unready.is_some() {
                return Ok(unready);
            }
            let metadata = ObjectMeta { name: Some(self.name.clone()), ..Default::default() };
            let lease = Lease { metadata, spec: Some(self.renewed(&LeaseSpec::default())) };
            return call(self.leases.create(&PostParams::default(), &lease.into())).await.map(|_| None);
        };
        let spec = lease.spec.take().unwrap_or_default();
        let has_changed = self.seen.as_ref().is_some_and(|(seen, _)| *seen != spec);
        let since =
            self.seen.take().filter(|(seen, _)| *seen == spec).map_or_else(Instant::now, |(_, at)| at);
        self.seen = Some((spec.clone(), since));

        let duration = spec
            .lease_duration_seconds
            .map_or(self.timing.duration, |seconds| Duration::from_secs(seconds.max(0) as u64));
        let other =
            spec.holder_identity.as_ref().filter(|holder| !holder.is_empty() && **holder != self.identity);
        if has_changed {
            self.pulse.send_replace(other.map(|_| since + self.timing.pulse()));
        }
        if other.is_some() && since.elapsed() < duration {
            return Ok(other.cloned());
        }
        // client-go leaves an empty holder. We leave none, and have finished our writes.
        if spec.holder_identity.as_deref() == Some("") && since.elapsed() < self.timing.handover {
            return Ok(Some("the last leader's writes".into()));
        }
        match (stance, spec.holder_identity.as_ref() == Some(&self.identity)) {
            (Stance::StepDown, true) => return self.release().await.map(|()| unready),
            (Stance::StepDown | Stance::Hold, false) => return Ok(unready),
            _ => {}
        }
        lease.spec = Some(self.renewed(&spec));
        call(self.leases.replace(&self.name, &PostParams::default(), &lease.into())).await.map(|_| None)
    }

    fn renewed(&self, old: &LeaseSpec) -> LeaseSpec {
        let now = Some(MicroTime(now().into()));
        let ours = old.holder_identity.as_ref() == Some(&self.identity);
        LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.timing.seconds()),
            acquire_time: if ours { old.acquire_time.clone() } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(
                old.lease_transitions.map_or(0, |count| count.saturating_add((!ours).into())),
            ),
            ..LeaseSpec::default()
        }
    }

    async fn release(&self) -> Result<(), CallError> {
        tokio::time::sleep(self.timing.handover).await;
        let mut lease = call(self.leases.get(&self.name)).await?.into_inner();
        if let Some(spec) =
            lease.spec.as_mut().filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
        {
            spec.holder_identity = None;
            call(self.leases.replace(&self.name, &PostParams::default(), &lease.into())).await?;
        }
        Ok(())
    }
}
