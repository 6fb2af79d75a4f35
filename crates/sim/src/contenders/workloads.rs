//! The aggregator's profiles, histories and forecasts, without their I/O.

use plimsoll_engine::{Engine, Update};
use plimsoll_load::Time;
use plimsoll_load::forecast::{Forecaster, History, Hour};
use plimsoll_load::profile::{Reading, UsageProfile, Workload};
use rustc_hash::FxHashMap;

use crate::world::{Measured, Past, TICK};

struct Record {
    workload: Workload,
    profile: UsageProfile,
    history: History,
    /// The time of the newest reading in the profile that the engine has.
    published: Time,
    has_new_pod: bool,
    has_new_forecast: bool,
}

/// A pod's last reading. It takes up to a round of the collector and one of the aggregator to reach the scheduler.
struct OnItsWay {
    pod: usize,
    record: usize,
    reading: Reading,
}

#[derive(Default)]
pub(super) struct Workloads {
    records: Vec<Record>,
    indexes: FxHashMap<Workload, usize>,
    /// In the order of the pods' indexes.
    on_their_way: Vec<OnItsWay>,
    forecaster: Forecaster,
    forecast_for: Hour,
}

impl Workloads {
    pub(super) fn observe(&mut self, past: &Past) {
        for OnItsWay { record, reading, .. } in &self.on_their_way {
            let Record { profile, history, has_new_pod, .. } = &mut self.records[*record];
            *has_new_pod |= reading.at <= reading.started_at + TICK;
            profile.add(reading);
            history.add(reading);
        }
        let late = past.until - TICK;
        if std::mem::replace(&mut self.forecast_for, Hour::of(late)) != Hour::of(late) {
            for record in &mut self.records {
                self.forecaster.update(&mut record.history, late);
                record.has_new_forecast = true;
            }
        }
        let mut last = std::mem::take(&mut self.on_their_way).into_iter().peekable();
        let next = past.pods.iter().map(|measured| {
            while last.next_if(|other| other.pod < measured.index).is_some() {}
            let same = last.next_if(|other| other.reading.uid == measured.pod.uid);
            let mut next = same.unwrap_or_else(|| self.first_reading(measured));
            (next.reading.at, next.reading.usage) = (past.until, measured.usage);
            next
        });
        self.on_their_way = next.collect();
    }

    fn first_reading(&mut self, Measured { index, pod, .. }: &Measured) -> OnItsWay {
        let record = *self.indexes.entry(pod.workload()).or_insert_with_key(|workload| {
            self.records.push(Record {
                workload: workload.clone(),
                profile: UsageProfile::default(),
                history: History::of(workload),
                published: Time::default(),
                has_new_pod: false,
                has_new_forecast: false,
            });
            self.records.len() - 1
        });
        let (uid, revision, started_at) =
            (pod.uid.to_string(), pod.revision().into(), pod.life.started_at.unwrap_or_default());
        OnItsWay {
            pod: *index,
            record,
            reading: Reading { uid, revision, started_at, period: TICK, ..Reading::default() },
        }
    }

    pub(super) fn publish(&mut self, now: Time, engine: &mut Engine) {
        for record in &mut self.records {
            // Profiles are most of a run's cost. One that is a tick older is still far from its expiry.
            let is_due = std::mem::take(&mut record.has_new_pod) || now.since(record.published) > TICK * 2;
            if is_due && record.profile.sampled_at > record.published {
                record.profile.forget_departed();
                record.published = record.profile.sampled_at;
                engine.apply(Update::Profile(record.workload.clone(), Some(record.profile.clone().into())));
            }
            if std::mem::take(&mut record.has_new_forecast) {
                engine.apply(Update::Forecast(
                    record.workload.clone(),
                    record.history.forecast().map(Box::new),
                ));
            }
        }
    }
}
