use std::net::IpAddr;

use rustc_hash::FxHashSet;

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
            let clashes = clash_test(pod);
            let taken = cluster.pods.ports.iter().filter(|(port, _)| clashes(port));
            sieve.reject(TAKEN, taken.flat_map(|(_, users)| users.nodes()).collect());
        }
    }

    fn blockers(&self, cluster: &Cluster, pod: &Pod, node: NodeId) -> Option<Blockers> {
        let clashes = clash_test(pod);
        Blockers::all(cluster, [node], |other| other.ports.iter().any(&clashes))
    }

    fn wakes(&self, cluster: &Cluster, pod: &Pod, change: &Change) -> bool {
        change.departure().is_some_and(|left| {
            left.pod.ports.iter().any(clash_test(pod)) && suits_named(cluster, pod, &left.node)
        })
    }
}

/// Tells whether a port clashes with any of the pod's, however many those are.
fn clash_test(pod: &Pod) -> impl Fn(&HostPort) -> bool {
    let numbers: FxHashSet<_> = pod.ports.iter().map(|own| (own.port, own.protocol.as_str())).collect();
    let exact: FxHashSet<&HostPort> = pod.ports.iter().collect();
    move |other| {
        let is_taken_on = |ip: Option<IpAddr>| exact.contains(&HostPort { ip, ..other.clone() });
        numbers.contains(&(other.port, other.protocol.as_str()))
            && (other.ip.is_none() || is_taken_on(other.ip) || is_taken_on(None))
    }
}
