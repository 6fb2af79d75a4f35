//! The `Load` score of each node, by the strategy of its pool.

use plimsoll_load::estimate::Usage;
use plimsoll_load::policy::Strategy;
use plimsoll_load::topsis::closeness;

use super::{Loads, Standing};
use crate::cluster::{Cluster, NodeId, NodeSet};
use crate::model::Pod;
use crate::scores::{PerNode, Scorer};

impl Loads {
    /// For each of `nodes`, with a pod that will use `usage`. It is from 0 to 100 unless pods overfill the node.
    pub(crate) fn scores(&self, cluster: &Cluster, pod: &Pod, usage: Usage, nodes: &NodeSet) -> Scorer<'_> {
        if !self.columns.unbalanced.overlaps(nodes) {
            return self.columns.balance(usage);
        }
        let in_topsis = nodes.filter(|node| self.standings.get(node).strategy == Strategy::Topsis);
        let mut by_topsis = self.topsis(cluster, pod, usage, &in_topsis).into_iter();
        let mut score = |node| {
            let standing = self.standings.get(node);
            let free = standing.score_with(usage);
            match standing.strategy {
                // Once the pod fits under no limit, the fullest node is the worst place.
                Strategy::Pack if standing.stays_within_limits(usage) => 100.0 - free,
                Strategy::Topsis => by_topsis.next().map_or(free, |closeness| 100.0 * closeness),
                Strategy::CpuIo => cpu_io(standing, usage).unwrap_or(free),
                _ => free,
            }
        };
        let mut scores = PerNode::zeros(cluster);
        nodes.iter().for_each(|node| scores.add(node, score(node)));
        scores.into_scorer()
    }

    /// Around 50 for each node, if the pod is known to be unlike the others.
    ///
    /// Requests always bind, so a node that is full of idle requests stays idle. This sends a pod that requests
    /// much for what it will use to the nodes that use much for what is requested, and the other way round.
    pub(crate) fn complement(&self, pod: &Pod, usage: Usage) -> Option<Scorer<'_>> {
        let promised = self.profiles.promised_by(pod.requests.usage())?;
        let slack = |promised: f64, used: f64| (promised - used) / promised.midpoint(used).max(1.0);
        let own = Usage { cpu: slack(promised.cpu, usage.cpu), memory: slack(promised.memory, usage.memory) };
        Some(self.columns.complement(own))
    }

    fn topsis(&self, cluster: &Cluster, pod: &Pod, usage: Usage, nodes: &NodeSet) -> Vec<f64> {
        if nodes.is_empty() {
            return Vec::new();
        }
        // The time to fetch an image goes with its size, which is known if any node holds it.
        let images: Vec<_> = pod.images.iter().filter_map(|image| cluster.nodes.images.get(image)).collect();
        let to_fetch = |node| {
            let missing = images.iter().filter(|image| image.holders.binary_search(&node).is_err());
            missing.map(|image| image.size as f64).sum()
        };
        let standing = |node| self.standings.get(node);
        let criteria: [&dyn Fn(NodeId) -> Option<f64>; 6] = [
            &|node| Some(standing(node).levels.cpu? + usage.of(standing(node).capacity).cpu),
            &|node| Some(standing(node).levels.memory? + usage.of(standing(node).capacity).memory),
            &|node| standing(node).levels.disk,
            &|node| standing(node).watts,
            &|node| Some(*cluster.pods.containers.get(node) as f64),
            &|node| Some(to_fetch(node)),
        ];
        closeness(nodes.len(), &criteria.map(|criterion| nodes.iter().map(criterion).collect()))
    }
}

fn cpu_io(standing: &Standing, usage: Usage) -> Option<f64> {
    let cpu = standing.levels.cpu? + usage.of(standing.capacity).cpu;
    Some(100.0 * (1.0 - (cpu - standing.levels.disk_io?).abs()))
}
