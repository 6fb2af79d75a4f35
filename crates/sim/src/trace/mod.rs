//! Recorded use, and what else users can say of it, read from CSV.

mod labels;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use plimsoll_engine::model::{HOSTNAME, Toleration, ZONE};
pub use table::Error;
use table::{Amount, Column, Row, Table};

use crate::scenario::{GIB, Machine, Use};

/// A year of five-minute steps.
const MAX_STEP: usize = 105_120;
/// Of all workloads together, with their gaps filled in.
const MAX_STEPS: usize = 50_000_000;
const MAX_NODES: usize = 50_000;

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
    units: (f64, f64),
}

struct FactColumns([Column; 6]);

impl FactColumns {
    fn of(table: &Table) -> Self {
        let names: [&[_]; 6] = [
            &["application", "job"],
            &["cpu_request"],
            &["memory_request"],
            &["arrival"],
            &["node_selector"],
            &["tolerations"],
        ];
        Self(names.map(|names| table.column(names)))
    }

    /// Adds what a row says. It may repeat what is known, but not contradict it.
    fn read(&self, row: &Row, (cpu, memory): (f64, f64), facts: &mut Facts) -> Result<(), Error> {
        fn agrees<T: PartialEq>(known: &mut Option<T>, new: Option<T>) -> bool {
            new.is_none_or(|new| known.replace(new).is_none_or(|old| Some(old) == *known))
        }
        let [application, cpu_request, memory_request, arrival, node_selector, tolerations] = self.0;
        let all_agree = agrees(&mut facts.application, row.text(application).map(String::from))
            && agrees(&mut facts.cpu_request, row.amount(cpu_request, Amount::Cpu(cpu))?)
            && agrees(&mut facts.memory_request, row.amount(memory_request, Amount::Bytes(memory))?)
            && agrees(&mut facts.arrival, row.whole(arrival, MAX_STEP)?)
            && agrees(&mut facts.node_selector, labels::labels(row, node_selector)?)
            && agrees(&mut facts.tolerations, labels::tolerations(row, tolerations)?);
        let problem = "the workload's application, requests, constraints or arrival differ from those in an earlier row";
        all_agree.then_some(()).ok_or_else(|| row.error(problem.into()))
    }
}

impl Trace {
    /// Reads the columns `workload`, `step`, `cpu` and `memory`, and if they are there `disk` (GiB), `io`
    /// (percent of a disk's time) and those of [`describe`](Self::describe). A missing step repeats the last.
    pub fn parse(bytes: &[u8], units: Units) -> Result<Self, Error> {
        let table = Table::new(bytes, &["workload", "step", "cpu", "memory"])?;
        let [workload, step, cpu, memory, disk] =
            ["workload", "step", "cpu", "memory", "disk"].map(|name| table.column(&[name]));
        let (io, facts) = (table.column(&["io", "disk_io"]), FactColumns::of(&table));
        let mut trace = Self { units: (units.cpu, units.memory), ..Self::default() };
        let mut read = BTreeMap::<String, (BTreeMap<usize, Use>, Facts)>::new();
        for row in table.rows() {
            let row = row?;
            let (name, busy) = (row.required(workload, row.text(workload))?, row.amount(io, Amount::Plain)?);
            let step = row.required(step, row.whole(step, MAX_STEP)?)?;
            let used = Use {
                cpu: row.required(cpu, row.amount(cpu, Amount::Cpu(units.cpu))?)?,
                memory: row.required(memory, row.amount(memory, Amount::Bytes(units.memory))?)?,
                disk: row.amount(disk, Amount::Bytes(GIB))?.unwrap_or(0.0),
                io: busy.unwrap_or(0.0) / 100.0,
            };
            trace.has_io |= busy.is_some();
            let (steps, known) = read.entry(name.into()).or_default();
            if steps.insert(step, used).is_some_and(|old| old != used) {
                return Err(
                    row.error(format!("{name:.80?} has other figures for step {step} in an earlier row"))
                );
            }
            facts.read(&row, trace.units, known)?;
        }

        let span = |steps: &BTreeMap<usize, Use>| Some(*steps.keys().next()?..*steps.keys().next_back()? + 1);
        match read.values().filter_map(|(steps, _)| span(steps)).map(|span| span.len()).sum() {
            0 => return Err(Error::Empty),
            1..=MAX_STEPS => {}
            _ => {
                return Err(Error::Unreadable("its workloads span more than 50 million steps in all".into()));
            }
        }
        for (name, (steps, facts)) in read {
            let span = span(&steps).unwrap_or_default();
            let filled = span.clone().filter_map(|step| Some(*steps.range(..=step).next_back()?.1)).collect();
            trace.workloads.insert(name, Series { first_step: span.start, steps: filled, facts });
        }
        Ok(trace)
    }

