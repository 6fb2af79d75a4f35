use super::{Filter, Reason, Sieve};
use crate::cluster::{Cluster, NodeSet};
use crate::model::{Effect, Node, Pod, Taint};

const UNTOLERATED: Reason = Reason::incurable("node(s) had untolerated taint(s)");

/// Every `NoSchedule` and `NoExecute` taint needs a toleration.
pub(super) struct TaintToleration;

impl Filter for TaintToleration {
    fn name(&self) -> &'static str {
        "TaintToleration"
    }

    fn filter(&self, cluster: &Cluster, pod: &Pod, sieve: &mut Sieve) {
        sieve.reject(UNTOLERATED, untolerated(cluster, pod));
    }

    fn suits(&self, pod: &Pod, node: &Node) -> bool {
        !node.taints.iter().any(|taint| bars(taint, pod))
    }
}

/// The nodes whose taints keep the pod out.
pub(super) fn untolerated(cluster: &Cluster, pod: &Pod) -> NodeSet {
    let mut barred = NodeSet::default();
    cluster.nodes.taints().filter(|(taint, _)| bars(taint, pod)).for_each(|(_, nodes)| barred |= nodes);
    barred
}

fn bars(taint: &Taint, pod: &Pod) -> bool {
    taint.effect != Effect::PreferNoSchedule && !pod.tolerates(taint)
}
