//! Volumes that cannot be shared.

use rustc_hash::FxHashMap;

use crate::cache::{Cache, ClusterEvent, EventKind, NodeId, StorageEvent};
use crate::framework::{Blockers, Diagnosis, EventContext, Filter, Plugin, Reason};
use crate::model::{InlineDisk, Key, Pod, PodVolume};

const DISK_IN_USE: Reason = Reason::resolvable("node(s) had no available disk");
const CLAIM_IN_USE: Reason = Reason::resolvable(
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod",
);

/// Some volumes serve one pod on a node, and some one pod in all.
#[derive(Debug)]
pub(crate) struct VolumeRestrictions;

impl Plugin for VolumeRestrictions {
    fn name(&self) -> &'static str {
        "VolumeRestrictions"
    }

    fn events(&self) -> &'static [EventKind] {
        &[EventKind::Storage, EventKind::PodRelease]
    }

    fn queueing_hint(&self, EventContext { cache, pod, event, .. }: EventContext) -> bool {
        if let ClusterEvent::Storage(StorageEvent::Claim(key)) = event {
            return pod.claims().any(|claim| claim == *key);
        }
        event.departure().is_some_and(|left| {
            share_a_disk(pod, &left.pod)
                || exclusive_claims(cache, pod).any(|own| left.pod.claims().any(|claim| claim == own))
        })
    }
}

impl Filter for VolumeRestrictions {
    fn pre_filter(&self, cache: &Cache, pod: &Pod) -> Result<(), String> {
        pod.volumes.iter().try_for_each(|volume| match volume {
            PodVolume::Claim(name) if !cache.storage.claims.contains_key(&pod.key.sibling(name)) => {
                Err(format!("persistentvolumeclaim {name:?} not found"))
            }
            _ => Ok(()),
        })
    }

    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        if disks(pod).next().is_some() {
            let clashes = clash_test(pod);
            let clashing = cache.pods.disks.iter().filter(|(disk, _)| clashes(disk));
            diagnosis.reject(DISK_IN_USE, clashing.flat_map(|(_, users)| users.nodes()).collect());
        }
        if exclusive_claims(cache, pod).any(|claim| cache.pods.claims.contains(&claim)) {
            diagnosis.reject_if(CLAIM_IN_USE, |_| true);
        }
    }

    fn blockers(&self, cache: &Cache, pod: &Pod, node: NodeId) -> Option<Blockers> {
        Blockers::all(cache, [node], |other| share_a_disk(pod, other)).or_else(|| {
            exclusive_claims(cache, pod).find_map(|own| {
                Blockers::all(cache, cache.pods.claims.get(&own).nodes(), |other| {
                    other.claims().any(|claim| claim == own)
                })
            })
        })
    }
}

fn disks(pod: &Pod) -> impl Iterator<Item = &InlineDisk> {
    pod.volumes
        .iter()
        .filter_map(|volume| if let PodVolume::Inline(disk) = volume { Some(&**disk) } else { None })
}

fn share_a_disk(a: &Pod, b: &Pod) -> bool {
    disks(b).any(clash_test(a))
}

/// Tells whether a disk clashes with any of the pod's, however many those are.
fn clash_test(pod: &Pod) -> impl Fn(&InlineDisk) -> bool {
    let mut is_shareable = FxHashMap::default();
    for disk in disks(pod) {
        for identity in &disk.identities {
            *is_shareable.entry(identity).or_insert(true) &= disk.is_shareable;
        }
    }
    move |other| {
        let mut shared = other.identities.iter().filter_map(|identity| is_shareable.get(identity));
        shared.any(|own| !(*own && other.is_shareable))
    }
}

fn exclusive_claims(cache: &Cache, pod: &Pod) -> impl Iterator<Item = Key> {
    pod.claims()
        .filter(|key| cache.storage.claims.get(key).is_some_and(|claim| claim.access_modes.is_once_pod()))
}
