//! Koordinator's `LoadAwareSchedulingArgs`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use plimsoll_load::policy::spell;

use super::draft::{Draft, Resource, ratio};
use super::field::Field;
use super::report::{Lost, Report};

pub(super) const NO_CLASSES: &str = "load has no classes, such as prod";
const OTHER_RESOURCE: &str = "only cpu and memory carry over";

const LOST: [Lost; 4] = [
    (
        &["filterExpiredNodeMetrics", "enableScheduleWhenNodeMetricsExpired"],
        "a silent node is never rejected",
    ),
    (&["prodUsageThresholds", "prodUsageIncludeSys", "scoreAccordingProdUsage"], NO_CLASSES),
    (
        &[
            "estimator",
            "estimatedScalingFactors",
            "estimatedSecondsAfterPodScheduled",
            "estimatedSecondsAfterInitialized",
            "allowCustomizeEstimation",
        ],
        "workloads' profiles give estimates and warm-up",
    ),
    (&["dominantResourceWeight", "supportedResources"], "each signal has only its own weight"),
];

/// The limit of the average, for each resource that has one.
pub(super) type Averages = BTreeMap<Resource, f64>;

/// The thresholds of the whole cluster, or of one Node.
pub(super) struct Thresholds<'a> {
    plain: Field<'a>,
    aggregated: Field<'a>,
    /// `avg` or a percentile, if the aggregated thresholds are in force.
    pub(super) aggregation: Option<&'a str>,
}

impl<'a> Thresholds<'a> {
    /// `key` is the field that has the aggregated ones.
    pub(super) fn of(settings: &Field<'a>, key: &str) -> Result<Self> {
        const TYPES: [&str; 6] = ["avg", "p50", "p90", "p95", "p99", ""];
        let aggregated = settings.get(key);
        aggregated.entries()?;
        let aggregation = aggregated
            .get("usageAggregationType")
            .read("avg, p50, p90, p95 or p99", |value| value.as_str().filter(|text| TYPES.contains(text)))?;
        let has_thresholds = !aggregated.get("usageThresholds").entries()?.is_empty();
        let aggregation = aggregation.filter(|text| has_thresholds && !text.is_empty());
        Ok(Self { plain: settings.get("usageThresholds"), aggregated, aggregation })
    }

    /// `None` if they state none. `signals` is where the policy will have them. Aggregated thresholds of the
    /// cluster outrank even a Node's plain ones, which is what `is_outranked` says.
    pub(super) fn averages(
        &self,
        signals: &str,
        is_outranked: bool,
        report: &mut Report,
    ) -> Result<Option<Averages>> {
        let (aggregated, kind) =
            (self.aggregated.get("usageThresholds"), self.aggregated.get("usageAggregationType"));
        let has_plain = !self.plain.entries()?.is_empty();
        if has_plain && (is_outranked || self.aggregation.is_some()) {
            report.dropped(&self.plain, "aggregated thresholds replace it");
        }
        let in_force = if let Some(aggregation) = self.aggregation {
            report.approximated(&kind, format!("{aggregation}: there are no percentiles, only the average"));
            aggregated
        } else {
            for field in [aggregated, kind].iter().filter(|field| field.is_set()) {
                report
                    .dropped(field, "it takes both usageThresholds and usageAggregationType to be in force");
            }
            if is_outranked || !has_plain {
                return Ok(None);
            }
            self.plain.clone()
        };
        let percentages = percentages(&in_force, report)?;
        for (resource, field, limit) in &percentages {
            let reason = format!("{signals}.{}.limits.average is {limit}", resource.name());
            if self.aggregation.is_some() {
                report.approximated(field, reason)
            } else {
                report.kept(field, reason)
            }
        }
        Ok(Some(percentages.into_iter().map(|(resource, _, limit)| (resource, limit)).collect()))
    }
}

