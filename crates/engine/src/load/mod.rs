//! Each node's standing by load, kept ready so that a decision only reads columns.

pub(crate) mod gate;
mod reports;
mod summary;

use plimsoll_load::estimate::{Estimate, Estimator, Usage, unabsorbed};
use plimsoll_load::outlook::{Arriving, Excess, Outlook, median, worse};
use plimsoll_load::policy::Preset;
use plimsoll_load::{Figures, NodeLoad, PerSignal, Policy, Signal, Time};
pub use reports::LoadData;
use reports::Reports;
use rustc_hash::FxHashMap;
pub use summary::{LoadSummary, NodeSummary};

use crate::cluster::{Cluster, Column, NodeId, NodeSet};
use crate::model::{Name, Pod};

/// What placement needs to know of one node's load.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Standing {
    pub(crate) score: f64,
    /// The points that each millicore and byte would take off the score.
    cost: Usage,
    /// The millicores and bytes that fit under the limits.
    headroom: Usage,
    /// Whether its figures, or those that stand in for them, are over a limit.
    pub(crate) seems_over: bool,
    pub(crate) is_in_danger: bool,
    /// The fresh figure that is over a limit, and when it was sampled.
    pub(crate) excess: Option<(Excess, Time)>,
    arriving: Usage,
    grade: LoadData,
}

impl Standing {
    pub(crate) fn score_with(&self, pod: Usage) -> f64 {
        self.score - pod.cpu * self.cost.cpu - pod.memory * self.cost.memory
    }

    pub(crate) fn stays_within_limits(&self, pod: Usage) -> bool {
        !self.seems_over && pod.cpu <= self.headroom.cpu && pod.memory <= self.headroom.memory
    }
}

#[derive(Debug, Default)]
pub(crate) struct Loads {
    reports: FxHashMap<Name, Reports>,
    pub(crate) standings: Column<Standing>,
    /// The nodes that a fresh figure puts over a limit.
    pub(crate) over: NodeSet,
    /// Every node that has been in `over` since `advance` last looked.
    was_over: NodeSet,
    changed: NodeSet,
    /// The best grade of any node.
    pub(crate) data: LoadData,
    median: PerSignal<Option<Figures>>,
    assessed_at: Time,
    estimator: Estimator,
}

impl Loads {
    pub(crate) fn set_streamed(&mut self, node: Name, load: Option<NodeLoad>) {
        self.reports.entry(node).or_default().streamed = load;
    }

    pub(crate) fn set_annotated(&mut self, node: Name, load: Option<NodeLoad>) {
        self.reports.entry(node).or_default().annotated = load;
    }

    /// Notes that a node, its pods or its figures have changed.
    pub(crate) fn touch(&mut self, node: Option<NodeId>) {
        if let Some(node) = node {
            self.changed.insert(node);
        }
    }

    /// What the pod is expected to use, if estimates play a part.
    pub(crate) fn estimate(&self, policy: &Policy, pod: &Pod) -> Option<Estimate> {
        (policy.preset == Preset::Adaptive && self.data != LoadData::None)
            .then(|| self.estimator.estimate(pod.requests.cpu, pod.requests.memory))
    }

    /// Brings the nodes that have changed up to date.
    pub(crate) fn refresh(&mut self, cluster: &Cluster, policy: &Policy, now: Time) {
        let changed = std::mem::take(&mut self.changed);
        let grade = |node| {
            self.reports.get(cluster.nodes.name(node)).map_or(LoadData::None, |it| it.grade(policy, now))
        };
        // A node that gains or loses its data moves the median, which stands in for others.
        if changed.iter().any(|node| grade(node) != self.standings.get(node).grade) {
            self.refresh_all(cluster, policy, now);
        } else {
            changed.iter().for_each(|node| self.assess(cluster, policy, node, now));
        }
    }

    /// Lets time pass. Returns the nodes that are no longer over a limit.
    pub(crate) fn advance(&mut self, cluster: &Cluster, policy: &Policy, now: Time) -> NodeSet {
        self.reports.retain(|_, reports| reports.latest(policy, now).is_some());
        self.refresh_all(cluster, policy, now);
        let mut cooled = std::mem::replace(&mut self.was_over, self.over.clone());
        cooled -= &self.over;
        cooled &= &cluster.nodes.all;
        cooled
    }

