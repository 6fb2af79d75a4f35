use super::{Filter, Reason, Sieve};
use crate::cluster::Cluster;
use crate::model::{Effect, Name, Node, Pod, Taint};

const CORDONED: Reason = Reason::incurable("node(s) were unschedulable");
static TAINT: Taint = Taint::new(Name::new_static("node.kubernetes.io/unschedulable"), Effect::NoSchedule);

/// A cordoned node takes only the pods that tolerate it.
pub(super) struct NodeUnschedulable;

impl Filter for NodeUnschedulable {
    fn name(&self) -> &'static str {
        "NodeUnschedulable"
    }

    fn filter(&self, cluster: &Cluster, pod: &Pod, sieve: &mut Sieve) {
        if !pod.tolerates(&TAINT) {
            sieve.reject(CORDONED, cluster.nodes.cordoned.clone());
        }
    }

    fn suits(&self, pod: &Pod, node: &Node) -> bool {
        !node.unschedulable || pod.tolerates(&TAINT)
    }
}
