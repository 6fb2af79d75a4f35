//! A trial's record.

use std::sync::Arc;

use plimsoll_load::estimate::Usage;
use plimsoll_load::trial::{Diversion, Group, Heat, Record, Stacked, Tally};
use prost::Message;

use crate::v1;
use crate::wire::{Invalid, node, time, timestamp};

const VERSION: u32 = 1;
/// What its stream takes, less room for the headers.
const MAX_BYTES: usize = 500 << 10;

impl v1::Trial {
    /// With as many of the latest diversions as fit into a stored message.
    pub fn new(Record { since, until, tally, .. }: &Record, diversions: &[Arc<Diversion>]) -> Self {
        let group = |it: &Group| Some(v1::ShadowGroup { pods: it.pods, examples: it.examples.clone() });
        let [actual_cpu, proposed_cpu] =
            tally.cpu.map(|sum| (tally.compared > 0).then(|| sum / tally.compared as f64));
        let [actual, proposed] =
            tally.stacked.map(|it| Some(v1::Stacked { by_node: it.by_node, by_zone: it.by_zone }));
        let heat = |Heat { hot, avoided, added, .. }| Some(v1::Heat { hot, avoided, added });
        let workloads =
            tally.hottest().map(|(it, its)| v1::WorkloadHeat { workload: Some(it.into()), heat: heat(its) });
        // The API server does not check an owner's name, and one that is no name must not cost the whole record.
        let workloads = workloads.filter(|it| v1::Workload::read(it.workload.as_ref()).is_ok());
        let mut trial = Self {
            version: VERSION,
            until: Some(timestamp(*until)),
            reviews: Some(v1::GetShadowReportResponse {
                since: Some(timestamp(*since)),
                pods: tally.pods,
                without_data: tally.without_data,
                agreed: group(&tally.agreed),
                differed: group(&tally.differed),
                held: group(&tally.held),
                unsupported: group(&tally.unsupported),
                unplaced: group(&tally.unplaced),
                over_limit: group(&tally.over_limit),
                avoidable: group(&tally.avoidable),
                actual_cpu,
                proposed_cpu,
            }),
            stacking: Some(v1::GetStackingResponse { replicas: tally.replicas, actual, proposed }),
            compared: tally.compared,
            passed_over: tally.passed_over,
            forgotten: tally.forgotten,
            watched_hours: tally.watched,
            heat: heat(tally.heat),
            workloads: workloads.collect(),
            unmeasured_node_hours: tally.unmeasured,
            diversions: Vec::new(),
        };
        let mut room = MAX_BYTES.saturating_sub(trial.encoded_len());
        let latest = diversions.iter().rev().map_while(|diversion| {
            let Diversion { uid, node, before: Usage { cpu, memory }, .. } = Diversion::clone(diversion);
            let message = v1::Diversion { uid, node, before: Some(v1::Shares { cpu, memory }) };
            // Its tag and its length come first.
            room = room.checked_sub(message.encoded_len() + 4)?;
            Some(message)
        });
        trial.diversions = latest.collect();
        trial.diversions.reverse();
        trial
    }

    /// What a scheduler of a release without trials tells of its shadow. It knows nothing of heat.
    pub fn of_reviews(
        reviews: v1::GetShadowReportResponse,
        stacking: Option<v1::GetStackingResponse>,
    ) -> Self {
        let (until, compared) = (reviews.since, reviews.actual_cpu.is_some().into());
        Self { version: VERSION, until, reviews: Some(reviews), stacking, compared, ..Self::default() }
    }

    /// The record and the diversions.
    pub fn restore(&self) -> Result<(Record, Vec<Arc<Diversion>>), Invalid> {
        if self.version != VERSION {
            return Err(Invalid::Version(self.version));
        }
        let reviews = self.reviews.as_ref().ok_or(Invalid::Field("reviews"))?;
        let mut record = Record::default();
        (record.since, record.until) = (time(reviews.since, "since")?, time(self.until, "until")?);
        self.restore_reviews(reviews, &mut record.tally)?;
        self.restore_heat(&mut record.tally)?;
        let diversions = self.diversions.iter().map(|it| {
            let v1::Shares { cpu, memory } = it.before.unwrap_or_default();
            let before = Usage { cpu: amount(cpu, "before")?, memory: amount(memory, "before")? };
            Ok(Diversion::new(&it.uid, node(&it.node)?, before).into())
        });
        Ok((record, diversions.collect::<Result<_, Invalid>>()?))
    }

