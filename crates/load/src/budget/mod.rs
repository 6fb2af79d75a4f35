//! Chooses which Nodes to annotate, within a cluster-wide budget of writes.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use crate::annotations::{Format, Malformed, PREFIX};
use crate::{Figures, NodeLoad, Policy, Time, Window};

/// A figure that hovers at its limit crosses it with every sample. This bounds what that costs.
const CROSSING_INTERVAL: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// Why a Node is written, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// A figure has crossed its limit, in either direction.
    Crossing,
    /// The Node's figures are absent or near their expiry.
    Heartbeat,
    /// A figure has moved by more than the deadband, or has appeared or gone.
    Drift,
    /// The Node holds keys of ours that no longer apply.
    Cleanup,
}

impl Cause {
    /// The name in metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Crossing => "crossing",
            Self::Heartbeat => "heartbeat",
            Self::Drift => "drift",
            Self::Cleanup => "cleanup",
        }
    }
}

/// One patch to one Node. Tell [`Planner::finished`] how it went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// The Node's name.
    pub node: String,
    /// Why it is written.
    pub cause: Cause,
    /// Keys to set, and keys to remove.
    pub annotations: BTreeMap<String, Option<String>>,
}

#[derive(Debug, Default)]
struct Node {
    /// The index of its pool in the policy.
    pool: Option<usize>,
    /// Our keys on the Node.
    keys: Vec<String>,
    /// What they state.
    written: Option<NodeLoad>,
    /// Whether some of them are unreadable, or belong to another policy.
    untidy: bool,
    last_write: Option<Time>,
    last_crossing: Option<Time>,
    /// No write starts before this: one is under way, or has just failed.
    busy_until: Time,
}

/// What is on each Node, what should be, and how many writes may still be made.
#[derive(Debug)]
pub struct Planner {
    policy: Policy,
    format: Format,
    nodes: HashMap<String, Node>,
    loads: HashMap<String, NodeLoad>,
    tokens: f64,
    refilled_at: Time,
    waiting: usize,
}

impl Planner {
    /// A planner that knows no Nodes.
    pub fn new(policy: Policy, now: Time) -> Self {
        let (format, nodes, loads) = (Format::new(&policy), HashMap::new(), HashMap::new());
        Self { policy, format, nodes, loads, tokens: 0.0, refilled_at: now, waiting: 0 }
    }

    /// Puts another policy in force. Its keys may differ, so observe every Node again.
    pub fn set_policy(&mut self, policy: Policy) {
        (self.format, self.policy) = (Format::new(&policy), policy);
    }

    /// Notes that a Node exists and has these annotations.
    pub fn observe_node(
        &mut self,
        name: &str,
        annotations: &BTreeMap<String, String>,
        now: Time,
        report: impl FnMut(Malformed),
    ) {
        let node = self.nodes.entry(name.to_owned()).or_default();
        node.keys = annotations.keys().filter(|key| key.starts_with(PREFIX)).cloned().collect();
        node.written = self.format.read(annotations, now, report);
        let expected = node.written.as_ref().map(|load| self.format.write(load)).unwrap_or_default();
        node.untidy = !node.keys.iter().eq(expected.keys());
    }