/// The entries of a map of percentages that limit anything, as fractions. The others are dropped.
pub(super) fn percentages<'a>(
    map: &Field<'a>,
    report: &mut Report,
) -> Result<Vec<(Resource, Field<'a>, f64)>> {
    let mut fractions = Vec::new();
    for (name, field) in map.entries()? {
        match (Resource::named(name), field.number()?.filter(|percent| *percent > 0.0)) {
            (None, _) => report.dropped(&field, OTHER_RESOURCE),
            (_, None) => report.dropped(&field, "0 means off"),
            (_, Some(percent)) if !(1.0..=100.0).contains(&percent) => {
                return Err(field.error(format_args!(
                    "{} is not allowed: expected a percentage from 1 to 100, such as 65, or 0",
                    field.value
                )));
            }
            (Some(resource), Some(percent)) => fractions.push((resource, field, ratio(percent, 100.0))),
        }
    }
    Ok(fractions)
}

pub(super) fn import(args: &Field, report: &mut Report) -> Result<Draft> {
    let reads = [
        "apiVersion",
        "kind",
        "usageThresholds",
        "resourceWeights",
        "nodeMetricExpirationSeconds",
        "aggregated",
    ];
    report.account_for(args, &reads, &LOST)?;
    let (mut draft, thresholds) = (Draft::new("adaptive"), Thresholds::of(args, "aggregated")?);
    let averages = thresholds.averages("signals", false, report)?.unwrap_or_else(|| {
        report.kept(&thresholds.plain, "limits.average is 0.65 for cpu, and 0.95 for memory");
        [(Resource::Cpu, 0.65), (Resource::Memory, 0.95)].into()
    });
    for (resource, limit) in averages {
        draft.signals[resource].limits.average = Some(limit);
    }
    window(&thresholds, &mut draft, report)?;
    weights(&args.get("resourceWeights"), &mut draft, report)?;
    expiry(&args.get("nodeMetricExpirationSeconds"), &mut draft, report)?;
    report.step(
        "Koordinator divides by a node's allocatable and adds the incoming pod. Plimsoll divides by its capacity \
         and filters without that pod, so the same limit admits more.",
    );
    Ok(draft)
}

fn window(thresholds: &Thresholds, draft: &mut Draft, report: &mut Report) -> Result<()> {
    let reads = ["usageThresholds", "usageAggregationType", "usageAggregatedDuration"];
    let scores = (&["scoreAggregationType", "scoreAggregatedDuration"][..], "scores use all three windows");
    report.account_for(&thresholds.aggregated, &reads, &[scores])?;
    let field = thresholds.aggregated.get("usageAggregatedDuration");
    match (thresholds.aggregation, field.duration()?) {
        (Some("avg" | "p50"), Some(length)) => {
            report.approximated(
                &field,
                format!("windows.average is {}", spell(draft.set_average_window(length))),
            );
        }
        _ if field.is_set() => report.dropped(&field, "only that of avg or p50 is like windows.average"),
        _ => {}
    }
    Ok(())
}

fn weights(map: &Field, draft: &mut Draft, report: &mut Report) -> Result<()> {
    let mut weights = BTreeMap::new();
    for (name, field) in map.entries()? {
        match (Resource::named(name), field.number()?.unwrap_or(0.0)) {
            (None, _) => report.dropped(&field, OTHER_RESOURCE),
            (_, weight) if weight > 1000.0 => {
                return Err(field.error(format_args!("{weight} is not allowed: expected at most 1000")));
            }
            (Some(resource), weight) => {
                report.kept(&field, format!("signals.{name}.weight is {weight}"));
                weights.insert(resource, weight);
            }
        }
    }
    if weights.values().all(|weight| *weight <= 0.0) {
        let reason = "cpu and memory weigh the same";
        if map.entries()?.is_empty() {
            report.kept(map, reason)
        } else {
            report.approximated(map, reason)
        }
        weights = Resource::ALL.map(|resource| (resource, 1.0)).into();
    }
    for resource in Resource::ALL {
        draft.signals[resource].weight = weights.get(&resource).copied().unwrap_or(0.0);
    }
    Ok(())
}

fn expiry(field: &Field, draft: &mut Draft, report: &mut Report) -> Result<()> {
    let wanted = match field.number()?.map_or(180, |seconds| seconds as u64) {
        // Koordinator then lets no figure expire.
        0 => Duration::MAX,
        seconds => Duration::from_secs(seconds),
    };
    let age = draft.set_stale_after(wanted);
    let reason = format!("staleAfter is {}, with a heartbeat of at most half that", spell(age));
    if age == wanted {
        report.kept(field, reason)
    } else {
        report.approximated(field, reason)
    }
    Ok(())
}
