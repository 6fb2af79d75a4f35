//! The pods that wait for a node: in order of priority, backing off after failures, and parked until
//! something happens that could help.

mod parked;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parked::Parked;
use plimsoll_load::Time;
use rustc_hash::FxHashMap;

use crate::cluster::trim;
use crate::model::{Key, Pod};
use crate::preemption::BUDGET;

/// A parked pod is tried again after this, whether or not anything has woken it.
const LONGEST_PARKING: Duration = Duration::from_mins(5);

/// Higher priority first, then the earlier turn.
type Order = (Reverse<i32>, u64);

#[derive(Debug, PartialEq)]
enum State {
    Active,
    /// Woken before its backoff has ended. It is tried then, or sooner if nothing else is ready.
    Woken,
    /// Backing off after an error, which it always waits out.
    Errored,
    Parked {
        rejected_by: Vec<&'static str>,
    },
    /// Being decided or bound.
    Taken,
}

#[derive(Debug)]
struct Entry {
    pod: Arc<Pod>,
    state: State,
    order: Order,
    /// When it next becomes active by itself.
    timer: Option<Time>,
    backoff_until: Time,
    first_tried_at: Option<Time>,
    attempts: u32,
    /// How many attempts in a row have ended in an error.
    errors: u32,
}

/// A pod that has been taken from the queue.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Turn {
    /// The pod.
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
    /// Parked.
    pub unschedulable: usize,
    /// Parked, by each filter that has rejected them.
    pub rejected_by: BTreeMap<&'static str, usize>,
    /// Parked because a disruption budget keeps them from preempting.
    pub blocked_by_budget: usize,
    /// How many have entered each queue, by queue and event, since the start.
    pub incoming: BTreeMap<(&'static str, &'static str), u64>,
}

#[derive(Debug, Default)]
pub(crate) struct Queue {
    entries: FxHashMap<Key, Entry>,
    active: BTreeMap<Order, Key>,
    woken: BTreeMap<Order, Key>,
    parked: Parked,
    timers: BTreeSet<(Time, Key)>,
    turns: u64,
    clock: Time,
    incoming: BTreeMap<(&'static str, &'static str), u64>,
}

impl Queue {
    /// Adds a pod, or notes its new state. A parked pod that has changed is woken.
    pub(crate) fn offer(&mut self, pod: Arc<Pod>) {
        let key = pod.key.clone();
        if let Some(entry) = self.entries.get_mut(&key).filter(|entry| entry.pod.uid == pod.uid) {
            if matches!(entry.state, State::Parked { .. }) && pod.differs_from(&entry.pod) {
                // It is parked under its old shape.
                self.wake(&key, "UnscheduledPodUpdate");
            }
            self.entries.entry(key).and_modify(|entry| entry.pod = pod);
            return;
        }
        self.remove(&key);
        self.turns += 1;
        let (order, backoff_until) = ((Reverse(pod.priority), self.turns), Time::default());
        let entry = Entry {
            pod,
            state: State::Taken,
            order,
            timer: None,
            backoff_until,
            first_tried_at: None,
            attempts: 0,
            errors: 0,
        };
        self.entries.insert(key.clone(), entry);
        self.set(&key, State::Active, None, "UnscheduledPodAdd");
    }

    pub(crate) fn remove(&mut self, key: &Key) {
        self.set(key, State::Taken, None, "");
        self.entries.remove(key);
        trim(&mut self.entries);
    }

    /// Makes active the pods whose timers have run out.
    pub(crate) fn advance(&mut self, now: Time) {
        // If the clock has been set back, no timer can be trusted.
        let due = if now + Duration::from_secs(1) < std::mem::replace(&mut self.clock, now) {
            Time::MAX
        } else {
            now
        };
        while let Some((_, key)) = self.timers.first().filter(|(at, _)| *at <= due).cloned() {
            let was_parked =
                self.entries.get(&key).is_some_and(|entry| matches!(entry.state, State::Parked { .. }));
            self.set(
                &key,
                State::Active,
                None,
                if was_parked { "UnschedulableTimeout" } else { "BackoffComplete" },
            );
        }
    }

