//! Takes in what the watches show of devices, and keeps what follows from it in step.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_load::Time;
use plimsoll_load::gpu::GpuLoad;
use rustc_hash::FxHashMap;

use super::claims::{ClaimState, ClaimWrite, Claims};
use super::inventory::{Extent, Inventory, Pool, Slice};
use super::load::GpuLoads;
use super::selection::Selectors;
use super::verdicts::Verdicts;
use crate::cache::maps::replace;
use crate::cache::nodes::Nodes;
use crate::cache::{Column, NodeId, NodeSet};
use crate::model::{
    CLASS_RESOURCE_PREFIX, DeviceClass, DeviceTaintRule, Key, Name, ResourceClaim, ResourceSlice,
    is_gpu_driver,
};

/// The new state of an object of `resource.k8s.io`, which is `None` once it is gone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum DeviceUpdate {
    /// A ResourceSlice.
    Slice(Name, Option<ResourceSlice>),
    /// A DeviceClass.
    Class(Name, Option<DeviceClass>),
    /// A ResourceClaim.
    Claim(Key, Option<Arc<ResourceClaim>>),
    /// A DeviceTaintRule.
    TaintRule(Name, Option<DeviceTaintRule>),
    /// Whether a resource such as `resourceclaims` can be read. No device is allocated while one cannot.
    Readable(Name, bool),
    /// The load of a GPU, by the name of its node and its own.
    Load(Name, Name, Option<GpuLoad>),
}

/// What a waiting pod could gain from a change to devices.
#[derive(Clone, Debug)]
pub(crate) enum DeviceEvent {
    Claim(Key),
    /// Devices have appeared, or been freed.
    Supply(Extent),
}

/// The GPUs that a node has in slices of its own.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Gpus {
    pub(crate) all: i64,
    pub(crate) free: i64,
}

#[derive(Debug, Default)]
pub(crate) struct Devices {
    pub(crate) classes: FxHashMap<Name, DeviceClass>,
    /// The extended resource that each class serves.
    served: FxHashMap<Name, Name>,
    pub(crate) inventory: Inventory,
    pub(crate) claims: Claims,
    pub(crate) taint_rules: FxHashMap<Name, DeviceTaintRule>,
    pub(crate) unreadable: BTreeSet<Name>,
    /// The claims of each pod that has been placed, and has not been seen bound.
    pub(crate) reserved: BTreeMap<Key, Vec<Key>>,
    /// Set while room is being planned. A device then counts as free once the pods that hold it are gone.
    pub(crate) anticipates_release: bool,
    pub(crate) selectors: Selectors,
    pub(crate) verdicts: Verdicts,
    pub(crate) gpus: Column<Gpus>,
    pub(crate) gpu_nodes: NodeSet,
    pub(crate) gpu_loads: GpuLoads,
}

impl Devices {
    pub(crate) fn apply(&mut self, nodes: &Nodes, update: DeviceUpdate) -> Vec<DeviceEvent> {
        let everywhere = |has_changed| if has_changed { Extent::EVERYWHERE } else { Extent::default() };
        let extent = match update {
            DeviceUpdate::Claim(key, claim) => return self.observe(nodes, &key, claim),
            DeviceUpdate::Load(node, gpu, load) => {
                self.gpu_loads.set(node, gpu, load);
                Extent::default()
            }
            DeviceUpdate::Slice(name, slice) => self.inventory.set(&name, slice),
            DeviceUpdate::Class(name, class) => everywhere(replace(&mut self.classes, name, class)),
            DeviceUpdate::TaintRule(name, rule) => everywhere(replace(&mut self.taint_rules, name, rule)),
            DeviceUpdate::Readable(resource, true) => everywhere(self.unreadable.remove(&resource)),
            DeviceUpdate::Readable(resource, false) => everywhere(self.unreadable.insert(resource)),
        };
        self.touch(nodes, &extent);
        (!extent.is_empty()).then_some(DeviceEvent::Supply(extent)).into_iter().collect()
    }

    fn observe(&mut self, nodes: &Nodes, key: &Key, claim: Option<Arc<ResourceClaim>>) -> Vec<DeviceEvent> {
        let old = self.claims.get(key).cloned().unwrap_or_default();
        if old.observed == claim {
            return Vec::new();
        }
        // What was promised of an earlier claim of this name is void.
        let is_same =
            old.observed.as_ref().is_none_or(|old| claim.as_ref().is_some_and(|new| new.uid == old.uid));
        let kept = if is_same { old } else { ClaimState::default() };
        self.set_claim(nodes, key, Some(ClaimState { observed: claim, ..kept })).1
    }

