//! Recorded use, and what else users can say of it, read from CSV.

mod amount;
mod error;
mod header;
mod labels;
mod nodes;
mod table;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeMap;
use std::ops::Range;

use amount::Measure;
pub use error::Error;
use header::Field;
use labels::{POOL, ZONE};
pub use nodes::{parse_nodes, parse_nodes_noting};
use plimsoll_engine::model::Toleration;
use table::{Column, Row, Table};

use crate::scenario::{GIB, Machine, Use};

/// A year of five-minute steps.
const MAX_STEP: usize = 105_120;
/// Of all workloads together, with their gaps filled in.
const MAX_STEPS: usize = 50_000_000;
/// The most steps that are filled in, unless the trace has a row for every hundredth.
const MAX_FILLED: usize = 5_000_000;

const WORKLOAD: Field = Field::new(&["workload", "pod"], Measure::Text);
const STEP: Field = Field::new(&["step"], Measure::Whole);
const CPU: Field = Field::new(&["cpu", "cpu_usage"], Measure::Cpu);
const MEMORY: Field = Field::new(&["memory", "mem", "memory_usage"], Measure::Bytes);
const DISK: Field = Field::new(&["disk"], Measure::Bytes);
const IO: Field = Field::new(&["io", "disk_io"], Measure::Percent);
const FACTS: [Field; 8] = [
    Field::new(&["application", "job", "app"], Measure::Text),
    Field::new(&["cpu_request", "cpu_requests"], Measure::Cpu),
    Field::new(&["memory_request", "memory_requests", "mem_request"], Measure::Bytes),
    Field::new(&["arrival"], Measure::Whole),
    Field::new(&["node_selector"], Measure::Text),
    POOL,
    ZONE,
    Field::new(&["tolerations", "toleration"], Measure::Text),
];

/// What a bare number in a trace stands for.
#[derive(Clone, Copy, Debug)]
pub struct Units {
    /// In millicores.
    pub cpu: f64,
    /// In bytes.
    pub memory: f64,
}

/// One pod's record.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Series {
    pub(crate) first_step: usize,
    pub(crate) steps: Vec<Use>,
    pub(crate) facts: Facts,
}

/// What may be said of a workload besides its use.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Facts {
    pub(crate) application: Option<String>,
    pub(crate) cpu_request: Option<f64>,
    pub(crate) memory_request: Option<f64>,
    pub(crate) arrival: Option<usize>,
    pub(crate) node_selector: Option<Vec<(String, String)>>,
    pub(crate) tolerations: Option<Vec<Toleration>>,
}

/// The use of some pods, step by step.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    pub(crate) workloads: BTreeMap<String, Series>,
    pub(crate) has_io: bool,
    /// What a bare request of CPU, and of memory, stands for. `None` if it could be either of two units.
    units: [Option<f64>; 2],
}

/// Adds what a row says in the columns of [`FACTS`]. It may repeat what is known, but not contradict it.
fn read_facts(
    row: &Row,
    columns: &[Column; 8],
    [cpu, memory]: [Option<f64>; 2],
    facts: &mut Facts,
) -> Result<(), Error> {
    fn agrees<T: PartialEq>(known: &mut Option<T>, new: Option<T>) -> bool {
        new.is_none_or(|new| known.replace(new).is_none_or(|old| Some(old) == *known))
    }
    let [application, cpu_request, memory_request, arrival, node_selector, pool, zone, tolerations] =
        *columns;
    let all_agree = agrees(&mut facts.application, row.name(application)?.map(String::from))
        && agrees(&mut facts.cpu_request, row.amount(cpu_request, cpu)?)
        && agrees(&mut facts.memory_request, row.amount(memory_request, memory)?)
        && agrees(&mut facts.arrival, row.whole(arrival, MAX_STEP)?)
        && agrees(&mut facts.node_selector, labels::with_place(row, [node_selector, pool, zone])?)
        && agrees(&mut facts.tolerations, labels::tolerations(row, tolerations)?);
    let problem =
        "the workload's application, requests, constraints or arrival differ from those in an earlier row";
    all_agree.then_some(()).ok_or_else(|| row.error(problem.into()))
}

fn span(steps: &BTreeMap<usize, Use>) -> Range<usize> {
    steps.keys().next().zip(steps.keys().next_back()).map_or(0..0, |(first, last)| *first..last + 1)
}

/// Sees that workloads with these steps can be held once their gaps are filled.
fn check_size<'a>(workloads: impl Iterator<Item = &'a BTreeMap<usize, Use>>) -> Result<(), Error> {
    let (rows, steps) = workloads.fold((0, 0), |(rows, steps), it| (rows + it.len(), steps + span(it).len()));
    if rows == 0 {
        Err(Error::Empty)
    } else if steps > MAX_STEPS {
        Err(Error::Unreadable("its workloads span more than 50 million steps in all".into()))
    } else if steps > MAX_FILLED.max(100 * rows) {
        Err(Error::Unreadable(format!(
            "its {rows} rows span {steps} steps: expected `step` to count 0, 1, 2 and so on"
        )))
    } else {
        Ok(())
    }
}

