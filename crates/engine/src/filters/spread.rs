use std::cell::LazyCell;

use super::blockers::near;
use super::node_affinity::{self, NodeAffinity};
use super::taints::{self, TaintToleration};
use super::{Blockers, Filter, Reason, Sieve};
use crate::cluster::{Change, Cluster, NodeId, NodeSet, Sums};
use crate::model::{Node, Pod, SpreadConstraint};

const SKEWED: Reason = Reason::curable("node(s) didn't match pod topology spread constraints");
const RESERVED: Reason = Reason::incurable("node(s) would break the topology spread of a nominated pod");
const UNLABELLED: Reason =
    Reason::incurable("node(s) didn't match pod topology spread constraints (missing required label)");

/// No domain may get more than `maxSkew` pods ahead of the emptiest.
pub(super) struct PodTopologySpread;

impl Filter for PodTopologySpread {
    fn name(&self) -> &'static str {
        "PodTopologySpread"
    }

    fn filter(&self, cluster: &Cluster, pod: &Pod, sieve: &mut Sieve) {
        for (constraint, skew) in Skew::of_each(cluster, pod) {
            let own = i64::from(constraint.selector.matches(&pod.labels));
            sieve.keep_only(UNLABELLED, &cluster.nodes.topology(&constraint.topology_key).nodes);
            sieve.reject(SKEWED, skew.counts.above(skew.most - own, sieve.remaining()));
        }
        // Pods have been evicted to make a nominee's spread hold, and their replacements must not undo that.
        for (nominee, its_node) in cluster.nominees.spreading.iter().filter_map(|key| cluster.pods.get(key)) {
            let counts_it = |constraint: &SpreadConstraint| constraint.counts(&nominee.key.namespace, pod);
            if !required(nominee).any(counts_it) {
                continue;
            }
            for (constraint, skew) in Skew::of_each(cluster, nominee) {
                if counts_it(constraint) && skew.excess(its_node, 1) > 0 {
                    let topology = cluster.nodes.topology(&constraint.topology_key);
                    sieve.reject(RESERVED, near(topology, its_node, skew.nodes.iter()).into_iter().collect());
                }
            }
        }
    }

    fn blockers(&self, cluster: &Cluster, pod: &Pod, node: NodeId) -> Option<Blockers> {
        Skew::of_each(cluster, pod).find_map(|(constraint, skew)| {
            let excess = Some(skew.excess(node, constraint.selector.matches(&pod.labels).into()))
                .filter(|it| *it > 0)?;
            let nodes = counted(cluster, pod, constraint)
                .map(|(node, _)| node)
                .filter(|node| skew.nodes.contains(*node));
            let nodes = near(cluster.nodes.topology(&constraint.topology_key), node, nodes);
            Some(Blockers::new(cluster, nodes, excess, |other| {
                constraint.counts(&pod.key.namespace, other).into()
            }))
        })
    }

    fn counts_pods(&self) -> bool {
        true
    }

    fn wakes(&self, _: &Cluster, pod: &Pod, change: &Change) -> bool {
        let was_reserved = change
            .departure()
            .is_some_and(|left| required(&left.pod).any(|it| it.counts(&left.pod.key.namespace, pod)));
        was_reserved || required(pod).any(|constraint| {
            let contributes = |node: &Node| {
                (!constraint.honors_affinity || NodeAffinity.suits(pod, node))
                    && (!constraint.honors_taints || TaintToleration.suits(pod, node))
            };
            change.moves_pod(|other| constraint.counts(&pod.key.namespace, other))
                || change.relabels(&constraint.topology_key)
                || matches!(change, Change::Node { old: Some(old), new: Some(new) } if contributes(old) != contributes(new))
        })
    }
}

/// One required constraint, as the cluster stands.
struct Skew<'a> {
    /// The nodes that count.
    nodes: NodeSet,
    counts: Sums<'a>,
    /// The most pods that a domain may have.
    most: i64,
}

impl<'a> Skew<'a> {
    fn of_each(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = (&'a SpreadConstraint, Self)> {
        let eligible = LazyCell::new(|| with_every_key(cluster, required(pod)));
        required(pod).map(move |constraint| (constraint, Self::new(cluster, pod, constraint, &eligible)))
    }

    fn new(cluster: &'a Cluster, pod: &Pod, constraint: &SpreadConstraint, eligible: &NodeSet) -> Self {
        let topology = cluster.nodes.topology(&constraint.topology_key);
        let nodes = contributing(cluster, pod, constraint, eligible);
        let counts =
            topology.sum(counted(cluster, pod, constraint).filter(|(node, _)| nodes.contains(*node)));
        let (domains, least) = topology
            .occupied(&nodes)
            .fold((0, i64::MAX), |(domains, least), it| (domains + 1, least.min(counts.sums[it])));
        let emptiest = Some(least).filter(|_| domains >= constraint.min_domains.max(1));
        Self { nodes, counts, most: emptiest.unwrap_or(0) + i64::from(constraint.max_skew) }
    }

    /// How many pods too many the domain of `node` would have, with so many `added`.
    fn excess(&self, node: NodeId, added: i64) -> i64 {
        self.counts.around(node).map_or(0, |count| count + added - self.most)
    }
}

fn required(pod: &Pod) -> impl Iterator<Item = &SpreadConstraint> {
    pod.spread.iter().filter(|constraint| constraint.is_required)
}

/// The nodes that have the key of each of the constraints.
pub(crate) fn with_every_key<'a>(
    cluster: &Cluster,
    constraints: impl Iterator<Item = &'a SpreadConstraint>,
) -> NodeSet {
    let mut nodes = cluster.nodes.all.clone();
    constraints.for_each(|constraint| nodes &= &cluster.nodes.topology(&constraint.topology_key).nodes);
    nodes
}

/// Those of `among` whose domains and pods count for the constraint.
pub(crate) fn contributing(
    cluster: &Cluster,
    pod: &Pod,
    constraint: &SpreadConstraint,
    among: &NodeSet,
) -> NodeSet {
    let mut nodes =
        if constraint.honors_affinity { node_affinity::selected(cluster, pod, among) } else { among.clone() };
    if constraint.honors_taints {
        nodes -= &taints::untolerated(cluster, pod);
    }
    nodes
}

/// How many pods that the constraint counts are on each node. A node may come up more than once.
pub(crate) fn counted(
    cluster: &Cluster,
    pod: &Pod,
    constraint: &SpreadConstraint,
) -> impl Iterator<Item = (NodeId, i64)> {
    let selector = Some(&constraint.selector).filter(|selector| !selector.is_empty());
    let groups =
        selector.into_iter().flat_map(|selector| cluster.pods.groups.matching(&pod.key.namespace, selector));
    groups.filter(|(group, _)| !group.is_terminating).flat_map(|(_, counts)| counts.iter())
}
