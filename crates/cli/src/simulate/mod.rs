//! `plimsoll simulate`.

mod entrants;
mod inputs;

use std::io::{self, IsTerminal};
use std::num::NonZero;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use indicatif::ProgressBar;
use plimsoll_engine::model::Quantity;
use plimsoll_sim::autoscaler::Rules;
use plimsoll_sim::scenario::{Machine, Scenario};
use plimsoll_sim::trace::{Trace, Units};
use plimsoll_sim::{Contender, Report, Run};

use self::entrants::{Entrant, Trimmed};
use crate::files::{self, destination};
use crate::output::{Format, plain, table};
use crate::spell::count;

const MAX_SEEDS: u64 = 1000;
/// Where no bar can be drawn, a run that takes longer than this reports each tenth.
const LONG: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A built-in workload
    #[arg(long, env = "PLIMSOLL_SCENARIO", default_value = "steady", conflicts_with = "trace")]
    scenario: Builtin,

    /// A CSV file, plain or gzipped, with the columns workload, step, cpu and memory, and perhaps disk and io
    #[arg(long, env = "PLIMSOLL_TRACE", value_name = "FILE")]
    trace: Option<PathBuf>,

    /// A CSV file with the column workload, and any of application, cpu_request, memory_request, arrival,
    /// node_selector, pool, zone and tolerations
    #[arg(long, env = "PLIMSOLL_WORKLOADS", value_name = "FILE", requires = "trace")]
    #[expect(clippy::doc_markdown, reason = "this is the flag's help")]
    workloads: Option<PathBuf>,

    /// A CSV file with the columns cpu (cores) and memory (GiB), and perhaps node, zone, pool, disk, labels, taints and count
    /// [default: 30 nodes of 8 cores and 32 GiB, and 10 of twice that]
    #[arg(long, env = "PLIMSOLL_NODES", value_name = "FILE")]
    nodes: Option<PathBuf>,

    /// What a bare number of CPU in the trace stands for: 1 for cores. The default is 1% of 2 cores
    #[arg(long, env = "PLIMSOLL_CPU_UNIT", default_value = "20m", value_name = "QUANTITY", value_parser = cpu_unit)]
    cpu_unit: f64,

    /// The same for memory: 1Gi, 1Mi, or 1 for bytes. The default is 1% of 6 GiB
    #[arg(long, env = "PLIMSOLL_MEMORY_UNIT", default_value = "0.06Gi", value_name = "QUANTITY", value_parser = memory_unit)]
    memory_unit: Quantity,

    /// The length of one of the trace's steps, in whole half-minutes
    #[arg(long, env = "PLIMSOLL_STEP", default_value = "5m", value_parser = half_minutes)]
    step: Duration,

    /// For four-node: the time between two pods of a batch, up to 3m [default: none]
    #[arg(long, env = "PLIMSOLL_GAP", value_parser = half_minutes)]
    gap: Option<Duration>,

    /// How many seeds to run, or which: 8 is the same as 1-8 [default: 8; 10 for four-node]
    #[arg(long, env = "PLIMSOLL_SEEDS", value_parser = seeds)]
    seeds: Option<RangeInclusive<u64>>,

    /// When pods are created
    #[arg(long, env = "PLIMSOLL_ARRIVALS", default_value = "given")]
    arrivals: Arrivals,

    /// The schedulers to compare. Ratios are to the first
    #[arg(long, env = "PLIMSOLL_CONTENDERS", value_name = "LIST", value_delimiter = ',', value_parser = Trimmed)]
    #[arg(default_value = "requests,classic,crane,koordinator,nodes-only,adaptive")]
    contenders: Vec<Entrant>,

    /// A policy file to compare as well. Repeatable
    #[arg(long, env = "PLIMSOLL_POLICY", value_name = "FILE")]
    policy: Vec<PathBuf>,

    /// Compare `adaptive` with rebalancing as well
    #[arg(long, env = "PLIMSOLL_REBALANCE")]
    rebalance: bool,

    /// Compare `adaptive` with sized requests as well
    #[arg(long, env = "PLIMSOLL_SIZE")]
    size: bool,

    /// Let nodes of the given kinds come and go, by these rules of an autoscaler [default: emptiest]
    #[arg(long, env = "PLIMSOLL_AUTOSCALE", value_name = "RULES", num_args = 0..=1, default_missing_value = "emptiest")]
    autoscale: Option<Autoscaler>,

    /// Write a report with plots to this file
    #[arg(long, env = "PLIMSOLL_HTML", value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Builtin {
    /// A day of applications whose use drifts around a mean
    Steady,
    /// Three days of daily peaks and mostly idle pods
    Bursty,
    /// Ten days in which unrelated applications are busy together for hours, by day and by week
    Correlated,
    /// Five batches of ten pods on three workers
    FourNode,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Arrivals {
    /// As the trace or the scenario has it
    Given,
    /// One at a time in the first 12 hours, and each is replaced after 12 to 36 hours
    Steady,
}

