//! The files that say what is simulated.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use plimsoll_load::Policy;
use plimsoll_load::policy::spell;
use plimsoll_sim::scenario::Machine;
use plimsoll_sim::trace::{Trace, Units, parse_nodes_noting};

use crate::files;
use crate::output::remark;
use crate::spell::some;

const MAX_FILE_MIB: u64 = 1024;
/// A run takes time for every half-minute, however few rows the trace has.
const MAX_DAYS: u32 = 366;

fn noting(path: &Path) -> impl Fn(String) {
    move |note| remark(&format!("Note: {}: {note}.", path.display()))
}

pub(super) fn nodes(path: &Path) -> Result<Vec<Machine>> {
    files::parse(path, MAX_FILE_MIB, |bytes| parse_nodes_noting(bytes, noting(path)))
}

pub(super) fn trace(path: &Path, workloads: Option<&Path>, units: Units, step: Duration) -> Result<Trace> {
    let mut trace =
        files::parse(path, MAX_FILE_MIB, |bytes| Trace::parse_noting(bytes, units, noting(path)))?;
    let steps = trace.steps().len();
    ensure!(
        step * steps as u32 <= Duration::from_hours(24) * MAX_DAYS,
        "{}: its {steps} steps of {} are more than {MAX_DAYS} days: check --step, and that `step` counts 0, 1, 2 and so on",
        path.display(),
        spell(step)
    );
    if let Some(path) = workloads {
        files::parse(path, MAX_FILE_MIB, |bytes| trace.describe_noting(bytes, noting(path)))?;
    }
    Ok(trace)
}

/// Such a pool would leave the policy's results as they are without it.
pub(super) fn note_empty_pools(path: &Path, policy: &Policy, nodes: &[Machine]) {
    for pool in &policy.pools {
        if !nodes.iter().any(|node| policy.pool_of(|key| node.label(key)) == Some(pool)) {
            noting(path)(format!(
                "no node is in the pool {}: name it in the column `pool` of --nodes",
                pool.name
            ));
        }
    }
}

pub(super) fn note_workloads_without_nodes(trace: &Trace, nodes: &[Machine]) {
    let names = some(trace.without_nodes(nodes));
    if !names.is_empty() {
        remark(&format!("Note: no node has the pool, the zone or the labels that are asked for by {names}."));
    }
}
