//! koord-descheduler's `LowNodeLoadArgs` and `MigrationControllerArgs`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use anyhow::Result;
use plimsoll_load::policy::spell;

use super::draft::{Draft, Rebalancing, Resource};
use super::field::Field;
use super::koordinator::{NO_CLASSES, percentages};
use super::report::{Lost, Report};

const LOST: [Lost; 7] = [
    (&["lowThresholds", "numberOfNodes"], "a pod may move to any node that stays within its limits"),
    (&["useDeviationThresholds"], "thresholds are never relative to the mean"),
    (
        &["nodePools", "nodeSelector", "podSelectors", "evictableNamespaces"],
        "rebalancing covers every node, and the pods that Plimsoll has placed",
    ),
    (&["prodHighThresholds", "prodLowThresholds"], NO_CLASSES),
    (&["dryRun", "paused"], "imported rebalancing is always a dry run"),
    (&["nodeFit"], "a pod is moved only if it fits elsewhere"),
    (
        &["resourceWeights", "nodeMetricExpirationSeconds", "detectorCacheTimeout"],
        "rebalancing has no such setting",
    ),
];

/// `interval` is how often the descheduler looks. The draft must have its limits and pools already.
pub(super) fn import(
    args: &Field,
    migration: Option<&Field>,
    interval: Option<Duration>,
    draft: &mut Draft,
    report: &mut Report,
) -> Result<()> {
    report.account_for(args, &["apiVersion", "kind", "highThresholds", "anomalyCondition"], &LOST)?;
    let mut evict_above = thresholds(args, draft, report)?;
    spare_the_rest(&mut evict_above, draft, report);
    draft.rebalancing = Some(Rebalancing {
        enabled: true,
        dry_run: true,
        evict_above,
        after: after(&args.get("anomalyCondition"), interval, report)?.map(spell),
        max_moves: migration.map(|args| max_moves(args, report)).transpose()?.unwrap_or_default(),
    });
    report.step(
        "Rebalancing is a dry run. It also moves pods off a node whose memory pressure stays above 20%. Stop the old \
         descheduler before you set rebalancing.dryRun to false.",
    );
    Ok(())
}

fn thresholds(args: &Field, draft: &Draft, report: &mut Report) -> Result<BTreeMap<Resource, f64>> {
    let (high, mut thresholds) = (args.get("highThresholds"), BTreeMap::new());
    if args.get("useDeviationThresholds").switch()? == Some(true) {
        report.dropped(&high, "these are distances from the mean: set evictAbove yourself");
        return Ok(thresholds);
    }
    for (resource, field, wanted) in percentages(&high, report)? {
        let name = resource.name();
        let Some(limit) = draft.highest_average(resource) else {
            report.dropped(
                &field,
                format!("evicted pods could come back: signals.{name}.limits.average is not set"),
            );
            continue;
        };
        if wanted < limit {
            report.approximated(
                &field,
                format!("evictAbove.{name} is raised to {limit}, the highest limits.average"),
            );
        } else {
            report.kept(&field, format!("evictAbove.{name} is {wanted}"));
        }
        thresholds.insert(resource, wanted.max(limit));
    }
    Ok(thresholds)
}

/// Without a threshold, pods would be moved off overloaded nodes, where the descheduler moved none.
fn spare_the_rest(thresholds: &mut BTreeMap<Resource, f64>, draft: &Draft, report: &mut Report) {
    for resource in Resource::ALL {
        let (Entry::Vacant(threshold), name) = (thresholds.entry(resource), resource.name()) else {
            continue;
        };
        if draft.highest_average(resource).is_some() {
            threshold.insert(1.0);
            report.warn(format!(
                "No pod is moved for {name}: evictAbove.{name} is 1, as no threshold could be imported."
            ));
        } else {
            report.warn(format!(
                "evictAbove.{name} is not set, so pods may move off an overloaded node that has a limits.average for it."
            ));
        }
    }
}

fn after(condition: &Field, interval: Option<Duration>, report: &mut Report) -> Result<Option<Duration>> {
    let lost = (&["consecutiveNormalities", "timeout"][..], "a node is strained only while it stays over");
    report.account_for(condition, &["consecutiveAbnormalities"], &[lost])?;
    let field = condition.get("consecutiveAbnormalities");
    let times = field.number()?.map(|times| times as u32).filter(|times| *times > 0).unwrap_or(5);
    let after = interval.map(|interval| interval.saturating_mul(times).min(Duration::from_hours(168)));
    match after {
        Some(after) => report.kept(&field, format!("after is {}, {times} times the interval", spell(after))),
        None => report.dropped(&field, "the files have no deschedulingInterval to multiply it by"),
    }
    Ok(after)
}

fn max_moves(args: &Field, report: &mut Report) -> Result<BTreeMap<&'static str, u16>> {
    const COUNTS: [(&str, &str, Option<f64>); 3] = [
        ("maxMigratingPerNode", "perNode", Some(2.0)),
        ("maxMigratingPerWorkload", "perWorkload", None),
        ("maxMigratingGlobally", "perCluster", None),
    ];
    let mut max_moves = BTreeMap::new();
    for (theirs, ours, default) in COUNTS {
        let field = args.get(theirs);
        let is_share = field.value.as_str().is_some_and(|text| text.ends_with('%'));
        match if is_share { None } else { field.number()?.or(default) } {
            Some(count @ 1.0..) => {
                let count = count.min(1000.0) as u16;
                report.approximated(
                    &field,
                    format!("maxMoves.{ours} is {count} in each period, and not at once"),
                );
                max_moves.insert(ours, count);
            }
            _ if field.is_set() => {
                report.dropped(
                    &field,
                    format!("maxMoves.{ours} takes a count from 1 up, and keeps its default"),
                );
            }
            _ => {}
        }
    }
    // Its other fields are many, and change with each release.
    for (key, field) in args.entries()? {
        if !["apiVersion", "kind"].contains(&key) && COUNTS.iter().all(|(count, ..)| *count != key) {
            report.dropped(&field, "rebalancing has no such setting");
        }
    }
    Ok(max_moves)
}
