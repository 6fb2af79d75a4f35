//! The pods that another scheduler is about to place.
//!
//! Neither scheduler sees the other's choice until it is bound, so both can take a node's last room, and the
//! kubelet then fails one pod. Ours waits a moment instead. Where it goes is never changed.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::Time;
use rustc_hash::FxHashMap;

use super::QueuedPod;
use crate::cache::{Cache, NodeId, trim};
use crate::framework::{Decision, Outcome};
use crate::model::{Key, Name, Pod};

/// A pod that has had no answer for this long has no scheduler.
const ABANDONED: Duration = Duration::from_mins(1);
/// A burst is taken to go on for this long after its latest pod.
const LINGER: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub(crate) struct ForeignPods {
    pods: FxHashMap<Key, Arc<Pod>>,
    /// The most that a pod of the burst requests of each resource.
    largest: FxHashMap<Name, i64>,
    /// When the burst ends, once no pod waits.
    ends_at: Option<Time>,
}

impl ForeignPods {
    pub(crate) fn insert(&mut self, pod: Arc<Pod>) {
        self.note(&pod);
        self.pods.insert(pod.key.clone(), pod);
        self.ends_at = None;
    }

    fn note(&mut self, pod: &Pod) {
        for (resource, amount) in pod.needs() {
            let largest = self.largest.entry(resource.into()).or_default();
            *largest = amount.max(*largest);
        }
    }

    pub(crate) fn remove(&mut self, key: &Key) {
        self.pods.remove(key);
    }

    /// Forgets abandoned pods, and the sizes of those that are gone.
    pub(crate) fn advance(&mut self, now: Time) {
        self.pods.retain(|_, pod| now < pod.life.waiting_since + ABANDONED);
        trim(&mut self.pods);
        if self.is_active(now) && !self.pods.is_empty() {
            self.largest.clear();
            self.pods.values().cloned().collect::<Vec<_>>().iter().for_each(|pod| self.note(pod));
        }
    }

    /// Whether a pod that has been given a node should leave that room to these for now.
    pub(crate) fn should_yield(
        &mut self,
        cache: &Cache,
        QueuedPod { pod, first_tried_at, .. }: &QueuedPod,
        decision: &Decision,
        yield_for: Duration,
        now: Time,
    ) -> bool {
        let Outcome::Place(place) = &decision.outcome else { return false };
        // A pod's creation is known only to the second, and only by the API server's clock.
        let since = (pod.life.waiting_since + Duration::from_secs(1)).min(*first_tried_at);
        now < since + yield_for
            && !cache.nominees.contains(&pod.key)
            && self.is_active(now)
            && cache
                .nodes
                .id(&place.node)
                .is_some_and(|node| self.contest(cache, pod, node, decision.feasible))
    }

    pub(crate) fn is_active(&mut self, now: Time) -> bool {
        if self.pods.is_empty() && now >= *self.ends_at.get_or_insert(now + LINGER) {
            self.largest.clear();
        }
        !self.largest.is_empty()
    }

    /// Whether `pod` would leave the node too little for its share of them, if they spread over `nodes`.
    fn contest(&self, cache: &Cache, pod: &Pod, node: NodeId, nodes: usize) -> bool {
        let share = 1 + self.pods.len().saturating_sub(1).div_ceil(nodes.max(1)) as i64;
        pod.needs().any(|(resource, amount)| {
            let free = cache.free(resource, node);
            self.largest.get(resource).is_some_and(|largest| {
                free >= *largest && free.saturating_sub(amount) < largest.saturating_mul(share)
            })
        })
    }
}
