//! The report, for people.

use super::report::{Group, Heat, Report, Stacking};
use crate::doctor::GIVE_RULES;
use crate::output::{plain, section};
use crate::spell::{count, percent};

/// How many workloads are listed. `-o json` has the others.
const SHOWN: usize = 10;

pub(super) fn of(report: &Report) -> String {
    let scope = (!report.in_shadow)
        .then_some("Plimsoll places pods, and goes on reviewing those of other schedulers.");
    let opening =
        [report.summary.as_str()].into_iter().chain(scope).chain(report.cautions.iter().map(String::as_str));
    let warning =
        report.unknown_rules.as_ref().map(|found| format!("\n\nWarning: {}.\n{GIVE_RULES}", plain(found)));
    [
        opening.map(plain).collect::<Vec<_>>().join("\n"),
        warning.unwrap_or_default(),
        heat(report),
        if report.pods > 0 { reviews(report) } else { String::new() },
    ]
    .concat()
}

fn heat(report: &Report) -> String {
    let Some(all) = report.heat.filter(|all| all.hot + all.added > 0.0) else { return String::new() };
    let hours = |hours: f64| match hours {
        ..1e-9 => "0".into(),
        ..0.01 => "<0.01".into(),
        _ => format!("{hours:.2}"),
    };
    let row = |name, it: Heat| [name, hours(it.hot), hours(it.avoided), hours(it.added)];
    let shown = report.workloads.iter().take(SHOWN);
    let rest = shown.clone().fold(all, |rest, it| Heat {
        hot: rest.hot - it.heat.hot,
        avoided: rest.avoided - it.heat.avoided,
        added: rest.added - it.heat.added,
    });
    let rows = shown.map(|it| row(format!("{}/{}/{}", it.namespace, it.kind, it.name), it.heat));
    let rest = (rest.hot + rest.added > 1e-9).then(|| row("anything else on those nodes".into(), rest));
    section(
        "Node-hours above 90% of the CPU or memory, and an estimate of what Plimsoll's choices would change:",
        ["WORKLOAD", "HOT", "AVOIDED", "ADDED ELSEWHERE"],
        rows.chain(rest),
    )
}

fn reviews(report: &Report) -> String {
    let groups = |title: &str, groups: &[(&str, &Group)]| {
        let rows = groups.iter().map(|(name, Group { pods, examples })| {
            [(*name).into(), pods.to_string(), percent(*pods as f64 / report.pods as f64), examples.join(" ")]
        });
        section(title, ["WHAT", "PODS", "SHARE", "LATEST"], rows)
    };
    let cpu = report.actual_cpu.zip(report.proposed_cpu).map(|(actual, proposed)| {
        format!(
            "\n\nTheir nodes' CPU was at {} on average, and that of Plimsoll's choices at {}.",
            percent(actual),
            percent(proposed)
        )
    });
    [
        format!("\n\nOther schedulers have placed {}, each judged alone below.", count(report.pods, "pod")),
        groups(
            "Gain:",
            &[
                ("went to a node over a limit", &report.over_limit),
                ("of those, Plimsoll had a node within limits", &report.avoidable),
            ],
        ),
        groups(
            "Choice:",
            &[("the same node, or one as good", &report.agreed), ("another node", &report.differed)],
        ),
        groups(
            "Cost:",
            &[
                ("would have been held for load", &report.held),
                ("not supported (gangs, claims, new fields)", &report.unsupported),
                ("would have found no node", &report.unplaced),
            ],
        ),
        report.stacking.as_ref().filter(|it| it.replicas > 0).map(stacking).unwrap_or_default(),
        cpu.unwrap_or_default(),
        "\n\n`plimsoll explain POD` shows any one of them.".into(),
    ]
    .concat()
}

fn stacking(Stacking { replicas, actual, proposed }: &Stacking) -> String {
    let rows = [
        ("on a node that had one", actual.by_node, proposed.by_node),
        ("in a zone that had more than another", actual.by_zone, proposed.by_zone),
    ];
    section(
        &format!("Stacking, of {} with a replica already placed:", count(*replicas, "pod")),
        ["WHERE", "THEIRS", "PLIMSOLL'S"],
        rows.map(|(place, actual, proposed)| [place.into(), actual.to_string(), proposed.to_string()]),
    )
}
