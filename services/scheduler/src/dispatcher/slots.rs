//! How many requests of one kind may be under way, such that those which hang for some pods hold up no others.

use std::hash::BuildHasher;
use std::time::Duration;

use plimsoll_engine::model::Pod;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tokio::task::Id;
use tokio::time::Instant;

/// A request that has taken this long is no longer work for the API server, but waits for something else.
pub(crate) const STALLED_AFTER: Duration = Duration::from_millis(500);
/// After this long it hangs. Until then the API server may be slow for everyone.
const HUNG_AFTER: Duration = Duration::from_secs(3);
/// With stalled requests, a namespace may have so many times the limit, and all together so many.
const PER_NAMESPACE: usize = 4;
const IN_ALL: usize = 8;

/// The pods whose requests are likely to hang together, as an admission webhook would treat them alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Flow {
    namespace: u64,
    workload: u64,
    priority: i32,
}

impl Flow {
    pub(super) fn of(pod: &Pod) -> Self {
        let namespace = FxBuildHasher.hash_one(&pod.key.namespace);
        let workload = match &pod.owner {
            Some(owner) => FxBuildHasher.hash_one((namespace, &owner.name)),
            None => FxBuildHasher.hash_one((namespace, &pod.labels)),
        };
        Self { namespace, workload, priority: pod.priority }
    }
}

pub(super) struct Slots<K = Id> {
    limit: usize,
    taken: FxHashMap<K, (Flow, Instant)>,
}

/// The namespaces and workloads that have had their share.
#[derive(Default)]
pub(crate) struct Saturated {
    ids: Vec<u64>,
    /// The highest priority among those that do not hang. A lower one that passed could take their room.
    priority: Option<i32>,
}

impl Saturated {
    pub(super) fn admits(&self, flow: Flow) -> bool {
        !self.ids.contains(&flow.namespace) && !self.ids.contains(&flow.workload)
    }

    pub(crate) fn admits_pod(&self, pod: &Pod) -> bool {
        self.ids.is_empty() || (Some(pod.priority) >= self.priority && self.admits(Flow::of(pod)))
    }
}

/// What a namespace or a workload has under way.
struct Share {
    left: usize,
    priority: i32,
    hangs: bool,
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
        let (mut shares, now) = (FxHashMap::default(), Instant::now());
        for (flow, since) in self.taken.values().copied().chain(waiting.map(|flow| (flow, now))) {
            for (id, left) in [(flow.namespace, PER_NAMESPACE * self.limit), (flow.workload, self.limit)] {
                let share = shares.entry(id).or_insert(Share { left, priority: flow.priority, hangs: false });
                share.left = share.left.saturating_sub(1);
                share.priority = share.priority.max(flow.priority);
                share.hangs |= since + HUNG_AFTER <= now;
            }
        }
        shares.retain(|_, share| share.left == 0);
        Saturated {
            priority: shares.values().filter(|share| !share.hangs).map(|share| share.priority).max(),
            ids: shares.into_keys().collect(),
        }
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

    #[tokio::test(start_paused = true)]
    async fn a_lower_priority_passes_a_workload_whose_binds_hang_but_not_one_whose_binds_are_slow() {
        let mut slots = Slots::new(2);
        (0..2).for_each(|request| slots.take(request, flow("shop", 0)));
        let admitted = |slots: &Slots<i32>| {
            [0, -1].map(|priority| {
                slots.saturated(std::iter::empty()).admits_pod(&Pod { priority, ..Pod::default() })
            })
        };
        tokio::time::advance(STALLED_AFTER).await;
        assert_eq!(admitted(&slots), [true, false]);
        tokio::time::advance(HUNG_AFTER).await;
        assert_eq!(admitted(&slots), [true, true]);
    }
}
