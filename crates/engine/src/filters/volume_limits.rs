use rustc_hash::{FxHashMap, FxHashSet};

use super::{Blockers, Filter, Reason, Sieve};
use crate::cluster::{Change, Cluster, NodeId, Storage, StorageChange};
use crate::model::{CsiVolume, Key, Name, Pod, PodVolume};

const TOO_MANY: Reason = Reason::curable("node(s) exceed max volume count");
const NO_DRIVER: Reason =
    Reason::incurable("node(s) lacked a CSI driver that has spec.preventPodSchedulingIfMissing");

/// A node can attach only so many volumes of each CSI driver, and none of one that it must have and lacks.
pub(super) struct NodeVolumeLimits;

impl Filter for NodeVolumeLimits {
    fn name(&self) -> &'static str {
        "NodeVolumeLimits"
    }

    fn filter(&self, cluster: &Cluster, pod: &Pod, sieve: &mut Sieve) {
        let storage = &cluster.storage;
        let own: FxHashSet<_> = volumes(storage, pod).collect();
        if own.is_empty() {
            return;
        }
        let drivers: FxHashSet<_> = own.iter().map(|volume| &volume.driver).collect();
        for driver in drivers.into_iter().filter(|driver| storage.required_drivers.contains(*driver)) {
            sieve.reject_if(NO_DRIVER, |node| {
                storage.installed_drivers.get(cluster.nodes.name(node)).is_none_or(|it| !it.contains(driver))
            });
        }
        let mut attached = FxHashMap::<_, Vec<_>>::default();
        for attachment in storage.attachments.values() {
            attached.entry(&attachment.node).or_default().extend(csi(storage, &attachment.volume));
        }
        sieve.reject_if(TOO_MANY, |node| {
            let name = cluster.nodes.name(node);
            let Some(limits) = storage.attach_limits.get(name) else { return false };
            let of_pods = cluster.pods.on(node).iter().flat_map(|pod| volumes(storage, pod));
            let held: FxHashSet<_> =
                of_pods.chain(attached.get(name).into_iter().flatten().cloned()).collect();
            limits.iter().any(|(driver, limit)| {
                let new = own.difference(&held).filter(|it| it.driver == *driver).count();
                new > 0 && new + held.iter().filter(|it| it.driver == *driver).count() > *limit
            })
        });
    }

    fn blockers(&self, cluster: &Cluster, _: &Pod, node: NodeId) -> Option<Blockers> {
        Some(Blockers::new(cluster, [node], 1, |other| volumes(&cluster.storage, other).count() as i64))
    }

    fn wakes(&self, cluster: &Cluster, pod: &Pod, change: &Change) -> bool {
        match change {
            Change::Storage(StorageChange::Attachable) => true,
            Change::Storage(StorageChange::Claim(key)) => pod.claims().any(|claim| claim == *key),
            _ => change.departure().is_some_and(|left| volumes(&cluster.storage, &left.pod).next().is_some()),
        }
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
