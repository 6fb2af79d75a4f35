//! The rules that keep a pod off a node.
//!
//! To add one, implement [`Filter`] in a file of its own and list it in [`FILTERS`].

mod blockers;
mod dynamic_resources;
mod node_affinity;
mod pod_affinity;
mod ports;
mod resources;
mod sieve;
pub(crate) mod spread;
mod taints;
mod unschedulable;
mod unsupported;
mod volume_binding;
mod volume_limits;
mod volume_restrictions;
mod volume_zone;

pub(crate) use blockers::{Blocker, Blockers};
pub(crate) use sieve::{Reason, Rejected, Sieve};
pub(crate) use unsupported::UNSUPPORTED;

use crate::cluster::{Change, Cluster, NodeId, NodeSet};
use crate::model::{Node, Pod};

/// In kube-scheduler's order. A node is reported under the first filter that rejects it.
const FILTERS: &[&dyn Filter] = &[
    &unsupported::Unsupported,
    &node_affinity::NamedNodes,
    &unschedulable::NodeUnschedulable,
    &taints::TaintToleration,
    &node_affinity::NodeAffinity,
    &ports::NodePorts,
    &resources::NodeResourcesFit,
    &volume_restrictions::VolumeRestrictions,
    &volume_limits::NodeVolumeLimits,
    &volume_binding::VolumeBinding,
    &volume_zone::VolumeZone,
    &spread::PodTopologySpread,
    &pod_affinity::InterPodAffinity,
    &dynamic_resources::DynamicResources,
];

/// A rule that keeps pods off nodes. Only `name` is required.
pub(crate) trait Filter: Sync {
    /// The name of the kube-scheduler plugin that it stands for.
    fn name(&self) -> &'static str;

    /// Refuses, with a message, a pod that no node could take. Every filter's runs before any `filter`.
    fn precheck(&self, _: &Cluster, _: &Pod) -> Result<(), String> {
        Ok(())
    }

    /// Rejects those of the sieve's remaining nodes that cannot take the pod.
    fn filter(&self, _: &Cluster, _: &Pod, _: &mut Sieve) {}

    /// The pods behind the first of its curable rejections of `node`, for preemption to choose from.
    fn blockers(&self, _: &Cluster, _: &Pod, _: NodeId) -> Option<Blockers> {
        None
    }

    /// Whether the node could take the pod, going by the Node object alone. A waiting pod is tried again
    /// when a node comes to suit it in the eyes of every filter.
    fn suits(&self, _: &Pod, _: &Node) -> bool {
        true
    }

    /// Whether a pod that comes, or changes without freeing anything, could lift this filter's rejection.
    fn counts_pods(&self) -> bool {
        false
    }

    /// Whether any other change, which the cluster already shows, could lift this filter's rejection.
    fn wakes(&self, _: &Cluster, _: &Pod, _: &Change) -> bool {
        false
    }
}

/// A refusal of the pod as a whole.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) filter: &'static str,
    pub(crate) message: String,
}

pub(crate) fn precheck(cluster: &Cluster, pod: &Pod) -> Result<(), Refusal> {
    FILTERS.iter().try_for_each(|it| {
        it.precheck(cluster, pod).map_err(|message| Refusal { filter: it.name(), message })
    })
}

/// Runs every filter over `nodes`.
pub(crate) fn sift(cluster: &Cluster, pod: &Pod, nodes: NodeSet) -> Sieve {
    let mut sieve = Sieve::new(nodes);
    for filter in FILTERS {
        if sieve.remaining().is_empty() {
            break;
        }
        sieve.begin(filter.name());
        filter.filter(cluster, pod, &mut sieve);
    }
    sieve
}

/// A nominee may never come, so a pod must not owe its affinity or its spread to one. This sifts again
/// without them, if that could matter.
pub(crate) fn without_nominees(cluster: &mut Cluster, pod: &Pod, nodes: NodeSet) -> Sieve {
    let counts_on_others = !pod.affinity.required.is_empty() || pod.spread.iter().any(|it| it.is_required);
    let nominees: Vec<_> = cluster.nominees.keys().take_while(|_| counts_on_others).cloned().collect();
    if nominees.is_empty() {
        Sieve::new(nodes)
    } else {
        cluster.without(&nominees, |cluster| sift(cluster, pod, nodes))
    }
}

/// The pods behind a rejection of `node` by the filter of this name.
pub(crate) fn blockers(cluster: &Cluster, pod: &Pod, node: NodeId, filter: &str) -> Blockers {
    FILTERS
        .iter()
        .filter(|it| it.name() == filter)
        .find_map(|it| it.blockers(cluster, pod, node))
        .unwrap_or_default()
}

/// Whether the pods that it must be near are near all of `nodes`.
pub(crate) fn has_partners(cluster: &Cluster, pod: &Pod, nodes: &NodeSet) -> bool {
    pod.affinity.required.is_empty() || pod_affinity::alone(cluster, pod, nodes).is_empty()
}

fn suits(pod: &Pod, node: &Node) -> bool {
    FILTERS.iter().all(|filter| filter.suits(pod, node))
}

/// Whether the node of this name exists, and could take the pod if it were empty.
fn suits_named(cluster: &Cluster, pod: &Pod, node: &str) -> bool {
    cluster.nodes.named(node).is_some_and(|node| suits(pod, node))
}

/// Whether `change` could let in any pod at all that the filters of these names have rejected.
pub(crate) fn concerns(rejected_by: &[&str], change: &Change) -> bool {
    !change.frees_nothing() || FILTERS.iter().any(|it| it.counts_pods() && rejected_by.contains(&it.name()))
}

/// Whether `change` could let in a pod that the filters of these names have rejected.
pub(crate) fn wakes(cluster: &Cluster, pod: &Pod, rejected_by: &[&str], change: &Change) -> bool {
    if let Change::Node { old, new: Some(new) } = change
        && suits(pod, new)
        && old.as_ref().is_none_or(|old| !suits(pod, old))
    {
        return true;
    }
    FILTERS.iter().any(|filter| rejected_by.contains(&filter.name()) && filter.wakes(cluster, pod, change))
}
