//! Active pods in order of priority, those that back off after a failure, and the unschedulable, which wait until
//! something happens that could help.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::Time;
use rustc_hash::FxHashMap;

use super::unschedulable::{Cause, Order, UnschedulablePods};
use crate::cache::trim;
use crate::config::Backoff;
use crate::framework::EXTENDER;
use crate::model::{Key, Name, Pod};

/// An unschedulable pod is tried again after this, whether or not anything has woken it.
const LONGEST_WAIT: Duration = Duration::from_mins(5);

#[derive(Debug, PartialEq)]
enum State {
    Active,
    /// Woken before its backoff has ended. It is tried then, or sooner if nothing else is ready.
    Backoff,
    /// Backing off after an error or an extender's rejection, which it always waits out.
    Errored,
    Unschedulable(Box<Cause>),
    /// Being decided or bound.
    InFlight,
}

#[derive(Debug)]
struct Entry {
    pod: Arc<Pod>,
    state: State,
    order: Order,
    /// When it next becomes active by itself.
    timer: Option<Time>,
    backoff_until: Time,
    /// Set while it is placed with its gang: before this it is not tried, whatever happens.
    gang_rests_until: Option<Time>,
    first_tried_at: Option<Time>,
    attempts: u32,
    /// How many attempts in a row have ended in an error.
    errors: u32,
}

/// A gang's place in line.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standing {
    pub(crate) is_partly_bound: bool,
    pub(crate) priority: i32,
    pub(crate) since: Time,
}

/// A pod that has been taken from the queue.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueuedPod {
    /// As it was when it was taken.
    pub pod: Arc<Pod>,
    /// 1 for its first attempt.
    pub attempt: u32,
    /// When that first attempt was.
    pub first_tried_at: Time,
}

/// How many pods wait, in kube-scheduler's terms.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueSummary {
    /// Ready to be tried.
    pub active: usize,
    /// Waiting for their backoff to end.
    pub backoff: usize,
    /// Waiting for a change that could let them in.
    pub unschedulable: usize,
    /// Those, by each plugin that has rejected them.
    pub rejected_by: BTreeMap<&'static str, usize>,
    /// The same, by each pod's [profile](crate::model::PodExtras::profile) as well.
    pub rejected_in: BTreeMap<(Option<Name>, &'static str), usize>,
    /// Those that a disruption budget keeps from preempting.
    pub blocked_by_budget: usize,
    /// How many have entered each queue, by queue and event, since the start.
    pub incoming: BTreeMap<(&'static str, &'static str), u64>,
}

#[derive(Debug, Default)]
pub(crate) struct SchedulingQueue {
    entries: FxHashMap<Key, Entry>,
    active: BTreeMap<Order, Key>,
    backoff: BTreeMap<Order, Key>,
    unschedulable: UnschedulablePods,
    timers: BTreeSet<(Time, Key)>,
    delay: Backoff,
    turns: u64,
    clock: Time,
    /// The latest time at which any pod has joined the line.
    latest: Time,
    incoming: BTreeMap<(&'static str, &'static str), u64>,
}

impl SchedulingQueue {
    pub(crate) fn new(delay: Backoff) -> Self {
        Self { delay, ..Self::default() }
    }

    /// Adds a pod, or notes its new state. An unschedulable pod that has changed is woken.
    pub(crate) fn offer(&mut self, pod: Arc<Pod>) {
        let key = pod.key.clone();
        if let Some(entry) = self.entries.get_mut(&key).filter(|entry| entry.pod.uid == pod.uid) {
            if matches!(entry.state, State::Unschedulable(_)) && pod.differs_from(&entry.pod) {
                // It is filed under its old shape.
                self.requeue(&key, "UnscheduledPodUpdate");
            }
            self.entries.entry(key).and_modify(|entry| entry.pod = pod);
            return;
        }
        self.remove(&key);
        let entry = Entry {
            order: self.last_in_line(&pod),
            pod,
            state: State::InFlight,
            timer: None,
            backoff_until: Time::default(),
            gang_rests_until: None,
            first_tried_at: None,
            attempts: 0,
            errors: 0,
        };
        self.entries.insert(key.clone(), entry);
        self.set(&key, State::Active, None, "UnscheduledPodAdd");
    }

    fn last_in_line(&mut self, pod: &Pod) -> Order {
        self.turns += 1;
        self.latest = self.latest.max(self.clock).max(pod.life.waiting_since);
        Order {
            is_urgent: Reverse(false),
            priority: Reverse(pod.priority),
            since: self.latest,
            turn: self.turns,
        }
    }

    pub(crate) fn remove(&mut self, key: &Key) {
        self.set(key, State::InFlight, None, "");
        self.entries.remove(key);
        trim(&mut self.entries);
    }

    /// Makes active the pods whose timers have run out.
    pub(crate) fn advance(&mut self, now: Time) {
        // If the clock has been set back, no timer can be trusted.
        let due = if now + Duration::from_secs(1) < self.clock { Time::MAX } else { now };
        self.clock = now;
        while let Some((_, key)) = self.timers.first().filter(|(at, _)| *at <= due).cloned() {
            let has_timed_out =
                self.entries.get(&key).is_some_and(|entry| matches!(entry.state, State::Unschedulable(_)));
            self.set(
                &key,
                State::Active,
                None,
                if has_timed_out { "UnschedulableTimeout" } else { "BackoffComplete" },
            );
        }
    }

