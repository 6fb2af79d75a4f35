//! A week of the use of one shard's workloads, and their forecasts. What is published is also what a successor
//! starts from.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;
use plimsoll_load::Shard;
use plimsoll_load::forecast::{History, Hour, Miss};
use plimsoll_load::profile::{Reading, Workload};
use plimsoll_protos::{Invalid, v1};
use plimsoll_runtime::bus::{Delivery, HISTORIES};
use prost::Message;

use super::Context;
use super::profiles::MAX_WORKLOADS;

/// Every history changes as an hour ends. So few at a time do not make a scheduler's watch fall behind.
const PER_SECOND: usize = 8;

struct Entry {
    history: History,
    /// The hour that was open when it was last stored. `None` if it has changed in some other way.
    stored_in: Option<Hour>,
}

pub(super) struct Histories {
    context: Arc<Context>,
    entries: HashMap<Workload, Entry>,
}

impl Histories {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self { context, entries: HashMap::new() }
    }

    pub(super) fn clear(&mut self) {
        self.entries = HashMap::new();
    }

    /// Readings count even if they have been seen before, which moves no mean by much.
    pub(super) fn add<'a>(&mut self, workload: &Workload, readings: impl Iterator<Item = &'a Reading>) {
        if let Some(Entry { history, .. }) = self.entry(workload) {
            readings.for_each(|reading| history.add(reading));
        }
    }

    /// Takes in hours that a source had recorded by itself.
    pub(super) fn fill(&mut self, workload: &Workload, hours: &v1::Hours) -> Result<(), Invalid> {
        let (until, hours) = hours.read()?;
        if let Some(entry) = self.entry(workload)
            && entry.history.fill(until, &hours)
        {
            entry.stored_in = None;
        }
        Ok(())
    }

    pub(super) fn restore(&mut self, delivery: &Delivery) {
        match v1::History::decode(&delivery.payload[..])
            .map_err(Invalid::from)
            .and_then(|stored| stored.restore())
        {
            Ok((workload, history)) => self.merge(&workload, &history),
            Err(error) => tracing::warn!(subject = %delivery.subject, %error, "a history was skipped"),
        }
    }

    /// Adds what this replica has seen of the shard's histories, which outlasts a lost store. Then it learns
    /// from them all, since what an earlier owner has learnt is not stored.
    pub(super) fn inherit(&mut self, shard: Shard) {
        for (workload, history) in self.context.histories.of(shard).iter().flat_map(|seen| seen.restore()) {
            self.merge(&workload, &history);
        }
        let mut forecaster = self.context.forecaster.lock();
        self.entries.values().for_each(|entry| forecaster.rehearse(&entry.history));
    }

    fn merge(&mut self, workload: &Workload, stored: &History) {
        if let Some(entry) = self.entry(workload) {
            entry.history.merge(stored);
            entry.stored_in = None;
        }
    }

    pub(super) fn store_again(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.stored_in = None);
    }

    /// Where there is no room, the one that has been silent for longest gives way, unless its pods still run.
    fn entry(&mut self, workload: &Workload) -> Option<&mut Entry> {
        let now = self.context.clocks.now();
        if !self.entries.contains_key(workload) {
            if self.entries.len() >= MAX_WORKLOADS {
                let silent =
                    self.entries.iter().map(|(workload, entry)| (entry.history.measured_until(), workload));
                let (_, idlest) = silent.min().filter(|(until, _)| *until < Hour::of(now).start())?;
                self.entries.remove(&idlest.clone());
            }
            let mut history = History::of(workload);
            history.advance(now);
            self.entries.insert(workload.clone(), Entry { history, stored_in: None });
        }
        self.entries.get_mut(workload)
    }

    pub(super) async fn publish(&mut self, epoch: u64) -> Result<()> {
        let Context { bus, clocks, forecaster, metrics, .. } = &*self.context;
        let now = clocks.now();
        let subject = |workload: &Workload| HISTORIES.sharded_subject(&workload.to_string());
        for Entry { history, .. } in self.entries.values_mut() {
            if clocks.rejects(history.open().start()) {
                history.rewind(now);
            }
            history.advance(now);
        }
        // Most bare pods and Jobs never see an hour end, and so are never stored.
        let gone = self
            .entries
            .extract_if(|workload, entry| workload.is_forgotten(entry.history.measured_until(), now));
        let gone: Vec<_> = gone
            .filter(|(_, entry)| entry.stored_in.is_some())
            .map(|(workload, _)| subject(&workload))
            .collect();

        let is_due =
            |entry: &Entry| entry.history.hours().len() > 0 && entry.stored_in != Some(entry.history.open());
        let due = self.entries.iter_mut().filter(|(_, entry)| is_due(entry)).take(PER_SECOND);
        try_join_all(due.map(async |(workload, entry)| {
            for Miss { signal, method, error, used, .. } in forecaster.lock().update(&mut entry.history, now)
            {
                let labels = [("signal", signal.name()), ("method", method.name())];
                metrics.forecast_error.get_or_create(&labels).inc_by(error);
                metrics.forecast_use.get_or_create(&labels).inc_by(used);
            }
            let message = v1::History::new(workload, &entry.history, epoch).encode_to_vec();
            bus.publish(HISTORIES, subject(workload), message.into(), None).await?.stored().await?;
            entry.stored_in = Some(entry.history.open());
            anyhow::Ok(())
        }))
        .await?;
        try_join_all(gone.into_iter().map(|subject| bus.purge(HISTORIES, subject))).await.map(drop)
    }
}
