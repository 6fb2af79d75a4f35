//! The latest load of every node, or profile or history of every workload, whichever replica published it.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;
use std::{pin, vec};

use futures::{Stream, StreamExt, stream};
use parking_lot::RwLock;
use plimsoll_load::forecast::Hour;
use plimsoll_load::{NodeLoad, Policy, Shard, Time};
use plimsoll_protos::{time, v1};
use plimsoll_runtime::bus::Followed;
use plimsoll_runtime::{Check, now, ticker};
use tokio::sync::{broadcast, watch};

/// What a cache holds.
pub(crate) trait CacheEntry: Clone + Send + Sync + 'static {
    /// The most in one message.
    const PAGE: usize;
    /// How many changes a watcher may fall behind before it is sent a new snapshot.
    const BACKLOG: usize;

    fn key(&self) -> String;

    fn is_forgotten(&self, now: Time, policy: &Policy) -> bool;
}

impl CacheEntry for v1::NodeLoad {
    const PAGE: usize = 1000;
    const BACKLOG: usize = 16_384;

    fn key(&self) -> String {
        self.node.clone()
    }

    fn is_forgotten(&self, now: Time, policy: &Policy) -> bool {
        NodeLoad::try_from(self).ok().is_none_or(|load| load.is_forgotten(now, policy.windows.peak))
    }
}

/// A workload's profile, and the histories of its containers.
#[derive(Clone)]
pub(crate) struct Profiled {
    pub(crate) pods: v1::Profile,
    /// Shared, because most who watch have no use for a copy.
    pub(crate) containers: Arc<v1::ContainerProfiles>,
}

impl CacheEntry for Profiled {
    const PAGE: usize = 50;
    const BACKLOG: usize = 4096;

    fn key(&self) -> String {
        v1::Workload::read(self.pods.workload.as_ref())
            .map(|workload| workload.to_string())
            .unwrap_or_default()
    }

    fn is_forgotten(&self, now: Time, _: &Policy) -> bool {
        let v1::Profile { workload, sampled_at, .. } = &self.pods;
        let read = v1::Workload::read(workload.as_ref()).ok().zip(time(*sampled_at, "sampled_at").ok());
        read.is_none_or(|(workload, sampled_at)| workload.is_forgotten(sampled_at, now))
    }
}

impl CacheEntry for v1::History {
    const PAGE: usize = 200;
    const BACKLOG: usize = 4096;

    fn key(&self) -> String {
        v1::Workload::read(self.workload.as_ref()).map(|workload| workload.to_string()).unwrap_or_default()
    }

    fn is_forgotten(&self, now: Time, _: &Policy) -> bool {
        let measured_until = self.hours.as_ref().and_then(|hours| {
            let silent = hours.cpu.as_ref()?.means.iter().rev().position(|mean| *mean > 0)?;
            // The hour after the last that is stored may be being measured.
            Some((Hour::of(time(hours.until, "until").ok()?) + 1 - silent).start())
        });
        let read = v1::Workload::read(self.workload.as_ref()).ok().zip(measured_until);
        read.is_none_or(|(workload, measured_until)| workload.is_forgotten(measured_until, now))
    }
}

#[derive(Clone)]
enum Change<T> {
    Put(Arc<T>),
    Forgotten(Arc<T>),
}

pub(crate) struct WatchCache<T> {
    /// The entries, and whether all that NATS held at the start has been read.
    state: RwLock<(BTreeMap<String, Arc<T>>, bool)>,
    changes: broadcast::Sender<Change<T>>,
    pub(crate) policy: watch::Receiver<Policy>,
}

/// One message to a watcher.
pub(crate) struct Batch<T> {
    pub(crate) entries: Vec<T>,
    pub(crate) forgotten: Vec<T>,
    pub(crate) snapshot_complete: bool,
}

impl<T: CacheEntry> WatchCache<T> {
    pub(crate) fn new(policy: watch::Receiver<Policy>) -> Arc<Self> {
        Arc::new(Self { state: RwLock::default(), changes: broadcast::Sender::new(T::BACKLOG), policy })
    }

    /// Until it is complete, an absent entry means nothing.
    pub(crate) fn is_complete(&self) -> bool {
        self.state.read().1
    }

    pub(crate) fn len(&self) -> usize {
        self.state.read().0.len()
    }

