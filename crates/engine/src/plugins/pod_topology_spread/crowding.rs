//! How many of a pod's kind are near each node, weighed as kube-scheduler's raw score weighs them.

use std::ops::Range;

use multiversion::multiversion;
use rustc_hash::FxHashSet;

use super::filter::{contributing, counted};
use crate::cache::{Cache, NodeId, NodeSet, Topology};
use crate::framework::PerNode;
use crate::model::{HOSTNAME, Pod, SpreadConstraint};

/// The raw scores. They are worked out only for the nodes that are asked about.
pub(super) struct Crowding<'a> {
    cache: &'a Cache,
    parts: Vec<Part<'a>>,
    scored: NodeSet,
    /// The nodes that lack the key of some constraint. Their raw score is infinite.
    ineligible: Vec<NodeId>,
}

/// What one constraint adds.
struct Part<'a> {
    topology: &'a Topology,
    amounts: Amounts,
}

enum Amounts {
    /// The amount of a host without such pods, and those of the others in the order of their nodes.
    ByHost(f64, Vec<(NodeId, f64)>),
    ByDomain(Vec<f64>),
}

impl<'a> Crowding<'a> {
    pub(super) fn new(
        cache: &'a Cache,
        pod: &Pod,
        constraints: &[&SpreadConstraint],
        eligible: &NodeSet,
        nodes: &NodeSet,
    ) -> Self {
        let scored = nodes.intersection(eligible);
        let parts = constraints.iter().map(|constraint| Part::new(cache, pod, constraint, eligible, &scored));
        Self {
            cache,
            parts: parts.collect(),
            ineligible: nodes.difference(eligible).iter().collect(),
            scored,
        }
    }

    /// Those of the nodes from the index `first` on.
    pub(super) fn fill(&self, first: usize, raw: &mut [f64]) {
        raw.fill(0.0);
        self.parts.iter().for_each(|part| part.add_to(first, raw));
        round(raw);
        for node in within(&self.ineligible, first..first + raw.len(), |node| *node) {
            raw[node.index() - first] = f64::INFINITY;
        }
    }

    pub(super) fn per_node(&self) -> PerNode {
        let mut raw = PerNode::zeros(self.cache);
        self.fill(0, &mut raw.0);
        raw.keep_only(&self.scored);
        raw
    }

    /// The least and the greatest that is finite.
    pub(super) fn range(&self) -> (f64, f64) {
        let Some(nodes) = self.one_of_each_kind() else { return self.per_node().range() };
        nodes.into_iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(least, greatest), node| {
            let mut raw = [0.0];
            self.fill(node.index(), &mut raw);
            (least.min(raw[0]), greatest.max(raw[0]))
        })
    }

    /// Nodes that between them have every raw score there is, if few do. That is so for the usual hosts and zones.
    fn one_of_each_kind(&self) -> Option<Vec<NodeId>> {
        let (mut chosen, mut rest) = (Vec::new(), self.scored.clone());
        let (hosts, other): (&[_], _) = match &self.parts[..] {
            [Part { amounts: Amounts::ByDomain(_), .. }] => (&[], None),
            [Part { amounts: Amounts::ByHost(_, hosts), .. }] => (hosts, None),
            [
                Part { amounts: Amounts::ByHost(_, hosts), .. },
                Part { amounts: Amounts::ByDomain(_), topology },
            ]
            | [
                Part { amounts: Amounts::ByDomain(_), topology },
                Part { amounts: Amounts::ByHost(_, hosts), .. },
            ] => (hosts, Some(topology)),
            _ => return None,
        };
        let mut seen = FxHashSet::default();
        for (node, amount) in hosts.iter().filter(|(node, _)| self.scored.contains(*node)) {
            rest.remove(*node);
            chosen.extend(
                seen.insert((amount.to_bits(), other.map(|other| other.domain(*node)))).then_some(*node),
            );
        }
        let mut kinds = vec![rest];
        for Part { topology, amounts } in &self.parts {
            let sets = match amounts {
                Amounts::ByHost(..) => std::slice::from_ref(&topology.nodes),
                Amounts::ByDomain(_) => topology.sets()?,
            };
            let parts = kinds.iter().flat_map(|kind| {
                sets.iter().map(|set| kind.intersection(set)).chain([kind.difference(&topology.nodes)])
            });
            kinds = parts.filter(|kind| !kind.is_empty()).collect();
        }
        chosen.extend(kinds.iter().filter_map(|kind| kind.iter().next()));
        Some(chosen)
    }
}

impl<'a> Part<'a> {
    fn new(
        cache: &'a Cache,
        pod: &Pod,
        constraint: &SpreadConstraint,
        eligible: &NodeSet,
        scored: &NodeSet,
    ) -> Self {
        let (topology, counted) =
            (cache.nodes.topology(&constraint.topology_key), counted(cache, pod, constraint));
        let amount_among = |domains: usize| {
            let weight = ((domains + 2) as f64).ln();
            move |count: i64| count as f64 * weight + f64::from(constraint.max_skew - 1)
        };
        let amounts = if constraint.topology_key == HOSTNAME {
            let mut counts: Vec<_> = counted.filter(|(node, _)| topology.nodes.contains(*node)).collect();
            counts.sort_unstable_by_key(|(node, _)| *node);
            let (amount, hosts) = (amount_among(scored.len()), counts.chunk_by(|a, b| a.0 == b.0));
            let hosts = hosts.map(|host| (host[0].0, amount(host.iter().map(|(_, count)| count).sum())));
            Amounts::ByHost(amount(0), hosts.collect())
        } else {
            let contributing = contributing(cache, pod, constraint, eligible);
            let counts = topology.sum(counted.filter(|(node, _)| contributing.contains(*node)));
            // The nodes that lack the label count as one more domain.
            let has_unlabelled = !scored.difference(&topology.nodes).is_empty();
            let amount = amount_among(topology.occupied(scored).count() + usize::from(has_unlabelled));
            let labelled = (1..topology.slots() as u32).map(|domain| amount(counts.get(domain)));
            Amounts::ByDomain([0.0].into_iter().chain(labelled).collect())
        };
        Self { topology, amounts }
    }

    fn add_to(&self, first: usize, raw: &mut [f64]) {
        let domains = self.topology.domains.from(first);
        match &self.amounts {
            Amounts::ByDomain(amounts) => {
                for (raw, domain) in raw.iter_mut().zip(domains) {
                    *raw += amounts[*domain as usize];
                }
            }
            Amounts::ByHost(usual, hosts) => {
                add_if_labelled(raw, domains, *usual);
                for (node, amount) in within(hosts, first..first + raw.len(), |(node, _)| *node) {
                    raw[node.index() - first] += amount - usual;
                }
            }
        }
    }
}

/// Those of some entries, which are in the order of their nodes, that are for the nodes of these indices.
fn within<T>(entries: &[T], indices: Range<usize>, node: impl Fn(&T) -> NodeId) -> impl Iterator<Item = &T> {
    let from = entries.partition_point(|entry| node(entry).index() < indices.start);
    entries[from..].iter().take_while(move |entry| node(entry).index() < indices.end)
}

#[multiversion(targets("x86_64+avx2"))]
fn add_if_labelled(raw: &mut [f64], domains: &[u32], amount: f64) {
    for (raw, domain) in raw.iter_mut().zip(domains) {
        *raw += if *domain == 0 { 0.0 } else { amount };
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn round(values: &mut [f64]) {
    for value in values {
        *value = value.round();
    }
}
