//! The engine's parts, the passing of time, and what can be read of its state.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use plimsoll_load::{Policy, Time};
use rustc_hash::FxHashMap;

use super::foreign_gangs::ForeignGangs;
use crate::cache::{Cache, ClusterEvent, DeviceEvent, EventKind, LoadData, LoadSummary};
use crate::config::Configuration;
use crate::framework::{Decision, Plugin, Profiles};
use crate::model::{GangKey, Placement, Pod, PodExtras};
use crate::planners::{Consolidator, HeatWatch, Rebalancer};
use crate::plugins::{DisruptionBudgets, LoadRequeue, registry};
use crate::queue::{DeadEnds, ForeignPods, QueueSummary, QueuedPod, SchedulingQueue};

/// How soon a pod that yields is tried again.
pub(super) const PAUSE: Duration = Duration::from_millis(100);

/// What is remembered of a gang from one attempt to the next.
#[derive(Debug, Default)]
pub(super) struct GangHistory {
    /// What its members were last told, if it was not ready.
    pub(super) reason: Option<String>,
    pub(super) is_running: bool,
    pub(super) partly_bound_since: Option<Time>,
    /// When nodes may next be chosen to hold for it, and how many holds have run out.
    pub(super) may_hold_at: Option<Time>,
    pub(super) holds: u32,
}

/// A scheduler without its I/O: tell it what happens, and ask it what to do next.
#[derive(Debug)]
pub struct Engine {
    pub(super) policy: Policy,
    pub(super) configuration: Configuration,
    pub(super) profiles: Profiles,
    pub(super) cache: Cache,
    pub(super) queue: SchedulingQueue,
    pub(super) dead_ends: DeadEnds,
    pub(super) load_requeue: LoadRequeue,
    pub(super) foreign: ForeignPods,
    pub(super) foreign_gangs: ForeignGangs,
    /// The gangs whose members have yet to be lined up anew.
    pub(super) changed_gangs: BTreeSet<GangKey>,
    pub(super) gang_histories: FxHashMap<GangKey, GangHistory>,
    /// Decisions for a gang, for a caller that takes one at a time.
    pub(super) decided: VecDeque<(QueuedPod, Decision)>,
    pub(super) rebalancer: Rebalancer,
    pub(super) consolidator: Consolidator,
    pub(super) heat_watch: HeatWatch,
    /// While the first pod in the queue yields to another scheduler, so do those behind it.
    pub(super) paused_until: Time,
    /// How many changes have been noticed, so that one can tell whether any came while extenders were asked.
    pub(super) changes: u64,
    pub(super) rng: Rng,
}

impl Engine {
    /// An engine that knows an empty cluster. The seed only breaks ties.
    pub fn new(policy: Policy, seed: u64) -> Self {
        Self::configured(Configuration::default(), policy, seed)
    }

    /// The same, under other rules than kube-scheduler's defaults.
    pub fn configured(configuration: Configuration, policy: Policy, seed: u64) -> Self {
        Self {
            profiles: registry::profiles(&configuration, &policy),
            policy,
            cache: Cache::default(),
            queue: SchedulingQueue::new(configuration.backoff),
            configuration,
            dead_ends: DeadEnds::default(),
            load_requeue: LoadRequeue::default(),
            foreign: ForeignPods::default(),
            foreign_gangs: ForeignGangs::default(),
            changed_gangs: BTreeSet::new(),
            gang_histories: FxHashMap::default(),
            decided: VecDeque::new(),
            rebalancer: Rebalancer::default(),
            consolidator: Consolidator::default(),
            heat_watch: HeatWatch::default(),
            paused_until: Time::default(),
            changes: 0,
            rng: Rng::with_seed(seed),
        }
    }

    /// The policy that is in force.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Puts another policy in force, and tries every waiting pod again under it.
    pub fn set_policy(&mut self, policy: Policy, now: Time) {
        self.profiles = registry::profiles(&self.configuration, &policy);
        self.policy = policy;
        self.cache.load.touch_all(&self.cache.nodes.all);
        self.advance(now);
        self.queue.requeue_if("PolicyChange", |_| true, |_, _| true);
    }

