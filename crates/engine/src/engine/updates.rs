//! Takes facts into the cache and the queue.

use std::borrow::Cow;
use std::sync::Arc;

use super::Engine;
use crate::Update;
use crate::cache::{ClusterEvent, DeviceUpdate};
use crate::model::{Key, Name, Placement, Pod};

impl Engine {
    /// Takes in a change, and wakes the waiting pods that it could help.
    pub fn apply(&mut self, update: Update) {
        let cache = &mut self.cache;
        match update {
            Update::Placed(placement) => self.settle(&placement.pod.key.clone(), Some(placement)),
            Update::PodGone(key) => {
                self.settle(&key, None);
                self.foreign_gangs.forget(&key);
            }
            Update::Pending(pod) => self.offer(pod),
            Update::Rival(pod) => {
                self.leave_to_others(&pod);
                if !pod.is_pinned() {
                    self.foreign.insert(pod);
                }
            }
            Update::Unschedulable(pod) => self.leave_to_others(&pod),
            Update::Nominated(placement, record) => {
                self.foreign.remove(&placement.pod.key);
                self.foreign_gangs.note(cache, &placement.pod);
                self.nominate(placement, record);
            }
            Update::Unnominated(key) => self.unnominate(&key),
            Update::PodExtras(key, extras) => {
                let old = cache.set_extras(key.clone(), extras.clone());
                if old != extras {
                    self.changed_gangs
                        .extend([old, extras].into_iter().filter_map(|it| Some(it?.gang?.gang)));
                    self.queue.activate(&key, "UnscheduledPodUpdate");
                }
            }
            Update::Node(name, node) => {
                let event = cache.set_node(&name, node);
                self.notice(&event.unwrap_or(ClusterEvent::NodeMetadata));
            }
            Update::NodeExtras(name, extras) => {
                if let Some(event) = cache.set_node_extras(name, extras) {
                    self.notice(&event);
                }
            }
            Update::DeviceClass(name, resource) => {
                if cache.devices.serve(name, resource) {
                    self.notice_classes();
                }
            }
            Update::Devices(update) => {
                let is_of_class = matches!(update, DeviceUpdate::Class(..));
                let events = cache.devices.apply(&cache.nodes, update);
                if is_of_class && !events.is_empty() {
                    self.notice_classes();
                }
                self.notice_devices(events);
            }
            Update::Gangs(update) => self.changed_gangs.extend(cache.gangs.apply(update)),
            Update::Budget(key, budget) => {
                if cache.disruptions.set_budget(&key, budget) {
                    self.notice(&ClusterEvent::DisruptionBudget);
                }
            }
            Update::Namespace(name, labels) => {
                if let Some(event) = cache.set_namespace(name, labels) {
                    self.notice(&event);
                }
            }
            Update::Storage(update) => {
                if let Some(event) = cache.storage.apply(update) {
                    self.notice(&ClusterEvent::Storage(event));
                }
            }
            Update::Service(key, selector) => cache.owners.set_service(key, selector),
            Update::Controller(kind, key, selector) => cache.owners.set_controller(kind, key, selector),
            Update::MinorVersion(minor) => cache.minor_version = minor,
            Update::HasCapacityApi(has) => cache.storage.ignores_capacity = !has,
            Update::StreamedLoad(node, load) => cache.load.set_streamed(cache.nodes.id(&node), node, load),
            Update::AnnotatedLoad(node, load) => cache.load.set_annotated(cache.nodes.id(&node), node, load),
            Update::Power(node, watts) => cache.load.set_power(node, watts),
            Update::Profile(workload, profile) => cache.load.set_profile(workload, profile.as_deref()),
            Update::Forecast(workload, forecast) => cache.load.set_forecast(workload, forecast),
        }
    }

    /// A class may serve an extended resource that `NodeResourcesFit` has found no node with.
    fn notice_classes(&mut self) {
        self.queue.requeue_if("DeviceClassChange", |_| true, |pod, _| !pod.requests.other.is_empty());
    }

    /// Says that a pod has begun or ceased to wait, or to hold a node.
    fn touch_gang(&mut self, pod: &Key) {
        if let Some(member) = self.cache.membership(pod) {
            self.changed_gangs.insert(member.gang.clone());
        }
    }

    /// Queues a pod that is ours to place. It keeps a nomination, and loses any other claim to a node.
    fn offer(&mut self, pod: Arc<Pod>) {
        self.foreign.remove(&pod.key);
        if self.decided.iter().any(|(queued, _)| queued.pod.key == pod.key)
            && self.queue.is_in_flight(&pod.key)
        {
            self.decided.retain(|(queued, _)| queued.pod.key != pod.key);
            self.queue.put_back(&pod.key);
        }
        if self.queue.queued(&pod.key).is_none() {
            self.touch_gang(&pod.key);
        }
        match self.cache.placement(&pod.key) {
            Some(held) if held.pod.uid == pod.uid && self.cache.nominees.contains(&pod.key) => {
                let record = self.cache.nominees.victims(&pod.key).to_vec();
                self.nominate(Placement { pod: pod.clone(), node: held.node }, record);
            }
            _ => self.place(&pod.key, None),
        }
        self.unreserve(&pod.key);
        self.queue.offer(pod);
    }

    /// Takes note of a pod that waits for another scheduler.
    fn leave_to_others(&mut self, pod: &Arc<Pod>) {
        self.settle(&pod.key, None);
        self.foreign_gangs.note(&self.cache, pod);
    }

    /// Ends a pod's wait: it has a node, or is no longer ours to place.
    fn settle(&mut self, key: &Key, placement: Option<Placement>) {
        if placement.is_none() || self.cache.pods.get(key).is_none() {
            self.touch_gang(key);
        }
        self.decided.retain(|(queued, _)| queued.pod.key != *key);
        self.queue.remove(key);
        self.foreign.remove(key);
        self.unreserve(key);
        self.cache.preemptors.forget(key);
        self.place(key, placement);
    }

    pub(super) fn place(&mut self, key: &Key, placement: Option<Placement>) {
        self.unnominate(key);
        self.set_pod(key, placement);
    }

    pub(super) fn nominate(&mut self, mut placement: Placement, record: Vec<Name>) {
        // Others must keep to its default spread constraints, as they would to its own.
        if let Cow::Owned(pod) =
            self.profiles.of(&self.cache, &placement.pod).complete(&self.cache, &placement.pod)
        {
            placement.pod = pod.into();
        }
        self.cache.nominees.insert(&placement.pod, record);
        self.set_pod(&placement.pod.key.clone(), Some(placement));
    }

    pub(super) fn unnominate(&mut self, key: &Key) {
        if self.cache.nominees.remove(key) {
            self.set_pod(key, None);
        }
    }

    fn set_pod(&mut self, key: &Key, placement: Option<Placement>) {
        if let Some(event) = self.cache.set_pod(key, placement) {
            self.notice(&event);
        }
    }

    fn unreserve(&mut self, pod: &Key) {
        let mut txn = self.cache.begin();
        let events: Vec<_> =
            self.profiles.iter().flat_map(|profile| profile.unreserve(&mut txn, pod)).collect();
        txn.commit();
        for event in &events {
            self.notice(event);
        }
    }
}
