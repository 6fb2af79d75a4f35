//! Constraints that say `DoNotSchedule`.

use std::cell::LazyCell;
use std::sync::Arc;

use crate::cache::{Cache, ClusterEvent, EventKind, NodeId, NodeSet, Sums};
use crate::config::Arguments;
use crate::framework::{Blockers, Diagnosis, EventContext, Filter, Plugin, Reason, near};
use crate::model::{Node, Pod, SpreadConstraint};
use crate::plugins::node_affinity;
use crate::plugins::taint_toleration::{self, TaintToleration};

const SKEWED: Reason = Reason::resolvable("node(s) didn't match pod topology spread constraints");
const RESERVED: Reason = Reason::unresolvable("node(s) would break the topology spread of a nominated pod");
const UNLABELLED: Reason =
    Reason::unresolvable("node(s) didn't match pod topology spread constraints (missing required label)");

/// No domain may get more than `maxSkew` pods ahead of the emptiest.
#[derive(Debug)]
pub(crate) struct PodTopologySpread(pub(crate) Arc<Arguments>);

impl Plugin for PodTopologySpread {
    fn name(&self) -> &'static str {
        "PodTopologySpread"
    }

    fn events(&self) -> &'static [EventKind] {
        &[EventKind::Node, EventKind::PodRelease, EventKind::PodUpdate]
    }

    fn queueing_hint(&self, EventContext { cache, pod, event, .. }: EventContext) -> bool {
        let was_reserved = event.departure().is_some_and(|left| {
            required(&left.pod).any(|constraint| pod.counts_for(constraint, &left.pod.key.namespace))
        });
        let has_shifted = |constraint: &SpreadConstraint| {
            let contributes = |node: &Node| {
                (!constraint.honors_affinity || node_affinity::selects(pod, node))
                    && (!constraint.honors_taints || TaintToleration.admits_node(cache, pod, node))
            };
            let has_joined_or_left = match event {
                ClusterEvent::Node { old: Some(old), new: Some(new) } => contributes(old) != contributes(new),
                _ => false,
            };
            has_joined_or_left
                || event.relabels(&constraint.topology_key)
                || event.moves_pod(|other| other.counts_for(constraint, &pod.key.namespace))
        };
        was_reserved || required(pod).any(has_shifted)
    }
}

impl Filter for PodTopologySpread {
    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        for (constraint, skew) in Skew::of_each(cache, pod) {
            let own = i64::from(constraint.selector.matches(&pod.labels));
            diagnosis.keep_only(UNLABELLED, &cache.nodes.topology(&constraint.topology_key).nodes);
            diagnosis.reject(SKEWED, skew.counts.above(skew.most - own, diagnosis.remaining()));
        }
        // Pods have been evicted to make a nominee's spread hold, and their replacements must not undo that.
        for (nominee, its_node) in cache.nominees.spreading.iter().filter_map(|key| cache.pods.get(key)) {
            let counts_it =
                |constraint: &SpreadConstraint| pod.counts_for(constraint, &nominee.key.namespace);
            if !required(nominee).any(counts_it) {
                continue;
            }
            for (constraint, skew) in Skew::of_each(cache, nominee) {
                if counts_it(constraint) && skew.excess(its_node, 1) > 0 {
                    let topology = cache.nodes.topology(&constraint.topology_key);
                    diagnosis
                        .reject(RESERVED, near(topology, its_node, skew.nodes.iter()).into_iter().collect());
                }
            }
        }
    }

    fn blockers(&self, cache: &Cache, pod: &Pod, node: NodeId) -> Option<Blockers> {
        Skew::of_each(cache, pod).find_map(|(constraint, skew)| {
            let excess = skew.excess(node, constraint.selector.matches(&pod.labels).into());
            if excess <= 0 {
                return None;
            }
            let nodes = counted(cache, pod, constraint)
                .map(|(node, _)| node)
                .filter(|node| skew.nodes.contains(*node));
            let nodes = near(cache.nodes.topology(&constraint.topology_key), node, nodes);
            Some(Blockers::new(cache, nodes, excess, |other| {
                other.counts_for(constraint, &pod.key.namespace).into()
            }))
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
    fn of_each(cache: &'a Cache, pod: &'a Pod) -> impl Iterator<Item = (&'a SpreadConstraint, Self)> {
        let eligible = LazyCell::new(|| with_every_key(cache, required(pod)));
        required(pod).map(move |constraint| (constraint, Self::new(cache, pod, constraint, &eligible)))
    }

    fn new(cache: &'a Cache, pod: &Pod, constraint: &SpreadConstraint, eligible: &NodeSet) -> Self {
        let topology = cache.nodes.topology(&constraint.topology_key);
        let nodes = contributing(cache, pod, constraint, eligible);
        let counts = topology.sum(counted(cache, pod, constraint).filter(|(node, _)| nodes.contains(*node)));
        let domains = topology.occupied(&nodes).count();
        let is_everywhere = domains == counts.sums.len() && domains >= constraint.min_domains.max(1) as usize;
        let emptiest = counts.sums.values().min().filter(|_| is_everywhere).copied().unwrap_or(0);
        Self { nodes, counts, most: emptiest + i64::from(constraint.max_skew) }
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
pub(super) fn with_every_key<'a>(
    cache: &Cache,
    constraints: impl Iterator<Item = &'a SpreadConstraint>,
) -> NodeSet {
    let mut nodes = cache.nodes.all.clone();
    constraints.for_each(|constraint| nodes &= &cache.nodes.topology(&constraint.topology_key).nodes);
    nodes
}

/// Those of `among` whose domains and pods count for the constraint.
pub(super) fn contributing(
    cache: &Cache,
    pod: &Pod,
    constraint: &SpreadConstraint,
    among: &NodeSet,
) -> NodeSet {
    let mut nodes =
        if constraint.honors_affinity { node_affinity::selected(cache, pod, among) } else { among.clone() };
    if constraint.honors_taints {
        nodes -= &taint_toleration::untolerated(cache, pod);
    }
    nodes
}

/// How many pods that the constraint counts are on each node. A node may come up more than once.
pub(super) fn counted(
    cache: &Cache,
    pod: &Pod,
    constraint: &SpreadConstraint,
) -> impl Iterator<Item = (NodeId, i64)> {
    let selector = Some(&constraint.selector).filter(|selector| !selector.is_empty());
    let groups =
        selector.into_iter().flat_map(|selector| cache.pods.groups.matching(&pod.key.namespace, selector));
    groups.filter(|(group, _)| !group.is_terminating).flat_map(|(_, counts)| counts.iter())
}
