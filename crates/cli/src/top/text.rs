//! Nodes as a table that fits a terminal.

use std::time::Duration;

use super::gpus::Gpus;
use super::nodes::{Row, Shares, Used, Windows};
use super::{Report, Totals};
use crate::output::{WIDTH, plain, shorten, table, width};
use crate::spell::{age, count, now, percent};

pub(super) fn nodes(report: &Report, is_wide: bool) -> String {
    let table = if is_wide { wide(report) } else { narrow(report) };
    let legend = if is_wide {
        ""
    } else {
        "USE is a node's average, with the pods that are on their way to it. REQ is what its pods request.\n"
    };
    let why =
        report.hot().first().map(|row| format!("\n`plimsoll explain node/{}` says why.", plain(&row.name)));
    let (all, known) = (report.nodes.len(), report.nodes.iter().filter_map(Row::averages).count());
    let advice = if known < all || all == 0 { " `plimsoll doctor` says why." } else { "" };
    let balance = match report.balance {
        Some(balance) if all > 1 => {
            format!(
                "\nBalance is {balance:.1} (lower is better), from {known} of {}.{advice}",
                count(all as u64, "node")
            )
        }
        _ if all == 1 && report.total.nodes_without_data == 0 => String::new(),
        _ => format!("\nBalance is unknown.{advice}"),
    };
    format!("{table}\n\n{legend}{}{}{balance}", report.total.health(), why.unwrap_or_default())
}

#[derive(Clone, Copy, PartialEq)]
enum Zones {
    Absent,
    InColumn,
    InHeadings,
}

/// Long names first push the zones into the headings, and are then shortened.
fn narrow(report: &Report) -> String {
    let has_zones = report.nodes.iter().any(|row| row.zone.is_some());
    let roomy = grouped(report, if has_zones { Zones::InColumn } else { Zones::Absent }, usize::MAX);
    if width(&roomy) <= WIDTH {
        return roomy;
    }
    let longest = report.nodes.iter().map(|row| row.name.len()).max().unwrap_or(0);
    let longest_state = report.nodes.iter().map(|row| state(row, true).len()).max().unwrap_or(0);
    let gpus = report.total.gpus.map_or(0, |_| "GPU USE/REQ   ".len());
    let others = "   CPU USE/REQ   MEM USE/REQ   ".len() + gpus + longest_state.max("STATE".len());
    grouped(
        report,
        if has_zones { Zones::InHeadings } else { Zones::Absent },
        longest.min(WIDTH - others.min(WIDTH / 4 * 3)),
    )
}

/// Where room is short, the legend must do to say that a figure is the average.
fn state(row: &Row, is_tight: bool) -> String {
    if is_tight { row.state().replace(" average", "") } else { row.state() }
}

fn grouped(report: &Report, zones: Zones, name_width: usize) -> String {
    let cells = |name: &str, zone: &str, used: Used, requested: Shares, gpus: Option<Gpus>, state: String| {
        let pair = |used, requested| format!("{}/{}", percent(used), percent(requested));
        let zone = (zones == Zones::InColumn).then(|| zone.to_owned());
        let figures = [pair(used.cpu, requested.cpu), pair(used.memory, requested.memory)];
        let gpus =
            report.total.gpus.map(|_| gpus.map_or_else(|| "-".into(), |it| pair(it.busy, it.requested())));
        [shorten(name, name_width)]
            .into_iter()
            .chain(zone)
            .chain(figures)
            .chain(gpus)
            .chain([state])
            .collect::<Vec<_>>()
    };
    let sum = |name, total: &Totals| cells(name, "", total.used, total.requested, total.gpus, String::new());
    let header = ["NODE", "ZONE", "CPU USE/REQ", "MEM USE/REQ", "GPU USE/REQ", "STATE"].into_iter();
    let header = header.filter(|it| *it != "GPU USE/REQ" || report.total.gpus.is_some());
    let mut rows =
        vec![header.filter(|it| *it != "ZONE" || zones == Zones::InColumn).map(String::from).collect()];
    let groups = report.grouped(|row| (&row.pool, row.zone.as_ref().filter(|_| zones == Zones::InHeadings)));
    let mut headings = Vec::new();
    for ((pool, zone), nodes) in &groups {
        let (total, zone) =
            (Totals::of(nodes), zone.map(|zone| format!(", zone {zone}")).unwrap_or_default());
        headings
            .push((rows.len(), format!("\nPool {}: {}", plain(&(shorten(pool, 30) + &zone)), total.size())));
        let zone = |row: &Row| row.zone.clone().unwrap_or_else(|| "-".into());
        rows.extend(nodes.iter().map(|row| {
            cells(
                &row.name,
                &zone(row),
                row.used,
                row.requested,
                row.gpus,
                state(row, name_width < usize::MAX),
            )
        }));
        rows.extend((nodes.len() > 1).then(|| sum("Total", &total)));
    }
    if groups.len() > 1 {
        headings.push((rows.len(), format!("\nAll pools: {}", report.total.size())));
        rows.push(sum("Total", &report.total));
    }
    // One table keeps the columns of all groups in line.
    let mut lines: Vec<_> = table(rows).lines().map(String::from).collect();
    headings.into_iter().rev().for_each(|(line, heading)| lines.insert(line, heading));
    lines.join("\n")
}

