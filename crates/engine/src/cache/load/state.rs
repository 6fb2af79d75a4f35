//! Keeps each node's load up to date as figures come, pods move and time passes.

use plimsoll_load::estimate::{Estimate, Estimator, Usage, unabsorbed};
use plimsoll_load::forecast::Forecast;
use plimsoll_load::outlook::median;
use plimsoll_load::policy::Preset;
use plimsoll_load::profile::{UsageProfile, Workload};
use plimsoll_load::{Figures, NodeLoad, PerSignal, Policy, Signal, Time};
use rustc_hash::FxHashMap;

use super::columns::Columns;
use super::forecasts::Forecasts;
use super::in_flight::{Departures, started_at};
use super::profiles::Profiles;
use super::reports::Reports;
use super::{ClusterView, LoadData, NodeLoadState};
use crate::cache::{Column, NodeId, NodeSet, trim};
use crate::model::{Name, Pod};

/// In a cluster of up to so many nodes, one node can move the median.
pub(super) const FEW: usize = 200;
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
    pub(super) was_over: NodeSet,
    /// Since when each has been there at every `advance`, which no trial change disturbs.
    pub(super) over_since: FxHashMap<NodeId, Time>,
    /// The nodes to assess at the next refresh.
    changed: NodeSet,
    refreshes: u64,
    /// The nodes whose pods are all in their windows, and have not changed since they were last looked at.
    pub(super) settled: NodeSet,
    /// The best grade of any node.
    pub(crate) data: LoadData,
    /// Whether pods on their way count.
    pub(super) is_estimating: bool,
    /// Whether the coming day counts too.
    pub(crate) is_forecasting: bool,
    pub(super) median: PerSignal<Option<Figures>>,
    pub(super) assessed_at: Time,
    turn: usize,
    /// The latest time that the engine has been told.
    clock: Time,
    pub(super) profiles: Profiles,
    pub(crate) forecasts: Forecasts,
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

    pub(crate) fn set_forecast(&mut self, workload: Workload, forecast: Option<Box<Forecast>>) {
        self.forecasts.set(workload, forecast);
    }

    /// Notes that a pod has left a node, whose windows will show it for a while yet.
    pub(crate) fn depart(&mut self, pod: &Pod, node: NodeId) {
        self.departures.get_mut(node).add(pod, &self.profiles, self.clock);
    }

    /// Forgets a node that is gone, whose id may be used again.
    pub(crate) fn forget_node(&mut self, node: NodeId) {
        *self.departures.get_mut(node) = Departures::default();
        self.forecasts.forget(node);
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
        if changed.iter().any(matters) || self.may_forecast(policy, self.data) != self.is_forecasting {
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
        let since = |node| (node, self.over_since.get(&node).map_or(now, |since| now.min(*since)));
        self.over_since = self.over.iter().map(since).collect();
        let mut cooled = std::mem::replace(&mut self.was_over, self.over.clone());
        cooled -= &self.over;
        cooled &= &cluster.nodes.all;
        cooled
    }

    fn may_forecast(&self, policy: &Policy, data: LoadData) -> bool {
        let is_wanted = policy.preset == Preset::Adaptive && u32::from(policy.scores.forecast) > 0;
        is_wanted && data != LoadData::None && !self.forecasts.is_empty()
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
        let is_forecasting = self.may_forecast(policy, data);
        let is_as_before = (data, is_forecasting) == (self.data, self.is_forecasting);
        if due.len() > FEW && is_as_before && now.since(self.assessed_at).as_secs() < 2 {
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
        (self.data, self.is_forecasting) = (data, is_forecasting);
        self.forecasts.advance(now);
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
