//! How many requests of one kind may be under way, such that those which hang for some pods hold up no others.

use std::hash::BuildHasher;
use std::time::Duration;

use plimsoll_engine::model::Pod;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tokio::task::Id;
use tokio::time::Instant;

/// A request that has taken this long is no longer work for the API server, but waits for something else.
pub(super) const STALLED_AFTER: Duration = Duration::from_millis(500);
/// With stalled requests, a namespace may have so many times the limit, and all together so many.
const PER_NAMESPACE: usize = 4;
const IN_ALL: usize = 8;

/// The pods whose requests are likely to hang together, as an admission webhook would treat them alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Flow {
    namespace: u64,
    workload: u64,
}

impl Flow {
    pub(super) fn of(pod: &Pod) -> Self {
        let namespace = FxBuildHasher.hash_one(&pod.key.namespace);
        let workload = match &pod.owner {
            Some(owner) => FxBuildHasher.hash_one((namespace, &owner.name)),
            None => FxBuildHasher.hash_one((namespace, &pod.labels)),
        };
        Self { namespace, workload }
    }
}

pub(super) struct Slots<K = Id> {
    limit: usize,
    taken: FxHashMap<K, (Flow, Instant)>,
}

/// The namespaces and workloads that have had their share.
#[derive(Default)]
pub(super) struct Saturated(Vec<u64>);

impl Saturated {
    pub(super) fn admits(&self, flow: Flow) -> bool {
        !self.0.contains(&flow.namespace) && !self.0.contains(&flow.workload)
    }

    pub(super) fn admits_pod(&self, pod: &Pod) -> bool {
        self.0.is_empty() || self.admits(Flow::of(pod))
    }
}

impl<K: Eq + std::hash::Hash> Slots<K> {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, taken: FxHashMap::default() }
    }

    pub(super) fn take(&mut self, request: K, flow: Flow) {
        self.taken.insert(request, (flow, Instant::now()));
    }

    pub(super) fn free(&mut self, request: &K) {
        self.taken.remove(request);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.taken.is_empty()
    }

    pub(super) fn has_backlog(&self) -> bool {
        self.taken.len() >= self.limit / 4
    }

    /// Whether there is room for one more, after so many that are `waiting`.
    pub(super) fn has_room(&self, waiting: usize) -> bool {
        let (all, now) = (self.taken.len() + waiting, Instant::now());
        let stalled = || self.taken.values().filter(|(_, since)| *since + STALLED_AFTER <= now).count();
        all < self.limit || (all < IN_ALL * self.limit && all - stalled() < self.limit)
    }

    pub(super) fn saturated(&self, waiting: impl ExactSizeIterator<Item = Flow>) -> Saturated {
        if self.taken.len() + waiting.len() < self.limit {
            return Saturated::default();
        }
        let mut left = FxHashMap::default();
        for Flow { namespace, workload } in self.taken.values().map(|(flow, _)| *flow).chain(waiting) {
            for (id, share) in [(namespace, PER_NAMESPACE * self.limit), (workload, self.limit)] {
                let left = left.entry(id).or_insert(share);
                *left = left.saturating_sub(1);
            }
        }
        Saturated(left.into_iter().filter(|(_, left)| *left == 0).map(|(id, _)| id).collect())
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_engine::model::Key;

    use super::*;

    fn flow(namespace: &str, app: usize) -> Flow {
        let labels = [("app", app.to_string())].into_iter().collect();
        Flow::of(&Pod { key: Key::new(namespace, ""), labels, ..Pod::default() })
    }

    /// How many of a thousand requests get a slot if none is ever answered.
    async fn hang(slots: &mut Slots<u64>, flow: impl Fn(usize) -> Flow) -> usize {
        let before = slots.taken.len();
        for flow in (0..1000).map(flow) {
            if !slots.has_room(0) {
                tokio::time::advance(STALLED_AFTER).await;
            }
            if slots.has_room(0) && slots.saturated(std::iter::empty()).admits(flow) {
                slots.take(slots.taken.len() as u64, flow);
            }
        }
        slots.taken.len() - before
    }

    #[tokio::test(start_paused = true)]
    async fn neither_a_workload_nor_a_namespace_can_hold_every_slot() {
        let mut slots = Slots::new(10);
        assert_eq!(hang(&mut slots, |_| flow("shop", 0)).await, 10);
        assert_eq!(hang(&mut slots, |app| flow("shop", app)).await, 30);
        assert_eq!(hang(&mut slots, |app| flow(&app.to_string(), 0)).await, 40);
    }

    #[tokio::test(start_paused = true)]
    async fn requests_that_have_not_stalled_keep_to_the_limit() {
        let mut slots = Slots::new(2);
        (0..2).for_each(|app| slots.take(app, flow("shop", app)));
        assert!(!slots.has_room(0));
        slots.free(&0);
        assert!(slots.has_room(0) && !slots.has_room(1));
    }
}