impl Trace {
    /// Reads the columns `workload`, `step`, `cpu` and `memory`, and if they are there `disk` (GiB), `io`
    /// (percent of a disk's time) and those of [`describe`](Self::describe). A missing step repeats the last.
    pub fn parse(bytes: &[u8], units: Units) -> Result<Self, Error> {
        Self::parse_noting(bytes, units, drop)
    }

    /// As [`parse`](Self::parse), and tells `note` of the columns that are not read.
    pub fn parse_noting(bytes: &[u8], units: Units, note: impl FnMut(String)) -> Result<Self, Error> {
        let table =
            Table::new(bytes, &[WORKLOAD, STEP, CPU, MEMORY], &[&[DISK, IO], &FACTS[..]].concat(), note)?;
        let [workload, step, cpu, memory, disk, io] =
            [WORKLOAD, STEP, CPU, MEMORY, DISK, IO].map(|it| table.column(it));
        let facts = FACTS.map(|field| table.column(field));
        let agreed = |(column, unit): (Column, f64)| {
            column.unit().is_none_or(|own| own.total_cmp(&unit).is_eq()).then_some(unit)
        };
        let mut trace =
            Self { units: [(cpu, units.cpu), (memory, units.memory)].map(agreed), ..Self::default() };
        let mut read = BTreeMap::<String, (BTreeMap<usize, Use>, Facts)>::new();
        for row in table.rows() {
            let row = row?;
            let (name, busy) = (row.required(workload, row.name(workload)?)?, row.amount(io, 1.0)?);
            let step = row.required(step, row.whole(step, MAX_STEP)?)?;
            let used = Use {
                cpu: row.required(cpu, row.amount(cpu, units.cpu)?)?,
                memory: row.required(memory, row.amount(memory, units.memory)?)?,
                disk: row.amount(disk, GIB)?.unwrap_or(0.0),
                io: busy.unwrap_or(0.0) / 100.0,
            };
            trace.has_io |= busy.is_some();
            let (steps, known) = read.entry(name.into()).or_default();
            if steps.insert(step, used).is_some_and(|old| old != used) {
                return Err(
                    row.error(format!("{name:.80?} has other figures for step {step} in an earlier row"))
                );
            }
            read_facts(&row, &facts, trace.units, known)?;
        }

        check_size(read.values().map(|(steps, _)| steps))?;
        for (name, (steps, facts)) in read {
            let span = span(&steps);
            let filled = span.clone().filter_map(|step| Some(*steps.range(..=step).next_back()?.1)).collect();
            trace.workloads.insert(name, Series { first_step: span.start, steps: filled, facts });
        }
        Ok(trace)
    }

    /// Reads a file with the column `workload`, and any of `application` (or `job`), `cpu_request`,
    /// `memory_request`, `node_selector`, `pool`, `zone`, `tolerations` and `arrival`, which is a step.
    pub fn describe(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.describe_noting(bytes, drop)
    }

    /// As [`describe`](Self::describe), and tells `note` of the columns that are not read.
    pub fn describe_noting(&mut self, bytes: &[u8], mut note: impl FnMut(String)) -> Result<(), Error> {
        let table = Table::new(bytes, &[WORKLOAD], &FACTS, &mut note)?;
        let (workload, facts) = (table.column(WORKLOAD), FACTS.map(|field| table.column(field)));
        if table.rows().next().is_none() {
            note(Error::Empty.to_string());
        }
        table.rows().try_for_each(|row| {
            let row = row?;
            let name = row.required(workload, row.name(workload)?)?;
            let absent = || row.error(format!("the trace has no workload {name:.80?}"));
            read_facts(&row, &facts, self.units, &mut self.workloads.get_mut(name).ok_or_else(absent)?.facts)
        })
    }

    /// The steps from its first to its last.
    pub fn steps(&self) -> Range<usize> {
        let spans = self.workloads.values().map(|pod| pod.first_step..pod.first_step + pod.steps.len());
        spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
    }

    /// The workloads whose selector, pool or zone none of these nodes has.
    pub fn without_nodes(&self, nodes: &[Machine]) -> impl Iterator<Item = &str> {
        let has = |node: &Machine, (key, value): &(String, String)| node.label(key) == Some(value);
        let has_none = move |labels: &Vec<_>| !nodes.iter().any(|node| labels.iter().all(|it| has(node, it)));
        let workloads = self
            .workloads
            .iter()
            .filter(move |(_, it)| it.facts.node_selector.as_ref().is_some_and(has_none));
        workloads.map(|(name, _)| name.as_str())
    }
}
