use super::tally::Counts;
use super::{Column, NodeId, Tally};
use crate::model::Name;

/// An amount of each resource on each node: columns for those that every node has, and maps for the rest.
#[derive(Debug, Default)]
pub(crate) struct Amounts {
    pub(crate) cpu: Column<i64>,
    pub(crate) memory: Column<i64>,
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
        let held = match resource {
            "cpu" => self.cpu.get_mut(node),
            "memory" => self.memory.get_mut(node),
            "pods" => self.pods.get_mut(node),
            _ => return self.other.add(&resource.into(), node, amount),
        };
        *held = held.wrapping_add(amount);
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
