//! Requests, against what nodes have left.

use std::sync::Arc;

use crate::cache::{Cache, ClusterEvent, EventKind, NodeId};
use crate::config::Arguments;
use crate::framework::{Blockers, Diagnosis, EventContext, Filter, Plugin, Reason};
use crate::model::{Node, Pod};

/// A pod's requests must fit in what is allocatable and not yet requested.
#[derive(Debug)]
pub(crate) struct NodeResourcesFit(pub(crate) Arc<Arguments>);

impl NodeResourcesFit {
    /// What the pod takes of each resource that is not ignored.
    fn needs<'a>(&self, pod: &'a Pod) -> impl Iterator<Item = (&'a str, i64)> {
        pod.needs().filter(|(resource, _)| !self.0.ignores(resource))
    }

    /// The same, without what the node would give through dynamic resource allocation.
    fn needs_on<'a>(
        &self,
        cache: &Cache,
        pod: &'a Pod,
        node: NodeId,
    ) -> impl Iterator<Item = (&'a str, i64)> {
        self.needs(pod).filter(move |(resource, _)| !cache.is_dynamic(resource, node))
    }

    /// Whether the pod fits on the node, if need be in place of pods that it outranks.
    fn has_room(&self, cache: &Cache, pod: &Pod, node: &str) -> bool {
        let Some(node) = cache.nodes.id(node) else { return false };
        let staying =
            cache.pods.on(node).iter().filter(|other| pod.never_preempts || other.priority >= pod.priority);
        cache.nodes.has_room(
            node,
            self.needs_on(cache, pod, node),
            staying.map(|other| &**other).chain([pod]),
        )
    }
}

impl Plugin for NodeResourcesFit {
    fn name(&self) -> &'static str {
        "NodeResourcesFit"
    }

    fn events(&self) -> &'static [EventKind] {
        &[EventKind::Node, EventKind::PodRelease]
    }

    fn queueing_hint(&self, context: EventContext) -> bool {
        let EventContext { cache, pod, event, .. } = context;
        let node = match event {
            ClusterEvent::Node { old: Some(old), new: Some(new) } if old.allocatable != new.allocatable => {
                &new.name
            }
            ClusterEvent::Pod { old: Some(old), new: Some(new) } if old.pod.requests != new.pod.requests => {
                &old.node
            }
            _ => match event.departure() {
                Some(left) => &left.node,
                None => return false,
            },
        };
        context.admits_named(node) && self.has_room(cache, pod, node)
    }
}

impl Filter for NodeResourcesFit {
    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        let mut reasons = Vec::new();
        for (resource, amount) in self.needs(pod) {
            let (allocatable, requested) =
                (cache.nodes.allocatable.of(resource), cache.pods.requested.of(resource));
            let mut full = if let Some(free) = cache.pods.free(resource) {
                free.lacking(amount, diagnosis.remaining())
            } else {
                let is_served = cache.devices.class_for(resource).is_some();
                diagnosis.remaining().filter(|node| match allocatable.on(node) {
                    0 if is_served => false,
                    all => amount > all - requested.on(node),
                })
            };
            if full.is_empty() {
                continue;
            }
            let text =
                if resource == "pods" { "Too many pods".into() } else { format!("Insufficient {resource}") };
            let too_small = full.filter(|node| resource != "pods" && amount > allocatable.on(node));
            full -= &too_small;
            reasons.push((Reason { text: text.clone().into(), is_resolvable: true }, full));
            reasons.push((Reason { text: text.into(), is_resolvable: false }, too_small));
        }
        diagnosis.reject_each(reasons);
    }

    fn admits_node(&self, cache: &Cache, pod: &Pod, node: &Node) -> bool {
        self.needs(pod).all(|(resource, amount)| match node.allocatable.get(resource) {
            Some(all @ 1..) => amount <= *all,
            _ => cache.devices.class_for(resource).is_some(),
        })
    }

    fn blockers(&self, cache: &Cache, pod: &Pod, node: NodeId) -> Option<Blockers> {
        self.needs_on(cache, pod, node).find_map(|(resource, amount)| {
            let free = cache.free(resource, node);
            (amount > free).then(|| {
                Blockers::new(cache, [node], amount.saturating_sub(free), |other| takes(other, resource))
            })
        })
    }
}

fn takes(pod: &Pod, resource: &str) -> i64 {
    if resource == "pods" { 1 } else { pod.requests.get(resource) }
}
