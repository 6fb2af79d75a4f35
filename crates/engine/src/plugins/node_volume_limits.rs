//! How many volumes a node can attach.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::cache::{Cache, ClusterEvent, EventKind, NodeId, Storage, StorageEvent};
use crate::framework::{Blockers, Diagnosis, EventContext, Filter, Plugin, Reason};
use crate::model::{CsiVolume, Key, Name, Pod, PodVolume};

const TOO_MANY: Reason = Reason::resolvable("node(s) exceed max volume count");

/// A node can attach only so many volumes of each CSI driver, and none of one that it must have and lacks.
#[derive(Debug)]
pub(crate) struct NodeVolumeLimits;

impl Plugin for NodeVolumeLimits {
    fn name(&self) -> &'static str {
        "NodeVolumeLimits"
    }

    fn events(&self) -> &'static [EventKind] {
        &[EventKind::Storage, EventKind::PodRelease]
    }

    fn queueing_hint(&self, EventContext { cache, pod, event, .. }: EventContext) -> bool {
        match event {
            ClusterEvent::Storage(StorageEvent::Attachable) => true,
            ClusterEvent::Storage(StorageEvent::Claim(key)) => pod.claims().any(|claim| claim == *key),
            _ => event.departure().is_some_and(|left| volumes(&cache.storage, &left.pod).next().is_some()),
        }
    }
}

impl Filter for NodeVolumeLimits {
    fn filter(&self, cache: &Cache, pod: &Pod, diagnosis: &mut Diagnosis) {
        let storage = &cache.storage;
        let own: FxHashSet<_> = volumes(storage, pod).collect();
        if own.is_empty() {
            return;
        }
        let drivers: FxHashSet<_> = own.iter().map(|volume| &volume.driver).collect();
        for driver in drivers.into_iter().filter(|driver| storage.required_drivers.contains(*driver)) {
            let text = format!(
                "{driver} CSI driver is not installed on the node (spec.preventPodSchedulingIfMissing)"
            );
            diagnosis.reject_if(Reason { text: text.into(), is_resolvable: false }, |node| {
                storage
                    .installed_drivers
                    .get(cache.nodes.name(node))
                    .is_none_or(|installed| !installed.contains(driver))
            });
        }
        let mut attached = FxHashMap::<_, Vec<_>>::default();
        for attachment in storage.attachments.values() {
            attached.entry(&attachment.node).or_default().extend(csi(storage, &attachment.volume));
        }
        diagnosis.reject_if(TOO_MANY, |node| {
            let name = cache.nodes.name(node);
            let Some(limits) = storage.attach_limits.get(name) else { return false };
            let of_pods = cache.pods.on(node).iter().flat_map(|pod| volumes(storage, pod));
            let held: FxHashSet<_> =
                of_pods.chain(attached.get(name).into_iter().flatten().cloned()).collect();
            limits.iter().any(|(driver, limit)| {
                let new = own.difference(&held).filter(|volume| volume.driver == *driver).count();
                new > 0 && new + held.iter().filter(|volume| volume.driver == *driver).count() > *limit
            })
        });
    }

    fn blockers(&self, cache: &Cache, _: &Pod, node: NodeId) -> Option<Blockers> {
        Some(Blockers::new(cache, [node], 1, |other| volumes(&cache.storage, other).count() as i64))
    }
}

fn volumes(storage: &Storage, pod: &Pod) -> impl Iterator<Item = CsiVolume> {
    pod.volumes.iter().filter_map(|volume| match volume {
        PodVolume::Claim(name) | PodVolume::Ephemeral(name) => of_claim(storage, &pod.key.sibling(name)),
        PodVolume::Inline(disk) => disk.csi.clone(),
    })
}

fn csi(storage: &Storage, volume: &Name) -> Option<CsiVolume> {
    storage.volumes.get(volume)?.csi.clone()
}

/// A claim that has no volume yet will get one from its class's provisioner.
fn of_claim(storage: &Storage, key: &Key) -> Option<CsiVolume> {
    let claim = storage.claims.get(key)?;
    match claim.volume.as_ref().filter(|volume| storage.volumes.contains_key(*volume)) {
        Some(volume) => csi(storage, volume),
        None => Some(CsiVolume {
            driver: storage.classes.get(&claim.class)?.provisioner.clone()?,
            handle: format!("claim {key}").into(),
        }),
    }
}