    /// Returns the state that there was, and the events by which waiting pods may gain.
    pub(crate) fn set_claim(
        &mut self,
        nodes: &Nodes,
        key: &Key,
        state: Option<ClaimState>,
    ) -> (Option<ClaimState>, Vec<DeviceEvent>) {
        let (old, mut events) = (self.claims.set(key, state), vec![DeviceEvent::Claim(key.clone())]);
        let (before, after) = (
            old.iter().flat_map(ClaimState::taken),
            self.claims.get(key).into_iter().flat_map(ClaimState::taken),
        );
        let changed =
            before.clone().ne(after.clone()).then(move || [before.collect::<Vec<_>>(), after.collect()]);
        if let Some([freed, taken]) =
            changed.map(|sides| sides.map(|devices| self.inventory.extent_of(devices.into_iter())))
        {
            self.touch(nodes, &taken);
            self.touch(nodes, &freed);
            events.extend((!freed.is_empty()).then_some(DeviceEvent::Supply(freed)));
        }
        (old, events)
    }

    pub(crate) fn count_write(&mut self, nodes: &Nodes, key: &Key, write: ClaimWrite) -> Vec<DeviceEvent> {
        let Some(mut state) = self.claims.get(key).filter(|state| state.assumed.is_some()).cloned() else {
            return Vec::new();
        };
        match write {
            ClaimWrite::Sent(at) => (state.sent, state.sent_at) = (state.sent.saturating_add(1), at),
            ClaimWrite::Refused => state.sent = state.sent.saturating_sub(1),
            ClaimWrite::ShownFrom(version) => {
                state.sent = state.sent.saturating_sub(1);
                state.awaited_version = state.awaited_version.max(Some(version));
            }
        }
        self.set_claim(nodes, key, Some(state)).1
    }

    /// Frees the devices of the writes that can no longer take effect.
    pub(crate) fn expire(&mut self, nodes: &Nodes, now: Time) -> Vec<DeviceEvent> {
        self.gpu_loads.expire(now);
        let expired = self.claims.iter().filter(|(_, state)| state.has_outlived_doubt(now));
        let undoubted = |state: &ClaimState| ClaimState { sent: 0, awaited_version: None, ..state.clone() };
        let expired: Vec<_> = expired.map(|(key, state)| (key.clone(), undoubted(state))).collect();
        expired.into_iter().flat_map(|(key, state)| self.set_claim(nodes, &key, Some(state)).1).collect()
    }

    /// Returns whether that is news.
    pub(crate) fn serve(&mut self, class: Name, resource: Option<Name>) -> bool {
        replace(&mut self.served, class, resource)
    }

    /// The class that serves an extended resource.
    pub(crate) fn class_for(&self, resource: &str) -> Option<&Name> {
        if let Some(class) = resource.strip_prefix(CLASS_RESOURCE_PREFIX) {
            return self.classes.get_key_value(class).map(|(name, _)| name);
        }
        let serving = self.served.iter().filter(|(_, served)| *served == resource).map(|(class, _)| class);
        serving.max_by_key(|name| (self.classes.get(*name).map(|class| class.created_at), Reverse(*name)))
    }

    /// The index of the first of `selectors` that a device fails, if it fails any. An error comes with its index too.
    pub(crate) fn first_failed(
        &self,
        selectors: &[Name],
        (slice, device): (&Slice, usize),
        steps: &mut usize,
    ) -> Result<Option<usize>, (usize, String)> {
        for (index, source) in selectors.iter().enumerate() {
            let selects = slice.selections.selects(&self.selectors, source, (&slice.spec, device), steps);
            if !selects.map_err(|error| (index, error))? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    fn touch(&mut self, nodes: &Nodes, extent: &Extent) {
        if extent.is_everywhere {
            self.verdicts.touch_all();
        }
        for name in &extent.nodes {
            nodes.id(name).into_iter().for_each(|node| self.touch_node(name, node));
        }
    }

    /// Says that a node, or one of its own devices, has changed.
    pub(crate) fn touch_node(&mut self, name: &str, node: NodeId) {
        let mut gpus = Gpus::default();
        let slices = self.inventory.on(name).filter(|pool| pool.is_valid).flat_map(Pool::slices);
        for slice in slices.filter(|slice| is_gpu_driver(&slice.spec.driver) && slice.is_on(name)) {
            for (index, _) in
                slice.spec.devices.iter().enumerate().filter(|(_, device)| !device.is_unsupported)
            {
                gpus.all += 1;
                gpus.free += i64::from(self.claims.holders(&slice.id(index)).is_empty());
            }
        }
        *self.gpus.get_mut(node) = gpus;
        self.gpu_nodes.set(node, gpus.all > 0);
        self.verdicts.touch(node);
    }
}
