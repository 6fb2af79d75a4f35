//! The profiles and forecasts that the aggregator would have made of the earlier history.

use std::collections::BTreeMap;

use plimsoll_engine::Update;
use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
use plimsoll_load::forecast::{Band, Forecaster, History, Hour, Moments, WEEK};
use plimsoll_load::profile::{Reading, UsageProfile, Workload};

use super::period::Period;
use super::tenant::Tenant;

pub(super) fn learn(tenants: &[Tenant], period: &Period) -> Vec<Update> {
    let mut workloads = BTreeMap::<_, Vec<_>>::new();
    for tenant in tenants {
        workloads.entry(tenant.workload()).or_default().push(tenant);
    }
    let open = Hour::of(period.now());
    let earlier: Vec<_> = period.earlier().map(|step| Hour::of(period.start_of(step))).collect();
    let hours = (1..=WEEK).rev().map(|back| {
        let [start, end] = [back, back - 1].map(|back| earlier.partition_point(|hour| *hour < open - back));
        start..end
    });
    let (hours, mut forecaster, mut updates) = (hours.collect::<Vec<_>>(), Forecaster::default(), Vec::new());
    for (workload, tenants) in workloads {
        let bands = hours.iter().map(|steps| {
            let [cpu, memory] = [0, 1].map(|resource| {
                let used = tenants.iter().flat_map(|tenant| &tenant.track.0[resource][steps.clone()]);
                used.map(|used| (Band::new(*used, 0.0), 1.0)).collect::<Moments>().band()
            });
            Some([cpu?, memory?])
        });
        let mut history = History::restore(workload, open, &bands.collect::<Vec<_>>(), &[]);
        forecaster.update(&mut history, period.now());
        updates.push(Update::Forecast(workload.clone(), history.forecast().map(Box::new)));
        updates.push(profile(workload, &tenants, period));
    }
    updates
}

/// A plan is not about one moment, so each pod's mean stands for its latest reading.
fn profile(workload: &Workload, tenants: &[&Tenant], period: &Period) -> Update {
    let (mut profile, mut usage) = (UsageProfile::default(), Usage::default());
    for tenant in tenants {
        usage.add(tenant.mean, 1.0 / tenants.len() as f64);
    }
    let revision = tenants.first().map(|tenant| tenant.pod.revision().into()).unwrap_or_default();
    profile.add(&Reading {
        revision,
        at: period.now(),
        period: period.timeline.step(),
        usage,
        ..Reading::default()
    });
    profile.pods =
        tenants.iter().map(|tenant| (tenant.pod.uid.to_string(), (tenant.mean, Time::MAX))).collect();
    Update::Profile(workload.clone(), Some(profile.into()))
}
