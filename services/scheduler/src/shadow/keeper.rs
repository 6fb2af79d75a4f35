//! Keeps the trial's record in JetStream. Every replica reads it, and the leader adds to it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::FutureExt;
use parking_lot::Mutex;
use plimsoll_engine::{Engine, Trial};
use plimsoll_load::Time;
use plimsoll_load::trial::{Diversion, Journal, Tally};
use plimsoll_protos::{Invalid, v1};
use plimsoll_runtime::bus::{Bus, TRIALS};
use plimsoll_runtime::lease::LeaderGuard;
use plimsoll_runtime::{Clock, Service, Status};
use prost::Message;
use tokio::time::{sleep, timeout};

use crate::settings::{Duties, Settings};

/// The record is brought up to date this often, and a second later for each so many bytes of it.
const EVERY: Duration = Duration::from_secs(2);
const BYTES_A_SECOND: usize = 16 << 10;
/// A NATS that does not allow the stream is asked this seldom.
const MAX_PAUSE: Duration = Duration::from_mins(1);
/// How long a caller, or the end of the process, waits for NATS.
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Keeper {
    pub(crate) in_shadow: bool,
    bus: Option<Bus>,
    subject: String,
    leader: LeaderGuard,
    status: Status,
    clock: Clock,
    journal: Mutex<Journal>,
    diversions: Mutex<Diversions>,
    /// Held from a read to its write.
    turn: tokio::sync::Mutex<()>,
}

enum Diversions {
    Unread,
    /// An earlier process has left these, and the scheduler's task has yet to take them.
    Stored(Arc<[Arc<Diversion>]>),
    Own(Arc<[Arc<Diversion>]>),
}

impl Keeper {
    /// `None` in kube-scheduler's place, where there is nothing to compare with.
    pub(crate) fn start(
        settings: &Settings,
        duties: &Duties,
        bus: Option<Bus>,
        leader: LeaderGuard,
        clock: Clock,
        service: &Service,
    ) -> Option<Arc<Self>> {
        if duties.stands_in {
            return None;
        }
        let keeper = Arc::new(Self {
            in_shadow: settings.shadow,
            bus,
            subject: TRIALS.subject(&[duties.names.first]),
            leader,
            status: service.status.clone(),
            journal: Mutex::new(Journal::new(clock.now())),
            clock,
            diversions: Mutex::new(Diversions::Unread),
            turn: tokio::sync::Mutex::default(),
        });
        service.tasks.spawn("trial", keeper.clone().run());
        Some(keeper)
    }

    /// Whether this replica counts for all. One that cannot reach the Lease knows of no other that would.
    pub(super) fn leads(&self) -> bool {
        self.leader.holds() || self.status.has_failed("lease")
    }

    pub(super) fn note(&self, tally: Tally, now: Time) {
        self.journal.lock().note(tally, now);
    }

    /// Gives the trial what was stored, once, and takes what is to be stored.
    pub(super) fn exchange_diversions(&self, trial: &mut Trial, engine: &Engine) {
        let mut diversions = self.diversions.lock();
        match &*diversions {
            Diversions::Unread => return,
            Diversions::Stored(stored) => trial.inherit(engine, stored),
            Diversions::Own(_) => {}
        }
        *diversions = Diversions::Own(trial.diversions().into());
    }

    /// Stores the last counts of a replica that leads when this is called, though it hands its Lease back meanwhile.
    pub(crate) fn finish(&self) -> impl Future<Output = ()> {
        self.flush(self.leads()).map(drop)
    }

    async fn run(self: Arc<Self>) {
        let Some(bus) = &self.bus else { return std::future::pending().await };
        let mut failures = 0;
        loop {
            bus.connected().await;
            let pause = match self.sync(self.leads()).await {
                Ok(bytes) => {
                    failures = 0;
                    EVERY + Duration::from_secs((bytes / BYTES_A_SECOND) as u64)
                }
                Err(error) => {
                    failures += 1;
                    // Once is usual, as when two leaders write during a rollout.
                    if failures == 2 {
                        tracing::warn!("the report of `plimsoll shadow` is only in memory: {error:#}");
                    }
                    EVERY.saturating_mul(failures).min(MAX_PAUSE)
                }
            };
            sleep(pause).await;
        }
    }

    /// Brings the record up to date, without keeping anyone waiting for long.
    async fn flush(&self, leads: bool) -> Result<()> {
        let silent =
            || format!("NATS gives no answer about the stream {}, which it may not allow", TRIALS.name);
        timeout(PATIENCE, self.sync(leads)).await.with_context(silent)?.map(drop)
    }

    /// What the leader shows has been stored, so no later answer is less.
    pub(crate) async fn report(&self) -> v1::GetTrialResponse {
        let (kept, mut response) = (self.flush(self.leads()).await, v1::GetTrialResponse::default());
        let journal = self.journal.lock().clone();
        response.trial = Some(match kept {
            Ok(()) => v1::Trial::new(journal.stored(), &[]),
            Err(_) => v1::Trial::new(&journal.total(), &[]),
        });
        response.in_shadow = self.in_shadow;
        response.unkept = kept.err().map(|error| format!("{error:#}")).unwrap_or_default();
        response
    }

    /// Returns the size of the record.
    async fn sync(&self, leads: bool) -> Result<usize> {
        let bus = self.bus.as_ref().context("the scheduler has no --nats-url")?;
        ensure!(bus.is_connected(), "the scheduler cannot reach NATS");
        let _turn = self.turn.lock().await;
        let stored = bus.last_numbered(TRIALS, &self.subject).await;
        let stored = stored.with_context(|| format!("cannot read the stream {}", TRIALS.name))?;
        let (sequence, bytes) = stored.unwrap_or_default();
        let is_sound = self.take_in(&bytes)?;
        if !leads || (is_sound && !self.journal.lock().has_news()) {
            return Ok(bytes.len());
        }
        let draft = self.journal.lock().draft(self.clock.now());
        let diversions = match &*self.diversions.lock() {
            Diversions::Unread => Arc::default(),
            Diversions::Stored(diversions) | Diversions::Own(diversions) => diversions.clone(),
        };
        let payload = v1::Trial::new(&draft, &diversions).encode_to_vec();
        let size = payload.len();
        let written = bus.replace(TRIALS, self.subject.clone(), payload.into(), sequence).await;
        written.with_context(|| format!("cannot write to the stream {}", TRIALS.name))?;
        self.journal.lock().read(draft, self.clock.now());
        Ok(size)
    }

    /// Returns whether that was a record. What is none will be replaced, but a later release's is left alone.
    fn take_in(&self, bytes: &[u8]) -> Result<bool> {
        let restored = v1::Trial::decode(bytes).map_err(Invalid::from).and_then(|trial| trial.restore());
        let (record, inherited) = match restored {
            Ok((record, diversions)) => (Some(record), diversions),
            Err(Invalid::Version(version @ 1..)) => {
                bail!("a later release has stored it, in the format {version}")
            }
            Err(_) => (None, Vec::new()),
        };
        let mut diversions = self.diversions.lock();
        if !matches!(*diversions, Diversions::Own(_)) {
            *diversions = Diversions::Stored(inherited.into());
        }
        Ok(record.map(|record| self.journal.lock().read(record, self.clock.now())).is_some())
    }
}
