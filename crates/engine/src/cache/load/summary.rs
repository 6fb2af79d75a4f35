//! The state of the load data, for metrics.

use std::borrow::Cow;
use std::sync::Arc;

use plimsoll_load::estimate::Usage;
use plimsoll_load::forecast::Peak;
use plimsoll_load::outlook::Excess;
use plimsoll_load::{NodeLoad, PerSignal, Policy, Signal, Time, is_left_out};

use super::{ClusterView, LoadCache, LoadData, Used};
use crate::cache::NodeId;
use crate::model::{Name, Node};

/// The state of the cluster's load data. Nodes that are left out on purpose are not counted.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LoadSummary {
    /// The best that any node has.
    pub data: LoadData,
    /// How many nodes have no data, annotations and live data.
    pub nodes: [(LoadData, usize); 3],
    /// How many nodes lack a fresh figure for each signal.
    pub unknown: PerSignal<usize>,
    /// How many nodes are over a limit.
    pub over_limit: usize,
    /// The millicores and bytes of estimates that the `average` windows do not show yet.
    pub arriving: Usage,
    /// One for each node, in no particular order.
    pub per_node: Vec<NodeSummary>,
}

/// One node's load beside its requests.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeSummary {
    /// The Node's `metadata.name`.
    pub name: Name,
    /// Its figures, if they are fresh.
    pub load: Option<NodeLoad>,
    /// The fractions of it that pods request.
    pub requested: Usage,
    /// How good its figures are.
    pub data: LoadData,
    /// How many pods its `average` does not fully show yet.
    pub arriving_pods: u32,
    /// The fractions of it that they will add.
    pub arriving: Usage,
    /// The figure that is over a limit.
    pub excess: Option<Excess>,
    /// The signals that have a weight in its pool, and that its figures lack. Empty if it has none.
    pub gaps: Vec<Signal>,
    /// The peaks of its CPU and its memory in the next 24 hours, if it has fresh figures of both and any workload a forecast.
    pub forecast: Option<[Peak; 2]>,
    /// Since when it has been over a limit without a break, as far as this engine has seen.
    pub over_since: Option<Time>,
    /// How much of it is in use.
    pub used: Used,
    /// The millicores and bytes that the fractions are of.
    pub capacity: Usage,
    /// How many pods count on it.
    pub pods: usize,
    /// Its labels and taints.
    pub object: Arc<Node>,
    /// `None` if it offers none.
    pub gpus: Option<NodeGpus>,
}

/// A node's GPUs together.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct NodeGpus {
    /// How many it has, through a device plugin or in slices of its own.
    pub offered: u32,
    /// How many of those pods hold.
    pub held: u32,
    /// The mean share of the time in which those that are measured work.
    pub busy: Option<f64>,
    /// The mean share of their memory that is in use.
    pub memory: Option<f64>,
}

impl LoadCache {
    /// The fractions of a node that are in use at this moment, by its own figures alone. `None` unless they are fresh.
    pub(crate) fn in_use(&self, node: &str, policy: &Policy, now: Time) -> Option<Usage> {
        let reports =
            self.reports.get(node).filter(|reports| reports.grade(policy, now) != LoadData::None)?;
        let load = reports.latest(policy, now)?;
        let figure = |signal| load.signals[signal].map(|it| it.now.unwrap_or(it.average).get());
        Some(Usage { cpu: figure(Signal::Cpu)?, memory: figure(Signal::Memory).unwrap_or(0.0) })
    }

    pub(crate) fn summary(&self, cluster: ClusterView, policy: &Policy) -> LoadSummary {
        let nodes = cluster.nodes.all.filter(|id| {
            cluster
                .nodes
                .get(id)
                .is_some_and(|node| !is_left_out(|key| node.labels.get(key).map(Name::as_str)))
        });
        let mut per_node = Vec::with_capacity(nodes.len());
        per_node.extend(nodes.iter().filter_map(|node| self.summarise(cluster, policy, node)));
        let lacks =
            |node: &NodeSummary, signal| node.load.as_ref().is_none_or(|load| load.signals[signal].is_none());
        let count =
            |grade| (grade, nodes.iter().filter(|node| self.states.get(*node).grade == grade).count());
        let mut arriving = Usage::default();
        nodes.iter().for_each(|node| arriving.add(self.states.get(node).arriving, 1.0));
        LoadSummary {
            data: self.data,
            nodes: [LoadData::None, LoadData::Annotations, LoadData::Live].map(count),
            unknown: PerSignal::from_fn(|signal| per_node.iter().filter(|node| lacks(node, signal)).count()),
            over_limit: self.over.len(),
            arriving,
            per_node,
        }
    }

    pub(crate) fn summarise(
        &self,
        cluster: ClusterView,
        policy: &Policy,
        node: NodeId,
    ) -> Option<NodeSummary> {
        let (object, state) = (cluster.nodes.shared(node)?, self.states.get(node));
        let fresh = self.reports.get(&object.name).filter(|_| state.grade != LoadData::None);
        let capacity = cluster.capacity(node);
        let load = fresh.and_then(|reports| reports.latest(policy, self.assessed_at)).map(Cow::into_owned);
        let signals = cluster.policy_of(policy, node).signals.iter();
        let weighted = signals.filter(|(_, signal)| signal.weight > 0.0).map(|(signal, _)| signal);
        let is_lacking = |signal: &Signal| load.as_ref().is_some_and(|load| load.signals[*signal].is_none());
        Some(NodeSummary {
            name: object.name.clone(),
            gpus: None,
            gaps: weighted.filter(is_lacking).collect(),
            forecast: state
                .coming_day
                .filter(|_| load.is_some() && ![Signal::Cpu, Signal::Memory].iter().any(is_lacking))
                .map(|day| day.peaks),
            load,
            requested: cluster.pods.requested.usage(node).of(capacity),
            data: state.grade,
            arriving_pods: state.arriving_pods,
            arriving: state.arriving.of(capacity),
            excess: state.excess.map(|(excess, _)| excess),
            over_since: self.over_since.get(&node).copied().filter(|_| state.excess.is_some()),
            used: state.used,
            capacity,
            pods: cluster.pods.on(node).len(),
            object,
        })
    }
}
