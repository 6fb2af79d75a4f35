//! The parts of the cache, and the questions that span them.

use std::sync::Arc;

use plimsoll_load::{Policy, Time};
use rustc_hash::FxHashMap;

use super::disruptions::DisruptionTracker;
use super::gangs::Gangs;
use super::load::{ClusterView, LoadCache};
use super::maps::replace;
use super::moves::RecentMoves;
use super::nodes::Nodes;
use super::nominees::Nominees;
use super::owners::Owners;
use super::pods::Pods;
use super::preemptors::Preemptors;
use super::tally::Counts;
use super::terms::Terms;
use super::{ClusterEvent, Devices, NodeId, NodeSet, Shortfall, Storage, Sums};
use crate::model::{
    AffinityTerm, Effect, GangKey, Key, Labels, Membership, Name, Node, NodeExtras, Placement, Pod,
    PodExtras, Taint,
};

#[derive(Debug, Default)]
pub(crate) struct Cache {
    pub(crate) nodes: Nodes,
    /// Those that are bound, assumed or nominated.
    pub(crate) pods: Pods,
    pub(crate) nominees: Nominees,
    pub(crate) owners: Owners,
    pub(crate) storage: Storage,
    pub(crate) devices: Devices,
    pub(crate) gangs: Gangs,
    pub(crate) load: LoadCache,
    pub(crate) disruptions: DisruptionTracker,
    pub(crate) preemptors: Preemptors,
    pub(crate) moves: RecentMoves,
    /// That of Kubernetes. It is 0 until it is known.
    pub(crate) minor_version: u32,
    /// By the node's name.
    node_extras: FxHashMap<Name, NodeExtras>,
    namespaces: FxHashMap<Name, Labels>,
    no_labels: Labels,
    /// Of the few pods that have any.
    extras: FxHashMap<Key, PodExtras>,
    no_extras: PodExtras,
}

impl Cache {
    pub(crate) fn set_node(&mut self, name: &Name, mut node: Option<Node>) -> Option<ClusterEvent> {
        let id = self.nodes.intern(name);

        if node.is_none() {
            self.load.forget_node(id);
        }
        // Images only score, so a change in them alone is no change to anyone who waits.
        let images = node.as_mut().map(|node| std::mem::take(&mut node.images));
        self.nodes.images.set(id, &images.unwrap_or_default());
        if self.nodes.get(id) == node.as_ref() {
            self.release_if_unused(id);
            return None;
        }
        self.devices.touch_node(name, id);
        let (old, new) = (self.nodes.remove(id), node.map(Arc::new));
        if let Some(node) = &new {
            self.nodes.insert(id, node.clone());
        }
        self.pods.set_allocatable(id, &self.nodes.allocatable);
        self.release_if_unused(id);
        Some(self.account_for(ClusterEvent::Node { old, new }))
    }

    pub(crate) fn set_node_extras(&mut self, node: Name, extras: Option<NodeExtras>) -> Option<ClusterEvent> {
        replace(&mut self.node_extras, node.clone(), extras).then_some(ClusterEvent::NodeFeatures(node))
    }

    pub(crate) fn declares(&self, node: &str, feature: &Name) -> bool {
        self.node_extras.get(node).is_some_and(|extras| extras.declared_features.contains(feature))
    }

    /// Whether the node could have the resource only through dynamic resource allocation: a `DeviceClass` serves it,
    /// and no device plugin on the node does.
    pub(crate) fn is_dynamic(&self, resource: &str, node: NodeId) -> bool {
        self.devices.class_for(resource).is_some() && self.nodes.allocatable.of(resource).on(node) == 0
    }

    /// The members of a gang that hold a node and are staying there, each with its role.
    pub(crate) fn running_members(&self, gang: &GangKey) -> impl Iterator<Item = (&Arc<Pod>, NodeId, &Name)> {
        let members = self.gangs.get(gang).into_iter().flat_map(|gang| &gang.members);
        members.filter(|key| !self.nominees.contains(key)).filter_map(|key| {
            let (pod, node) = self.pods.get(key).filter(|(pod, _)| !self.disruptions.is_leaving(pod))?;
            Some((pod, node, &self.membership(key)?.role))
        })
    }

