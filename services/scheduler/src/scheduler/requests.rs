//! The requests that are due and under way, each kind within its own limit.

use std::collections::VecDeque;

use plimsoll_engine::model::{Key, Name, Pod};
use plimsoll_runtime::kubernetes::CallError;
use rustc_hash::FxHashSet;
use tokio::task::JoinSet;

use super::attempt::Attempt;
use super::evicting::Evicted;
use super::moving::Moved;
use super::pending::Lane;
use super::slots::{Flow, Saturated, Slots};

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

struct Line {
    due: VecDeque<(Key, Flow)>,
    listed: FxHashSet<Key>,
    slots: Slots,
}

pub(super) struct Requests {
    /// By lane.
    lines: [Line; 3],
    tasks: JoinSet<Answer>,
}

impl Default for Requests {
    fn default() -> Self {
        let line = |lane| {
            let slots = Slots::new(if lane == Lane::Bind { 64 } else { 16 });
            Line { due: VecDeque::new(), listed: FxHashSet::default(), slots }
        };
        Self { lines: Lane::ALL.map(line), tasks: JoinSet::new() }
    }
}

impl Requests {
    pub(super) fn list(&mut self, lane: Lane, pod: &Pod) {
        let line = &mut self.lines[lane as usize];
        if line.listed.insert(pod.key.clone()) {
            line.due.push_back((pod.key.clone(), Flow::of(pod)));
        }
    }

    /// The next pod in line for whose request there is room.
    pub(super) fn take(&mut self, lane: Lane) -> Option<Key> {
        let Line { due, listed, slots } = &mut self.lines[lane as usize];
        if due.is_empty() || !slots.has_room(0) {
            return None;
        }
        // A bind has had to wait for its share before it was decided.
        let saturated =
            if lane == Lane::Bind { Saturated::default() } else { slots.saturated(std::iter::empty()) };
        let (key, _) = due.remove(due.iter().position(|(_, flow)| saturated.admits(*flow))?)?;
        listed.remove(&key);
        Some(key)
    }

    /// Whether a new placement could be bound without waiting. One that waited would go stale.
    pub(super) fn can_bind(&self) -> bool {
        let line = &self.lines[Lane::Bind as usize];
        line.slots.has_room(line.due.len())
    }

    /// Those whose placements could not, all the same.
    pub(super) fn saturated(&self) -> Saturated {
        let line = &self.lines[Lane::Bind as usize];
        line.slots.saturated(line.due.iter().map(|(_, flow)| *flow))
    }

    pub(super) fn are_binds_under_way(&self) -> bool {
        !self.lines[Lane::Bind as usize].slots.is_idle()
    }

    /// Whether the API server has many binds or evictions to answer.
    pub(super) fn has_backlog(&self) -> bool {
        [Lane::Bind, Lane::Evict].into_iter().any(|lane| self.lines[lane as usize].slots.has_backlog())
    }

    pub(super) fn start(
        &mut self,
        lane: Lane,
        flow: Flow,
        request: impl Future<Output = Answer> + Send + 'static,
    ) {
        self.lines[lane as usize].slots.take(self.tasks.spawn(request).id(), flow);
    }

    /// The next answer; `None` if no request is under way, or one has panicked and so is stopping the service.
    pub(super) async fn answer(&mut self) -> Option<Answer> {
        let (request, answer) = self.tasks.join_next_with_id().await?.ok()?;
        self.lines.iter_mut().for_each(|line| line.slots.free(&request));
        Some(answer)
    }
}
