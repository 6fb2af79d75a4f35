//! Finds volumes for claims that wait for their first pod.

use crate::cache::{Cache, Choice, ClaimBinding, NodeId, NodeSet, Storage};
use crate::model::{Capacity, Claim, Key, Name, Pod, StorageClass, Volume};

/// Why a node cannot get a volume for some claim.
pub(super) enum Unmet {
    NoVolume,
    NoRoom,
}

/// What is on offer to each of a pod's unbound claims, worked out once for all nodes.
pub(super) struct Matcher<'a> {
    cache: &'a Cache,
    /// The smallest first.
    claims: Vec<Wanted<'a>>,
}

struct Wanted<'a> {
    key: Key,
    claim: &'a Claim,
    selected_node: Option<&'a Name>,
    /// The smallest first, each with the nodes that reach it.
    volumes: Vec<(&'a Name, &'a Volume, NodeSet)>,
    provisionable: NodeSet,
    with_room: NodeSet,
}

impl<'a> Matcher<'a> {
    pub(super) fn new(cache: &'a Cache, pod: &Pod, nodes: &NodeSet) -> Self {
        let storage = &cache.storage;
        let wanted = |key: Key| {
            let claim = storage.claims.get(&key)?;
            let class = storage.delaying_class(claim)?;
            let selected_node = storage.selected_node(&key, claim);
            let volumes = if selected_node.is_some() { Vec::new() } else { offers(storage, &key, claim) };
            let reach = |volume: &Volume| cache.nodes.matching(nodes, volume.node_affinity.as_ref());
            Some(Wanted {
                volumes: volumes.into_iter().map(|(name, volume)| (name, volume, reach(volume))).collect(),
                provisionable: match class.provisioner {
                    Some(_) => cache.nodes.matching(nodes, class.allowed_topologies.as_ref()),
                    None => NodeSet::default(),
                },
                with_room: with_room(cache, class, claim, nodes),
                key,
                claim,
                selected_node,
            })
        };
        let mut claims: Vec<_> = pod.claims().filter_map(wanted).collect();
        claims.sort_by_key(|wanted| (wanted.selected_node.is_none(), wanted.claim.size, wanted.key.clone()));
        claims.dedup_by(|a, b| a.key == b.key);
        Self { cache, claims }
    }

    /// Whether no claim waits for the pod.
    pub(super) fn is_empty(&self) -> bool {
        self.claims.is_empty()
    }

    pub(super) fn bindings(&self, node: NodeId) -> Result<Vec<ClaimBinding>, Unmet> {
        let mut selected = self.claims.iter().filter_map(|wanted| wanted.selected_node);
        if selected.any(|name| name != self.cache.nodes.name(node)) {
            return Err(Unmet::NoVolume);
        }
        let (mut bindings, mut chosen) = (Vec::new(), Vec::new());
        for Wanted { key, claim, volumes, provisionable, with_room, .. } in &self.claims {
            let found =
                volumes.iter().find(|(name, _, nodes)| nodes.contains(node) && !chosen.contains(name));
            let (choice, write_version) = match found {
                Some((name, volume, _)) => {
                    chosen.push(name);
                    let is_written = volume.claim.as_ref().is_some_and(|owner| owner.uid.is_some());
                    (
                        Choice::Bind { volume: (*name).clone(), was_reserved: volume.claim.is_some() },
                        (!is_written).then(|| volume.version.clone()),
                    )
                }
                None if !provisionable.contains(node) => return Err(Unmet::NoVolume),
                None if !with_room.contains(node) => return Err(Unmet::NoRoom),
                None => (Choice::Provision, claim.selected_node.is_none().then(|| claim.version.clone())),
            };
            bindings.push(ClaimBinding {
                claim: key.clone(),
                claim_uid: claim.uid.clone(),
                choice,
                write_version,
            });
        }
        Ok(bindings)
    }
}

/// The volumes that could serve a claim, the smallest first. One that is reserved for it is the only one.
fn offers<'a>(storage: &'a Storage, key: &Key, claim: &Claim) -> Vec<(&'a Name, &'a Volume)> {
    let reserved = storage.reserved_volumes();
    let mut offers = Vec::new();
    for (name, volume) in &storage.volumes {
        let is_of_the_kind = (&volume.class, &volume.attributes_class, volume.is_block)
            == (&claim.class, &claim.attributes_class, claim.is_block);
        if !is_of_the_kind || volume.size < claim.size || volume.is_deleted {
            continue;
        }
        let is_for_this_claim = match &volume.claim {
            Some(owner) => Some(owner.names(key, claim)),
            None => reserved.get(name).map(|owner| *owner == key),
        };
        match is_for_this_claim {
            Some(true) => return vec![(name, volume)],
            None if volume.is_available
                && volume.access_modes.includes(claim.access_modes)
                && claim.selector.matches(&volume.labels) =>
            {
                offers.push((name, volume))
            }
            _ => {}
        }
    }
    offers.sort_unstable_by_key(|(name, volume)| (volume.size, *name));
    offers
}

/// Those of `nodes` for which the class's driver has room, or does not say.
fn with_room(cache: &Cache, class: &StorageClass, claim: &Claim, nodes: &NodeSet) -> NodeSet {
    let Some(reported) = reported_room(&cache.storage, class, claim) else { return nodes.clone() };
    let mut with_room = NodeSet::default();
    for (_, capacity) in reported {
        with_room |= &cache.nodes.with_labels(nodes, &capacity.nodes);
    }
    with_room
}

/// The capacities out of which the claim's volume could be made. `None` if the class's driver does not say.
pub(super) fn reported_room<'a>(
    storage: &'a Storage,
    class: &StorageClass,
    claim: &'a Claim,
) -> Option<impl Iterator<Item = (&'a Key, &'a Capacity)> + use<'a>> {
    let reports = *storage.reports_capacity.get(class.provisioner.as_ref()?)? && !storage.ignores_capacity;
    let serves = |(_, room): &(_, &Capacity)| room.class == claim.class && room.largest >= claim.size;
    reports.then(|| storage.capacities.iter().filter(serves))
}
