//! The profiles of one shard's workloads. What is published is also what a successor starts from.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::future::{OptionFuture, try_join_all};
use plimsoll_load::profile::{Reading, Workload};
use plimsoll_load::sizing::WHOLE_POD;
use plimsoll_load::{Shard, Time};
use plimsoll_protos::{Invalid, time, v1};
use plimsoll_runtime::bus::{Delivery, Followed, HISTORIES, PROFILES, Position, USAGE};
use plimsoll_runtime::ticker;
use prost::Message;

use super::Context;
use super::histories::Histories;
use super::profiles::{IDLE, MAX_WORKLOADS, Profiles};
use crate::clocks::{self, Clocks};

#[derive(Default)]
struct Entry {
    profiles: Profiles,
    /// The readings up to this time were in the profile when the replay of the stream began.
    replayed_until: Time,
    published_at: Time,
    /// When it is to be published, if it has changed.
    due_at: Option<Time>,
}

/// One pod's reading with its containers' parts of it, or why it is unsound.
type Received = Result<(Reading, Vec<v1::ContainerUse>), Invalid>;

impl Entry {
    /// `drop` is told the reason for each reading that is not taken.
    fn add(&mut self, reading: &Reading, containers: &[v1::ContainerUse], drop: impl Fn(&'static str)) {
        if !self.profiles.pods.add(reading) {
            return drop("redundant");
        }
        self.due_at.get_or_insert(self.published_at + reading.period / 2);
        let whole = containers.is_empty().then(|| Ok((WHOLE_POD.into(), reading.usage)));
        for part in containers.iter().map(v1::ContainerUse::read).chain(whole) {
            match part.map(|(name, usage)| self.profiles.add_container(reading, name, usage)) {
                Ok(true) => {}
                Ok(false) => drop("too_many_containers"),
                Err(_) => drop("malformed"),
            }
        }
    }

    /// A week of history is worth keeping through a clock's jump, so only its times are brought back.
    fn rewind_if_ahead(&mut self, clocks: &Clocks) {
        if clocks.rejects(self.profiles.pods.sampled_at.max(self.published_at)) {
            let mut profiles = std::mem::take(&mut self.profiles);
            profiles.rewind(clocks.now());
            *self = Self { profiles, due_at: Some(Time::default()), ..Self::default() };
        }
    }
}

pub(super) struct Workloads {
    context: Arc<Context>,
    entries: HashMap<Workload, Entry>,
    histories: Histories,
}

impl Workloads {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self { histories: Histories::new(context.clone()), context, entries: HashMap::new() }
    }

    pub(super) fn clear(&mut self) {
        self.histories.clear();
        self.context.metrics.workloads.dec_by(std::mem::take(&mut self.entries).len() as i64);
    }

    /// Runs for as long as the shard is owned. Nothing that goes wrong here touches the nodes' windows.
    pub(super) async fn keep(&mut self, shard: Shard, epoch: u64) {
        self.restore(shard).await;
        let mut usage = self.context.bus.follow(USAGE, USAGE.shard(shard), Position::default());
        // NATS may not allow this stream, and profiles must not wait for it.
        let mut stored =
            Some(self.context.bus.follow(HISTORIES, HISTORIES.shard(shard), Position::default()));
        let (mut ticker, mut is_replaying) = (ticker(Duration::from_secs(1)), true);
        loop {
            tokio::select! {
                Some(Some(followed)) = OptionFuture::from(stored.as_mut().map(StreamExt::next)) => match followed {
                    Followed::Message(delivery) => self.histories.restore(&delivery),
                    Followed::CaughtUp => {
                        self.histories.inherit(shard);
                        stored = None;
                    }
                },
                Some(followed) = usage.next() => match followed {
                    Followed::Message(delivery) => self.add(&delivery, is_replaying),
                    // NATS may have come back empty.
                    Followed::CaughtUp => {
                        is_replaying = false;
                        self.entries.values_mut().for_each(|entry| entry.due_at = Some(Time::default()));
                        self.histories.store_again();
                    }
                },
                _ = ticker.tick(), if !is_replaying => {
                    if let Err(error) = self.publish(epoch).await {
                        tracing::debug!(%shard, "profiles will be stored again: {error:#}");
                    }
                    if stored.is_none() && let Err(error) = self.histories.publish(epoch).await {
                        tracing::debug!(%shard, "histories will be stored again: {error:#}");
                    }
                }
            }
        }
    }

    /// What is in memory stays where it is newer: NATS may have lost its own.
    async fn restore(&mut self, shard: Shard) {
        let mut stored = self.context.bus.follow(PROFILES, PROFILES.shard(shard), Position::default());
        while let Some(Followed::Message(delivery)) = stored.next().await {
            match Profiles::decode(&delivery.payload) {
                Ok((workload, profiles)) => {
                    if let Some(entry) = self.entry_before(workload, profiles.pods.sampled_at) {
                        entry.profiles = profiles;
                    }
                }
                Err(error) => tracing::warn!(subject = %delivery.subject, %error, "a profile was skipped"),
            }
        }
        // This outlasts a lost store, and an earlier owner's late write.
        for seen in self.context.profiles.of(shard) {
            let Ok((workload, mut profiles)) = Profiles::restore(&seen.pods, &seen.containers) else {
                continue;
            };
            profiles.map_times(|time| self.context.bus.clock().from_ours(time));
            if let Some(entry) = self.entry_before(workload, profiles.pods.sampled_at) {
                entry.profiles = profiles;
            }
        }
        for entry in self.entries.values_mut() {
            entry.rewind_if_ahead(&self.context.clocks);
            entry.replayed_until = entry.profiles.pods.sampled_at;
        }
    }

