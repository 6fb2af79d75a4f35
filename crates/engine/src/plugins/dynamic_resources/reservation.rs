//! Charges devices from the decision on, and lets go of them.

use std::sync::Arc;

use super::allocator::{Allocator, is_deserted};
use super::offer::Offer;
use super::{DynamicResources, needs, wording};
use crate::cache::{Cache, ClaimRelease, ClaimReservation, ClaimState, ClusterEvent, NodeId, Txn};
use crate::framework::{Rejection, Reserve, Reserved};
use crate::model::{Consumer, Key, Pod, ResourceClaim};

impl Reserve for DynamicResources {
    fn reserve(&self, txn: &mut Txn, pod: &Pod, node: NodeId, reserved: &mut Reserved) -> Result<(), String> {
        let Some(allocator) = Allocator::new(txn, pod) else { return Ok(()) };
        let (mut allocations, extended) =
            (allocator.allocate(node)?.into_iter().map(Arc::new), allocator.extended_on(node));
        let (allocated, unallocated) = (allocator.needs.allocated, allocator.needs.unallocated);
        let named = allocated.into_iter().chain(unallocated.into_iter().zip(allocations.by_ref()));
        let mut claims: Vec<_> = named.map(|(key, allocation)| (key, allocation, None)).collect();
        if let Some(allocation) = allocations.next().filter(|_| !extended.requests.is_empty()) {
            claims.push((needs::extended_key(pod), allocation, Some(extended)));
        }
        txn.reserve_claims(&pod.key, claims.iter().map(|(key, ..)| key.clone()).collect());
        for (claim, allocation, extended) in claims {
            let mut state = txn.devices.claims.get(&claim).cloned().unwrap_or_default();
            let (observed, allocates) =
                (state.observed.clone().unwrap_or_default(), state.written().is_none());
            if allocates {
                state.assumed = Some(allocation.clone());
            }
            state.users.push(Consumer::new(Some(pod.key.name.clone()), pod.uid.clone()));
            txn.set_resource_claim(&claim, state);
            let (uid, version, is_protected) =
                (observed.uid.clone(), observed.version.clone(), observed.is_protected);
            reserved.devices.push(ClaimReservation {
                claim,
                uid,
                version,
                is_protected,
                allocation,
                allocates,
                extended,
            });
        }
        Ok(())
    }

    fn unreserve(&self, txn: &mut Txn, pod: &Key) -> Vec<ClusterEvent> {
        let mut events = Vec::new();
        for claim in txn.release_claims(pod).unwrap_or_default() {
            let Some(mut state) = txn.devices.claims.get(&claim).cloned() else { continue };
            state.users.retain(|user| user.pod.as_ref() != Some(&pod.name));
            events.extend(txn.set_resource_claim(&claim, state).into_iter().map(ClusterEvent::Devices));
        }
        events
    }

    /// An allocation that an earlier attempt has left ties the pod to a node, and keeps devices from everyone else.
    fn leftovers(&self, cache: &Cache, pod: &Pod, rejections: &[Rejection]) -> Vec<ClaimRelease> {
        if !pod.may_need_devices() {
            return Vec::new();
        }
        let is_in_the_way = rejections.iter().any(|rejection| rejection.reason == wording::OUT_OF_REACH);
        let is_leftover = |state: &ClaimState| {
            let is_ours =
                state.observed.as_ref().is_some_and(|it| it.is_protected && !it.reserved_for.is_empty());
            let confines = state.written().is_some_and(|it| it.nodes.is_some() && is_in_the_way);
            (is_ours || confines) && state.consumers().all(|consumer| consumer.uid == pod.uid)
        };
        let named =
            needs::named(cache, pod).filter(|(_, state)| is_leftover(state)).map(|(key, _)| (key, false));
        let all = named.chain(needs::leftovers(cache, pod).map(|key| (key, true)));
        all.map(|(claim, deletes)| ClaimRelease { claim, deallocates: true, deletes }).collect()
    }

    fn reclaim(&self, txn: &mut Txn, pod: &Pod, node: NodeId) {
        let Some(node) = txn.nodes.get(node).filter(|_| pod.may_need_devices()) else { return };
        let offer = Offer::on(&txn.devices, node, |_| false);
        let holders = offer.devices.iter().flat_map(|device| txn.devices.claims.holders(&device.id));
        let is_own = |claim: &Key| needs::named(txn, pod).any(|(own, _)| own == *claim);
        let deserted: Vec<_> =
            holders.filter(|it| !is_own(it) && is_deserted(txn, it, |_| false)).cloned().collect();
        for claim in &deserted {
            deallocate(txn, claim);
        }
    }
}

/// Makes it as if the claims that only this pod uses had never been allocated.
pub(crate) fn forget_allocations(txn: &mut Txn, pod: &Pod) {
    if !pod.may_need_devices() {
        return;
    }
    let own = needs::named(txn, pod).filter(|(_, state)| state.consumers().all(|it| it.uid == pod.uid));
    let (named, extended): (Vec<_>, Vec<_>) =
        (own.map(|(key, _)| key).collect(), needs::leftovers(txn, pod).collect());
    for claim in &named {
        deallocate(txn, claim);
    }
    for claim in &extended {
        txn.set_resource_claim(claim, ClaimState::default());
    }
}

fn deallocate(txn: &mut Txn, claim: &Key) {
    let observed = txn.devices.claims.get(claim).and_then(|state| state.observed.as_deref());
    let cleared =
        observed.map(|it| ResourceClaim { allocation: None, reserved_for: Vec::new(), ..it.clone() }.into());
    txn.set_resource_claim(claim, ClaimState { observed: cleared, ..ClaimState::default() });
}