    /// Lets load data age, and wakes the pods that a node has cooled down for. Call it about every second.
    pub fn advance(&mut self, now: Time) {
        self.queue.advance(now);
        self.foreign.advance(now);
        self.cache.moves.forget_before(now - self.policy.rebalancing.period);
        // The clock may have been set back.
        self.paused_until = self.paused_until.min(now + PAUSE);
        if self.cache.disruptions.expire(now) {
            self.notice(&ClusterEvent::EvictionEnded);
        }
        let events = self.cache.devices.expire(&self.cache.nodes, now);
        self.notice_devices(events);
        self.expire_hold(now);
        self.refresh_gangs();
        let cooled = self.cache.advance_load(&self.policy, now);
        if !cooled.is_empty() {
            let Self { profiles, cache, queue, load_requeue, .. } = self;
            load_requeue.add_nodes(&cooled);
            let held = queue.unschedulable_if(
                |waits_on| profiles.listen(waits_on, EventKind::NodeLoad),
                |pod, _| load_requeue.has_node_for(&mut cache.begin(), profiles, pod),
            );
            load_requeue.pods = held.into();
        }
        self.requeue_one_for_load();
    }

    pub(super) fn requeue_one_for_load(&mut self) {
        let Self { profiles, cache, queue, load_requeue, .. } = self;
        if let Some(pod) = load_requeue.next(&mut cache.begin(), profiles, |pod| queue.unschedulable(pod)) {
            queue.requeue(&pod, "NodeLoadChange");
        }
    }

    /// Wakes the waiting pods that an event could help. The cache shows it already.
    pub(super) fn notice(&mut self, event: &ClusterEvent) {
        self.changes += 1;
        let Self { profiles, cache, queue, .. } = self;
        // What happens on a nominee's node may complete its plan, or spoil it.
        for pod in event.nodes().filter_map(|name| cache.nodes.id(name)).flat_map(|node| cache.pods.on(node))
        {
            if cache.nominees.contains(&pod.key) && !cache.goes_by_plan(pod, event) {
                queue.activate(&pod.key, event.label());
            }
        }
        queue.requeue_if(
            event.label(),
            |waits_on| profiles.listen(waits_on, event.kind()),
            |pod, waits_on| profiles.of(cache, pod).queueing_hint(cache, pod, waits_on, event),
        );
    }

    pub(super) fn notice_devices(&mut self, events: Vec<DeviceEvent>) {
        for event in events {
            self.notice(&ClusterEvent::Devices(event));
        }
    }

    /// Whether this very pod counts on `node`.
    pub fn is_bound(&self, pod: &Pod, node: &str) -> bool {
        let is_here = |placed: Placement| placed.pod.uid == pod.uid && placed.node == node;
        !self.cache.nominees.contains(&pod.key) && self.cache.placement(&pod.key).is_some_and(is_here)
    }

    /// Whether the pods on a node request more than it has, of something that `pod` requests.
    pub fn is_overcommitted(&self, Placement { pod, node }: &Placement) -> bool {
        let Cache { nodes, pods, nominees, .. } = &self.cache;
        let Some(node) = nodes.existing(node) else { return false };
        let bound = pods.on(node).iter().filter(|other| !nominees.contains(&other.key));
        let arguments = &self.profiles.of(&self.cache, pod).arguments;
        !nodes.has_room(
            node,
            pod.needs().filter(|(resource, _)| {
                !arguments.ignores(resource) && !self.cache.is_dynamic(resource, node)
            }),
            bound.map(AsRef::as_ref),
        )
    }

    /// What is known of a pod besides itself.
    pub fn extras(&self, pod: &Pod) -> &PodExtras {
        self.cache.extras(pod)
    }

    /// How long the pod's claims may take to be bound.
    pub fn bind_timeout(&self, pod: &Pod) -> Duration {
        self.profiles.of(&self.cache, pod).arguments.bind_timeout
    }

    /// How many pods wait.
    pub fn queue_summary(&self) -> QueueSummary {
        let summary = self.queue.summary();
        let blocked_by_budget = summary.rejected_by.get(DisruptionBudgets.name()).copied().unwrap_or(0);
        QueueSummary { blocked_by_budget, ..summary }
    }

    /// The state of the load data, as of the last [`advance`](Self::advance).
    pub fn load_summary(&self) -> LoadSummary {
        let mut summary = self.cache.load.summary(self.cache.view(), &self.policy);
        for node in &mut summary.per_node {
            node.gpus = self.node_gpus(&node.name);
        }
        summary
    }

    /// The best load data that any node has.
    pub fn load_data(&self) -> LoadData {
        self.cache.load.data
    }
}

#[cfg(test)]
impl Engine {
    pub(crate) fn into_cache(self) -> Cache {
        self.cache
    }

    pub(crate) fn profile_mut(&mut self) -> &mut crate::framework::SchedulerProfile {
        &mut self.profiles.first
    }
}