    pub(crate) fn get(&self, key: &str) -> Option<T> {
        self.state.read().0.get(key).map(|entry| T::clone(entry))
    }

    /// The first whose keys come after `after`.
    pub(crate) fn page(&self, after: &str, size: usize) -> Vec<T> {
        let state = self.state.read();
        let rest = state.0.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        rest.take(size).map(|(_, entry)| T::clone(entry)).collect()
    }

    /// Those of one shard.
    pub(crate) fn of(&self, shard: Shard) -> Vec<Arc<T>> {
        let state = self.state.read();
        state.0.iter().filter(|(key, _)| Shard::of(key) == shard).map(|(_, entry)| entry.clone()).collect()
    }

    /// Adds an entry that has not come from NATS, unless one has.
    pub(crate) fn seed(&self, entry: T) {
        if !self.state.read().0.contains_key(&entry.key()) {
            self.put(entry.into());
        }
    }

    /// Every entry, and then each change.
    pub(crate) fn watch(self: Arc<Self>) -> impl Stream<Item = Batch<T>> {
        stream::unfold(Watcher::new(self), async |mut watcher| Some((watcher.next().await, watcher)))
    }

    pub(crate) async fn follow(&self, entries: impl Stream<Item = Followed<T>>, check: Check, passing: &str) {
        let (mut entries, mut sweep) = (pin::pin!(entries), ticker(Duration::from_secs(5)));
        loop {
            tokio::select! {
                Some(followed) = entries.next() => match followed {
                    Followed::Message(entry) => self.put(entry.into()),
                    Followed::CaughtUp => {
                        self.state.write().1 = true;
                        check.pass(passing);
                    }
                },
                _ = sweep.tick() => self.forget_silent(),
            }
        }
    }

    fn put(&self, entry: Arc<T>) {
        let mut state = self.state.write();
        state.0.insert(entry.key(), entry.clone());
        self.tell(Change::Put(entry));
    }

    fn forget_silent(&self) {
        let (now, policy, mut state) = (now(), self.policy.borrow(), self.state.write());
        for (_, entry) in state.0.extract_if(.., |_, entry| entry.is_forgotten(now, &policy)) {
            self.tell(Change::Forgotten(entry));
        }
    }

    /// Call this under the write lock, so that a snapshot and its changes neither overlap nor leave a gap.
    fn tell(&self, change: Change<T>) {
        // An error only says that nobody watches.
        let _ = self.changes.send(change);
    }
}

struct Watcher<T> {
    cache: Arc<WatchCache<T>>,
    /// What is left to send of a snapshot.
    snapshot: Option<vec::IntoIter<Arc<T>>>,
    changes: broadcast::Receiver<Change<T>>,
}

impl<T: CacheEntry> Watcher<T> {
    fn new(cache: Arc<WatchCache<T>>) -> Self {
        let state = cache.state.read();
        let (snapshot, changes) = (state.0.values().cloned().collect::<Vec<_>>(), cache.changes.subscribe());
        drop(state);
        Self { cache, snapshot: Some(snapshot.into_iter()), changes }
    }

    async fn next(&mut self) -> Batch<T> {
        loop {
            if let Some(snapshot) = &mut self.snapshot {
                let entries = snapshot.take(T::PAGE).map(Arc::unwrap_or_clone).collect();
                let snapshot_complete = self.snapshot.take_if(|rest| rest.len() == 0).is_some();
                return Batch { entries, snapshot_complete, forgotten: Vec::new() };
            }
            match self.changes().await {
                Some(batch) => return batch,
                None => *self = Self::new(self.cache.clone()),
            }
        }
    }

    /// The changes that are waiting, or `None` if some were missed.
    async fn changes(&mut self) -> Option<Batch<T>> {
        let mut batch = Batch::<T> { entries: Vec::new(), forgotten: Vec::new(), snapshot_complete: false };
        for _ in 0..self.changes.len().clamp(1, T::PAGE) {
            match self.changes.recv().await.ok()? {
                Change::Put(entry) => {
                    batch.forgotten.retain(|forgotten| forgotten.key() != entry.key());
                    batch.entries.push(Arc::unwrap_or_clone(entry));
                }
                Change::Forgotten(entry) => batch.forgotten.push(Arc::unwrap_or_clone(entry)),
            }
        }
        Some(batch)
    }
}
