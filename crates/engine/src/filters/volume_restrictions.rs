use rustc_hash::FxHashMap;

use super::{Blockers, Filter, Reason, Sieve};
use crate::cluster::{Change, Cluster, NodeId, StorageChange};
use crate::model::{InlineDisk, Key, Pod, PodVolume};

const DISK_IN_USE: Reason = Reason::curable("node(s) had no available disk");
const CLAIM_IN_USE: Reason = Reason::curable(
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod",
);

/// Some volumes serve one pod on a node, and some one pod in all.
pub(super) struct VolumeRestrictions;

impl Filter for VolumeRestrictions {
    fn name(&self) -> &'static str {
        "VolumeRestrictions"
    }

    fn precheck(&self, cluster: &Cluster, pod: &Pod) -> Result<(), String> {
        pod.volumes.iter().try_for_each(|volume| match volume {
            PodVolume::Claim(name) if !cluster.storage.claims.contains_key(&pod.key.sibling(name)) => {
                Err(format!("persistentvolumeclaim {name:?} not found"))
            }
            _ => Ok(()),
        })
    }

    fn filter(&self, cluster: &Cluster, pod: &Pod, sieve: &mut Sieve) {
        if disks(pod).next().is_some() {
            let clashes = clash_test(pod);
            let clashing = cluster.pods.disks.iter().filter(|(disk, _)| clashes(disk));
            sieve.reject(DISK_IN_USE, clashing.flat_map(|(_, users)| users.nodes()).collect());
        }
        if exclusive_claims(cluster, pod).any(|claim| cluster.pods.claims.contains(&claim)) {
            sieve.reject_if(CLAIM_IN_USE, |_| true);
        }
    }

    fn blockers(&self, cluster: &Cluster, pod: &Pod, node: NodeId) -> Option<Blockers> {
        Blockers::all(cluster, [node], |other| share_a_disk(pod, other)).or_else(|| {
            exclusive_claims(cluster, pod).find_map(|own| {
                Blockers::all(cluster, cluster.pods.claims.get(&own).nodes(), |other| {
                    other.claims().any(|claim| claim == own)
                })
            })
        })
    }

    fn wakes(&self, cluster: &Cluster, pod: &Pod, change: &Change) -> bool {
        if let Change::Storage(StorageChange::Claim(key)) = change {
            return pod.claims().any(|claim| claim == *key);
        }
        change.departure().is_some_and(|left| {
            share_a_disk(pod, &left.pod)
                || exclusive_claims(cluster, pod).any(|own| left.pod.claims().any(|claim| claim == own))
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

fn exclusive_claims(cluster: &Cluster, pod: &Pod) -> impl Iterator<Item = Key> {
    pod.claims()
        .filter(|key| cluster.storage.claims.get(key).is_some_and(|claim| claim.access_modes.is_once_pod()))
}
