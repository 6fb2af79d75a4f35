//! Claims, volumes and the objects that describe CSI drivers.

use rustc_hash::{FxHashMap, FxHashSet};

use super::maps::replace;
use super::{Choice, ClaimBinding};
use crate::model::{Attachment, Capacity, Claim, Key, Name, StorageClass, Volume};

/// A storage object's new state, which is `None` once it is gone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum StorageUpdate {
    /// A PersistentVolumeClaim, by namespace and name.
    Claim(Key, Option<Claim>),
    /// A PersistentVolume, whether it is bound or free.
    Volume(Name, Option<Volume>),
    /// A StorageClass, which says when and where its claims are bound.
    Class(Name, Option<StorageClass>),
    /// A CSINode: how many volumes of each driver the node can attach.
    AttachLimits(Name, Option<Vec<(Name, usize)>>),
    /// A CSIDriver: whether it reports its capacity.
    ReportsCapacity(Name, Option<bool>),
    /// A CSINode: the drivers that the node has.
    InstalledDrivers(Name, Option<Vec<Name>>),
    /// A CSIDriver: whether its volumes' pods must keep off the nodes that lack it.
    RequiresInstallation(Name, bool),
    /// A CSIStorageCapacity: the room that a driver has left for new volumes.
    Capacity(Key, Option<Capacity>),
    /// A CSIStorageCapacity: the bytes that are left in all, which may be more than any one volume can have.
    FreeSpace(Key, Option<i64>),
    /// A VolumeAttachment, which counts against its node's limit even without a pod.
    Attachment(Name, Option<Attachment>),
}

/// What a waiting pod could gain from a change in storage.
#[derive(Clone, Debug)]
pub(crate) enum StorageEvent {
    Claim(Key),
    /// A volume, with its class if it is free to be claimed.
    Volume(Name, Option<Name>),
    /// The class, or the room for its volumes.
    Class(Name),
    /// Something that any unbound claim may depend on.
    Supply,
    /// What some node can still attach.
    Attachable,
}

#[derive(Debug, Default)]
pub(crate) struct Storage {
    pub(crate) claims: FxHashMap<Key, Claim>,
    pub(crate) volumes: FxHashMap<Name, Volume>,
    pub(crate) classes: FxHashMap<Name, StorageClass>,
    pub(crate) attach_limits: FxHashMap<Name, Vec<(Name, usize)>>,
    pub(crate) reports_capacity: FxHashMap<Name, bool>,
    pub(crate) installed_drivers: FxHashMap<Name, Vec<Name>>,
    pub(crate) required_drivers: FxHashSet<Name>,
    pub(crate) capacities: FxHashMap<Key, Capacity>,
    /// By the key of the capacity.
    pub(crate) free_space: FxHashMap<Key, i64>,
    pub(crate) attachments: FxHashMap<Name, Attachment>,
    /// Set while the API server has no CSIStorageCapacity, so that no capacity can be known.
    pub(crate) ignores_capacity: bool,
    /// By pod.
    pub(crate) reserved: FxHashMap<Key, Reservation>,
}

/// What has been chosen for one pod's claims, which the API server may not show yet.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reservation {
    pub(crate) node: Name,
    pub(crate) bindings: Vec<ClaimBinding>,
}

impl Storage {
    pub(crate) fn apply(&mut self, update: StorageUpdate) -> Option<StorageEvent> {
        match update {
            StorageUpdate::Claim(key, claim) => {
                replace(&mut self.claims, key.clone(), claim).then_some(StorageEvent::Claim(key))
            }
            StorageUpdate::Volume(name, volume) => {
                // A volume that is reserved for a claim is on offer to that claim until the two are bound.
                let is_taken = |volume: &Volume| {
                    let claim = volume.claim.as_ref().map(|claim| self.claims.get(&claim.key));
                    claim.is_some_and(|claim| claim.is_none_or(|claim| claim.bound_volume().is_some()))
                };
                let class =
                    volume.as_ref().filter(|volume| !is_taken(volume)).map(|volume| volume.class.clone());
                replace(&mut self.volumes, name.clone(), volume).then_some(StorageEvent::Volume(name, class))
            }
            StorageUpdate::Class(name, class) => {
                replace(&mut self.classes, name.clone(), class).then_some(StorageEvent::Class(name))
            }
            StorageUpdate::AttachLimits(node, limits) => {
                replace(&mut self.attach_limits, node, limits).then_some(StorageEvent::Attachable)
            }
            StorageUpdate::ReportsCapacity(driver, reports) => {
                replace(&mut self.reports_capacity, driver, reports).then_some(StorageEvent::Supply)
            }
            StorageUpdate::InstalledDrivers(node, drivers) => {
                replace(&mut self.installed_drivers, node, drivers).then_some(StorageEvent::Attachable)
            }
            StorageUpdate::RequiresInstallation(driver, true) => {
                self.required_drivers.insert(driver);
                None
            }
            StorageUpdate::RequiresInstallation(driver, false) => {
                self.required_drivers.remove(&driver).then_some(StorageEvent::Attachable)
            }
            StorageUpdate::Capacity(key, capacity) => {
                let class = capacity.as_ref().map(|capacity| StorageEvent::Class(capacity.class.clone()));
                replace(&mut self.capacities, key, capacity).then_some(class)?
            }
            StorageUpdate::FreeSpace(key, bytes) => {
                replace(&mut self.free_space, key, bytes);
                None
            }
            StorageUpdate::Attachment(name, attachment) => {
                let is_gone = attachment.is_none();
                (replace(&mut self.attachments, name, attachment) && is_gone)
                    .then_some(StorageEvent::Attachable)
            }
        }
    }

    fn reservations(&self) -> impl Iterator<Item = (&Name, &ClaimBinding)> {
        self.reserved
            .values()
            .flat_map(|Reservation { node, bindings }| bindings.iter().map(move |binding| (node, binding)))
    }

    /// The volumes that we have chosen for claims, each with its claim.
    pub(crate) fn reserved_volumes(&self) -> FxHashMap<&Name, &Key> {
        let volumes = self.reservations().filter_map(|(_, binding)| match &binding.choice {
            Choice::Bind { volume, .. } => Some((volume, &binding.claim)),
            Choice::Provision => None,
        });
        volumes.collect()
    }

    /// The node that a claim's volume is being made for.
    pub(crate) fn selected_node<'a>(&'a self, key: &Key, claim: &'a Claim) -> Option<&'a Name> {
        let reserved = || {
            self.reservations()
                .find(|(_, binding)| binding.claim == *key && binding.choice == Choice::Provision)
        };
        claim.selected_node.as_ref().or_else(|| Some(reserved()?.0))
    }

    /// The class of a claim that is left unbound until a pod uses it.
    pub(crate) fn delaying_class(&self, claim: &Claim) -> Option<&StorageClass> {
        self.classes.get(&claim.class).filter(|class| class.waits_for_consumer && claim.volume.is_none())
    }
}
