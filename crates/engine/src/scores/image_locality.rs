use multiversion::multiversion;
use plimsoll_load::Policy;
use plimsoll_load::policy::Weight;

use super::{PerNode, Score, Scorer};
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

    fn score<'a>(&self, cluster: &'a Cluster, pod: &Pod, _: &NodeSet) -> Option<Scorer<'a>> {
        let (all, mut bytes) = (cluster.nodes.all.len() as f64, None);
        for image in pod.images.iter().filter_map(|image| cluster.nodes.images.get(image)) {
            let bytes = bytes.get_or_insert_with(|| PerNode::zeros(cluster));
            let worth = (image.size as f64 * (image.holders.len() as f64 / all)).floor();
            for holder in &image.holders {
                bytes.add(*holder, worth);
            }
        }
        let (PerNode(bytes), most) = (bytes?, MOST * pod.images.len() as f64);
        Some(Box::new(move |first, scores| locality(scores, &bytes[first..], most)))
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn locality(scores: &mut [f64], bytes: &[f64], most: f64) {
    for (score, bytes) in scores.iter_mut().zip(bytes) {
        *score = (100.0 * (bytes.max(LEAST).min(most) - LEAST) / (most - LEAST)).floor();
    }
}
