//! The one way to try a change out.

use std::ops::Deref;
use std::sync::Arc;

use plimsoll_load::{Policy, Time};

use super::disruptions::Entry;
use super::load::Touch;
use super::{Cache, ClaimState, DeviceEvent, NodeId, RecentMove, Reservation, Victim};
use crate::model::{Claim, Key, Name, Node, Pod, PodExtras};

/// Changes to the cache that are taken back when it is dropped, unless it is [committed](Self::commit).
///
/// It reads as the cache with those changes. Transactions nest: what an inner one commits is still taken
/// back with the outer one. No change wakes a waiting pod, or counts as a departure from a node's load.
pub(crate) struct Txn<'a> {
    cache: &'a mut Cache,
    /// The oldest first.
    undo: Vec<Undo>,
    outer: Option<&'a mut Vec<Undo>>,
}

/// What takes one change back.
enum Undo {
    InsertPod(Arc<Pod>, Touch),
    RemovePod(Key, Touch),
    SetExtras(Key, Option<PodExtras>),
    SetReservation(Key, Option<Reservation>),
    SetEviction(Key, Option<Entry>),
    PopMove,
    RemoveNode(Name),
    SetClaim(Key, Option<Claim>),
    SetResourceClaim(Key, Option<ClaimState>),
    SetReservedClaims(Key, Option<Vec<Key>>),
    AnticipateRelease(bool),
    Nominate(Arc<Pod>, Vec<Name>),
}

impl Cache {
    pub(crate) fn begin(&mut self) -> Txn<'_> {
        Txn { cache: self, undo: Vec::new(), outer: None }
    }
}

impl Txn<'_> {
    pub(crate) fn begin(&mut self) -> Txn<'_> {
        Txn { cache: self.cache, undo: Vec::new(), outer: Some(&mut self.undo) }
    }

    /// An inner transaction in which these pods are on no node.
    pub(crate) fn without(&mut self, pods: &[Key]) -> Txn<'_> {
        let mut inner = self.begin();
        for pod in pods {
            inner.remove_pod(pod);
        }
        inner
    }

    pub(crate) fn commit(mut self) {
        match self.outer.take() {
            Some(outer) => outer.append(&mut self.undo),
            None => self.undo.clear(),
        }
    }

    /// Counts a pod on a node, in place of wherever it counted before.
    pub(crate) fn assume(&mut self, pod: Arc<Pod>, node: NodeId) {
        self.remove_pod(&pod.key);
        self.undo.push(Undo::RemovePod(pod.key.clone(), self.cache.load.touch(node)));
        self.cache.pods.insert(pod, node);
    }

    pub(crate) fn remove_pod(&mut self, pod: &Key) {
        if let Some((pod, node)) = self.cache.pods.remove(pod) {
            self.undo.push(Undo::InsertPod(pod, self.cache.load.touch(node)));
        }
    }

    /// Takes a pod's nomination away, with the room that it holds.
    pub(crate) fn unnominate(&mut self, pod: &Key) {
        if let Some((nominee, _)) = self.cache.pods.get(pod).filter(|_| self.cache.nominees.contains(pod)) {
            self.undo.push(Undo::Nominate(nominee.clone(), self.cache.nominees.victims(pod).to_vec()));
            self.cache.nominees.remove(pod);
            self.remove_pod(pod);
        }
    }

    pub(crate) fn set_extras(&mut self, pod: &Key, extras: PodExtras) {
        let old = self.cache.set_extras(pod.clone(), Some(extras));
        self.undo.push(Undo::SetExtras(pod.clone(), old));
    }

    /// `None` if its name is taken.
    pub(crate) fn add_node(&mut self, node: Node) -> Option<NodeId> {
        let name = Some(node.name.clone()).filter(|name| self.nodes.id(name).is_none())?;
        self.cache.set_node(&name, Some(node));
        self.undo.push(Undo::RemoveNode(name.clone()));
        self.nodes.id(&name)
    }

    pub(crate) fn set_claim(&mut self, key: Key, claim: Claim) {
        let old = self.cache.storage.claims.insert(key.clone(), claim);
        self.undo.push(Undo::SetClaim(key, old));
    }

    /// Keeps volumes from other pods' claims.
    pub(crate) fn reserve_volumes(&mut self, pod: &Key, reservation: Reservation) {
        let old = self.cache.storage.reserved.insert(pod.clone(), reservation);
        self.undo.push(Undo::SetReservation(pod.clone(), old));
    }

    /// Returns what was reserved for the pod.
    pub(crate) fn release_volumes(&mut self, pod: &Key) -> Option<Reservation> {
        let old = self.cache.storage.reserved.remove(pod)?;
        self.undo.push(Undo::SetReservation(pod.clone(), Some(old.clone())));
        Some(old)
    }

    /// Returns the events by which waiting pods could gain, if this is committed.
    pub(crate) fn set_resource_claim(&mut self, key: &Key, state: ClaimState) -> Vec<DeviceEvent> {
        let (old, events) = self.cache.devices.set_claim(&self.cache.nodes, key, Some(state));
        self.undo.push(Undo::SetResourceClaim(key.clone(), old));
        events
    }

    /// Notes which ResourceClaims a pod has been placed with.
    pub(crate) fn reserve_claims(&mut self, pod: &Key, claims: Vec<Key>) {
        let old = self.cache.devices.reserved.insert(pod.clone(), claims);
        self.undo.push(Undo::SetReservedClaims(pod.clone(), old));
    }

    /// Returns those claims.
    pub(crate) fn release_claims(&mut self, pod: &Key) -> Option<Vec<Key>> {
        let old = self.cache.devices.reserved.remove(pod)?;
        self.undo.push(Undo::SetReservedClaims(pod.clone(), Some(old.clone())));
        Some(old)
    }

    /// From here on, taking a pod off its node frees its devices, as the claim controller would.
    pub(crate) fn anticipate_release(&mut self) {
        self.undo.push(Undo::AnticipateRelease(std::mem::replace(
            &mut self.cache.devices.anticipates_release,
            true,
        )));
    }

    /// Counts a pod as leaving, so that no other plan relies on it or spends its budget again.
    pub(crate) fn doom(&mut self, victim: &Victim) {
        let old = self.cache.disruptions.doom(victim);
        self.undo.push(Undo::SetEviction(victim.pod.key.clone(), old));
    }

    pub(crate) fn record_move(&mut self, moved: RecentMove) {
        self.cache.moves.0.push(moved);
        self.undo.push(Undo::PopMove);
    }

    /// Lets the nodes' load show the changes so far. Filters do not read load, so a search can do without this.
    pub(crate) fn refresh_load(&mut self, policy: &Policy, now: Time) {
        self.cache.refresh_load(policy, now);
    }
}

