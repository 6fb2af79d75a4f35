use plimsoll_load::estimate::Usage;

use super::tally::Counts;
use super::tally::Tally;
use super::{Column, NodeId};
use crate::model::Name;

/// The resources that every node has.
pub(super) const COMMON: [&str; 3] = ["cpu", "memory", "pods"];

/// An amount of each resource on each node: columns for those that every node has, and maps for the rest.
///
/// Any one amount may be the largest `i64`, so sums are kept wider, and read as at most that.
#[derive(Debug, Default)]
pub(crate) struct Amounts {
    pub(crate) cpu: Column<i64>,
    pub(crate) memory: Column<i64>,
    /// The same two for scoring, because few processors convert integers several at a time.
    floats: [Column<f64>; 2],
    pods: Column<i64>,
    /// The sums behind `cpu`, `memory` and `pods`.
    exact: Column<[i128; 3]>,
    other: Tally<Name, i128>,
}

/// One resource's amounts.
#[derive(Clone, Copy)]
pub(crate) enum Amount<'a> {
    Dense(&'a Column<i64>),
    Sparse(&'a Counts<i128>),
}

impl Amounts {
    pub(super) fn add(&mut self, resource: &str, node: NodeId, amount: i64) {
        let (index, column, float) = match resource {
            "cpu" => (0, &mut self.cpu, Some(&mut self.floats[0])),
            "memory" => (1, &mut self.memory, Some(&mut self.floats[1])),
            "pods" => (2, &mut self.pods, None),
            _ => return self.other.add(&resource.into(), node, amount.into()),
        };
        let (sum, held) = (&mut self.exact.get_mut(node)[index], column.get_mut(node));
        *sum += i128::from(amount);
        *held = saturated(*sum);
        if let Some(float) = float {
            *float.get_mut(node) = *held as f64;
        }
    }

    /// Makes the columns reach a node, so that loops over them need no check.
    pub(super) fn reserve(&mut self, node: NodeId) {
        for resource in COMMON {
            self.add(resource, node, 0);
        }
    }

    /// The CPU and the memory of each node from the index `first` on.
    pub(crate) fn floats(&self, first: usize) -> impl Iterator<Item = (f64, f64)> {
        let [cpu, memory] = self.floats.each_ref().map(|column| column.from(first).iter().copied());
        cpu.zip(memory)
    }

    pub(crate) fn usage(&self, node: NodeId) -> Usage {
        Usage { cpu: *self.floats[0].get(node), memory: *self.floats[1].get(node) }
    }

    pub(crate) fn of(&self, resource: &str) -> Amount<'_> {
        match resource {
            "cpu" => Amount::Dense(&self.cpu),
            "memory" => Amount::Dense(&self.memory),
            "pods" => Amount::Dense(&self.pods),
            _ => Amount::Sparse(self.other.get(resource)),
        }
    }
}

impl Amount<'_> {
    pub(crate) fn on(self, node: NodeId) -> i64 {
        match self {
            Self::Dense(column) => *column.get(node),
            Self::Sparse(counts) => saturated(counts.get(node)),
        }
    }
}

fn saturated(sum: i128) -> i64 {
    sum.clamp(0, i64::MAX.into()) as i64
}
