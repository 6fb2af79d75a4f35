//! How one label divides the nodes into domains.

use rustc_hash::FxHashMap;

use super::{Column, NodeId, NodeSet};
use crate::model::{Name, Operator};

/// One value of the label, as a small number.
pub(crate) type Domain = u32;

#[derive(Debug, Default)]
pub(crate) struct Topology {
    /// The nodes that have the label.
    pub(crate) nodes: NodeSet,
    domains: Column<Option<Domain>>,
    /// Each value's domain, and how many nodes have it.
    values: FxHashMap<Name, (Domain, u32)>,
    unused: Vec<Domain>,
}

impl Topology {
    pub(super) fn insert(&mut self, node: NodeId, value: &Name) {
        let next = self.values.len() as Domain;
        let (domain, users) =
            self.values.entry(value.clone()).or_insert_with(|| (self.unused.pop().unwrap_or(next), 0));
        *users += 1;
        *self.domains.get_mut(node) = Some(*domain);
        self.nodes.insert(node);
    }

    pub(super) fn remove(&mut self, node: NodeId, value: &Name) {
        *self.domains.get_mut(node) = None;
        self.nodes.remove(node);
        if let Some((domain, users)) = self.values.get_mut(value) {
            *users -= 1;
            if *users == 0 {
                self.unused.push(*domain);
                self.values.remove(value);
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub(crate) fn domain(&self, node: NodeId) -> Option<Domain> {
        *self.domains.get(node)
    }

    fn per_domain<T: Clone>(&self, value: T) -> Vec<T> {
        vec![value; self.values.len() + self.unused.len()]
    }

    /// Those of `nodes` whose value of the label passes `operator`.
    pub(super) fn select(&self, nodes: &NodeSet, operator: &Operator) -> NodeSet {
        let if_absent = operator.accepts(None);
        let mut accepted = self.per_domain(if_absent);
        let mut judge =
            |value, (domain, _): &(Domain, u32)| accepted[*domain as usize] = operator.accepts(Some(value));
        match operator {
            Operator::In(listed) | Operator::NotIn(listed) => {
                listed
                    .iter()
                    .filter_map(|value| self.values.get_key_value(value))
                    .for_each(|(value, it)| judge(value, it));
            }
            _ => self.values.iter().for_each(|(value, it)| judge(value, it)),
        }
        nodes.filter(|node| self.domain(node).map_or(if_absent, |domain| accepted[domain as usize]))
    }

    /// Adds up amounts on nodes by domain. What is on a node without the label is left out.
    pub(crate) fn sum(&self, amounts: impl IntoIterator<Item = (NodeId, i64)>) -> Sums<'_> {
        let mut sums = self.per_domain(0);
        for (node, amount) in amounts {
            if let Some(domain) = self.domain(node) {
                sums[domain as usize] += amount;
            }
        }
        Sums { topology: self, sums }
    }

    /// How many domains `nodes` are in.
    pub(crate) fn count_domains(&self, nodes: impl IntoIterator<Item = NodeId>) -> usize {
        self.sum(nodes.into_iter().map(|node| (node, 1))).sums.iter().filter(|nodes| **nodes > 0).count()
    }
}

/// An amount for each domain.
pub(crate) struct Sums<'a> {
    topology: &'a Topology,
    sums: Vec<i64>,
}

impl Sums<'_> {
    /// The amount in the domain of `node`, if it has the label.
    pub(crate) fn around(&self, node: NodeId) -> Option<i64> {
        Some(self.sums[self.topology.domain(node)? as usize])
    }

    pub(crate) fn is_any_around(&self, node: NodeId) -> bool {
        self.around(node).is_some_and(|sum| sum > 0)
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.sums.iter().all(|sum| *sum == 0)
    }
}