    /// What a gang lacks without the members that wait. `None` while its group is not known.
    pub(crate) fn shortfall(&self, key: &GangKey) -> Option<Shortfall> {
        let (gang, running) = (self.gangs.get(key)?, self.running_members(key).map(|(.., role)| role));
        Some(Shortfall::of(gang.group.as_ref()?, running.chain(gang.succeeded())))
    }

    pub(crate) fn membership(&self, pod: &Key) -> Option<&Membership> {
        self.extras.get(pod)?.gang.as_ref()
    }

    pub(crate) fn set_pod(&mut self, key: &Key, new: Option<Placement>) -> Option<ClusterEvent> {
        if self.placement(key) == new {
            return None;
        }
        let old = self.pods.remove(key).map(|(pod, id)| {
            let node = self.nodes.name(id).clone();
            self.release_if_unused(id);
            Placement { pod, node }
        });
        if let Some(Placement { pod, node }) = &new {
            self.pods.insert(pod.clone(), self.nodes.intern(node));
        }
        Some(self.account_for(ClusterEvent::Pod { old, new }))
    }

    /// Lets the nodes' load follow what has happened on them.
    fn account_for(&mut self, event: ClusterEvent) -> ClusterEvent {
        if let Some(Placement { pod, node }) = event.departure()
            && let Some(node) = self.nodes.existing(node)
        {
            self.load.depart(pod, node);
        }
        for node in event.nodes().filter_map(|name| self.nodes.id(name)) {
            self.load.touch(node);
        }
        event
    }

