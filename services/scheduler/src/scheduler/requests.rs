//! The requests that are due and under way, each kind within its own limit.

use std::collections::VecDeque;

use plimsoll_engine::model::{Key, Name};
use plimsoll_runtime::kubernetes::CallError;
use rustc_hash::FxHashSet;
use tokio::task::JoinSet;

use super::attempt::Attempt;
use super::evicting::Evicted;
use super::moving::Moved;
use super::pending::Lane;

/// How a request went.
#[derive(Debug)]
pub(super) enum Answer {
    Written(Written),
    Evicted(Evicted),
    Moved(Vec<Moved>),
}

/// How a write for one version of a pending pod went.
#[derive(Debug)]
pub(super) struct Written {
    pub(super) key: Key,
    pub(super) uid: Name,
    pub(super) version: Name,
    pub(super) reply: Reply,
}

#[derive(Debug)]
pub(super) enum Reply {
    Claimed(Result<(), CallError>),
    /// The attempt comes back with it, because the watch may show the pod as bound first.
    Bound(Box<Attempt>, std::time::Duration, Result<(), CallError>),
    /// With the pod's new version.
    Reported(Result<Name, CallError>),
}

#[derive(Default)]
struct Line {
    due: VecDeque<Key>,
    listed: FxHashSet<Key>,
    under_way: usize,
}

#[derive(Default)]
pub(super) struct Requests {
    lines: [Line; 3],
    tasks: JoinSet<(Lane, Answer)>,
}

impl Lane {
    fn limit(self) -> usize {
        match self {
            Self::Bind => 64,
            Self::Report | Self::Evict => 16,
        }
    }
}

impl Requests {
    pub(super) fn list(&mut self, lane: Lane, key: &Key) {
        let line = &mut self.lines[lane as usize];
        if line.listed.insert(key.clone()) {
            line.due.push_back(key.clone());
        }
    }

    /// The next pod in line, if there is room for its request.
    pub(super) fn take(&mut self, lane: Lane) -> Option<Key> {
        let line = &mut self.lines[lane as usize];
        let key = line.due.pop_front_if(|_| line.under_way < lane.limit())?;
        line.listed.remove(&key);
        Some(key)
    }

    /// Whether a new placement could be bound without waiting. One that waited would go stale.
    pub(super) fn can_bind(&self) -> bool {
        let line = &self.lines[Lane::Bind as usize];
        line.under_way + line.due.len() < Lane::Bind.limit()
    }

    /// Whether the API server has many binds or evictions to answer.
    pub(super) fn has_backlog(&self) -> bool {
        [Lane::Bind, Lane::Evict]
            .into_iter()
            .any(|lane| self.lines[lane as usize].under_way >= lane.limit() / 4)
    }

    pub(super) fn start(&mut self, lane: Lane, request: impl Future<Output = Answer> + Send + 'static) {
        self.lines[lane as usize].under_way += 1;
        self.tasks.spawn(async move { (lane, request.await) });
    }

    /// The next answer; `None` if no request is under way.
    pub(super) async fn answer(&mut self) -> Option<Answer> {
        let (lane, answer) = self.tasks.join_next().await?.ok()?;
        self.lines[lane as usize].under_way -= 1;
        Some(answer)
    }
}
