//! Host ports.

use std::net::IpAddr;

use rustc_hash::FxHashSet;

use crate::cache::{Cache, EventKind, NodeId};
use crate::framework::{Blockers, Diagnosis, EventContext, Filter, Plugin, Reason};
use crate::model::{HostPort, Pod};

const TAKEN: Reason = Reason::resolvable("node(s) didn't have free ports for the requested pod ports");

/// A host port serves one pod.
#[derive(Debug)]
pub(crate) struct NodePorts;

impl Plugin for NodePorts {
    fn name(&self) -> &'static str {
        "NodePorts"
    }

    fn events(&self) -> &'static [EventKind] {
        &[EventKind::PodRelease]
    }

    fn queueing_hint(&self, context: EventContext) -> bool {
        let EventContext { pod, event, .. } = context;
        event.departure().is_some_and(|left| {
            left.pod.ports.iter().any(clash_test(pod)) && context.admits_named(&left.node)
        })
    }
}

impl Filter for NodePorts {
    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        if !pod.ports.is_empty() {
            let clashes = clash_test(pod);
            let taken = cache.pods.ports.iter().filter(|(port, _)| clashes(port));
            diagnosis.reject(TAKEN, taken.flat_map(|(_, users)| users.nodes()).collect());
        }
    }

    fn blockers(&self, cache: &Cache, pod: &Pod, node: NodeId) -> Option<Blockers> {
        let clashes = clash_test(pod);
        Blockers::all(cache, [node], |other| other.ports.iter().any(&clashes))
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
