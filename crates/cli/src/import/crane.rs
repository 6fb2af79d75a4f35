//! crane-scheduler's `DynamicSchedulerPolicy`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use plimsoll_load::policy::spell;

use super::draft::{Draft, Resource, ratio};
use super::field::Field;
use super::report::Report;

/// How long crane trusts a figure after its refresh was due.
const GRACE: Duration = Duration::from_mins(5);
const OWN_RULE: &str = "a recording rule of your own, which Plimsoll does not read";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Window {
    Average,
    Hour,
    Day,
}

type Metric = (Resource, Window);
/// How often each metric is refreshed. crane goes by no other.
type Periods = BTreeMap<Metric, Duration>;

fn metric(name: &str) -> Option<Metric> {
    let (resource, window) = name.split_once("_usage_")?;
    let resource =
        [("cpu", Resource::Cpu), ("mem", Resource::Memory)].into_iter().find(|it| it.0 == resource);
    let windows = [("avg_5m", Window::Average), ("max_avg_1h", Window::Hour), ("max_avg_1d", Window::Day)];
    Some((resource?.1, windows.into_iter().find(|it| it.0 == window)?.1))
}

pub(super) fn import(policy: &Field, report: &mut Report) -> Result<Draft> {
    let (spec, mut draft) = (policy.get("spec"), Draft::new("classic"));
    policy.has_only(&["apiVersion", "kind", "metadata", "spec"])?;
    spec.has_only(&["syncPolicy", "predicate", "priority", "hotValue"])?;
    let periods = periods(&spec.get("syncPolicy"), &mut draft, report)?;
    limits(in_force(&spec.get("predicate"), "maxLimitPecent", &periods, report)?, &mut draft, report);
    weights(&in_force(&spec.get("priority"), "weight", &periods, report)?, &mut draft, report);
    for entry in spec.get("hotValue").items()? {
        entry.has_only(&["timeRange", "count"])?;
        report.dropped(&entry, "the preset adaptive counts the pods that are on their way instead");
    }
    report.step(
        "The preset classic is nearest to crane, since its peak filters. Try adaptive next: it reads live load, \
         and there a peak only scores.",
    );
    Ok(draft)
}

fn periods(list: &Field, draft: &mut Draft, report: &mut Report) -> Result<Periods> {
    let (mut periods, mut entries) = (Periods::new(), Vec::new());
    for entry in list.items()? {
        entry.has_only(&["name", "period"])?;
        let name = entry.name()?;
        match (metric(name), entry.get("period").duration()?) {
            (None, _) => report.dropped(&entry, format!("{name}: {OWN_RULE}")),
            (_, None) => report.dropped(&entry, format!("{name}: it has no period")),
            (Some(metric), Some(period)) => {
                periods.entry(metric).or_insert(period);
                entries.push((name, entry));
            }
        }
    }
    if let Some(shortest) = periods.values().min() {
        let age = spell(draft.set_stale_after(shortest.saturating_add(GRACE)));
        for (name, entry) in entries {
            report.approximated(&entry, format!("{name}: staleAfter is {age}, the shortest period plus 5m"));
        }
    }
    Ok(periods)
}

/// A predicate or a priority.
struct Entry<'a> {
    field: Field<'a>,
    name: &'a str,
    metric: Metric,
    number: f64,
}

/// The entries that crane acts on, each with its number under `key`.
fn in_force<'a>(
    list: &Field<'a>,
    key: &str,
    periods: &Periods,
    report: &mut Report,
) -> Result<Vec<Entry<'a>>> {
    let mut entries = Vec::new();
    for item in list.items()? {
        item.has_only(&["name", key])?;
        let (name, field) = (item.name()?, item.get(key));
        let reason = match (metric(name), field.number()?.filter(|number| *number > 0.0)) {
            (None, _) => OWN_RULE,
            (_, None) => "0 means off",
            (Some(metric), _) if !periods.contains_key(&metric) => {
                "it has no syncPolicy, so crane never used it"
            }
            (Some(metric), Some(number)) => {
                entries.push(Entry { field, name, metric, number });
                continue;
            }
        };
        report.dropped(&field, format!("{name}: {reason}"));
    }
    Ok(entries)
}

fn limits(predicates: Vec<Entry>, draft: &mut Draft, report: &mut Report) {
    let uses_the_hour = predicates.iter().any(|entry| entry.metric.1 == Window::Hour && entry.number <= 1.0);
    for Entry { field, name, metric: (resource, window), number } in predicates {
        if number > 1.0 {
            report
                .dropped(&field, format!("{name}: it is a fraction, so {number} has never limited anything"));
            report.warn(format!(
                "{field}: {number} has never limited anything. Was {} meant?",
                ratio(number, 100.0)
            ));
            continue;
        }
        let limits = &mut draft.signals[resource].limits;
        let (limit, key, note) = match window {
            Window::Average => (&mut limits.average, "average", ""),
            Window::Hour => (&mut limits.peak, "peak", ""),
            Window::Day if uses_the_hour => {
                report.dropped(
                    &field,
                    format!("{name}: there is one peak, and another predicate uses the hour"),
                );
                continue;
            }
            Window::Day => {
                draft.windows.insert("peak", "24h".into());
                (&mut limits.peak, "peak", ", and windows.peak is 24h")
            }
        };
        // Of two predicates on one metric, the lower decides.
        let limit = limit.insert(limit.map_or(number, |other| other.min(number)));
        report.kept(&field, format!("{name}: signals.{}.limits.{key} is {limit}{note}", resource.name()));
    }
}

fn weights(priorities: &[Entry], draft: &mut Draft, report: &mut Report) {
    if priorities.is_empty() {
        draft.scores.insert("load", 0);
        return report
            .step("No priority was in force, so scores.load is 0. Remove that to rank nodes by load.");
    }
    let total: f64 = priorities.iter().map(|entry| entry.number).sum();
    for resource in Resource::ALL {
        let own = || priorities.iter().filter(move |entry| entry.metric.0 == resource);
        let weight = ratio(100.0 * own().fold(0.0, |sum, entry| sum + entry.number), total);
        draft.signals[resource].weight = weight;
        for Entry { field, name, .. } in own() {
            let signal = resource.name();
            report.approximated(
                field,
                format!("{name}: signals.{signal}.weight is {weight}, for all windows together"),
            );
        }
    }
}

/// Whether crane's controller writes a Node's annotation of this name.
pub(super) fn is_annotation(key: &str) -> bool {
    key == "node_hot_value" || metric(key).is_some()
}