    /// Takes the first pod that is ready and passes `test`.
    pub(crate) fn pop_if(&mut self, now: Time, test: impl Fn(&Pod) -> bool) -> Option<Turn> {
        self.advance(now);
        let mut ready = self.active.values().chain(self.woken.values());
        let key = ready.find(|key| self.entries.get(*key).is_some_and(|entry| test(&entry.pod)))?.clone();
        self.set(&key, State::Taken, None, "");
        let entry = self.entries.get_mut(&key)?;
        entry.attempts = entry.attempts.saturating_add(1);
        Some(Turn {
            pod: entry.pod.clone(),
            attempt: entry.attempts,
            first_tried_at: *entry.first_tried_at.get_or_insert(now),
        })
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
        let is_ready = !self.active.is_empty() || !self.woken.is_empty();
        if is_ready { Some(Time::default()) } else { self.timers.first().map(|(at, _)| *at) }
    }

    pub(crate) fn park(&mut self, key: &Key, rejected_by: Vec<&'static str>, until: Option<Time>, now: Time) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        (entry.errors, entry.backoff_until) = (0, now + backoff(entry.attempts));
        let timer = until.unwrap_or(Time::MAX).min(now + LONGEST_PARKING);
        self.requeue(key, State::Parked { rejected_by }, timer);
    }

    pub(crate) fn back_off(&mut self, key: &Key, now: Time) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        entry.errors = entry.errors.saturating_add(1);
        let timer = now + backoff(entry.errors);
        self.requeue(key, State::Errored, timer);
    }

    /// The parked pods whose rejections pass `concerns` and that then pass `test`, the first in line first. Of
    /// pods that differ only in name, one is tested.
    pub(crate) fn parked_if(
        &self,
        concerns: impl Fn(&[&str]) -> bool,
        test: impl FnMut(&Pod, &[&str]) -> bool,
    ) -> Vec<Key> {
        self.parked.select(concerns, test)
    }

    /// Wakes those.
    pub(crate) fn wake_if(
        &mut self,
        event: &'static str,
        concerns: impl Fn(&[&str]) -> bool,
        test: impl FnMut(&Pod, &[&str]) -> bool,
    ) {
        for key in self.parked_if(concerns, test) {
            self.wake(&key, event);
        }
    }

    pub(crate) fn parked(&self, key: &Key) -> Option<&Pod> {
        Some(&self.entries.get(key).filter(|entry| matches!(entry.state, State::Parked { .. }))?.pod)
    }

    /// Makes a parked pod active, whatever is left of its backoff.
    pub(crate) fn hurry(&mut self, key: &Key, event: &'static str) {
        if self
            .entries
            .get(key)
            .is_some_and(|entry| matches!(entry.state, State::Parked { .. } | State::Woken))
        {
            self.set(key, State::Active, None, event);
        }
    }

    pub(crate) fn wake(&mut self, key: &Key, event: &'static str) {
        match self.entries.get(key).map(|entry| entry.backoff_until).filter(|until| *until > self.clock) {
            Some(until) => self.set(key, State::Woken, Some(until), event),
            None => self.set(key, State::Active, None, event),
        }
    }

    /// A failure sends a pod to the back of its priority.
    fn requeue(&mut self, key: &Key, state: State, timer: Time) {
        self.set(key, State::Taken, None, "");
        self.turns += 1;
        if let Some(entry) = self.entries.get_mut(key) {
            entry.order.1 = self.turns;
        }
        self.set(key, state, Some(timer), "ScheduleAttemptFailure");
    }

    /// The one place where a pod changes state, so that the lists and timers always agree with it.
    fn set(&mut self, key: &Key, state: State, timer: Option<Time>, event: &'static str) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        for list in [&mut self.active, &mut self.woken] {
            list.remove(&entry.order);
        }
        if let State::Parked { rejected_by } = &entry.state {
            self.parked.remove(rejected_by, &entry.pod, entry.order);
        }
        if let Some(at) = std::mem::replace(&mut entry.timer, timer) {
            self.timers.remove(&(at, key.clone()));
        }
        self.timers.extend(timer.map(|at| (at, key.clone())));
        entry.state = state;
        let (list, queue) = match &entry.state {
            State::Active => (Some(&mut self.active), "active"),
            State::Woken => (Some(&mut self.woken), "backoff"),
            State::Errored => (None, "backoff"),
            State::Parked { rejected_by } => {
                self.parked.insert(rejected_by, &entry.pod, entry.order);
                (None, "unschedulable")
            }
            State::Taken => return,
        };
        if let Some(list) = list {
            list.insert(entry.order, key.clone());
        }
        *self.incoming.entry((queue, event)).or_default() += 1;
    }

    pub(crate) fn summary(&self) -> QueueSummary {
        let mut summary = QueueSummary { incoming: self.incoming.clone(), ..QueueSummary::default() };
        for entry in self.entries.values() {
            match &entry.state {
                State::Active => summary.active += 1,
                State::Woken | State::Errored => summary.backoff += 1,
                State::Parked { rejected_by } => {
                    summary.unschedulable += 1;
                    summary.blocked_by_budget += usize::from(rejected_by.contains(&BUDGET));
                    for filter in rejected_by {
                        *summary.rejected_by.entry(filter).or_default() += 1;
                    }
                }
                State::Taken => {}
            }
        }
        summary
    }
}

