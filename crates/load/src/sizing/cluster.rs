//! What the sizer is told of the cluster.

use std::collections::BTreeMap;

use super::{ContainerHistory, Namespace, Pod, Record, State};
use crate::Time;
use crate::estimate::Usage;
use crate::profile::Workload;

/// The history of each of a workload's containers, by name.
pub type Histories = BTreeMap<String, ContainerHistory>;

/// What sizing reads of a node.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Node {
    /// They say which pool it is in.
    pub labels: BTreeMap<String, String>,
    /// What pods may request of it.
    pub allocatable: Usage,
}

/// Nodes, namespaces, pods and their histories.
#[derive(Debug, Default)]
pub struct Cluster {
    /// By name.
    pub nodes: BTreeMap<String, Node>,
    pub(super) namespaces: BTreeMap<String, Namespace>,
    pub(super) histories: BTreeMap<Workload, Histories>,
    /// Each workload's, by name.
    pub(super) pods: BTreeMap<Workload, BTreeMap<String, Pod>>,
    /// Each workload's latest record since the last survey. Its pod may be gone before the next.
    pub(super) recent: BTreeMap<Workload, Record>,
    /// The workload of each namespace and name.
    workloads: BTreeMap<(String, String), Workload>,
    /// By node, with the number of pods.
    requested: BTreeMap<String, (Usage, usize)>,
}

impl Cluster {
    /// What is known of a namespace, to be changed.
    pub fn namespace(&mut self, name: &str) -> &mut Namespace {
        self.namespaces.entry(name.into()).or_default()
    }

    /// With none, the workload's are forgotten.
    pub fn set_histories(&mut self, workload: Workload, histories: Histories) {
        if histories.is_empty() {
            self.histories.remove(&workload);
        } else {
            self.histories.insert(workload, histories);
        }
    }

    /// Adds a pod, in place of any of the same name.
    pub fn set_pod(&mut self, pod: Pod) {
        self.remove_pod(&pod.workload.namespace, &pod.name);
        if let Some(node) = pod.node.as_ref().filter(|_| pod.state != State::Ended) {
            let (requested, count) = self.requested.entry(node.clone()).or_default();
            requested.add(pod.total, 1.0);
            *count += 1;
        }
        if let Some(record) = &pod.record
            && self.recent.get(&pod.workload).is_none_or(|known| known.written_at < record.written_at)
        {
            self.recent.insert(pod.workload.clone(), record.clone());
        }
        self.workloads.insert((pod.workload.namespace.clone(), pod.name.clone()), pod.workload.clone());
        self.pods.entry(pod.workload.clone()).or_default().insert(pod.name.clone(), pod);
    }

    /// Takes a pod away, if it is there.
    pub fn remove_pod(&mut self, namespace: &str, name: &str) -> Option<Pod> {
        let workload = self.workloads.remove(&(namespace.into(), name.into()))?;
        let pods = self.pods.get_mut(&workload)?;
        let pod = pods.remove(name)?;
        if pods.is_empty() {
            self.pods.remove(&workload);
        }
        if let Some(node) = pod.node.as_ref().filter(|_| pod.state != State::Ended)
            && let Some((requested, count)) = self.requested.get_mut(node)
        {
            requested.add(pod.total, -1.0);
            *count -= 1;
            if *count == 0 {
                self.requested.remove(node);
            }
        }
        Some(pod)
    }

    /// Those that have not ended, by workload.
    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.keys().flat_map(|workload| self.pods_of(workload))
    }

    pub(super) fn pods_of(&self, workload: &Workload) -> impl Iterator<Item = &Pod> + use<'_> {
        self.pods.get(workload).into_iter().flat_map(BTreeMap::values).filter(|pod| pod.state != State::Ended)
    }

    /// What is left to be requested of a node.
    pub(super) fn room_on(&self, node: &str) -> Option<Usage> {
        let requested = self.requested.get(node).map_or_else(Usage::default, |(requested, _)| *requested);
        Some(self.nodes.get(node)?.allocatable.above(requested))
    }

    /// Drops the namespaces that say nothing, and the histories whose withdrawal was missed.
    pub(super) fn forget_unused(&mut self, now: Time) {
        self.histories
            .retain(|workload, all| all.values().any(|it| !workload.is_forgotten(it.sampled_at, now)));
        self.namespaces.retain(|_, Namespace { scope, hpas, vpas, limit_ranges, quotas }| {
            scope.is_some() || hpas.len() + vpas.len() + limit_ranges.len() + quotas.len() > 0
        });
    }
}
