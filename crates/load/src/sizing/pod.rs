//! What sizing reads of a pod.

use super::{Exemption, Record, Request, Resource};
use crate::Time;
use crate::estimate::Usage;
use crate::profile::Workload;

/// How far along a pod is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It is being admitted, or does not run yet.
    #[default]
    New,
    /// It runs with what its spec requests.
    Running,
    /// It runs, but is terminating, or its kubelet cannot resize it.
    Fixed,
    /// Its kubelet has yet to act on a resize.
    Resizing,
    /// Its kubelet has had no room for a resize since this time.
    Deferred(Time),
    /// Its kubelet will never make a resize.
    Infeasible,
    /// It has ended, and holds no room.
    Ended,
}

/// A pod, with a request for each resource of each container that runs for as long as it does.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Pod {
    /// Empty while it is being admitted, if its name is generated.
    pub name: String,
    /// As in its [readings](crate::profile::Reading).
    pub uid: String,
    /// It has the pod's namespace.
    pub workload: Workload,
    /// Its [revision](crate::profile::revision).
    pub revision: String,
    /// The name of its node.
    pub node: Option<String>,
    /// In the order of its spec.
    pub requests: Vec<Request>,
    /// What it takes of its node, as a scheduler counts it.
    pub total: Usage,
    /// The part of that which is its runtime's.
    pub overhead: Usage,
    /// The most that one of its other init containers requests, which cannot be resized.
    pub init: Usage,
    /// What in its spec forbids any change.
    pub exemption: Option<Exemption>,
    /// What sizing has noted on it.
    pub record: Option<Record>,
    /// How far along it is.
    pub state: State,
    /// When a container of it was last killed for want of memory, or it was evicted for that.
    pub out_of_memory_at: Option<Time>,
}

impl Pod {
    /// What its owner wrote.
    pub fn declared(&self, request: &Request) -> i64 {
        self.record.as_ref().and_then(|record| record.of(request)).map_or(request.current, |it| it.declared)
    }

    /// Each request that is not what its owner wrote, with that.
    pub fn sized(&self) -> impl Iterator<Item = (&Request, i64)> {
        let all = self.requests.iter().map(|request| (request, self.declared(request)));
        all.filter(|(request, declared)| request.current != *declared)
    }

    /// What it would take of its node with these amounts in place of its requests.
    pub fn total_with(&self, amount: impl Fn(&Request) -> i64) -> Usage {
        let sum: Usage =
            self.requests.iter().map(|request| request.resource.amount(amount(request) as f64)).sum();
        [sum.max(self.init), self.overhead].into_iter().sum()
    }

    pub(super) fn requests_for(&self, resource: Resource) -> impl Iterator<Item = &Request> {
        self.requests.iter().filter(move |request| request.resource == resource)
    }
}