    /// Notes the labels of a Node that has been observed, which say whose limits it has.
    pub fn observe_labels<'a>(&mut self, name: &str, label: impl Fn(&str) -> Option<&'a str>) {
        if let Some(node) = self.nodes.get_mut(name) {
            node.pool = self.policy.pools.iter().position(|pool| pool.selects(&label));
        }
    }

    /// The policy as it holds for a Node.
    pub fn policy_of(&self, name: &str) -> &Policy {
        self.nodes.get(name).map_or(&self.policy, |node| self.policy_for(node))
    }

    fn policy_for(&self, node: &Node) -> &Policy {
        node.pool.and_then(|index| self.policy.pools.get(index)).map_or(&self.policy, |pool| &pool.policy)
    }

    /// Notes that a Node is gone.
    pub fn forget_node(&mut self, name: &str) {
        self.nodes.remove(name);
    }

    /// Notes a node's latest figures. Its Node need not exist.
    pub fn observe_load(&mut self, name: String, load: NodeLoad) {
        self.loads.insert(name, load);
    }

    /// Drops the figures that are too old to write.
    pub fn forget_stale(&mut self, now: Time) {
        self.loads.retain(|_, load| now.since(load.sampled_at) <= self.policy.stale_after);
    }

    /// How many Nodes there are.
    pub fn nodes(&self) -> usize {
        self.nodes.len()
    }

    /// How many writes were due at the last [`plan`](Self::plan), and did not fit the budget.
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// The writes a second that heartbeats alone need, if that is more than the budget.
    pub fn shortfall(&self) -> Option<f64> {
        let annotations = self.policy.annotations;
        let needed = self.nodes.len() as f64 / annotations.heartbeat.as_secs_f64();
        (needed > annotations.max_per_second).then_some(needed)
    }

    /// The writes to start now, at most `room` of them.
    pub fn plan(&mut self, now: Time, room: usize) -> Vec<Write> {
        self.refill(now);
        self.forget_stale(now);

        let mut due: Vec<_> = (self.nodes.iter().filter(|(_, node)| node.busy_until <= now))
            .filter_map(|(name, node)| {
                let cause = self.cause(node, self.loads.get(name), now)?;
                Some((cause, node.written.as_ref().map(|load| load.sampled_at), name))
            })
            .collect();
        due.sort_unstable();
        let count = due.len().min(room).min(self.tokens as usize);
        self.waiting = due.len() - count;
        self.tokens -= count as f64;

        let writes: Vec<_> = due[..count].iter().map(|&(cause, _, name)| self.write(name, cause)).collect();
        for write in &writes {
            if let Some(node) = self.nodes.get_mut(&write.node) {
                node.busy_until = Time::MAX;
            }
        }
        writes
    }

    /// Takes one write out of the budget for some other purpose, if there is one to take.
    pub fn spend(&mut self, now: Time) -> bool {
        self.refill(now);
        let can = self.tokens >= 1.0;
        self.tokens -= f64::from(can);
        can
    }

    fn refill(&mut self, now: Time) {
        let rate = self.policy.annotations.max_per_second;
        self.tokens = (self.tokens + rate * now.since(self.refilled_at).as_secs_f64()).min(rate.max(1.0));
        self.refilled_at = now;
    }

    /// A node's latest figures, or else those on its Node.
    pub fn load(&self, node: &str) -> Option<&NodeLoad> {
        self.loads.get(node).or_else(|| self.nodes.get(node)?.written.as_ref())
    }

    /// Ends a write. `annotations` are the Node's after it, or `None` if it failed.
    pub fn finished(&mut self, write: &Write, annotations: Option<&BTreeMap<String, String>>, now: Time) {
        let Some(node) = self.nodes.get_mut(&write.node) else { return };
        let Some(annotations) = annotations else {
            node.busy_until = now + RETRY_INTERVAL;
            return;
        };
        (node.busy_until, node.last_write) = (now, Some(now));
        if write.cause == Cause::Crossing {
            node.last_crossing = Some(now);
        }
        self.observe_node(&write.node, annotations, now, |_| {});
    }

    fn write(&self, name: &str, cause: Cause) -> Write {
        let present = self.nodes.get(name).into_iter().flat_map(|node| &node.keys);
        let wanted = self.loads.get(name).into_iter().flat_map(|load| self.format.write(load));
        let annotations =
            present.map(|key| (key.clone(), None)).chain(wanted.map(|(key, value)| (key, Some(value))));
        Write { node: name.to_owned(), cause, annotations: annotations.collect() }
    }

    fn cause(&self, node: &Node, load: Option<&NodeLoad>, now: Time) -> Option<Cause> {
        let settings = self.policy.annotations;
        let waited = |since: Option<Time>, interval| since.is_none_or(|since| now.since(since) >= interval);
        let may_drift = waited(node.last_write, settings.min_interval.max(RETRY_INTERVAL));
        let Some(load) = load else {
            // Readers remember a stale figure for as long again, so that a silent node does not look idle.
            let expired = |load: &NodeLoad| now.since(load.expires_at) > self.policy.stale_after;
            let useless = !node.keys.is_empty() && node.written.as_ref().is_none_or(expired);
            return (useless && may_drift).then_some(Cause::Cleanup);
        };
        let Some(written) = &node.written else {
            return may_drift.then_some(Cause::Heartbeat);
        };
        if load.sampled_at < written.sampled_at {
            return None;
        }

        let (mut crossed, mut drifted) = (false, false);
        for (signal, &new) in self.format.as_written(load).iter() {
            let old = written.signals[signal];
            for window in [Window::Average, Window::Peak] {
                let figure = |figures: Option<Figures>| figures?.get(window);
                let (old, new) = (figure(old), figure(new));
                let limit = self.policy_for(node).signals[signal].limits.get(window);
                crossed |= limit.is_some() && (old > limit) != (new > limit);
                drifted |= match (old, new) {
                    (Some(old), Some(new)) => (old.get() - new.get()).abs() > settings.deadband.get() + 1e-9,
                    _ => old != new,
                };
            }
        }
        let is_newer = load.sampled_at.since(written.sampled_at) >= Duration::from_secs(1);
        if crossed && waited(node.last_crossing, CROSSING_INTERVAL.min(settings.min_interval)) {
            Some(Cause::Crossing)
        } else if is_newer && now.since(written.sampled_at) >= settings.heartbeat {
            Some(Cause::Heartbeat)
        } else if drifted && waited(node.last_write.or(Some(written.sampled_at)), settings.min_interval) {
            Some(Cause::Drift)
        } else {
            (node.untidy && may_drift).then_some(Cause::Cleanup)
        }
    }
}
