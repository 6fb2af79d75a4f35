use super::node_affinity::{self, NodeAffinity};
use super::taints::{self, TaintToleration};
use super::{Filter, Reason, Sieve};
use crate::cluster::{Change, Cluster, NodeId, NodeSet};
use crate::model::{Node, Pod, SpreadConstraint};

const SKEWED: Reason = Reason::curable("node(s) didn't match pod topology spread constraints");
const UNLABELLED: Reason =
    Reason::incurable("node(s) didn't match pod topology spread constraints (missing required label)");

/// No domain may get more than `maxSkew` pods ahead of the emptiest.
pub(super) struct PodTopologySpread;

impl Filter for PodTopologySpread {
    fn name(&self) -> &'static str {
        "PodTopologySpread"
    }

    fn filter(&self, cluster: &Cluster, pod: &Pod, sieve: &mut Sieve) {
        if required(pod).next().is_none() {
            return;
        }
        let labelled = with_every_key(cluster, required(pod));
        for constraint in required(pod) {
            let topology = cluster.nodes.topology(&constraint.topology_key);
            let nodes = contributing(cluster, pod, constraint, &labelled);
            let counts =
                topology.sum(counted(cluster, pod, constraint).filter(|(node, _)| nodes.contains(*node)));
            let has_enough_domains =
                topology.count_domains(nodes.iter()) as i64 >= constraint.min_domains.into();
            let emptiest =
                nodes.iter().filter_map(|node| counts.around(node)).min().filter(|_| has_enough_domains);
            let own = i64::from(constraint.selector.matches(&pod.labels));
            let most = emptiest.unwrap_or(0) + i64::from(constraint.max_skew) - own;
            sieve.keep_only(UNLABELLED, &topology.nodes);
            sieve.reject_if(SKEWED, |node| counts.around(node) > Some(most));
        }
    }

    fn wakes(&self, _: &Cluster, pod: &Pod, change: &Change) -> bool {
        required(pod).any(|constraint| {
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
