//! Images that a node need not fetch.

use multiversion::multiversion;

use crate::cache::Cache;
use crate::framework::{PerNode, Plugin, Score, ScoreContext, Scorer};

const MIB: f64 = 1024.0 * 1024.0;
/// Less than this is not worth having.
const LEAST: f64 = 23.0 * MIB;
/// More than this for each image is no better.
const MOST: f64 = 1000.0 * MIB;
/// The release from which the images of volumes count too.
const WITH_VOLUMES: u32 = 37;

/// Prefers nodes that hold the pod's images. One that few nodes hold counts for less, lest they get every pod.
#[derive(Debug)]
pub(crate) struct ImageLocality;

impl Plugin for ImageLocality {
    fn name(&self) -> &'static str {
        "ImageLocality"
    }
}

impl Score for ImageLocality {
    fn score<'a>(&self, cache: &'a Cache, ScoreContext { pod, .. }: ScoreContext) -> Option<Scorer<'a>> {
        let (all, mut bytes) = (cache.nodes.all.len() as f64, None);
        let of_volumes =
            if cache.minor_version >= WITH_VOLUMES { &cache.extras(pod).image_volumes[..] } else { &[] };
        for image in pod.images.iter().chain(of_volumes).filter_map(|image| cache.nodes.images.get(image)) {
            let bytes = bytes.get_or_insert_with(|| PerNode::zeros(cache));
            let worth = (image.size as f64 * (image.holders.len() as f64 / all)).floor();
            for holder in &image.holders {
                bytes.add(*holder, worth);
            }
        }
        let (PerNode(bytes), most) = (bytes?, MOST * (pod.images.len() + of_volumes.len()) as f64);
        Some(Scorer::capped(move |first, scores| locality(scores, &bytes[first..], most)))
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn locality(scores: &mut [f64], bytes: &[f64], most: f64) {
    for (score, bytes) in scores.iter_mut().zip(bytes) {
        *score = (100.0 * (bytes.max(LEAST).min(most) - LEAST) / (most - LEAST)).floor();
    }
}
