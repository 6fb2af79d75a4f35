//! Finds volumes for claims that wait for their first pod, and follows them until they are bound.

use crate::cluster::{Change, Cluster, NodeId, NodeSet, Storage, StorageChange};
use crate::model::{Claim, Key, Name, Pod, StorageClass, Volume};

/// How one claim gets its volume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimBinding {
    /// The claim.
    pub claim: Key,
    /// Its UID.
    pub claim_uid: Name,
    /// Where the volume comes from.
    pub choice: Choice,
    /// The resourceVersion of the object to write: the volume when binding, and the claim when
    /// provisioning. `None` if it says the right thing already.
    pub write_version: Option<Name>,
}

/// Where a claim's volume comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    /// One that exists, whose `claimRef` is to be set.
    Bind {
        /// The PersistentVolume.
        volume: Name,
        /// Whether someone had set it aside for this claim by name.
        was_reserved: bool,
    },
    /// A provisioner, which is told the node through an annotation on the claim.
    Provision,
}

/// Why a node cannot get a volume for some claim.
pub(crate) enum Unmet {
    NoVolume,
    NoRoom,
}

/// What is on offer to each of a pod's unbound claims, worked out once for all nodes.
pub(crate) struct Matcher<'a> {
    cluster: &'a Cluster,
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
    pub(crate) fn new(cluster: &'a Cluster, pod: &Pod, nodes: &NodeSet) -> Self {
        let storage = &cluster.storage;
        let wanted = |key: Key| {
            let claim = storage.claims.get(&key)?;
            let class = storage.delaying_class(claim)?;
            let selected_node = storage.selected_node(&key, claim);
            let volumes = if selected_node.is_some() { Vec::new() } else { offers(storage, &key, claim) };
            let reach = |volume: &Volume| cluster.nodes.matching(nodes, volume.node_affinity.as_ref());
            Some(Wanted {
                volumes: volumes.into_iter().map(|(name, volume)| (name, volume, reach(volume))).collect(),
                provisionable: match class.provisioner {
                    Some(_) => cluster.nodes.matching(nodes, class.allowed_topologies.as_ref()),
                    None => NodeSet::default(),
                },
                with_room: with_room(cluster, class, claim, nodes),
                key,
                claim,
                selected_node,
            })
        };
        let mut claims: Vec<_> = pod.claims().filter_map(wanted).collect();
        claims.sort_by_key(|it| (it.selected_node.is_none(), it.claim.size, it.key.clone()));
        claims.dedup_by(|a, b| a.key == b.key);
        Self { cluster, claims }
    }

    pub(crate) fn bindings(&self, node: NodeId) -> Result<Vec<ClaimBinding>, Unmet> {
        if self
            .claims
            .iter()
            .any(|it| it.selected_node.is_some_and(|name| name != self.cluster.nodes.name(node)))
        {
            return Err(Unmet::NoVolume);
        }
        let (mut bindings, mut chosen) = (Vec::new(), Vec::new());
        for Wanted { key, claim, volumes, provisionable, with_room, .. } in &self.claims {
            let found =
                volumes.iter().find(|(name, _, nodes)| nodes.contains(node) && !chosen.contains(name));
            let (choice, write_version) = match found {
                Some((name, volume, _)) => {
                    chosen.push(name);
                    let is_written = volume.claim.as_ref().is_some_and(|it| it.uid.is_some());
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
        match volume
            .claim
            .as_ref()
            .map(|it| it.names(key, claim))
            .or_else(|| Some(*reserved.get(name)? == key))
        {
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
fn with_room(cluster: &Cluster, class: &StorageClass, claim: &Claim, nodes: &NodeSet) -> NodeSet {
    let storage = &cluster.storage;
    let reports = class.provisioner.as_ref().and_then(|driver| storage.reports_capacity.get(driver));
    if reports != Some(&true) || storage.ignores_capacity {
        return nodes.clone();
    }
    let mut with_room = NodeSet::default();
    for capacity in
        storage.capacities.values().filter(|it| it.class == claim.class && it.largest >= claim.size)
    {
        with_room |= &cluster.nodes.with_labels(nodes, &capacity.nodes);
    }
    with_room
}

/// Whether a change is to one of the pod's claims, or to what they are or could be bound to.
pub(crate) fn concerns(storage: &Storage, pod: &Pod, change: &Change) -> bool {
    let Change::Storage(change) = change else { return false };
    pod.claims().any(|key| {
        let claim = storage.claims.get(&key);
        let unbound_class = claim.filter(|claim| claim.volume.is_none()).map(|claim| &claim.class);
        match change {
            StorageChange::Claim(changed) => *changed == key,
            StorageChange::Volume(name, offered) => {
                claim.is_some_and(|claim| claim.volume.as_ref() == Some(name))
                    || (offered.is_some() && offered.as_ref() == unbound_class)
            }
            StorageChange::Class(class) => unbound_class == Some(class),
            StorageChange::Supply => unbound_class.is_some(),
            StorageChange::Attachable => false,
        }
    })
}

/// Whether every claim that was reserved for the pod is now bound. An error says why one never will be.
pub(crate) fn are_bound(cluster: &Cluster, pod: &Key) -> Result<bool, String> {
    let storage = &cluster.storage;
    let Some((node, bindings)) = storage.reserved.get(pod) else { return Ok(true) };
    let node = cluster.nodes.named(node).ok_or_else(|| format!("node {node:?} is gone"))?;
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
                shows_write(&volume.version) && volume.claim.as_ref().is_none_or(|it| !it.names(key, claim))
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
