//! The latest load of every node in the cluster, whichever replica published it.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::RwLock;
use plimsoll_load::{NodeLoad, Policy};
use plimsoll_protos::v1;
use plimsoll_runtime::bus::{Followed, LoadUpdate};
use plimsoll_runtime::{Check, now, ticker};
use tokio::sync::{broadcast, watch};

/// How many changes a watcher may fall behind before it is sent a new snapshot.
const BACKLOG: usize = 16_384;

#[derive(Clone)]
pub(crate) enum Change {
    Load(Arc<v1::NodeLoad>),
    Forgotten(String),
}

pub(crate) struct Board {
    state: RwLock<State>,
    changes: broadcast::Sender<Change>,
    policy: watch::Receiver<Policy>,
}

#[derive(Default)]
struct State {
    loads: BTreeMap<String, (Arc<v1::NodeLoad>, NodeLoad)>,
    is_complete: bool,
}

impl Board {
    pub(crate) fn new(policy: watch::Receiver<Policy>) -> Self {
        Self { state: RwLock::default(), changes: broadcast::Sender::new(BACKLOG), policy }
    }

    /// Whether all that NATS held at the start has been read. Until then an absent node means nothing.
    pub(crate) fn is_complete(&self) -> bool {
        self.state.read().is_complete
    }

    pub(crate) fn get(&self, node: &str) -> Option<v1::NodeLoad> {
        self.state.read().loads.get(node).map(|(message, _)| (**message).clone())
    }

    /// The first nodes whose names come after `after`.
    pub(crate) fn page(&self, after: &str, size: usize) -> Vec<v1::NodeLoad> {
        let state = self.state.read();
        let rest = state.loads.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        rest.take(size).map(|(_, (message, _))| (**message).clone()).collect()
    }

    /// Every node, and exactly the changes that follow.
    pub(crate) fn subscribe(&self) -> (Vec<Arc<v1::NodeLoad>>, broadcast::Receiver<Change>) {
        let state = self.state.read();
        (state.loads.values().map(|(message, _)| message.clone()).collect(), self.changes.subscribe())
    }

    pub(crate) async fn follow(&self, mut loads: BoxStream<'static, Followed<LoadUpdate>>, check: Check) {
        let mut sweep = ticker(Duration::from_secs(5));
        loop {
            tokio::select! {
                Some(followed) = loads.next() => match followed {
                    Followed::Message(update) => self.put(update),
                    Followed::CaughtUp => {
                        self.state.write().is_complete = true;
                        check.pass("following every node's load");
                    }
                },
                _ = sweep.tick() => self.forget_silent(),
            }
        }
    }

    fn put(&self, LoadUpdate { message, load, .. }: LoadUpdate) {
        let (message, mut state) = (Arc::new(message), self.state.write());
        state.loads.insert(message.node.clone(), (message.clone(), load));
        self.tell(Change::Load(message));
    }

    fn forget_silent(&self) {
        let (now, peak, mut state) = (now(), self.policy.borrow().windows.peak, self.state.write());
        for (node, _) in state.loads.extract_if(.., |_, (_, load)| load.is_forgotten(now, peak)) {
            self.tell(Change::Forgotten(node));
        }
    }

    /// Call this under the write lock, so that a snapshot and its changes neither overlap nor leave a gap.
    fn tell(&self, change: Change) {
        // An error only says that nobody watches.
        let _ = self.changes.send(change);
    }
}
