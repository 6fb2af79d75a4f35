use super::{Filter, Reason, Sieve, suits};
use crate::cluster::{Change, Cluster};
use crate::model::{Labels, Name, Pod, ZONE};
use crate::volumes;

const ELSEWHERE: Reason = Reason::incurable("node(s) had no available volume zone");
const REGION: &str = "topology.kubernetes.io/region";
/// Each label, with the one that a node may have in its place.
const KEYS: [(&str, &str); 4] = [
    (ZONE, ZONE),
    (REGION, REGION),
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("failure-domain.beta.kubernetes.io/region", REGION),
];

/// A volume that is labelled with zones or regions can be used only in them.
pub(super) struct VolumeZone;

impl Filter for VolumeZone {
    fn name(&self) -> &'static str {
        "VolumeZone"
    }

    fn precheck(&self, cluster: &Cluster, pod: &Pod) -> Result<(), String> {
        let missing = bound(cluster, pod).find(|name| !cluster.storage.volumes.contains_key(*name));
        missing.map_or(Ok(()), |name| Err(format!("persistentvolume {name:?} not found")))
    }

    fn filter(&self, cluster: &Cluster, pod: &Pod, sieve: &mut Sieve) {
        for volume in bound(cluster, pod).filter_map(|name| cluster.storage.volumes.get(name)) {
            sieve.reject_if(ELSEWHERE, |node| {
                cluster.nodes.get(node).is_some_and(|node| !reaches(&node.labels, &volume.labels))
            });
        }
    }

    fn wakes(&self, cluster: &Cluster, pod: &Pod, change: &Change) -> bool {
        volumes::concerns(&cluster.storage, pod, change)
            || change.relabelled_node().is_some_and(|node| suits(pod, node))
    }
}

fn bound<'a>(cluster: &'a Cluster, pod: &Pod) -> impl Iterator<Item = &'a Name> {
    pod.claims().filter_map(|key| cluster.storage.claims.get(&key)?.volume.as_ref())
}

fn reaches(node: &Labels, volume: &Labels) -> bool {
    let allows = |(key, fallback): &(&str, &str)| {
        let Some(listed) = volume.get(key).filter(|listed| listed.split("__").all(|it| !it.is_empty()))
        else {
            return true;
        };
        node.get(key).or_else(|| node.get(fallback)).is_some_and(|own| listed.split("__").any(|it| it == own))
    };
    // A cluster in one zone need not label its nodes.
    KEYS.iter().all(allows) || KEYS.iter().all(|(key, _)| node.get(key).is_none())
}
