//! Keeps each node's load up to date as figures come, pods move and time passes.

use plimsoll_load::estimate::{Estimate, Estimator, Usage, unabsorbed};
use plimsoll_load::outlook::{LoadAssessment, median, worse};
use plimsoll_load::policy::Preset;
use plimsoll_load::profile::{UsageProfile, Workload};
use plimsoll_load::{Figures, NodeLoad, PerSignal, Policy, Signal, Time};
use rustc_hash::FxHashMap;

use super::columns::{Columns, Row};
use super::in_flight::{Departures, InFlightUsage, started_at};
use super::node_state::Levels;
use super::profiles::Profiles;
use super::reports::Reports;
use super::{ClusterView, LoadData, NodeLoadState};
use crate::cache::{Column, NodeId, NodeSet, trim};
use crate::model::{Name, Pod};

/// In a cluster of up to so many nodes, one node can move the median.
const FEW: usize = 200;
const SAMPLED: usize = 1000;
/// In a larger one, what has not changed on a node is looked at once in so many seconds.
const TURNS: usize = 8;

/// What it takes to undo a [`touch`](LoadCache::touch).
#[derive(Clone, Copy)]
pub(crate) struct Touch {
    pub(crate) node: NodeId,
    was_changed: bool,
    was_settled: bool,
    refreshes: u64,
}

#[derive(Debug, Default)]
pub(crate) struct LoadCache {
    pub(super) reports: FxHashMap<Name, Reports>,
    pub(crate) states: Column<NodeLoadState>,
    pub(crate) columns: Columns,
    /// The nodes that a fresh figure puts over a limit.
    pub(crate) over: NodeSet,
    /// Every node that has been in `over` since `advance` last looked.
    was_over: NodeSet,
    /// The nodes to assess at the next refresh.
    changed: NodeSet,
    refreshes: u64,
    /// The nodes whose pods are all in their windows, and have not changed since they were last looked at.
    settled: NodeSet,
    /// The best grade of any node.
    pub(crate) data: LoadData,
    /// Whether pods on their way count.
    is_estimating: bool,
    median: PerSignal<Option<Figures>>,
    pub(super) assessed_at: Time,
    turn: usize,
    /// The latest time that the engine has been told.
    clock: Time,
    pub(super) profiles: Profiles,
    pub(super) departures: Column<Departures>,
}

impl LoadCache {
    pub(crate) fn set_streamed(&mut self, id: Option<NodeId>, node: Name, load: Option<NodeLoad>) {
        self.changed.extend(id);
        self.reports.entry(node).or_default().streamed = load.map(Box::new);
    }

    pub(crate) fn set_annotated(&mut self, id: Option<NodeId>, node: Name, load: Option<NodeLoad>) {
        self.changed.extend(id);
        self.reports.entry(node).or_default().annotated = load.map(Box::new);
    }

    pub(crate) fn set_power(&mut self, node: Name, watts: Option<f64>) {
        self.reports.entry(node).or_default().watts = watts;
    }

    pub(crate) fn set_profile(&mut self, workload: Workload, profile: Option<&UsageProfile>) {
        self.profiles.set(workload, profile);
    }

    /// Notes that a pod has left a node, whose windows will show it for a while yet.
    pub(crate) fn depart(&mut self, pod: &Pod, node: NodeId) {
        self.departures.get_mut(node).add(pod, &self.profiles, self.clock);
    }

    /// Forgets a node that is gone, whose id may be used again.
    pub(crate) fn forget_departures(&mut self, node: NodeId) {
        *self.departures.get_mut(node) = Departures::default();
    }

    pub(crate) fn touch_all(&mut self, nodes: &NodeSet) {
        self.changed |= nodes;
        self.settled = NodeSet::default();
    }

    /// Notes that a node or its pods have changed.
    pub(crate) fn touch(&mut self, node: NodeId) -> Touch {
        let (was_changed, was_settled) = (self.changed.contains(node), self.settled.contains(node));
        self.changed.insert(node);
        self.settled.remove(node);
        Touch { node, was_changed, was_settled, refreshes: self.refreshes }
    }

    /// Notes that the change has been taken back. If no refresh has seen it, it causes no work.
    pub(crate) fn untouch(&mut self, touch: Touch) {
        if touch.refreshes == self.refreshes {
            self.changed.set(touch.node, touch.was_changed);
            self.settled.set(touch.node, touch.was_settled);
        } else {
            self.touch(touch.node);
        }
    }

