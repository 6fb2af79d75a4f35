//! Claims, and the volumes that they have or will get.

mod matcher;
mod progress;
mod score;

use matcher::{Matcher, Unmet};
pub(crate) use score::StorageCapacity;

use crate::cache::{
    Cache, ClusterEvent, EventKind, NodeId, NodeSet, Reservation, Storage, StorageEvent, Txn,
};
use crate::framework::{Diagnosis, EventContext, Filter, Plugin, Reason, Reserve, Reserved};
use crate::model::{Key, Pod, PodVolume};

const UNREACHABLE: Reason = Reason::unresolvable("node(s) didn't match PersistentVolume's node affinity");
const NO_VOLUME: Reason = Reason::unresolvable("node(s) didn't find available persistent volumes to bind");
const MISSING: Reason =
    Reason::unresolvable("node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)");
const NO_ROOM: Reason = Reason::unresolvable("node(s) did not have enough free storage");

/// A node must reach the pod's bound volumes, and be able to get one for each claim that waits for a pod.
#[derive(Debug)]
pub(crate) struct VolumeBinding;

impl Plugin for VolumeBinding {
    fn name(&self) -> &'static str {
        "VolumeBinding"
    }

    fn events(&self) -> &'static [EventKind] {
        &[EventKind::Storage, EventKind::Node]
    }

    fn queueing_hint(&self, EventContext { cache, pod, event, admits }: EventContext) -> bool {
        concerns(&cache.storage, pod, event) || event.relabelled_node().is_some_and(admits)
    }
}

impl Filter for VolumeBinding {
    fn pre_filter(&self, cache: &Cache, pod: &Pod) -> Result<(), String> {
        let mut any_is_unbound = false;
        for volume in &pod.volumes {
            let (PodVolume::Claim(name) | PodVolume::Ephemeral(name)) = volume else { continue };
            let key = pod.key.sibling(name);
            let Some(claim) = cache.storage.claims.get(&key) else {
                return Err(if matches!(volume, PodVolume::Ephemeral(_)) {
                    format!(
                        "waiting for ephemeral volume controller to create the persistentvolumeclaim {name:?}"
                    )
                } else {
                    format!("persistentvolumeclaim {name:?} not found")
                });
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
            any_is_unbound |= claim.bound_volume().is_none() && cache.storage.delaying_class(claim).is_none();
        }
        if any_is_unbound { Err("pod has unbound immediate PersistentVolumeClaims".into()) } else { Ok(()) }
    }

    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        if pod.claims().next().is_none() {
            return;
        }
        let storage = &cache.storage;
        // As in kube-scheduler, the first claim that fails gives the reason.
        let names = || pod.claims().filter_map(|key| storage.claims.get(&key)?.bound_volume());
        let bound = names().map_while(|name| storage.volumes.get(name));
        let reaching = bound.fold(diagnosis.remaining().clone(), |nodes, volume| {
            cache.nodes.matching(&nodes, volume.node_affinity.as_ref())
        });
        let unreachable = diagnosis.remaining().difference(&reaching);
        let is_missing = names().any(|name| !storage.volumes.contains_key(name));
        let missing = if is_missing { reaching } else { NodeSet::default() };

        let matcher = Matcher::new(cache, pod, diagnosis.remaining());
        let (mut no_volume, mut no_room) = (NodeSet::default(), NodeSet::default());
        for node in diagnosis.remaining().iter() {
            match matcher.bindings(node) {
                Ok(_) => {}
                Err(Unmet::NoVolume) => no_volume.insert(node),
                Err(Unmet::NoRoom) => no_room.insert(node),
            }
        }
        diagnosis.reject_each([
            (UNREACHABLE, unreachable),
            (NO_VOLUME, no_volume),
            (NO_ROOM, no_room),
            (MISSING, missing),
        ]);
    }
}

impl Reserve for VolumeBinding {
    fn reserve(&self, txn: &mut Txn, pod: &Pod, node: NodeId, reserved: &mut Reserved) -> Result<(), String> {
        let bindings = Matcher::new(txn, pod, &NodeSet::only(node)).bindings(node).unwrap_or_default();
        if !bindings.is_empty() {
            let node = txn.nodes.name(node).clone();
            txn.reserve_volumes(&pod.key, Reservation { node, bindings: bindings.clone() });
        }
        reserved.volumes = bindings;
        Ok(())
    }

    fn is_ready(&self, cache: &Cache, pod: &Key) -> Result<bool, String> {
        progress::are_bound(cache, pod)
    }

    fn unreserve(&self, txn: &mut Txn, pod: &Key) -> Vec<ClusterEvent> {
        let Some(Reservation { bindings, .. }) = txn.release_volumes(pod) else { return Vec::new() };
        // Others may now have what it did not get.
        let freed = bindings.iter().filter_map(|binding| match txn.storage.claims.get(&binding.claim) {
            Some(claim) if claim.volume.is_some() => None,
            Some(claim) => Some(StorageEvent::Class(claim.class.clone())),
            None => Some(StorageEvent::Supply),
        });
        freed.map(ClusterEvent::Storage).collect()
    }
}

/// Whether an event is to one of the pod's claims, or to what they are or could be bound to.
pub(super) fn concerns(storage: &Storage, pod: &Pod, event: &ClusterEvent) -> bool {
    let ClusterEvent::Storage(event) = event else { return false };
    pod.claims().any(|key| {
        let claim = storage.claims.get(&key);
        let unbound_class = claim.filter(|claim| claim.volume.is_none()).map(|claim| &claim.class);
        match event {
            StorageEvent::Claim(changed) => *changed == key,
            StorageEvent::Volume(name, offered) => {
                claim.is_some_and(|claim| claim.volume.as_ref() == Some(name))
                    || (offered.is_some() && offered.as_ref() == unbound_class)
            }
            StorageEvent::Class(class) => unbound_class == Some(class),
            StorageEvent::Supply => unbound_class.is_some(),
            StorageEvent::Attachable => false,
        }
    })
}