/// 1, 2, 4, 8, and then 10 seconds.
fn backoff(failures: u32) -> Duration {
    Duration::from_secs((1 << failures.saturating_sub(1).min(4)).min(10))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Time {
        Time::from_millis(1_000_000 + second * 1000)
    }

    fn queue(pods: &[(&str, i32)]) -> Queue {
        let mut queue = Queue::default();
        for &(name, priority) in pods {
            queue.offer(Arc::new(Pod { key: Key::new("", name), priority, ..Pod::default() }));
        }
        queue
    }

    fn drain(queue: &mut Queue, second: i64) -> String {
        std::iter::from_fn(|| queue.pop_if(at(second), |_| true))
            .map(|turn| turn.pod.key.name.to_string())
            .collect()
    }

    #[test]
    fn higher_priority_goes_first_and_then_the_earlier() {
        assert_eq!(drain(&mut queue(&[("c", 0), ("d", -1), ("b", 0), ("a", 5)]), 0), "acbd");
    }

    #[test]
    fn errors_back_off_for_longer_each_time_up_to_ten_seconds() {
        let (mut queue, mut second) = (queue(&[("a", 0)]), 0);
        for pause in [1, 2, 4, 8, 10, 10] {
            assert_eq!(drain(&mut queue, second), "a");
            queue.back_off(&Key::new("", "a"), at(second));
            second += pause;
            assert_eq!(queue.due_at(), Some(at(second)));
            assert_eq!(drain(&mut queue, second - 1), "");
        }
    }

    #[test]
    fn a_woken_pod_yields_to_others_until_its_backoff_ends() {
        for (second, order) in [(0, "ba"), (1, "ab")] {
            let mut queue = queue(&[("a", 9), ("b", 0)]);
            queue.pop_if(at(0), |_| true);
            queue.park(&Key::new("", "a"), vec!["F"], None, at(0));
            queue.wake_if("", |rejected_by| rejected_by == ["F"], |_, _| true);
            assert_eq!(drain(&mut queue, second), order);
        }
    }

    #[test]
    fn a_parked_pod_is_tried_after_five_minutes_or_when_the_clock_is_set_back() {
        for (second, tried) in [(299, ""), (300, "a"), (-60, "a")] {
            let mut queue = queue(&[("a", 0)]);
            queue.pop_if(at(0), |_| true);
            queue.park(&Key::new("", "a"), Vec::new(), None, at(0));
            assert_eq!(drain(&mut queue, second), tried);
        }
    }
}
