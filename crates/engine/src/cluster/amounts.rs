use plimsoll_load::estimate::Usage;

use super::tally::Counts;
use super::{Column, NodeId, Tally};
use crate::model::Name;

/// An amount of each resource on each node: columns for those that every node has, and maps for the rest.
#[derive(Debug, Default)]
pub(crate) struct Amounts {
    pub(crate) cpu: Column<i64>,
    pub(crate) memory: Column<i64>,
    /// The same two for scoring, because few processors convert integers several at a time.
    floats: [Column<f64>; 2],
    pods: Column<i64>,
    other: Tally<Name>,
}

/// One resource's amounts.
#[derive(Clone, Copy)]
pub(crate) enum Amount<'a> {
    Dense(&'a Column<i64>),
    Sparse(&'a Counts),
}

impl Amounts {
    pub(super) fn add(&mut self, resource: &str, node: NodeId, amount: i64) {
        let (column, float) = match resource {
            "cpu" => (&mut self.cpu, Some(&mut self.floats[0])),
            "memory" => (&mut self.memory, Some(&mut self.floats[1])),
            "pods" => (&mut self.pods, None),
            _ => return self.other.add(&resource.into(), node, amount),
        };
        let held = column.get_mut(node);
        *held = held.wrapping_add(amount);
        if let Some(float) = float {
            *float.get_mut(node) = *held as f64;
        }
    }

    /// Makes the columns reach a node, so that loops over them need no check.
    pub(super) fn reserve(&mut self, node: NodeId) {
        for resource in ["cpu", "memory", "pods"] {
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
        let amount = match self {
            Self::Dense(column) => *column.get(node),
            Self::Sparse(counts) => counts.get(node),
        };
        // Only a sum that has overflowed is negative.
        if amount < 0 { i64::MAX } else { amount }
    }
}