    pub(crate) fn view(&self) -> ClusterView<'_> {
        ClusterView { nodes: &self.nodes, pods: &self.pods }
    }

    /// Brings the load of the nodes that have changed up to date.
    pub(crate) fn refresh_load(&mut self, policy: &Policy, now: Time) {
        self.load.refresh(ClusterView { nodes: &self.nodes, pods: &self.pods }, policy, now);
    }

    /// Lets time pass for load. Returns the nodes that are no longer over a limit.
    pub(crate) fn advance_load(&mut self, policy: &Policy, now: Time) -> NodeSet {
        self.load.advance(ClusterView { nodes: &self.nodes, pods: &self.pods }, policy, now)
    }

    pub(crate) fn nominated_node(&self, pod: &Key) -> Option<NodeId> {
        let (_, node) = self.pods.get(pod)?;
        self.nominees.contains(pod).then_some(node)
    }

    /// Whether the event is one of a nominee's victims taking a step that another has yet to take, so that the nominee
    /// would only be told the same again.
    pub(crate) fn goes_by_plan(&self, nominee: &Pod, event: &ClusterEvent) -> bool {
        let ClusterEvent::Pod { old: Some(old), new } = event else { return false };
        let (victims, Some(node)) = (self.nominees.victims(&nominee.key), self.nominated_node(&nominee.key))
        else {
            return false;
        };
        let bound =
            || self.pods.on(node).iter().filter(|pod| !self.nominees.contains(&pod.key)).map(AsRef::as_ref);
        let mut others = bound().filter(|pod| victims.contains(&pod.uid));
        let is_not_last = match new {
            Some(new) => new.pod.is_terminating() && others.any(|other| !other.is_terminating()),
            None => others.next().is_some(),
        };
        let needs = nominee.needs().filter(|(resource, _)| self.pods.free(resource).is_some());
        victims.contains(&old.pod.uid)
            && is_not_last
            && !self.nodes.has_room(node, needs, bound().chain([nominee]))
    }

    /// How much of a resource is not requested. It is negative on a node that is overcommitted.
    pub(crate) fn free(&self, resource: &str, node: NodeId) -> i64 {
        self.nodes.allocatable.of(resource).on(node) - self.pods.requested.of(resource).on(node)
    }

    pub(crate) fn set_namespace(&mut self, name: Name, labels: Option<Labels>) -> Option<ClusterEvent> {
        replace(&mut self.namespaces, name, labels).then_some(ClusterEvent::NamespaceLabels)
    }

    /// Returns what they were.
    pub(crate) fn set_extras(&mut self, pod: Key, extras: Option<PodExtras>) -> Option<PodExtras> {
        let old = self.extras.remove(&pod);
        let [from, to] = [&old, &extras].map(|extras| extras.as_ref()?.gang.as_ref());
        self.gangs.move_member(&pod, from, to);
        replace(&mut self.extras, pod, extras);
        old
    }

    pub(crate) fn extras(&self, pod: &Pod) -> &PodExtras {
        self.extras.get(&pod.key).unwrap_or(&self.no_extras)
    }

    /// Whether any of the pod's tolerations lifts the taint, those among its extras included.
    pub(crate) fn tolerates(&self, pod: &Pod, taint: &Taint) -> bool {
        pod.tolerates(taint) || self.extras(pod).numeric_tolerations.iter().any(|it| it.tolerates(taint))
    }

    pub(crate) fn is_barred_by(&self, pod: &Pod, taint: &Taint) -> bool {
        taint.effect != Effect::PreferNoSchedule && !self.tolerates(pod, taint)
    }

    fn release_if_unused(&mut self, id: NodeId) {
        if !self.nodes.all.contains(id) && self.pods.on(id).is_empty() {
            self.nodes.release(id);
        }
    }

    pub(crate) fn placement(&self, key: &Key) -> Option<Placement> {
        self.pods.get(key).map(|(pod, id)| Placement { pod: pod.clone(), node: self.nodes.name(id).clone() })
    }

    fn covers(&self, term: &AffinityTerm, namespace: &Name) -> bool {
        term.covers(namespace, self.namespaces.get(namespace).unwrap_or(&self.no_labels))
    }

    /// Whether `term` is about `pod`.
    pub(crate) fn selects(&self, term: &AffinityTerm, pod: &Pod) -> bool {
        term.selector.matches(&pod.labels) && self.covers(term, &pod.key.namespace)
    }

    /// Those of `terms` that are about `pod`, each with its amount on each node.
    pub(crate) fn about<'a>(
        &'a self,
        pod: &'a Pod,
        terms: &'a Terms,
    ) -> impl Iterator<Item = (&'a AffinityTerm, &'a Counts)> {
        terms.matching(&pod.labels).filter(|(term, _)| self.covers(term, &pod.key.namespace))
    }

    /// Whether some placed pod has required affinity to `pod`, and is near `node`.
    pub(crate) fn is_needed(&self, pod: &Pod, node: NodeId) -> bool {
        self.about(pod, &self.pods.attracting).any(|(term, owners)| {
            let topology = self.nodes.topology(&term.topology_key);
            topology
                .domain(node)
                .is_some_and(|domain| owners.nodes().any(|owner| topology.domain(owner) == Some(domain)))
        })
    }

    /// How many pods that all of `terms` select are on each node. A node may come up more than once.
    pub(crate) fn selected_by(&self, terms: &[AffinityTerm]) -> Vec<(NodeId, i64)> {
        let Some(first) = terms.first() else { return Vec::new() };
        let mut namespaces: Vec<_> = match first.namespace_selector {
            Some(_) => self.pods.groups.namespaces().collect(),
            None => first.namespaces.iter().filter(|name| self.pods.groups.has_namespace(name)).collect(),
        };
        namespaces.sort_unstable();
        namespaces.dedup();
        (namespaces.into_iter().filter(|namespace| terms.iter().all(|term| self.covers(term, namespace))))
            .flat_map(|namespace| self.pods.groups.matching(namespace, &first.selector))
            .filter(|(group, _)| terms[1..].iter().all(|term| term.selector.matches(&group.labels)))
            .flat_map(|(_, counts)| counts.iter())
            .collect()
    }

    /// How many pods that `term` selects are in each of its domains.
    pub(crate) fn selected_around(&self, term: &AffinityTerm) -> Sums<'_> {
        self.nodes.topology(&term.topology_key).sum(self.selected_by(std::slice::from_ref(term)))
    }
}
