//! The claims, with what has been promised of them that the API server may not show yet.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::Time;
use rustc_hash::FxHashMap;

use crate::cache::trim;
use crate::model::{Allocation, Consumer, DeviceId, Key, Name, ResourceClaim};

/// By then the API server has given up on a write, and a watch has either shown it or been found broken.
const DOUBT: Duration = Duration::from_mins(3);

/// What has become of a write of the allocation that is assumed for a claim.
#[derive(Clone, Copy)]
pub(crate) enum ClaimWrite {
    Sent(Time),
    Refused,
    /// From this resourceVersion on, the claim shows whether it has taken effect.
    ShownFrom(u64),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ClaimState {
    /// `None` for one that is yet to be made.
    pub(crate) observed: Option<Arc<ResourceClaim>>,
    /// What has been chosen for it. It is charged from the decision on.
    pub(crate) assumed: Option<Arc<Allocation>>,
    /// The pods that have been placed with it, and have not been seen bound.
    pub(crate) users: Vec<Consumer>,
    /// How many writes of `assumed` are under way, and when the last was sent.
    pub(crate) sent: u32,
    pub(crate) sent_at: Time,
    /// The resourceVersion that must be seen to know what has come of those that have ended.
    pub(crate) awaited_version: Option<u64>,
}

impl ClaimState {
    pub(crate) fn written(&self) -> Option<&Arc<Allocation>> {
        self.observed.as_ref()?.allocation.as_ref()
    }

    fn allocation(&self) -> Option<&Arc<Allocation>> {
        self.written().or(self.assumed.as_ref())
    }

    pub(crate) fn consumers(&self) -> impl Iterator<Item = &Consumer> {
        let reserved = self.observed.as_ref().map_or(&[][..], |claim| &claim.reserved_for);
        reserved.iter().chain(self.users.iter().filter(|user| !reserved.contains(user)))
    }

    pub(super) fn taken(&self) -> impl Iterator<Item = &DeviceId> + Clone {
        self.allocation().into_iter().flat_map(|allocation| allocation.taken())
    }

    fn is_in_doubt(&self) -> bool {
        self.sent > 0 || self.awaited_version.is_some()
    }

    pub(super) fn has_outlived_doubt(&self, now: Time) -> bool {
        self.is_in_doubt() && self.users.is_empty() && now.since(self.sent_at) > DOUBT
    }

    /// Without what no longer holds. An assumption ends only when no write can still make it true unseen.
    fn settled(mut self) -> Option<Self> {
        // The allocation may have been cleared again before the pod is seen to be gone, or without being seen at all.
        let seen = self.observed.as_ref().and_then(|claim| claim.version.parse().ok());
        self.awaited_version.take_if(|version| Some(*version) <= seen);
        if self.users.is_empty() && !self.is_in_doubt() {
            self.assumed = None;
        }
        (self.observed.is_some() || self.assumed.is_some()).then_some(self)
    }

    fn extended_owner(&self) -> Option<&Name> {
        self.observed.as_ref().filter(|claim| claim.is_extended)?.owner_uid.as_ref()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Claims {
    states: FxHashMap<Key, ClaimState>,
    /// The API server does not keep two claims from having one device.
    holders: FxHashMap<DeviceId, Vec<Key>>,
    /// Those that were made for extended resources, by the UID of their pod.
    extended: FxHashMap<Name, Vec<Key>>,
}

impl Claims {
    pub(crate) fn get(&self, claim: &Key) -> Option<&ClaimState> {
        self.states.get(claim)
    }

    /// What a pod that uses the claim must be placed by. While a write is in doubt, another leader or scheduler knows
    /// nothing of it, and may give one of its devices away. The claim then needs new ones.
    pub(crate) fn standing_allocation(&self, claim: &Key) -> Option<&Arc<Allocation>> {
        let state = self.get(claim)?;
        let is_written = |holder| self.get(holder).and_then(ClaimState::written).is_some();
        let is_given_away = || state.taken().flat_map(|device| self.holders(device)).any(is_written);
        state.written().or_else(|| state.assumed.as_ref().filter(|_| !is_given_away()))
    }

    pub(crate) fn holders(&self, device: &DeviceId) -> &[Key] {
        self.holders.get(device).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn extended_for(&self, pod_uid: &Name) -> &[Key] {
        self.extended.get(pod_uid).map_or(&[], Vec::as_slice)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Key, &ClaimState)> {
        self.states.iter()
    }

    /// The devices that several claims have been given whole.
    pub(crate) fn duplicates(&self) -> impl Iterator<Item = (&DeviceId, &[Key])> {
        let has_whole = |claim: &Key, device: &DeviceId| {
            let mut results =
                self.get(claim).and_then(ClaimState::written).into_iter().flat_map(|it| &it.results);
            results.any(|result| result.device == *device && !result.is_share)
        };
        let all = self.holders.iter().map(|(device, claims)| (device, claims.as_slice()));
        all.filter(move |(device, claims)| {
            claims.len() > 1 && claims.iter().all(|claim| has_whole(claim, device))
        })
    }

    /// Returns the state that there was.
    pub(super) fn set(&mut self, key: &Key, state: Option<ClaimState>) -> Option<ClaimState> {
        let old = self.states.remove(key);
        if let Some(old) = &old {
            old.taken().for_each(|device| unlist(&mut self.holders, device, key));
            old.extended_owner().into_iter().for_each(|owner| unlist(&mut self.extended, owner, key));
        }
        if let Some(new) = state.and_then(ClaimState::settled) {
            new.taken().for_each(|device| self.holders.entry(device.clone()).or_default().push(key.clone()));
            if let Some(owner) = new.extended_owner() {
                self.extended.entry(owner.clone()).or_default().push(key.clone());
            }
            self.states.insert(key.clone(), new);
        }
        trim(&mut self.states);
        old
    }
}

fn unlist<K: Eq + std::hash::Hash>(lists: &mut FxHashMap<K, Vec<Key>>, key: &K, claim: &Key) {
    let Some(list) = lists.get_mut(key) else { return };
    list.retain(|other| other != claim);
    if list.is_empty() {
        lists.remove(key);
        trim(lists);
    }
}