    /// What the pod is expected to use, if estimates play a part.
    pub(crate) fn estimate(&self, pod: &Pod) -> Option<Estimate> {
        self.is_estimating.then(|| self.profiles.expect(pod).estimate)
    }

    /// What these requests use at the cluster's mean rate. `None` while no pod can be told from that mean.
    pub(crate) fn promised_by(&self, requested: Usage) -> Option<Usage> {
        self.profiles.promised_by(requested)
    }

    /// Brings the nodes that have changed up to date.
    pub(crate) fn refresh(&mut self, cluster: ClusterView, policy: &Policy, now: Time) {
        self.clock = now;
        self.refreshes += 1;
        self.profiles.sort_newcomers(cluster, now);
        let changed = std::mem::take(&mut self.changed);
        let grade = |node| {
            let reports = self.reports.get(cluster.nodes.name(node));
            reports.map_or(LoadData::None, |reports| reports.grade(policy, now))
        };
        // A node that gains or loses its data moves the median, which stands in for others. In a large cluster
        // it moves it little, and the next second is soon enough.
        let matters = |node| {
            grade(node) > self.data
                || (grade(node) != self.states.get(node).grade && cluster.nodes.all.len() <= FEW)
        };
        if changed.iter().any(matters) {
            self.touch_all(&cluster.nodes.all);
            self.refresh_all(cluster, policy, now);
        } else {
            changed.iter().for_each(|node| self.assess(cluster, policy, node, now));
        }
    }

    /// Lets time pass. Returns the nodes that are no longer over a limit.
    pub(crate) fn advance(&mut self, cluster: ClusterView, policy: &Policy, now: Time) -> NodeSet {
        self.reports.retain(|_, reports| reports.latest(policy, now).is_some());
        trim(&mut self.reports);
        self.clock = now;
        self.profiles.survey(cluster, now);
        self.refresh_all(cluster, policy, now);
        let mut cooled = std::mem::replace(&mut self.was_over, self.over.clone());
        cooled -= &self.over;
        cooled &= &cluster.nodes.all;
        cooled
    }

    fn refresh_all(&mut self, cluster: ClusterView, policy: &Policy, now: Time) {
        let graded = cluster.nodes.all.iter().filter_map(|node| {
            let reports = self.reports.get(cluster.nodes.name(node))?;
            Some((node, reports.grade(policy, now), reports))
        });
        let fresh: Vec<_> = graded.filter(|(_, grade, _)| *grade != LoadData::None).collect();
        let data = fresh.iter().map(|(_, grade, _)| *grade).max().unwrap_or_default();
        // Assessing every node of a large cluster at once would hold up a pod for several milliseconds.
        let mut due = cluster.nodes.all.clone();
        if due.len() > FEW && data == self.data && now.since(self.assessed_at).as_secs() < 2 {
            self.turn = (self.turn + 1) % TURNS;
            self.settled = self.settled.filter(|node| node.index() % TURNS != self.turn);
            let mut grades = fresh.iter().peekable();
            due = due.filter(|node| {
                let graded = grades.next_if(|(other, ..)| *other == node);
                let grade = graded.map_or(LoadData::None, |(_, grade, _)| *grade);
                self.changed.contains(node)
                    || self.states.get(node).grade != grade
                    || node.index() % TURNS == self.turn
            });
        } else {
            self.settled = NodeSet::default();
        }
        self.data = data;
        self.assessed_at = now;
        self.is_estimating = policy.preset == Preset::Adaptive && data != LoadData::None;

        // A sample of a large cluster says as much of its median and its ratio.
        let stride = (fresh.len() / SAMPLED) | 1;
        let sample = fresh.iter().step_by(stride);
        let sample: Vec<_> = sample
            .filter_map(|(node, grade, reports)| Some((*node, *grade, reports.latest(policy, now)?)))
            .collect();
        let best = sample.iter().filter(|(_, grade, _)| *grade == self.data);
        self.median = median(&best.map(|(.., load)| &load.signals).collect::<Vec<_>>());
        self.profiles.estimator = Estimator::default();
        for (node, _, load) in &sample {
            observe(&mut self.profiles.estimator, cluster, policy, *node, load);
        }
        self.changed = NodeSet::default();
        self.over &= &cluster.nodes.all;
        due.iter().for_each(|node| self.assess(cluster, policy, node, now));
    }