#[derive(Clone, Copy, ValueEnum)]
#[expect(clippy::enum_variant_names, reason = "cluster-autoscaler is a name")]
enum Autoscaler {
    /// The emptiest nodes go if their pods fit on the others, and so do those that are under half requested
    Emptiest,
    /// Any node goes whose pods fit on the others
    Karpenter,
    /// Only those that are under half requested do
    ClusterAutoscaler,
}

pub(crate) fn run(args: &Args, format: Format) -> Result<()> {
    let is_four_node = args.scenario == Builtin::FourNode;
    ensure!(
        !is_four_node || args.nodes.is_none(),
        "the scenario four-node has its own nodes: leave out --nodes"
    );
    let gap_is_allowed = |gap| is_four_node && gap <= Duration::from_mins(3);
    ensure!(args.gap.is_none_or(gap_is_allowed), "--gap is for --scenario four-node, and may be up to 3m");
    ensure!(
        !is_four_node || args.arrivals == Arrivals::Given,
        "the scenario four-node has its own times: leave out --arrivals"
    );
    ensure!(
        !is_four_node || args.autoscale.is_none(),
        "the scenario four-node has its own nodes: leave out --autoscale"
    );
    args.html.as_deref().map(destination::check).transpose()?;
    let more = [args.rebalance.then_some(Entrant::Rebalancing), args.size.then_some(Entrant::Sizing)];
    let mut contenders =
        Entrant::contenders(args.contenders.iter().copied().chain(more.into_iter().flatten()));
    let policies =
        args.policy.iter().map(|path| Ok((path, files::policy(path)?))).collect::<Result<Vec<_>>>()?;
    let mut nodes = args.nodes.as_deref().map_or_else(|| Ok(Machine::standard()), inputs::nodes)?;
    for (path, policy) in &policies {
        contenders.push(Contender::plimsoll(&path.display().to_string(), policy.clone()));
        for node in &mut nodes {
            node.join_pool(policy);
        }
    }
    let trace = args.trace()?;
    let given = |seed| match (&trace, args.scenario) {
        (Some(trace), _) => Scenario::replay(trace, nodes.clone(), args.step, seed),
        (None, Builtin::Steady) => Scenario::steady(nodes.clone(), seed),
        (None, Builtin::Bursty) => Scenario::bursty(nodes.clone(), seed),
        (None, Builtin::Correlated) => Scenario::correlated(nodes.clone(), seed),
        (None, Builtin::FourNode) => Scenario::four_node(seed, args.gap.unwrap_or_default()),
    };
    let timed = |seed| match args.arrivals {
        Arrivals::Given => given(seed),
        Arrivals::Steady => given(seed).with_steady_arrivals(),
    };
    let draw = |seed| match args.autoscale {
        None => timed(seed),
        Some(Autoscaler::Emptiest) => timed(seed).with_autoscaler(Rules::Emptiest),
        Some(Autoscaler::Karpenter) => timed(seed).with_autoscaler(Rules::Karpenter),
        Some(Autoscaler::ClusterAutoscaler) => timed(seed).with_autoscaler(Rules::ClusterAutoscaler),
    };

    let seeds = args.seeds.clone().unwrap_or(1..=if is_four_node { 10 } else { 8 }).collect::<Vec<_>>();
    let first = draw(seeds[0]);
    for (path, policy) in &policies {
        inputs::note_empty_pools(path, policy, &first.nodes);
    }
    if let Some(trace) = &trace {
        inputs::note_workloads_without_nodes(trace, &first.nodes);
    }
    let runs = race(&contenders, &seeds, &draw)?;
    ensure!(
        runs.iter().any(|run| run.pods > 0),
        "no application fits within 55% of the nodes: check --cpu-unit and --memory-unit, or give --nodes"
    );
    let by_contender = contenders
        .into_iter()
        .zip(runs.chunks(seeds.len()))
        .map(|(contender, runs)| (contender.name, runs.to_vec()));
    let report = Report::new(args.describe(&first, &runs), by_contender);
    if let Some(path) = &args.html {
        fs::write(path, report.html()).with_context(|| destination::cannot_write(path))?;
    }
    format.print(&report, |report| {
        let tables = report
            .tables()
            .into_iter()
            .map(|(title, rows)| format!("\n\n{}\n{}", plain(&title), table(rows)));
        plain(&report.scenario) + &tables.collect::<String>()
    })
}