    fn restore_reviews(
        &self,
        reviews: &v1::GetShadowReportResponse,
        tally: &mut Tally,
    ) -> Result<(), Invalid> {
        (tally.pods, tally.without_data) = (reviews.pods, reviews.without_data);
        (tally.compared, tally.passed_over, tally.forgotten) =
            (self.compared, self.passed_over, self.forgotten);
        for (group, stored) in [
            (&mut tally.agreed, &reviews.agreed),
            (&mut tally.differed, &reviews.differed),
            (&mut tally.held, &reviews.held),
            (&mut tally.unsupported, &reviews.unsupported),
            (&mut tally.unplaced, &reviews.unplaced),
            (&mut tally.over_limit, &reviews.over_limit),
            (&mut tally.avoidable, &reviews.avoidable),
        ] {
            if let Some(stored) = stored {
                group.add(stored.pods, &stored.examples);
            }
        }
        for (sum, mean) in tally.cpu.iter_mut().zip([reviews.actual_cpu, reviews.proposed_cpu]) {
            *sum = amount(mean.unwrap_or(0.0) * self.compared as f64, "cpu")?;
        }
        let stacking = self.stacking.unwrap_or_default();
        tally.replicas = stacking.replicas;
        for (Stacked { by_node, by_zone, .. }, stored) in
            tally.stacked.iter_mut().zip([stacking.actual, stacking.proposed])
        {
            v1::Stacked { by_node: *by_node, by_zone: *by_zone } = stored.unwrap_or_default();
        }
        Ok(())
    }

    fn restore_heat(&self, tally: &mut Tally) -> Result<(), Invalid> {
        let heat = |heat: Option<v1::Heat>| {
            let v1::Heat { hot, avoided, added } = heat.unwrap_or_default();
            Ok::<_, Invalid>(Heat::new(
                amount(hot, "hot")?,
                amount(avoided, "avoided")?,
                amount(added, "added")?,
            ))
        };
        tally.watched = amount(self.watched_hours, "watched_hours")?;
        tally.unmeasured = amount(self.unmeasured_node_hours, "unmeasured_node_hours")?;
        tally.heat = heat(self.heat)?;
        for stored in &self.workloads {
            tally.blame(v1::Workload::read(stored.workload.as_ref())?, heat(stored.heat)?);
        }
        Ok(())
    }
}

fn amount(value: f64, field: &'static str) -> Result<f64, Invalid> {
    (value.is_finite() && value >= 0.0).then_some(value).ok_or(Invalid::Field(field))
}

#[cfg(test)]
mod tests {
    use plimsoll_load::Time;
    use plimsoll_load::profile::Workload;

    use super::*;

    const STORED: &[u8] = include_bytes!("../fixtures/trial-v1.bin");

    /// No two figures are alike.
    fn example() -> (Record, Vec<Arc<Diversion>>) {
        let mut record = Record::default();
        (record.since, record.until) =
            (Time::from_millis(1_800_000_000_000), Time::from_millis(1_800_086_400_001));
        let it = &mut record.tally;
        (it.pods, it.without_data, it.passed_over, it.forgotten, it.compared, it.replicas) =
            (15, 8, 9, 10, 4, 11);
        let Tally { agreed, differed, held, unsupported, unplaced, over_limit, avoidable, .. } = it;
        for (pods, group) in (1..).zip([agreed, differed, held, unsupported, unplaced, avoidable, over_limit])
        {
            group.add(pods, &[format!("shop/web-{pods}")]);
        }
        for (count, stacked) in [12, 14].into_iter().zip(&mut it.stacked) {
            (stacked.by_node, stacked.by_zone) = (count, count + 1);
        }
        (it.cpu, it.watched, it.unmeasured, it.heat) = ([3.0, 1.0], 23.5, 0.5, Heat::new(6.0, 5.0, 0.25));
        it.blame(Workload::of("ci", "", Some(("Job", "render")), ""), Heat::new(4.5, 4.0, 0.125));
        (record, vec![Diversion::new("uid-1", "n3", Usage { cpu: 0.1, memory: 0.3 }).into()])
    }

    #[test]
    fn a_stored_version_1_trial_opens_whole() {
        let (stored, (record, diversions)) = (v1::Trial::decode(STORED).unwrap(), example());
        assert_eq!(v1::Trial::new(&record, &diversions), stored);
        assert_eq!(stored.restore().unwrap(), (record, diversions));
    }

    #[test]
    fn a_later_version_and_a_figure_that_is_none_are_refused() {
        let stored = v1::Trial::decode(STORED).unwrap();
        assert!(matches!(v1::Trial { version: 2, ..stored.clone() }.restore(), Err(Invalid::Version(2))));
        assert!(matches!(v1::Trial { watched_hours: f64::NAN, ..stored }.restore(), Err(Invalid::Field(_))));
    }

    #[test]
    fn the_latest_diversions_are_kept_when_not_all_fit() {
        let diversion =
            |uid: u32| Diversion::new(&uid.to_string(), &"n".repeat(253), Usage::default()).into();
        let trial = v1::Trial::new(&example().0, &(0..5000).map(diversion).collect::<Vec<_>>());
        assert!((MAX_BYTES - 4096..=MAX_BYTES).contains(&trial.encoded_len()));
        assert_eq!(trial.diversions.last().unwrap().uid, "4999");
    }
}
