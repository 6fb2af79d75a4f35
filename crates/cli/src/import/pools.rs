//! Makes a pool of the Nodes that share thresholds of their own under Koordinator.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::draft::{Draft, Limits, Pool, PoolSignal, Resource};
use super::field::Field;
use super::koordinator::{Averages, NO_CLASSES, Thresholds};
use super::objects::Object;
use super::report::Report;
use crate::spell::some;

pub(super) const ANNOTATION: &str = "scheduling.koordinator.sh/usage-thresholds";
const LABEL: &str = "plimsoll.dev/pool";

/// `args` are those of the whole cluster.
pub(super) fn import(nodes: &[&Object], args: &Field, draft: &mut Draft, report: &mut Report) -> Result<()> {
    let is_outranked = Thresholds::of(args, "aggregated")?.aggregation.is_some();
    for (value, mut names) in group(nodes)? {
        names.sort_unstable();
        names.dedup();
        let (origin, pool) = (
            format!("{ANNOTATION} of {}", some(names.iter().copied())),
            format!("thresholds-{}", draft.pools.len() + 1),
        );
        let signals = format!("pools[{}].signals", draft.pools.len());
        let averages = value.as_ref().map_err(|error| anyhow::anyhow!("{origin}: it is not JSON: {error}"));
        let averages = match averages
            .and_then(|value| read(&Field::root(&origin, value), &signals, is_outranked, report))
        {
            Ok(averages) => averages,
            Err(error) => {
                report.warn(format!("{error}. It is ignored, and those Nodes are in no pool."));
                continue;
            }
        };
        let signal = |resource| {
            let limit = match &averages {
                Some(own) => own.get(&resource).copied(),
                None => draft.signals[resource].limits.average,
            };
            (resource, PoolSignal { limits: Limits::of_average(limit) })
        };
        let signals = Resource::ALL.map(signal).into();
        report.command(format!("kubectl label node {} {LABEL}={pool}", names.join(" ")));
        draft.pools.push(Pool { node_selector: [(LABEL, pool.clone())].into(), name: pool, signals });
    }
    Ok(())
}

/// An annotation's JSON, or why it is none.
type Parsed = Result<Value, String>;

/// Each distinct value of the annotation, with the Nodes that have it.
fn group<'a>(nodes: &[&'a Object]) -> Result<Vec<(Parsed, Vec<&'a str>)>> {
    let mut groups: Vec<(Parsed, Vec<_>)> = Vec::new();
    for node in nodes {
        // The name goes into a command.
        ensure!(plimsoll_load::is_node_name(node.name()), "{}: that is not a Node's name", node.field());
        let text = node.value["metadata"]["annotations"][ANNOTATION].as_str();
        let text =
            text.with_context(|| format!("{}: {ANNOTATION}: expected JSON in quotes", node.field()))?;
        let value = serde_json::from_str(text).map_err(|error| error.to_string());
        match groups.iter_mut().find(|(other, _)| *other == value) {
            Some((_, names)) => names.push(node.name()),
            None => groups.push((value, vec![node.name()])),
        }
    }
    Ok(groups)
}

/// Koordinator passes over a field that it does not know here, so that is no error.
fn read(
    annotation: &Field,
    signals: &str,
    is_outranked: bool,
    report: &mut Report,
) -> Result<Option<Averages>> {
    let averages = Thresholds::of(annotation, "aggregatedUsage")?.averages(signals, is_outranked, report)?;
    let own = annotation.entries()?.into_iter().filter(|(key, _)| *key != "aggregatedUsage");
    for (key, field) in own.chain(annotation.get("aggregatedUsage").entries()?) {
        match key {
            "usageThresholds" | "usageAggregationType" => {}
            "prodUsageThresholds" => report.dropped(&field, NO_CLASSES),
            "usageAggregatedDuration" => report.dropped(&field, "a pool has no windows of its own"),
            _ => report.dropped(&field, "unknown field, which Koordinator passes over too"),
        }
    }
    Ok(averages)
}
