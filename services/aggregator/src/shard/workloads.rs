//! The profiles of one shard's workloads. What is published is also what a successor starts from.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::future::try_join_all;
use plimsoll_load::profile::{Reading, UsageProfile, Workload};
use plimsoll_load::{Shard, Time};
use plimsoll_protos::{Invalid, time, v1};
use plimsoll_runtime::bus::{Delivery, Followed, PROFILES, Position, USAGE};
use plimsoll_runtime::ticker;
use prost::Message;

use super::Context;
use crate::clocks::{self, Clocks};

/// With 64 shards, this allows for over 60,000 workloads.
const MAX_WORKLOADS: usize = 1024;
/// In a full shard, a workload that has been silent for this long gives way to a new one.
const IDLE: Duration = Duration::from_mins(10);

#[derive(Default)]
struct Entry {
    profile: UsageProfile,
    /// The readings up to this time were in the profile when the replay of the stream began.
    replayed_until: Time,
    published_at: Time,
    /// When it is to be published, if it has changed.
    due_at: Option<Time>,
}

impl Entry {
    /// A week of history is worth keeping through a clock's jump, so only its times are brought back.
    fn rewind_if_ahead(&mut self, clocks: &Clocks) {
        if clocks.rejects(self.profile.sampled_at.max(self.published_at)) {
            let mut profile = std::mem::take(&mut self.profile);
            profile.pods.clear();
            profile.map_times(|time| time.min(clocks.now()));
            *self = Self { profile, due_at: Some(Time::default()), ..Self::default() };
        }
    }
}

pub(super) struct Workloads {
    context: Arc<Context>,
    entries: HashMap<Workload, Entry>,
}

impl Workloads {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self { context, entries: HashMap::new() }
    }

    pub(super) fn clear(&mut self) {
        self.context.metrics.workloads.dec_by(std::mem::take(&mut self.entries).len() as i64);
    }

    /// Runs for as long as the shard is owned. Nothing that goes wrong here touches the nodes' windows.
    pub(super) async fn keep(&mut self, shard: Shard, epoch: u64) {
        self.restore(shard).await;
        let mut usage = self.context.bus.follow(USAGE, USAGE.shard(shard), Position::default());
        let (mut ticker, mut is_replaying) = (ticker(Duration::from_secs(1)), true);
        loop {
            tokio::select! {
                Some(followed) = usage.next() => match followed {
                    Followed::Message(delivery) => self.add(&delivery, is_replaying),
                    // NATS may have come back empty.
                    Followed::CaughtUp => {
                        is_replaying = false;
                        self.entries.values_mut().for_each(|entry| entry.due_at = Some(Time::default()));
                    }
                },
                _ = ticker.tick(), if !is_replaying && !self.entries.is_empty() => {
                    if let Err(error) = self.publish(epoch).await {
                        tracing::debug!(%shard, "profiles will be stored again: {error:#}");
                    }
                }
            }
        }
    }

    /// What is in memory stays where it is newer: NATS may have lost its own.
    async fn restore(&mut self, shard: Shard) {
        let mut stored = self.context.bus.follow(PROFILES, PROFILES.shard(shard), Position::default());
        while let Some(Followed::Message(delivery)) = stored.next().await {
            match v1::Profile::decode(delivery.payload)
                .map_err(Invalid::from)
                .and_then(|message| message.restore())
            {
                Ok((workload, profile)) => {
                    if let Some(entry) =
                        self.entry(workload).filter(|entry| entry.profile.sampled_at < profile.sampled_at)
                    {
                        entry.profile = profile;
                    }
                }
                Err(error) => tracing::warn!(subject = %delivery.subject, %error, "a profile was skipped"),
            }
        }
        for entry in self.entries.values_mut() {
            entry.rewind_if_ahead(&self.context.clocks);
            entry.replayed_until = entry.profile.sampled_at;
        }
    }

    fn entry(&mut self, workload: Workload) -> Option<&mut Entry> {
        if !self.entries.contains_key(&workload) {
            if self.entries.len() < MAX_WORKLOADS {
                self.context.metrics.workloads.inc();
            } else {
                let (idlest, entry) =
                    self.entries.iter().min_by_key(|(_, entry)| entry.profile.sampled_at)?;
                let idlest = (self.context.clocks.now().since(entry.profile.sampled_at) > IDLE)
                    .then(|| idlest.clone())?;
                self.entries.remove(&idlest);
            }
        }
        Some(self.entries.entry(workload).or_default())
    }

    fn add(&mut self, delivery: &Delivery, is_replaying: bool) {
        let context = self.context.clone();
        let read = decode(delivery, context.clocks.stored_at(delivery));
        let result = match read.map(|(workload, readings)| (self.entry(workload), readings)) {
            Ok((Some(entry), readings)) => {
                entry.rewind_if_ahead(&context.clocks);
                for reading in
                    readings.iter().filter(|reading| !is_replaying || reading.at > entry.replayed_until)
                {
                    if entry.profile.add(reading) {
                        entry.due_at.get_or_insert(entry.published_at + reading.period / 2);
                    }
                }
                "used"
            }
            Ok((None, _)) => "too_many_workloads",
            Err(error) => {
                tracing::debug!(subject = %delivery.subject, %error, "some pods' readings were skipped");
                "malformed"
            }
        };
        self.context.metrics.usage.get_or_create(&[("result", result)]).inc();
    }

    async fn publish(&mut self, epoch: u64) -> Result<()> {
        let (now, bus) = (self.context.clocks.now(), &self.context.bus);
        let subject = |workload: &Workload| PROFILES.sharded_subject(&workload.to_string());
        let gone =
            self.entries.extract_if(|workload, entry| workload.is_forgotten(entry.profile.sampled_at, now));
        let gone: Vec<_> = gone.map(|(workload, _)| subject(&workload)).collect();
        self.context.metrics.workloads.dec_by(gone.len() as i64);

        let due = self.entries.iter_mut().filter(|(_, entry)| entry.due_at.is_some_and(|at| at <= now));
        try_join_all(due.map(async |(workload, entry)| {
            entry.profile.forget_departed();
            let message = v1::Profile::new(workload, &entry.profile, epoch).encode_to_vec();
            bus.publish(PROFILES, subject(workload), message.into(), None).await?.stored().await?;
            (entry.published_at, entry.due_at) = (now, None);
            anyhow::Ok(())
        }))
        .await?;
        try_join_all(gone.into_iter().map(|subject| bus.purge(PROFILES, subject))).await.map(drop)
    }
}

fn decode(delivery: &Delivery, stored_at: Time) -> Result<(Workload, Vec<Reading>), Invalid> {
    let message = v1::Usage::decode(&delivery.payload[..])?;
    let workload = v1::Workload::read(message.workload.as_ref())?;
    if *delivery.subject != USAGE.sharded_subject(&workload.to_string()) {
        return Err(Invalid::Field("workload"));
    }
    let ahead = clocks::error(time(message.sent_at, "sent_at")?, stored_at).unwrap_or(0);
    let correct = |time: Time| Time::from_millis(time.millis() - ahead).min(stored_at);
    let readings = message.pods.iter().map(|pod| {
        Reading::try_from(pod).map(|reading| Reading {
            at: correct(reading.at),
            started_at: correct(reading.started_at),
            ..reading
        })
    });
    Ok((workload, readings.collect::<Result<_, _>>()?))
}
