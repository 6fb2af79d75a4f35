//! How one label divides the nodes into domains.

use rustc_hash::FxHashMap;

use super::{Column, NodeId, NodeSet, RUN, trim};
use crate::model::{Name, Operator};

/// One value of the label, as a small number. 0 stands for none, so that a table by domain needs no branch.
pub(crate) type Domain = u32;

/// So many domains have a set of their nodes, which is enough for zones and pools. One for each host would take the
/// square of their number.
const FEW: usize = 16;

#[derive(Debug)]
pub(crate) struct Topology {
    /// The nodes that have the label.
    pub(crate) nodes: NodeSet,
    pub(crate) domains: Column<Domain>,
    values: FxHashMap<Name, Domain>,
    members: Vec<Vec<NodeId>>,
    /// The same for the first few domains.
    sets: [NodeSet; FEW],
    /// Where each node is among the members of its domain.
    positions: Column<u32>,
    unused: Vec<Domain>,
}

impl Default for Topology {
    fn default() -> Self {
        Self {
            nodes: NodeSet::default(),
            domains: Column::default(),
            values: FxHashMap::default(),
            // The domain 0 stays empty.
            members: vec![Vec::new()],
            sets: Default::default(),
            positions: Column::default(),
            unused: Vec::new(),
        }
    }
}

impl Topology {
    pub(super) fn insert(&mut self, node: NodeId, value: &Name) {
        let domain = *self.values.entry(value.clone()).or_insert_with(|| {
            self.unused.pop().unwrap_or_else(|| {
                self.members.push(Vec::new());
                self.members.len() as Domain - 1
            })
        });
        let members = &mut self.members[domain as usize];
        (*self.domains.get_mut(node), *self.positions.get_mut(node)) = (domain, members.len() as u32);
        members.push(node);
        if let Some(set) = self.sets.get_mut(domain as usize) {
            set.insert(node);
        }
        self.nodes.insert(node);
    }

    pub(super) fn remove(&mut self, node: NodeId, value: &Name) {
        let Some(domain) = self.domain(node) else { return };
        let (members, position) = (&mut self.members[domain as usize], *self.positions.get(node));
        members.swap_remove(position as usize);
        if let Some(moved) = members.get(position as usize) {
            *self.positions.get_mut(*moved) = position;
        } else if members.is_empty() {
            *members = Vec::new();
            self.unused.push(domain);
            self.values.remove(value);
            trim(&mut self.values);
        }
        if let Some(set) = self.sets.get_mut(domain as usize) {
            set.remove(node);
        }
        *self.domains.get_mut(node) = 0;
        self.nodes.remove(node);
    }

    pub(crate) fn domain(&self, node: NodeId) -> Option<Domain> {
        Some(*self.domains.get(node)).filter(|domain| *domain != 0)
    }

    /// Every domain is below this.
    pub(crate) fn slots(&self) -> usize {
        self.members.len()
    }

    pub(crate) fn members(&self, domain: Domain) -> &[NodeId] {
        &self.members[domain as usize]
    }

    /// The nodes of each domain, if there are few.
    pub(crate) fn sets(&self) -> Option<&[NodeSet]> {
        self.sets.get(..self.slots())
    }

    /// Those of `nodes` whose value of the label passes `operator`.
    pub(crate) fn select(&self, nodes: &NodeSet, operator: &Operator) -> NodeSet {
        let mut accepted = vec![operator.accepts(None); self.members.len()];
        match operator {
            Operator::In(listed) | Operator::NotIn(listed) => {
                for domain in listed.iter().filter_map(|value| self.values.get(value)) {
                    accepted[*domain as usize] = matches!(operator, Operator::In(_));
                }
            }
            _ => {
                for (value, domain) in &self.values {
                    accepted[*domain as usize] = operator.accepts(Some(value));
                }
            }
        }
        self.filter(nodes, |domain| accepted[domain as usize])
    }

    /// Those of `nodes` whose domains pass `test`.
    pub(crate) fn filter(&self, nodes: &NodeSet, test: impl Fn(Domain) -> bool) -> NodeSet {
        if let Some(sets) = self.sets() {
            let mut passed = nodes.clone();
            if !test(0) {
                passed &= &self.nodes;
            }
            (0..).zip(sets).skip(1).filter(|(domain, _)| !test(*domain)).for_each(|(_, set)| passed -= set);
            return passed;
        }
        let if_absent = if test(0) { usize::MAX } else { 0 };
        nodes.filter_runs(|first| {
            let run = self.domains.from(first).iter().take(RUN).enumerate();
            run.fold(if_absent, |word, (bit, domain)| word & !(1 << bit) | usize::from(test(*domain)) << bit)
        })
    }

    /// Adds up amounts on nodes by domain. What is on a node without the label is left out.
    pub(crate) fn sum(&self, amounts: impl IntoIterator<Item = (NodeId, i64)>) -> Sums<'_> {
        let mut sums = FxHashMap::default();
        for (node, amount) in amounts {
            *sums.entry(*self.domains.get(node)).or_default() += amount;
        }
        sums.retain(|domain, sum| *domain != 0 && *sum != 0);
        Sums { topology: self, sums }
    }

    /// The domains that `nodes` are in.
    pub(crate) fn occupied(&self, nodes: &NodeSet) -> impl Iterator<Item = usize> {
        (1..self.slots()).filter(|domain| match self.sets.get(*domain) {
            Some(set) => set.overlaps(nodes),
            None => self.members[*domain].iter().any(|node| nodes.contains(*node)),
        })
    }
}

/// An amount for each domain.
pub(crate) struct Sums<'a> {
    pub(crate) topology: &'a Topology,
    /// Those that are not 0.
    pub(crate) sums: FxHashMap<Domain, i64>,
}

impl Sums<'_> {
    /// The amount in the domain of `node`, if it has the label.
    pub(crate) fn around(&self, node: NodeId) -> Option<i64> {
        self.topology.domain(node).map(|domain| self.get(domain))
    }

    pub(crate) fn get(&self, domain: Domain) -> i64 {
        self.sums.get(&domain).copied().unwrap_or(0)
    }

    /// Those of `nodes` in whose domains the amount is above `most`.
    pub(crate) fn above(&self, most: i64, nodes: &NodeSet) -> NodeSet {
        if most < 0 || self.topology.sets().is_some() {
            return self.topology.filter(nodes, |domain| domain != 0 && self.get(domain) > most);
        }
        let above = self.sums.iter().filter(|(_, sum)| **sum > most);
        let mut members = NodeSet::with_slots(nodes.slots());
        members.extend(above.flat_map(|(domain, _)| self.topology.members(*domain)).copied());
        members &= nodes;
        members
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.sums.is_empty()
    }
}