    /// The workload's entry, if it knows of nothing as late as `time`.
    fn entry_before(&mut self, workload: Workload, time: Time) -> Option<&mut Entry> {
        self.entry(workload).filter(|entry| entry.profiles.pods.sampled_at < time)
    }

    fn entry(&mut self, workload: Workload) -> Option<&mut Entry> {
        if !self.entries.contains_key(&workload) {
            if self.entries.len() < MAX_WORKLOADS {
                self.context.metrics.workloads.inc();
            } else {
                let (idlest, entry) =
                    self.entries.iter().min_by_key(|(_, entry)| entry.profiles.pods.sampled_at)?;
                let idlest = (self.context.clocks.now().since(entry.profiles.pods.sampled_at) > IDLE)
                    .then(|| idlest.clone())?;
                self.entries.remove(&idlest);
            }
        }
        Some(self.entries.entry(workload).or_default())
    }

    fn add(&mut self, delivery: &Delivery, is_replaying: bool) {
        let context = self.context.clone();
        let drop = |reason, count: usize| {
            context.metrics.dropped_readings.get_or_create(&[("reason", reason)]).inc_by(count as u64);
        };
        let read = decode(delivery, context.clocks.stored_at(delivery));
        if let Ok((workload, readings)) = &read {
            self.histories.add(workload, readings.iter().flatten().map(|(reading, _)| reading));
            if let Ok(v1::PastUsage { hours: Some(hours), .. }) = v1::PastUsage::decode(&delivery.payload[..])
            {
                let result = if self.histories.fill(workload, &hours).is_ok() { "past" } else { "malformed" };
                context.metrics.usage.get_or_create(&[("result", result)]).inc();
                return;
            }
        }
        let result = match read.map(|(workload, readings)| (self.entry(workload), readings)) {
            Ok((Some(entry), readings)) => {
                entry.rewind_if_ahead(&context.clocks);
                let result = if readings.iter().any(Result::is_ok) { "used" } else { "malformed" };
                for reading in readings {
                    match reading {
                        Ok((reading, _)) if is_replaying && reading.at <= entry.replayed_until => {}
                        Ok((reading, containers)) => {
                            entry.add(&reading, &containers, |reason| drop(reason, 1))
                        }
                        Err(_) => drop("malformed", 1),
                    }
                }
                result
            }
            Ok((None, readings)) => {
                drop("too_many_workloads", readings.len());
                "too_many_workloads"
            }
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
        let gone = self
            .entries
            .extract_if(|workload, entry| workload.is_forgotten(entry.profiles.pods.sampled_at, now));
        let gone: Vec<_> = gone.map(|(workload, _)| subject(&workload)).collect();
        self.context.metrics.workloads.dec_by(gone.len() as i64);

        let due = self.entries.iter_mut().filter(|(_, entry)| entry.due_at.is_some_and(|at| at <= now));
        try_join_all(due.map(async |(workload, entry)| {
            entry.profiles.forget_departed(workload);
            let message = entry.profiles.encode(workload, epoch);
            bus.publish(PROFILES, subject(workload), message.into(), None).await?.stored().await?;
            (entry.published_at, entry.due_at) = (now, None);
            anyhow::Ok(())
        }))
        .await?;
        try_join_all(gone.into_iter().map(|subject| bus.purge(PROFILES, subject))).await.map(drop)
    }
}

fn decode(delivery: &Delivery, stored_at: Time) -> Result<(Workload, Vec<Received>), Invalid> {
    let message = v1::Usage::decode(&delivery.payload[..])?;
    let workload = v1::Workload::read(message.workload.as_ref())?;
    if *delivery.subject != USAGE.sharded_subject(&workload.to_string()) {
        return Err(Invalid::Field("workload"));
    }
    let ahead = clocks::error(time(message.sent_at, "sent_at")?, stored_at).unwrap_or(0);
    let correct = |time: Time| Time::from_millis(time.millis() - ahead).min(stored_at);
    let pods = v1::ContainerUsage::decode(&delivery.payload[..])?.pods.into_iter();
    let mut containers: HashMap<_, _> = pods.map(|pod| (pod.uid, pod.containers)).collect();
    let readings = message.pods.iter().map(|pod| {
        let reading = Reading::try_from(pod)?;
        let reading = Reading { at: correct(reading.at), started_at: correct(reading.started_at), ..reading };
        Ok((reading, containers.remove(&pod.uid).unwrap_or_default()))
    });
    Ok((workload, readings.collect()))
}