    fn assess(&mut self, cluster: ClusterView, policy: &Policy, node: NodeId, now: Time) {
        let reports = self.reports.get(cluster.nodes.name(node));
        let grade = reports.map_or(LoadData::None, |reports| reports.grade(policy, now));
        let load = reports.and_then(|reports| reports.latest(policy, now));
        let (own, sampled_at) =
            load.as_ref().map_or((PerSignal::default(), now), |load| (load.signals, load.sampled_at));
        let (capacity, policy) = (cluster.capacity(node), cluster.policy_of(policy, node));

        let mut in_flight = InFlightUsage::default();
        // Looking up every pod for every sample would take a whole core at a million pods.
        if self.settled.contains(node) {
            in_flight.lull = self.states.get(node).lull;
        } else {
            if self.is_estimating {
                for pod in cluster.pods.on(node) {
                    in_flight.add(pod, &self.profiles, policy, sampled_at);
                }
            }
            self.settled.set(node, in_flight.pods == 0 && cluster.nodes.all.slots() > FEW);
        }
        let departures = self.departures.get_mut(node);
        departures.forget(if self.is_estimating { sampled_at - policy.windows.average } else { Time::MAX });
        let arriving = in_flight.net(departures, load.as_deref(), policy, capacity);

        // A node that has fallen behind the others is not taken for idle.
        let assumed = PerSignal::from_fn(|signal| match own[signal] {
            Some(figures) if grade >= self.data => Some(figures),
            last => worse(last, self.median[signal]),
        });
        let assessment = LoadAssessment { policy, signals: &assumed, arriving };
        // Only the score rests on other nodes' figures: what is not known is never over a limit.
        let measured = LoadAssessment { signals: &own, ..assessment };
        let excess = measured.excess().filter(|_| grade != LoadData::None);
        let (headroom, points, lull) = (measured.headroom(), assessment.cost(), in_flight.lull.of(capacity));
        let levels = Levels::of(&assessment);
        let requested = cluster.pods.requested.usage(node);
        let slack = self.profiles.promised_by(requested).map_or_else(Usage::default, |promised| {
            let promised = promised.of(capacity);
            Usage {
                cpu: levels.cpu.map_or(0.0, |level| points.cpu * (promised.cpu - level - lull.cpu)),
                memory: levels
                    .memory
                    .map_or(0.0, |level| points.memory * (promised.memory - level - lull.memory)),
            }
        });
        let state = NodeLoadState {
            grade,
            seems_over: measured.excess().is_some(),
            is_in_danger: measured.is_in_danger_with(cluster.allocatable_memory(node, capacity)),
            excess: excess.map(|excess| (excess, sampled_at)),
            strategy: policy.stated_strategy(),
            levels,
            watts: reports.and_then(|reports| reports.watts).filter(|_| grade == LoadData::Live),
            capacity,
            arriving: in_flight.to_average,
            arriving_pods: in_flight.pods,
            lull: in_flight.lull,
        };
        let row = Row {
            score: assessment.score() - lull.cpu * points.cpu - lull.memory * points.memory,
            cost: points.of(capacity),
            headroom: Usage {
                cpu: headroom.cpu * capacity.cpu.max(1.0),
                memory: headroom.memory * capacity.memory.max(1.0),
            },
            slack,
            contention: assessment.contention(),
        };
        self.columns.set(node, &state, &row);
        *self.states.get_mut(node) = state;
        if excess.is_some() {
            self.over.insert(node);
            self.was_over.insert(node);
        } else {
            self.over.remove(node);
        }
    }
}

/// Adds a node to the comparison of use with requests.
fn observe(estimator: &mut Estimator, cluster: ClusterView, policy: &Policy, node: NodeId, load: &NodeLoad) {
    let (capacity, mut requested) = (cluster.capacity(node), Usage::default());
    for pod in cluster.pods.on(node) {
        requested.add(
            pod.requests.usage(),
            1.0 - unabsorbed(started_at(policy, pod), load.sampled_at, policy.windows.average),
        );
    }
    for (signal, observed, capacity, requested) in [
        (Signal::Cpu, &mut estimator.cpu, capacity.cpu, requested.cpu),
        (Signal::Memory, &mut estimator.memory, capacity.memory, requested.memory),
    ] {
        if let Some(figures) = load.signals[signal] {
            observed.used += figures.average.get() * capacity;
            observed.requested += requested;
            observed.capacity += capacity;
        }
    }
}
