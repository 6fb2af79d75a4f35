//! Fits what the engine is told of devices to the nodes and pods of a plan.

use plimsoll_engine::model::{Consumer, Name, Reach, ResourceClaim};
use plimsoll_engine::{DeviceUpdate, Update};
use rustc_hash::FxHashSet;

use super::host::Host;
use super::tenant::{Role, Tenant};

/// Gives each new node the devices of the one that it is like.
pub(super) fn equip(updates: &mut Vec<Update>, hosts: &[Host]) {
    let mut copies = Vec::new();
    for (node, model) in hosts.iter().filter_map(|host| Some((&host.node.name, host.like.as_ref()?))) {
        for update in &*updates {
            if let Update::Devices(DeviceUpdate::Slice(name, Some(slice))) = update
                && matches!(&slice.reach, Reach::Node(own) if own == model)
            {
                let mut copy = slice.clone();
                (copy.reach, copy.pool) =
                    (Reach::Node(node.clone()), format!("{}/{node}", slice.pool).into());
                copies
                    .push(Update::Devices(DeviceUpdate::Slice(format!("{name}/{node}").into(), Some(copy))));
            }
        }
    }
    updates.extend(copies);
}

/// Keeps only the claims that hold devices for something which stays. A pod that is placed gets its devices anew.
pub(super) fn release(updates: &mut Vec<Update>, tenants: &[Tenant]) {
    let staying = tenants.iter().filter(|tenant| tenant.role != Role::Moves && tenant.home.is_some());
    let staying: FxHashSet<&Name> = staying.map(|tenant| &tenant.pod.uid).collect();
    let stays = |consumer: &Consumer| consumer.pod.is_none() || staying.contains(&consumer.uid);
    updates.retain(|update| claim(update).is_none_or(|claim| claim.reserved_for.iter().any(stays)));
}

pub(super) fn claim(update: &Update) -> Option<&ResourceClaim> {
    match update {
        Update::Devices(DeviceUpdate::Claim(_, claim)) => claim.as_deref(),
        _ => None,
    }
}