impl Deref for Txn<'_> {
    type Target = Cache;

    fn deref(&self) -> &Cache {
        self.cache
    }
}

impl Drop for Txn<'_> {
    fn drop(&mut self) {
        let cache = &mut *self.cache;
        for undo in self.undo.drain(..).rev() {
            match undo {
                Undo::InsertPod(pod, touch) => {
                    cache.pods.insert(pod, touch.node);
                    cache.load.untouch(touch);
                }
                Undo::RemovePod(pod, touch) => {
                    cache.pods.remove(&pod);
                    cache.load.untouch(touch);
                }
                Undo::SetExtras(pod, old) => drop(cache.set_extras(pod, old)),
                Undo::SetReservation(pod, Some(old)) => drop(cache.storage.reserved.insert(pod, old)),
                Undo::SetReservation(pod, None) => drop(cache.storage.reserved.remove(&pod)),
                Undo::SetEviction(pod, old) => drop(cache.disruptions.enter(&pod, old)),
                Undo::SetResourceClaim(key, old) => drop(cache.devices.set_claim(&cache.nodes, &key, old)),
                Undo::SetReservedClaims(pod, Some(old)) => drop(cache.devices.reserved.insert(pod, old)),
                Undo::SetReservedClaims(pod, None) => drop(cache.devices.reserved.remove(&pod)),
                Undo::Nominate(pod, victims) => cache.nominees.insert(&pod, victims),
                Undo::AnticipateRelease(old) => cache.devices.anticipates_release = old,
                Undo::PopMove => drop(cache.moves.0.pop()),
                Undo::RemoveNode(name) => drop(cache.set_node(&name, None)),
                Undo::SetClaim(key, Some(old)) => drop(cache.storage.claims.insert(key, old)),
                Undo::SetClaim(key, None) => drop(cache.storage.claims.remove(&key)),
            }
        }
    }
}

#[cfg(test)]
mod tests;