    fn refresh_all(&mut self, cluster: &Cluster, policy: &Policy, now: Time) {
        let fresh = cluster.nodes.all.iter().filter_map(|node| {
            let reports = self.reports.get(cluster.nodes.name(node))?;
            Some((node, reports.grade(policy, now), reports.latest(policy, now)?))
        });
        let fresh: Vec<_> = fresh.filter(|(_, grade, _)| *grade != LoadData::None).collect();
        self.data = fresh.iter().map(|(_, grade, _)| *grade).max().unwrap_or_default();
        let best = fresh.iter().filter(|(_, grade, _)| *grade == self.data);
        self.median = median(&best.map(|(.., load)| &load.signals).collect::<Vec<_>>());
        self.assessed_at = now;

        self.estimator = Estimator::default();
        for (node, _, load) in &fresh {
            self.observe(cluster, policy, *node, load);
        }
        (self.standings, self.over, self.changed) = Default::default();
        cluster.nodes.all.iter().for_each(|node| self.assess(cluster, policy, node, now));
    }

    /// Adds a node to the comparison of use with requests.
    fn observe(&mut self, cluster: &Cluster, policy: &Policy, node: NodeId, load: &NodeLoad) {
        let (capacity, mut requested) = (capacity(cluster, node), Usage::default());
        for pod in cluster.pods.on(node) {
            let requests = Usage { cpu: pod.requests.cpu as f64, memory: pod.requests.memory as f64 };
            requested.add(
                requests,
                1.0 - unabsorbed(started_at(policy, pod), load.sampled_at, policy.windows.average),
            );
        }
        for (signal, observed, capacity, requested) in [
            (Signal::Cpu, &mut self.estimator.cpu, capacity.cpu, requested.cpu),
            (Signal::Memory, &mut self.estimator.memory, capacity.memory, requested.memory),
        ] {
            if let Some(figures) = load.signals[signal] {
                observed.used += figures.average.get() * capacity;
                observed.requested += requested;
                observed.capacity += capacity;
            }
        }
    }

    fn assess(&mut self, cluster: &Cluster, policy: &Policy, node: NodeId, now: Time) {
        let reports = self.reports.get(cluster.nodes.name(node));
        let grade = reports.map_or(LoadData::None, |it| it.grade(policy, now));
        let load = reports.and_then(|it| it.latest(policy, now));
        let (own, sampled_at) =
            load.map_or((PerSignal::default(), now), |load| (load.signals, load.sampled_at));
        let (mut to_now, mut to_average) = (Usage::default(), Usage::default());
        for pod in cluster.pods.on(node) {
            let Some(estimate) = self.estimate(policy, pod) else { break };
            let started_at = started_at(policy, pod);
            to_now.add(estimate.usage, unabsorbed(started_at, sampled_at, policy.windows.now));
            to_average.add(estimate.usage, unabsorbed(started_at, sampled_at, policy.windows.average));
        }
        let capacity = capacity(cluster, node);
        let arriving = Arriving { now: to_now.of(capacity), average: to_average.of(capacity) };

        // A node that has fallen behind the others is not taken for idle.
        let assumed = PerSignal::from_fn(|signal| match own[signal] {
            Some(figures) if grade >= self.data => Some(figures),
            last => worse(last, self.median[signal]),
        });
        let outlook = Outlook { policy, signals: &assumed, arriving };
        let measured = Outlook { signals: &own, ..outlook };
        let excess = measured.excess().filter(|_| grade != LoadData::None);
        let headroom = outlook.headroom();
        *self.standings.get_mut(node) = Standing {
            score: outlook.score(),
            cost: outlook.cost().of(capacity),
            headroom: Usage {
                cpu: headroom.cpu * capacity.cpu.max(1.0),
                memory: headroom.memory * capacity.memory.max(1.0),
            },
            seems_over: outlook.excess().is_some(),
            is_in_danger: measured.is_in_danger(),
            excess: excess.map(|excess| (excess, sampled_at)),
            arriving: to_average,
            grade,
        };
        if excess.is_some() {
            self.over.insert(node);
            self.was_over.insert(node);
        } else {
            self.over.remove(node);
        }
    }
}

/// A pod that is stuck before its start uses nothing, and must not count against its node for ever.
fn started_at(policy: &Policy, pod: &Pod) -> Time {
    let presumed = || pod.life.bound_at.map_or(Time::MAX, |bound_at| bound_at + policy.windows.average);
    pod.life.started_at.unwrap_or_else(presumed)
}

fn capacity(cluster: &Cluster, node: NodeId) -> Usage {
    let of = |resource| {
        let node = cluster.nodes.get(node)?;
        node.capacity.get(resource).or_else(|| node.allocatable.get(resource)).map(|amount| *amount as f64)
    };
    Usage { cpu: of("cpu").unwrap_or(0.0), memory: of("memory").unwrap_or(0.0) }
}