    /// The first pod that is ready.
    pub(crate) fn peek(&mut self, now: Time) -> Option<&Pod> {
        self.advance(now);
        Some(&self.entries.get(self.active.values().chain(self.backoff.values()).next()?)?.pod)
    }

    /// Takes the first pod that is ready and passes `test`.
    pub(crate) fn pop_if(&mut self, now: Time, test: impl Fn(&Pod) -> bool) -> Option<QueuedPod> {
        self.advance(now);
        let mut ready = self.active.values().chain(self.backoff.values());
        let key = ready.find(|key| self.entries.get(*key).is_some_and(|entry| test(&entry.pod)))?.clone();
        self.take(&key, now)
    }

    /// Takes a pod, whatever it waits for.
    pub(crate) fn take(&mut self, key: &Key, now: Time) -> Option<QueuedPod> {
        self.set(key, State::InFlight, None, "");
        let entry = self.entries.get_mut(key)?;
        entry.attempts = entry.attempts.saturating_add(1);
        Some(QueuedPod {
            pod: entry.pod.clone(),
            attempt: entry.attempts,
            first_tried_at: *entry.first_tried_at.get_or_insert(now),
        })
    }

    /// The latest state of a pod that has been taken, unless it has left or been sent back since.
    pub(crate) fn in_flight(&self, pod: &Pod) -> Option<&Arc<Pod>> {
        let entry = self.entries.get(&pod.key)?;
        (entry.state == State::InFlight && entry.pod.uid == pod.uid).then_some(&entry.pod)
    }

