use plimsoll_load::Policy;
use plimsoll_load::policy::Weight;

use super::{Score, range};
use crate::cluster::{Cluster, Column, NodeSet};
use crate::filters::spread::{contributing, counted, with_every_key};
use crate::model::{HOSTNAME, Pod, SpreadConstraint, ZONE};

/// Prefers domains with fewer of the pod's kind: by its `ScheduleAnyway` constraints, or by default.
pub(super) struct PodTopologySpread;

impl Score for PodTopologySpread {
    fn name(&self) -> &'static str {
        "PodTopologySpread"
    }

    fn weight(&self, policy: &Policy) -> Weight {
        policy.scores.pod_topology_spread
    }

    fn score(&self, cluster: &Cluster, pod: &Pod, nodes: &NodeSet) -> Option<Vec<f64>> {
        let mut raw = if pod.spread.is_empty() {
            by_default(cluster, pod, nodes)
        } else {
            self.crowding(cluster, pod, nodes)
        }?;
        let (min, max) = range(&raw);
        for value in &mut raw {
            *value = match *value {
                f64::INFINITY => 0.0,
                _ if max == 0.0 => 100.0,
                value => (100.0 * (max + min - value) / max).floor(),
            };
        }
        Some(raw)
    }

    fn is_asked_for(&self, pod: &Pod) -> bool {
        !pod.spread.is_empty()
    }

    fn crowding(&self, cluster: &Cluster, pod: &Pod, nodes: &NodeSet) -> Option<Vec<f64>> {
        let constraints: Vec<_> = pod.spread.iter().filter(|constraint| !constraint.is_required).collect();
        constraints.first()?;
        Some(crowding(
            cluster,
            pod,
            &constraints,
            &with_every_key(cluster, constraints.iter().copied()),
            nodes,
        ))
    }
}

/// Spreads the pod from those that share its Services and its controller, over hosts and zones.
fn by_default(cluster: &Cluster, pod: &Pod, nodes: &NodeSet) -> Option<Vec<f64>> {
    let selector = Some(cluster.owners.siblings(pod)).filter(|selector| !selector.is_empty())?;
    let constraints = [(HOSTNAME, 3), (ZONE, 5)].map(|(key, max_skew)| SpreadConstraint {
        selector: selector.clone(),
        topology_key: key.into(),
        max_skew,
        ..SpreadConstraint::default()
    });
    Some(crowding(cluster, pod, &constraints.each_ref(), &cluster.nodes.all, nodes))
}

/// The raw score of each of `nodes`. It is infinite for one that is not `eligible`.
fn crowding(
    cluster: &Cluster,
    pod: &Pod,
    constraints: &[&SpreadConstraint],
    eligible: &NodeSet,
    nodes: &NodeSet,
) -> Vec<f64> {
    let mut scored = nodes.clone();
    scored &= eligible;
    let mut raw: Vec<_> =
        nodes.iter().map(|node| if scored.contains(node) { 0.0 } else { f64::INFINITY }).collect();
    for constraint in constraints {
        let topology = cluster.nodes.topology(&constraint.topology_key);
        let mut add = |domains: usize, count: &dyn Fn(_) -> Option<i64>| {
            let weight = ((domains + 2) as f64).ln();
            for (node, raw) in nodes.iter().zip(&mut raw) {
                *raw += count(node)
                    .map_or(0.0, |count| count as f64 * weight + f64::from(constraint.max_skew - 1));
            }
        };
        if constraint.topology_key == HOSTNAME {
            let mut counts = Column::<i64>::default();
            counted(cluster, pod, constraint).for_each(|(node, count)| *counts.get_mut(node) += count);
            add(scored.len(), &|node| topology.domain(node).map(|_| *counts.get(node)));
        } else {
            let contributing = contributing(cluster, pod, constraint, eligible);
            let counts = topology
                .sum(counted(cluster, pod, constraint).filter(|(node, _)| contributing.contains(*node)));
            // The nodes that lack the label count as one more domain.
            let unlabelled = scored.iter().any(|node| topology.domain(node).is_none());
            add(topology.count_domains(scored.iter()) + usize::from(unlabelled), &|node| counts.around(node));
        }
    }
    raw.into_iter().map(f64::round).collect()
}
