use super::{Filter, Reason, Sieve};
use crate::cluster::{Cluster, NodeSet};
use crate::model::{Name, Node, Pod};

const NOT_NAMED: Reason = Reason::incurable("node(s) didn't satisfy plugin(s) [NodeAffinity]");
const MISMATCH: Reason = Reason::incurable("node(s) didn't match Pod's node affinity/selector");

/// A pod that names its nodes, as a DaemonSet's does, is tried on no others.
pub(super) struct NamedNodes;

impl Filter for NamedNodes {
    fn name(&self) -> &'static str {
        NodeAffinity.name()
    }

    fn precheck(&self, _: &Cluster, pod: &Pod) -> Result<(), String> {
        match named(pod).as_deref() {
            Some([]) => Err("pod affinity terms conflict".into()),
            _ => Ok(()),
        }
    }

    fn filter(&self, cluster: &Cluster, pod: &Pod, sieve: &mut Sieve) {
        if let Some(names) = named(pod) {
            sieve
                .keep_only(NOT_NAMED, &names.into_iter().filter_map(|name| cluster.nodes.id(name)).collect());
        }
    }
}

fn named(pod: &Pod) -> Option<Vec<&Name>> {
    pod.node_affinity.as_ref()?.named_nodes()
}

/// Both `nodeSelector` and required node affinity must hold.
pub(super) struct NodeAffinity;

impl Filter for NodeAffinity {
    fn name(&self) -> &'static str {
        "NodeAffinity"
    }

    fn filter(&self, cluster: &Cluster, pod: &Pod, sieve: &mut Sieve) {
        sieve.keep_only(MISMATCH, &selected(cluster, pod, sieve.remaining()));
    }

    fn suits(&self, pod: &Pod, node: &Node) -> bool {
        pod.node_selector.matches(&node.labels)
            && pod.node_affinity.as_ref().is_none_or(|it| it.matches(node))
    }
}

/// Those of `among` that the pod selects.
pub(super) fn selected(cluster: &Cluster, pod: &Pod, among: &NodeSet) -> NodeSet {
    cluster.nodes.matching(&cluster.nodes.with_labels(among, &pod.node_selector), pod.node_affinity.as_ref())
}
