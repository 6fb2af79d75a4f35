//! Cordoned nodes.

use crate::cache::Cache;
use crate::framework::{Diagnosis, Filter, Plugin, Reason};
use crate::model::{Effect, Name, Node, Pod, Taint};

const CORDONED: Reason = Reason::unresolvable("node(s) were unschedulable");
/// It has no value, so no numeric toleration lifts it.
static TAINT: Taint = Taint::new(Name::new_static(Taint::CORDON), Effect::NoSchedule);

/// A cordoned node takes only the pods that tolerate it.
#[derive(Debug)]
pub(crate) struct NodeUnschedulable;

impl Plugin for NodeUnschedulable {
    fn name(&self) -> &'static str {
        "NodeUnschedulable"
    }
}

impl Filter for NodeUnschedulable {
    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        if !pod.tolerates(&TAINT) {
            diagnosis.reject(CORDONED, cache.nodes.cordoned.clone());
        }
    }

    fn admits_node(&self, _: &Cache, pod: &Pod, node: &Node) -> bool {
        !node.unschedulable || pod.tolerates(&TAINT)
    }
}
