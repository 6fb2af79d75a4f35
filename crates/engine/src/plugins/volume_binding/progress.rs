//! Follows reserved claims until they are bound.

use crate::cache::{Cache, Choice, ClaimBinding, Reservation};
use crate::model::{Key, Name};

/// Whether every claim that was reserved for the pod is now bound. An error says why one never will be.
pub(super) fn are_bound(cache: &Cache, pod: &Key) -> Result<bool, String> {
    let storage = &cache.storage;
    let Some(Reservation { node, bindings }) = storage.reserved.get(pod) else { return Ok(true) };
    let node = cache.nodes.named(node).ok_or_else(|| format!("node {node:?} is gone"))?;
    let mut all_are_bound = true;
    for ClaimBinding { claim: key, claim_uid, choice, write_version } in bindings {
        let claim = storage.claims.get(key).filter(|claim| claim.uid == *claim_uid);
        let claim = claim.ok_or_else(|| format!("persistentvolumeclaim {:?} is gone", key.name))?;
        if let Some(name) = claim.bound_volume() {
            let Some(volume) = storage.volumes.get(name) else {
                all_are_bound = false;
                continue;
            };
            if volume.node_affinity.as_ref().is_some_and(|affinity| !affinity.matches(node)) {
                return Err(format!("persistentvolume {name:?} cannot be reached from node {:?}", node.name));
            }
            continue;
        }
        all_are_bound = false;
        // While an object still has the version that we wrote over, the watch has not shown our write.
        let shows_write = |version: &Name| write_version.as_ref() != Some(version);
        let is_withdrawn = match choice {
            Choice::Provision => {
                shows_write(&claim.version) && claim.selected_node.as_ref() != Some(&node.name)
            }
            Choice::Bind { volume, .. } => storage.volumes.get(volume).is_none_or(|volume| {
                shows_write(&volume.version)
                    && volume.claim.as_ref().is_none_or(|owner| !owner.names(key, claim))
            }),
        };
        if is_withdrawn {
            return Err(format!(
                "persistentvolumeclaim {:?} cannot get its volume on node {:?}",
                key.name, node.name
            ));
        }
    }
    Ok(all_are_bound)
}
