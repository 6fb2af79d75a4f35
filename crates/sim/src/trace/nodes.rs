//! A file of nodes.

use std::collections::BTreeMap;

use plimsoll_engine::model;

use super::amount::Measure;
use super::error::Error;
use super::header::Field;
use super::labels::{self, POOL, ZONE};
use super::table::{Row, Table};
use crate::scenario::{GIB, Machine};

const MAX_NODES: usize = 50_000;
/// A node with as many cores, or with as many GiB for each core, is likely to be in another unit.
const UNHEARD_OF: f64 = 1000.0;

const CPU: Field = Field::new(&["cpu", "cpus", "vcpu", "vcpus", "cores"], Measure::Cpu);
const MEMORY: Field = Field::new(&["memory", "mem", "ram"], Measure::Bytes);
const NODE: Field = Field::new(&["node", "name"], Measure::Text);
const DISK: Field = Field::new(&["disk"], Measure::Bytes);
const COUNT: Field = Field::new(&["count", "replicas", "nodes"], Measure::Whole);
const LABELS: Field = Field::new(&["labels", "label"], Measure::Text);
const TAINTS: Field = Field::new(&["taints", "taint"], Measure::Text);

/// Reads the columns `cpu` (cores) and `memory` (GiB), and if they are there `node`, `zone`, `pool`, `disk` (GiB),
/// `labels`, `taints` and `count`.
pub fn parse_nodes(bytes: &[u8]) -> Result<Vec<Machine>, Error> {
    parse_nodes_noting(bytes, drop)
}

/// As [`parse_nodes`], and tells `note` what the file's author should know, such as a column that is not read.
pub fn parse_nodes_noting(bytes: &[u8], mut note: impl FnMut(String)) -> Result<Vec<Machine>, Error> {
    let table =
        Table::new(bytes, &[CPU, MEMORY], &[NODE, ZONE, POOL, DISK, COUNT, LABELS, TAINTS], &mut note)?;
    let mut nodes = BTreeMap::new();
    for (index, row) in table.rows().enumerate() {
        let row = row?;
        let machine = machine(&table, &row, index)?;
        let count = row.whole(table.column(COUNT), MAX_NODES - nodes.len())?.unwrap_or(1);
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
    nodes.values().find_map(doubt).map(note);
    Some(nodes.into_values().collect::<Vec<_>>()).filter(|nodes| !nodes.is_empty()).ok_or(Error::Empty)
}

fn machine(table: &Table, row: &Row, index: usize) -> Result<Machine, Error> {
    let size = |field, unit: f64| row.required(table.column(field), row.amount(table.column(field), unit)?);
    let name = row.name(table.column(NODE))?.map_or_else(|| format!("node-{index}"), String::from);
    let mut machine = Machine::new(name, size(CPU, 1000.0)?, size(MEMORY, GIB)?);
    machine.capacity.disk = row.amount(table.column(DISK), GIB)?.unwrap_or(machine.capacity.disk);
    if [machine.capacity.cpu, machine.capacity.memory, machine.capacity.disk].iter().any(|size| *size < 1.0) {
        return Err(row.error("a node's CPU, memory and disk must be above 0".into()));
    }
    machine.taints = labels::taints(row, table.column(TAINTS))?.unwrap_or_default();
    machine.labels =
        labels::with_place(row, [LABELS, POOL, ZONE].map(|it| table.column(it)))?.unwrap_or_default();
    // Labels that are pasted from kubectl have these two among them.
    machine.zone = machine.labels.iter().find(|(key, _)| key == model::ZONE).map(|(_, zone)| zone.clone());
    machine.labels.retain(|(key, _)| key != model::ZONE && key != model::HOSTNAME);
    Ok(machine)
}

fn doubt(Machine { name, capacity, .. }: &Machine) -> Option<String> {
    let (cores, gibibytes) = (capacity.cpu / 1000.0, capacity.memory / GIB);
    (cores >= UNHEARD_OF || gibibytes >= UNHEARD_OF * cores).then(|| {
        format!(
            "the node {name:.80} has {cores} for its cores and {gibibytes} for its GiB. \
             If other units are meant, name them in the header, as in `cpu (m)` and `memory (MiB)`"
        )
    })
}