    pub(crate) fn is_in_flight(&self, key: &Key) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.state == State::InFlight)
    }

    /// A pod that has not been taken.
    pub(crate) fn queued(&self, key: &Key) -> Option<&Arc<Pod>> {
        self.entries.get(key).filter(|entry| entry.state != State::InFlight).map(|entry| &entry.pod)
    }

    /// Gives a member the place in line that its gang has, or with `None` one of its own again.
    pub(crate) fn line_up(&mut self, key: &Key, standing: Option<Standing>) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let (old, timer) = (entry.order, entry.timer);
        let own = Standing { is_partly_bound: false, priority: entry.pod.priority, since: old.since };
        let Standing { is_partly_bound, priority, since } = standing.unwrap_or(own);
        let order = Order { is_urgent: Reverse(is_partly_bound), priority: Reverse(priority), since, ..old };
        entry.gang_rests_until = standing.map(|_| entry.gang_rests_until.unwrap_or_default());
        if order != old {
            let state = self.set(key, State::InFlight, None, "").unwrap_or(State::InFlight);
            self.entries.entry(key.clone()).and_modify(|entry| entry.order = order);
            self.set(key, state, timer, "");
        }
    }

    /// Keeps a member that has been taken from being tried before a time.
    pub(crate) fn rest(&mut self, key: &Key, until: Time) {
        self.entries.entry(key.clone()).and_modify(|entry| entry.gang_rests_until = Some(until));
    }

    /// Undoes a `pop_if`: the pod keeps its place, and has used no attempt.
    pub(crate) fn put_back(&mut self, key: &Key) {
        if let Some(entry) = self.entries.get_mut(key) {
            (entry.state, entry.attempts) = (State::Active, entry.attempts.saturating_sub(1));
            self.active.insert(entry.order, key.clone());
        }
    }

    /// When `pop_if` next has something to give, if nothing happens before.
    pub(crate) fn due_at(&self) -> Option<Time> {
        let is_ready = !self.active.is_empty() || !self.backoff.is_empty();
        if is_ready { Some(Time::default()) } else { self.timers.first().map(|(at, _)| *at) }
    }

    pub(crate) fn add_unschedulable(&mut self, key: &Key, cause: Cause, until: Option<Time>, now: Time) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        (entry.errors, entry.backoff_until) = (0, now + self.delay.after(entry.attempts));
        let timer = until.unwrap_or(Time::MAX).min(now + LONGEST_WAIT);
        self.send_back(key, State::Unschedulable(cause.into()), timer);
    }

    pub(crate) fn back_off(&mut self, key: &Key, now: Time) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        entry.errors = entry.errors.saturating_add(1);
        let timer = now + self.delay.after(entry.errors);
        self.send_back(key, State::Errored, timer);
    }

    /// The unschedulable pods whose rejections pass `concerns` and that then pass `test`, the first in line first. Of
    /// pods that differ only in name, one is tested.
    pub(crate) fn unschedulable_if(
        &self,
        concerns: impl Fn(&[&str]) -> bool,
        test: impl FnMut(&Pod, &[&str]) -> bool,
    ) -> Vec<Key> {
        self.unschedulable.select(concerns, test)
    }

    /// Requeues those. `event` is the label in metrics.
    pub(crate) fn requeue_if(
        &mut self,
        event: &'static str,
        concerns: impl Fn(&[&str]) -> bool,
        test: impl FnMut(&Pod, &[&str]) -> bool,
    ) {
        for key in self.unschedulable_if(concerns, test) {
            self.requeue(&key, event);
        }
    }

    pub(crate) fn unschedulable(&self, key: &Key) -> Option<&Pod> {
        Some(&self.entries.get(key).filter(|entry| matches!(entry.state, State::Unschedulable(_)))?.pod)
    }

    pub(crate) fn waits_on(&self, key: &Key, plugin: &str) -> bool {
        let state = self.entries.get(key).map(|entry| &entry.state);
        matches!(state, Some(State::Unschedulable(cause)) if cause.rejected_by.contains(&plugin))
    }

    /// Makes an unschedulable pod active, whatever is left of its backoff.
    pub(crate) fn activate(&mut self, key: &Key, event: &'static str) {
        let waiting = self
            .entries
            .get(key)
            .filter(|entry| matches!(entry.state, State::Unschedulable(_) | State::Backoff));
        match waiting.map(|entry| entry.gang_rests_until.filter(|until| *until > self.clock)) {
            Some(Some(until)) => self.set(key, State::Errored, Some(until), event),
            Some(None) => self.set(key, State::Active, None, event),
            None => None,
        };
    }

    pub(crate) fn requeue(&mut self, key: &Key, event: &'static str) {
        // A gang that backed off would lose each place that is freed to a smaller pod.
        if self.entries.get(key).is_some_and(|entry| entry.gang_rests_until.is_some()) {
            return self.activate(key, event);
        }
        match self.entries.get(key).filter(|entry| entry.backoff_until > self.clock) {
            // Every change wakes such a pod, and every attempt costs its extenders a call.
            Some(Entry { state: State::Unschedulable(cause), backoff_until, .. })
                if cause.rejected_by.contains(&EXTENDER) =>
            {
                self.set(key, State::Errored, Some(*backoff_until), event)
            }
            Some(entry) => self.set(key, State::Backoff, Some(entry.backoff_until), event),
            None => self.set(key, State::Active, None, event),
        };
    }

    /// A failure sends a pod to the back of its priority. A gang keeps its place.
    fn send_back(&mut self, key: &Key, state: State, timer: Time) {
        self.set(key, State::InFlight, None, "");
        if let Some(pod) = self
            .entries
            .get(key)
            .filter(|entry| entry.gang_rests_until.is_none())
            .map(|entry| entry.pod.clone())
        {
            let order = self.last_in_line(&pod);
            self.entries.entry(key.clone()).and_modify(|entry| entry.order = order);
        }
        self.set(key, state, Some(timer), "ScheduleAttemptFailure");
    }

    /// The one place where a pod changes state, so that the lists and timers always agree with it. Returns the state
    /// that it had. An `event` that is empty is not counted.
    fn set(&mut self, key: &Key, state: State, timer: Option<Time>, event: &'static str) -> Option<State> {
        let entry = self.entries.get_mut(key)?;
        for list in [&mut self.active, &mut self.backoff] {
            list.remove(&entry.order);
        }
        if let State::Unschedulable(cause) = &entry.state {
            self.unschedulable.remove(cause, &entry.pod, entry.order);
        }
        if let Some(at) = std::mem::replace(&mut entry.timer, timer) {
            self.timers.remove(&(at, key.clone()));
        }
        self.timers.extend(timer.map(|at| (at, key.clone())));
        let old = std::mem::replace(&mut entry.state, state);
        let (list, queue) = match &entry.state {
            State::Active => (Some(&mut self.active), "active"),
            State::Backoff => (Some(&mut self.backoff), "backoff"),
            State::Errored => (None, "backoff"),
            State::Unschedulable(cause) => {
                self.unschedulable.insert(cause, &entry.pod, entry.order);
                (None, "unschedulable")
            }
            State::InFlight => return Some(old),
        };
        if let Some(list) = list {
            list.insert(entry.order, key.clone());
        }
        if !event.is_empty() {
            *self.incoming.entry((queue, event)).or_default() += 1;
        }
        Some(old)
    }

    /// The pods that have been tried, and have found no node.
    pub(crate) fn waiting(&self) -> impl Iterator<Item = &Arc<Pod>> {
        let waits = |entry: &&Entry| entry.attempts > 0 && entry.state != State::InFlight;
        self.entries.values().filter(waits).map(|entry| &entry.pod)
    }

    pub(crate) fn summary(&self) -> QueueSummary {
        let mut summary = QueueSummary { incoming: self.incoming.clone(), ..QueueSummary::default() };
        for (rejected_by, extras, pods) in self.unschedulable.counts() {
            summary.unschedulable += pods;
            for filter in rejected_by {
                *summary.rejected_by.entry(filter).or_default() += pods;
                *summary.rejected_in.entry((extras.profile.clone(), filter)).or_default() += pods;
            }
        }
        // A pod has a timer just while it backs off or is unschedulable.
        (summary.active, summary.backoff) =
            (self.active.len(), self.timers.len().saturating_sub(summary.unschedulable));
        summary
    }
}
