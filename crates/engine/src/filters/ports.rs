use super::{Blockers, Filter, Reason, Sieve, suits_named};
use crate::cluster::{Change, Cluster, NodeId};
use crate::model::{HostPort, Pod};

const TAKEN: Reason = Reason::curable("node(s) didn't have free ports for the requested pod ports");

/// A host port serves one pod.
pub(super) struct NodePorts;

impl Filter for NodePorts {
    fn name(&self) -> &'static str {
        "NodePorts"
    }

    fn filter(&self, cluster: &Cluster, pod: &Pod, sieve: &mut Sieve) {
        if !pod.ports.is_empty() {
            let taken = cluster.pods.ports.iter().filter(|(port, _)| needs(pod, port));
            sieve.reject(TAKEN, taken.flat_map(|(_, users)| users.nodes()).collect());
        }
    }

    fn blockers(&self, cluster: &Cluster, pod: &Pod, node: NodeId) -> Option<Blockers> {
        Blockers::all(cluster, [node], |other| other.ports.iter().any(|port| needs(pod, port)))
    }

    fn wakes(&self, cluster: &Cluster, pod: &Pod, change: &Change) -> bool {
        change.departure().is_some_and(|left| {
            left.pod.ports.iter().any(|port| needs(pod, port)) && suits_named(cluster, pod, &left.node)
        })
    }
}

fn needs(pod: &Pod, port: &HostPort) -> bool {
    pod.ports.iter().any(|own| own.clashes_with(port))
}
