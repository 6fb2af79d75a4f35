//! The placed pods, and what they take up on their nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::amounts::COMMON;
use super::groups::Groups;
use super::tally::Tally;
use super::terms::Terms;
use super::{Amounts, Column, Margins, NodeId, trim};
use crate::model::{HostPort, InlineDisk, Key, Pod, PodVolume};

#[derive(Debug, Default)]
pub(crate) struct Pods {
    nodes: FxHashMap<Key, NodeId>,
    by_node: Column<Vec<Arc<Pod>>>,
    /// How many pods have each priority.
    priorities: BTreeMap<i32, i64>,
    pub(crate) requested: Amounts,
    /// Of each of the [`COMMON`] resources: what nodes have, and how much of that is not requested.
    allocatable: Column<[i64; 3]>,
    free: [Margins<i64>; 3],
    /// With a default for each container that states no request.
    pub(crate) nonzero: Amounts,
    pub(crate) containers: Column<i64>,
    pub(crate) ports: Tally<HostPort>,
    pub(crate) claims: Tally<Key>,
    pub(crate) disks: Tally<InlineDisk>,
    pub(crate) groups: Groups,
    /// Terms of required anti-affinity.
    pub(crate) repelling: Terms,
    /// Terms of required affinity.
    pub(crate) attracting: Terms,
    /// Preferred terms, by the weight that each adds to a newcomer that matches it.
    pub(crate) weighted: Terms,
}

impl Pods {
    pub(crate) fn on(&self, node: NodeId) -> &[Arc<Pod>] {
        self.by_node.get(node)
    }

    pub(crate) fn get(&self, key: &Key) -> Option<(&Arc<Pod>, NodeId)> {
        let node = *self.nodes.get(key)?;
        Some((self.on(node).iter().find(|pod| pod.key == *key)?, node))
    }

    pub(crate) fn lowest_priority(&self) -> Option<i32> {
        self.priorities.keys().next().copied()
    }

    /// `None` for a resource that only some nodes have.
    pub(crate) fn free(&self, resource: &str) -> Option<&Margins<i64>> {
        COMMON.iter().position(|common| *common == resource).map(|index| &self.free[index])
    }

    pub(super) fn set_allocatable(&mut self, node: NodeId, allocatable: &Amounts) {
        self.requested.reserve(node);
        self.nonzero.reserve(node);
        *self.allocatable.get_mut(node) = COMMON.map(|resource| allocatable.of(resource).on(node));
        self.count_free(node);
    }

    fn count_free(&mut self, node: NodeId) {
        for ((resource, all), free) in COMMON.into_iter().zip(self.allocatable.get(node)).zip(&mut self.free)
        {
            free.set(node, all - self.requested.of(resource).on(node));
        }
    }

    /// No pod of the same key may be placed already.
    pub(crate) fn insert(&mut self, pod: Arc<Pod>, node: NodeId) {
        self.count(&pod, node, 1);
        self.nodes.insert(pod.key.clone(), node);
        self.by_node.get_mut(node).push(pod);
    }

    pub(crate) fn remove(&mut self, key: &Key) -> Option<(Arc<Pod>, NodeId)> {
        let node = self.nodes.remove(key)?;
        trim(&mut self.nodes);
        let pods = self.by_node.get_mut(node);
        let pod = pods.swap_remove(pods.iter().position(|pod| pod.key == *key)?);
        self.count(&pod, node, -1);
        Some((pod, node))
    }

    fn count(&mut self, pod: &Pod, node: NodeId, sign: i64) {
        for (resource, amount) in pod.needs() {
            self.requested.add(resource, node, sign * amount);
        }
        self.count_free(node);
        self.nonzero.add("cpu", node, sign * pod.requests.nonzero_cpu);
        self.nonzero.add("memory", node, sign * pod.requests.nonzero_memory);
        *self.containers.get_mut(node) += sign * pod.images.len() as i64;
        self.groups.add(pod, node, sign);
        let peers = self.priorities.entry(pod.priority).or_default();
        *peers += sign;
        if *peers == 0 {
            self.priorities.remove(&pod.priority);
        }
        for port in &pod.ports {
            self.ports.add(port, node, sign);
        }
        for claim in pod.claims() {
            self.claims.add(&claim, node, sign);
        }
        for volume in &pod.volumes {
            if let PodVolume::Inline(disk) = volume {
                self.disks.add(disk, node, sign);
            }
        }
        for term in &pod.affinity.required {
            self.attracting.add(term, node, sign);
        }
        for term in &pod.anti_affinity.required {
            self.repelling.add(term, node, sign);
        }
        for (term, weight) in pod.preferences() {
            self.weighted.add(term, node, sign * weight);
        }
    }
}
