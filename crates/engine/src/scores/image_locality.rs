use plimsoll_load::Policy;
use plimsoll_load::policy::Weight;

use super::Score;
use crate::cluster::{Cluster, NodeSet};
use crate::model::Pod;

const MIB: f64 = 1024.0 * 1024.0;
/// Less than this is not worth having.
const LEAST: f64 = 23.0 * MIB;
/// More than this for each container is no better.
const MOST: f64 = 1000.0 * MIB;

/// Prefers nodes that hold the pod's images. One that few nodes hold counts for less, lest they get every pod.
pub(super) struct ImageLocality;

impl Score for ImageLocality {
    fn name(&self) -> &'static str {
        "ImageLocality"
    }

    fn weight(&self, policy: &Policy) -> Weight {
        policy.scores.image_locality
    }

    fn score(&self, cluster: &Cluster, pod: &Pod, nodes: &NodeSet) -> Option<Vec<f64>> {
        let all = cluster.nodes.all.len() as f64;
        let images = pod.images.iter().map(|image| cluster.nodes.images.get(image));
        let held: Vec<_> = images
            .map(|sizes| (sizes, sizes.iter().len() as f64 / all))
            .filter(|(_, it)| *it > 0.0)
            .collect();
        held.first()?;
        let most = MOST * pod.images.len() as f64;
        let score = |node| {
            let bytes: f64 =
                held.iter().map(|(sizes, spread)| (sizes.get(node) as f64 * spread).floor()).sum();
            (100.0 * (bytes.clamp(LEAST, most) - LEAST) / (most - LEAST)).floor()
        };
        Some(nodes.iter().map(score).collect())
    }
}