    /// Reads a file with the column `workload`, and any of `application` (or `job`), `cpu_request`,
    /// `memory_request`, `node_selector`, `tolerations` and `arrival`, which is a step.
    pub fn describe(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let table = Table::new(bytes, &["workload"])?;
        let (workload, facts) = (table.column(&["workload"]), FactColumns::of(&table));
        table.rows().try_for_each(|row| {
            let row = row?;
            let name = row.required(workload, row.text(workload))?;
            let absent = || row.error(format!("the trace has no workload {name:.80?}"));
            facts.read(&row, self.units, &mut self.workloads.get_mut(name).ok_or_else(absent)?.facts)
        })
    }
}

/// Reads the columns `cpu` (cores) and `memory` (GiB), and if they are there `node`, `zone`, `disk` (GiB),
/// `labels`, `taints` and `count`.
pub fn parse_nodes(bytes: &[u8]) -> Result<Vec<Machine>, Error> {
    let table = Table::new(bytes, &["cpu", "memory"])?;
    let [cpu, memory, disk, zone, labels, taints, count] =
        ["cpu", "memory", "disk", "zone", "labels", "taints", "count"].map(|name| table.column(&[name]));
    let (name, mut nodes) = (table.column(&["node", "name"]), BTreeMap::new());
    for (index, row) in table.rows().enumerate() {
        let row = row?;
        let size = |column, amount| row.required(column, row.amount(column, amount)?);
        let name = row.text(name).map_or_else(|| format!("node-{index}"), String::from);
        let mut machine =
            Machine::new(name, size(cpu, Amount::Cpu(1000.0))?, size(memory, Amount::Bytes(GIB))?);
        machine.labels = labels::labels(&row, labels)?.unwrap_or_default();
        machine.taints = labels::taints(&row, taints)?.unwrap_or_default();
        // Labels that are pasted from kubectl have these two among them.
        let pasted = machine.labels.iter().find(|(key, _)| key == ZONE).map(|(_, zone)| zone.as_str());
        machine.zone = row.text(zone).or(pasted).map(String::from);
        machine.labels.retain(|(key, _)| key != ZONE && key != HOSTNAME);
        machine.capacity.disk = row.amount(disk, Amount::Bytes(GIB))?.unwrap_or(machine.capacity.disk);
        if [machine.capacity.cpu, machine.capacity.memory, machine.capacity.disk]
            .iter()
            .any(|size| *size < 1.0)
        {
            return Err(row.error("a node's CPU, memory and disk must be above 0".into()));
        }
        let count = row.whole(count, MAX_NODES - nodes.len())?.unwrap_or(1);
        for copy in 0..count {
            let name = if count == 1 { machine.name.clone() } else { format!("{}-{copy}", machine.name) };
            if nodes.insert(name.clone(), Machine { name, ..machine.clone() }).is_some()
                || nodes.len() > MAX_NODES
            {
                return Err(
                    row.error(format!("expected at most {MAX_NODES} nodes, each with a name of its own"))
                );
            }
        }
    }
    Some(nodes.into_values().collect::<Vec<_>>()).filter(|nodes| !nodes.is_empty()).ok_or(Error::Empty)
}