fn wide(report: &Report) -> String {
    let header = [
        "NODE",
        "POOL",
        "ZONE",
        "PODS",
        "CPU REQUESTED",
        "NOW/AVG/PEAK",
        "MEMORY REQUESTED",
        "NOW/AVG/PEAK",
        "DISK",
        "ON THEIR WAY",
        "AGE",
        "STATE",
        "CPU FORECAST",
        "MEMORY FORECAST",
    ];
    let cells = |row: &Row| {
        let windows = |Windows { now, average, peak }| [now, average, peak].map(percent).join("/");
        let arriving = format!("{} (+{} cpu)", row.arriving_pods, percent(row.arriving.cpu));
        let or_none = |text: Option<String>| text.unwrap_or_else(|| "-".into());
        [
            row.name.clone(),
            row.pool.clone(),
            or_none(row.zone.clone()),
            row.pods.to_string(),
            percent(row.requested.cpu),
            windows(row.of("cpu")),
            percent(row.requested.memory),
            windows(row.of("memory")),
            percent(row.of("disk").average),
            or_none((row.arriving_pods > 0).then_some(arriving)),
            or_none(row.age_seconds.map(|seconds| age(Duration::from_secs(seconds)))),
            row.state(),
            or_none(row.forecast.as_ref().map(|peaks| peaks.cpu.spell(now()))),
            or_none(row.forecast.as_ref().map(|peaks| peaks.memory.spell(now()))),
        ]
    };
    let shown = report.total.gpus.map_or(0, |_| GPU_HEADER.len());
    let with_gpus =
        |row: &Row| cells(row).into_iter().chain(gpu_cells(row.gpus).into_iter().take(shown)).collect();
    let header: Vec<_> =
        header.into_iter().chain(GPU_HEADER.into_iter().take(shown)).map(String::from).collect();
    table([header].into_iter().chain(report.grouped(|row| &row.pool).into_values().flatten().map(with_gpus)))
}

const GPU_HEADER: [&str; 3] = ["GPUS HELD", "GPU BUSY", "GPU MEMORY"];

fn gpu_cells(gpus: Option<Gpus>) -> [String; 3] {
    let held = gpus.map_or_else(|| "-".into(), |it| format!("{}/{}", it.held, it.offered));
    [held, percent(gpus.and_then(|it| it.busy)), percent(gpus.and_then(|it| it.memory))]
}

#[cfg(test)]
mod tests {
    use plimsoll_protos::v1;

    use super::*;

    fn row(name: &str, pool: &str, cores: f64, cpu: f64) -> Row {
        let excess =
            v1::Excess { signal: 2, window: "average".into(), value: 1.0, limit: 0.85, ..Default::default() };
        let (mut facts, mut used) = (v1::NodeFacts::default(), v1::Used::default());
        (used.cpu, used.memory) = (Some(cpu), Some(1.0));
        facts.state = Some(v1::NodeState { name: name.into(), excess: Some(excess), ..Default::default() });
        facts.capacity = Some(v1::Use { cpu_millicores: 1000.0 * cores, memory_bytes: 1e9 });
        (facts.pool, facts.zone, facts.used) = (pool.into(), "europe-west4-a".into(), Some(used));
        Row::new(facts, now())
    }

    #[test]
    fn a_total_weighs_each_node_by_its_size() {
        let report =
            Report::of(vec![row("a", "x", 2.0, 1.0), row("b", "y", 8.0, 0.5), row("c", "x", 6.0, 0.2)]);
        let text = narrow(&report);
        let totals = text.lines().filter_map(|line| line.strip_prefix("Total")?.split_whitespace().next());
        assert_eq!(totals.collect::<Vec<_>>(), ["40%/0%", "45%/0%"], "{text}");
    }

    #[test]
    fn names_of_any_length_fit_and_usual_ones_stay_whole() {
        for length in [1, 30, 48, 63, 253] {
            let (name, pool) = ("n".repeat(length), "p".repeat(length));
            let text = narrow(&Report::of(vec![row(&name, &pool, 8.0, 1.0), row("b", &pool, 8.0, 1.0)]));
            assert!(
                width(&text) <= WIDTH && (length > 48 || text.contains(&name) && text.contains("west4")),
                "{text}"
            );
        }
    }
}
