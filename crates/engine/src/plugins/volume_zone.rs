//! Volumes that name their zones in labels.

use super::volume_binding;
use crate::cache::{Cache, EventKind};
use crate::framework::{Diagnosis, EventContext, Filter, Plugin, Reason};
use crate::model::{Labels, Name, Pod, ZONE};

const ELSEWHERE: Reason = Reason::unresolvable("node(s) had no available volume zone");
const REGION: &str = "topology.kubernetes.io/region";
/// Each label, with the one that a node may have in its place.
const KEYS: [(&str, &str); 4] = [
    (ZONE, ZONE),
    (REGION, REGION),
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("failure-domain.beta.kubernetes.io/region", REGION),
];

/// A volume that is labelled with zones or regions can be used only in them.
#[derive(Debug)]
pub(crate) struct VolumeZone;

impl Plugin for VolumeZone {
    fn name(&self) -> &'static str {
        "VolumeZone"
    }

    fn events(&self) -> &'static [EventKind] {
        &[EventKind::Storage, EventKind::Node]
    }

    fn queueing_hint(&self, EventContext { cache, pod, event, admits }: EventContext) -> bool {
        volume_binding::concerns(&cache.storage, pod, event) || event.relabelled_node().is_some_and(admits)
    }
}

impl Filter for VolumeZone {
    fn pre_filter(&self, cache: &Cache, pod: &Pod) -> Result<(), String> {
        let missing = bound(cache, pod).find(|name| !cache.storage.volumes.contains_key(*name));
        missing.map_or(Ok(()), |name| Err(format!("persistentvolume {name:?} not found")))
    }

    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        for volume in bound(cache, pod).filter_map(|name| cache.storage.volumes.get(name)) {
            diagnosis.reject_if(ELSEWHERE, |node| {
                cache.nodes.get(node).is_some_and(|node| !reaches(&node.labels, &volume.labels))
            });
        }
    }
}

fn bound<'a>(cache: &'a Cache, pod: &Pod) -> impl Iterator<Item = &'a Name> {
    pod.claims().filter_map(|key| cache.storage.claims.get(&key)?.volume.as_ref())
}

fn reaches(node: &Labels, volume: &Labels) -> bool {
    let allows = |(key, fallback): &(&str, &str)| {
        let Some(listed) = volume.get(key).filter(|listed| listed.split("__").all(|zone| !zone.is_empty()))
        else {
            return true;
        };
        node.get(key)
            .or_else(|| node.get(fallback))
            .is_some_and(|own| listed.split("__").any(|zone| zone == own))
    };
    // A cluster in one zone need not label its nodes.
    KEYS.iter().all(allows) || KEYS.iter().all(|(key, _)| node.get(key).is_none())
}
