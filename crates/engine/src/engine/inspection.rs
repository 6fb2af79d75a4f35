//! What people ask of the cluster: what is on a node, and which pods wait.

use std::sync::Arc;

use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
use plimsoll_load::forecast::ComingHour;

use super::Engine;
use crate::NodeSummary;
use crate::model::{Key, Name, Pod};
use crate::planners::{Mobility, Scheduling, mobility};

/// A pod on a node.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Resident {
    /// Shared with the cache.
    pub pod: Arc<Pod>,
    /// The node's name.
    pub node: Name,
    /// The millicores and bytes of its latest reading, if that is fresh.
    pub used: Option<Usage>,
}

impl Engine {
    /// One node's load, as of the last [`advance`](Self::advance). One that is left out on purpose has a summary too.
    pub fn node_summary(&self, node: &str) -> Option<NodeSummary> {
        let summary =
            self.cache.load.summarise(self.cache.view(), &self.policy, self.cache.nodes.existing(node)?)?;
        Some(NodeSummary { gpus: self.node_gpus(node), ..summary })
    }

    /// What is expected of each of the node's next 24 hours. It is empty if its summary has no forecast.
    pub fn coming_day(&self, node: &str) -> Vec<ComingHour> {
        let has_forecast = |_: &_| self.node_summary(node).is_some_and(|summary| summary.forecast.is_some());
        let (forecasts, node) =
            (&self.cache.load.forecasts, self.cache.nodes.existing(node).filter(has_forecast));
        node.map(|node| forecasts.of_node(node).hours(&forecasts.horizon)).unwrap_or_default()
    }

    /// The pods that are bound to the node, in no particular order.
    pub fn residents(&self, node: &str, now: Time) -> impl Iterator<Item = Resident> {
        let cache = &self.cache;
        cache.nodes.existing(node).into_iter().flat_map(move |node| {
            let pods = cache.pods.on(node).iter().filter(|pod| !cache.nominees.contains(&pod.key));
            pods.map(move |pod| Resident {
                pod: pod.clone(),
                node: cache.nodes.name(node).clone(),
                used: cache.load.measured(pod, now),
            })
        })
    }

    /// The pods that have been tried and have found no node, in no particular order.
    pub fn waiting(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.queue.waiting()
    }

    /// Whether rebalancing could move the pod. It costs up to one decision. `None` if the pod is on no node.
    pub fn mobility(&mut self, pod: &Key, now: Time) -> Option<Mobility> {
        let Self { policy, profiles, cache, rng, .. } = self;
        let (pod, node) = cache.pods.get(pod).map(|(pod, node)| (pod.clone(), node))?;
        Some(mobility(&mut cache.begin(), &pod, node, Scheduling { profiles, policy, rng, now }))
    }
}
