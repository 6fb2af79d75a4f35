use super::{Filter, Reason, Sieve, suits};
use crate::cluster::{Change, Cluster, NodeSet};
use crate::model::{Pod, PodVolume};
use crate::volumes::{self, Matcher, Unmet};

const UNREACHABLE: Reason = Reason::incurable("node(s) didn't match PersistentVolume's node affinity");
const NO_VOLUME: Reason = Reason::incurable("node(s) didn't find available persistent volumes to bind");
const NO_ROOM: Reason = Reason::incurable("node(s) did not have enough free storage");

/// A node must reach the pod's bound volumes, and be able to get one for each claim that waits for a pod.
pub(super) struct VolumeBinding;

impl Filter for VolumeBinding {
    fn name(&self) -> &'static str {
        "VolumeBinding"
    }

    fn precheck(&self, cluster: &Cluster, pod: &Pod) -> Result<(), String> {
        let mut any_is_unbound = false;
        for volume in &pod.volumes {
            let (PodVolume::Claim(name) | PodVolume::Ephemeral(name)) = volume else { continue };
            let key = pod.key.sibling(name);
            let Some(claim) = cluster.storage.claims.get(&key) else {
                return Err(format!(
                    "waiting for ephemeral volume controller to create the persistentvolumeclaim {name:?}"
                ));
            };
            if claim.is_lost {
                let volume = claim.volume.as_deref().unwrap_or_default();
                return Err(format!(
                    "persistentvolumeclaim {name:?} bound to non-existent persistentvolume {volume:?}"
                ));
            }
            if claim.is_deleted {
                return Err(format!("persistentvolumeclaim {name:?} is being deleted"));
            }
            if matches!(volume, PodVolume::Ephemeral(_)) && claim.owner_uid.as_ref() != Some(&pod.uid) {
                return Err(format!("PVC {key} was not created for pod {} (pod is not owner)", pod.key));
            }
            any_is_unbound |=
                claim.bound_volume().is_none() && cluster.storage.delaying_class(claim).is_none();
        }
        if any_is_unbound { Err("pod has unbound immediate PersistentVolumeClaims".into()) } else { Ok(()) }
    }

    fn filter(&self, cluster: &Cluster, pod: &Pod, sieve: &mut Sieve) {
        if pod.claims().next().is_none() {
            return;
        }
        let storage = &cluster.storage;
        let bound =
            pod.claims().filter_map(|key| storage.volumes.get(storage.claims.get(&key)?.bound_volume()?));
        let mut unreachable = sieve.remaining().clone();
        unreachable -= &bound
            .fold(unreachable.clone(), |nodes, it| cluster.nodes.matching(&nodes, it.node_affinity.as_ref()));

        let matcher = Matcher::new(cluster, pod, sieve.remaining());
        let (mut no_volume, mut no_room) = (NodeSet::default(), NodeSet::default());
        for node in sieve.remaining().iter() {
            match matcher.bindings(node) {
                Ok(_) => {}
                Err(Unmet::NoVolume) => no_volume.insert(node),
                Err(Unmet::NoRoom) => no_room.insert(node),
            }
        }
        sieve.reject_each([(UNREACHABLE, unreachable), (NO_VOLUME, no_volume), (NO_ROOM, no_room)]);
    }

    fn wakes(&self, cluster: &Cluster, pod: &Pod, change: &Change) -> bool {
        volumes::concerns(&cluster.storage, pod, change)
            || change.relabelled_node().is_some_and(|node| suits(pod, node))
    }
}