impl Args {
    fn trace(&self) -> Result<Option<Trace>> {
        let Some(path) = &self.trace else { return Ok(None) };
        let units = Units { cpu: self.cpu_unit, memory: self.memory_unit.units() as f64 };
        inputs::trace(path, self.workloads.as_deref(), units, self.step).map(Some)
    }

    fn describe(&self, scenario: &Scenario, runs: &[Run]) -> String {
        let what = match self.scenario.to_possible_value().filter(|_| self.trace.is_none()) {
            Some(name) => format!("The scenario {}", name.get_name()),
            None => format!(
                "A trace, in units of {}m and {} where it names none",
                self.cpu_unit,
                size(self.memory_unit.units())
            ),
        };
        let (nodes, hours) = (scenario.nodes.len(), scenario.duration.as_secs_f64() / 3600.0);
        let pods = runs.iter().map(|run| run.pods).sum::<usize>() / runs.len().max(1);
        let at_first = if self.autoscale.is_some() { " at first" } else { "" };
        let (nodes, pods) = (count(nodes as u64, "node"), count(pods as u64, "pod"));
        format!("{what}: {nodes}{at_first}, {pods} on average, {hours:.1} hours.")
    }
}

/// In the largest unit that gives at least one.
fn size(bytes: i64) -> String {
    match [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(bits, _)| bytes >> bits > 0) {
        Some((bits, unit)) => {
            format!("{} {unit}", (100.0 * bytes as f64 / f64::from(1 << bits)).round() / 100.0)
        }
        None => count(bytes as u64, "byte"),
    }
}

/// Each contender's run of each seed, in that order, on every core.
fn race(
    contenders: &[Contender],
    seeds: &[u64],
    draw: &(impl Fn(u64) -> Scenario + Sync),
) -> Result<Vec<Run>> {
    let all = contenders.len() * seeds.len();
    let (next, bar) = (AtomicUsize::new(0), ProgressBar::new(all as u64));
    let work = || {
        let turns =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|turn| *turn < all);
        let runs = turns.map(|turn| {
            let run = Run::of(&contenders[turn / seeds.len()], &draw(seeds[turn % seeds.len()]));
            bar.inc(1);
            if !io::stderr().is_terminal() && bar.elapsed() > LONG && turn.is_multiple_of(all.div_ceil(10)) {
                eprintln!("{} of {all} runs", bar.position());
            }
            (turn, run)
        });
        runs.collect::<Vec<_>>()
    };
    let done = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let workers: Vec<_> = (0..cores.min(all)).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(thread::ScopedJoinHandle::join).collect::<Result<Vec<_>, _>>()
    });
    bar.finish_and_clear();
    let mut done = done.map_err(|_| anyhow!("a run has failed"))?.concat();
    done.sort_by_key(|(turn, _)| *turn);
    Ok(done.into_iter().map(|(_, run)| run).collect())
}

/// In millicores. A `Quantity` would round `1n` up to one, and take `20M` for twenty million cores.
fn cpu_unit(text: &str) -> Result<f64, &'static str> {
    let scaled = [("n", "e-6"), ("u", "e-3"), ("m", "")]
        .into_iter()
        .find_map(|(suffix, exponent)| format!("{}{exponent}", text.strip_suffix(suffix)?).parse().ok());
    let millicores = scaled.or_else(|| Some(text.parse::<f64>().ok()? * 1000.0));
    millicores
        .filter(|unit| unit.is_finite() && *unit > 0.0)
        .ok_or("expected cores above 0, such as 1, 20m or 1n")
}

/// `1m` would be a thousandth of a byte.
fn memory_unit(text: &str) -> Result<Quantity, &'static str> {
    let unit = text.parse::<Quantity>().ok().filter(|unit| unit.millis() >= 1000 && !text.ends_with('m'));
    unit.ok_or("expected a quantity of at least one byte, such as 1, 1Mi or 1Gi")
}

fn half_minutes(text: &str) -> Result<Duration, &'static str> {
    let is_allowed =
        |step: &Duration| step.as_millis().is_multiple_of(30_000) && (30..=86_400).contains(&step.as_secs());
    plimsoll_load::parse_duration(text)
        .filter(is_allowed)
        .ok_or("expected a multiple of 30s up to 24h, such as 5m")
}

fn seeds(text: &str) -> Result<RangeInclusive<u64>, String> {
    let (first, last) = text.split_once('-').unwrap_or(("1", text));
    let range = first.parse().ok().zip(last.parse().ok()).map(|(first, last): (u64, u64)| first..=last);
    let range = range.filter(|range| !range.is_empty() && range.end() - range.start() < MAX_SEEDS);
    range.ok_or_else(|| {
        format!("expected a count or a range of up to {MAX_SEEDS} seeds, such as 8 or 101-116")
    })
}
