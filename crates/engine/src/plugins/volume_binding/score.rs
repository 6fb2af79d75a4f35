//! How much of a node's storage a pod's new volumes would use.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::matcher::{Matcher, reported_room};
use crate::cache::{Cache, Choice, ClaimBinding, NodeId, NodeSet};
use crate::config::{Arguments, Shape};
use crate::framework::{PerNode, Plugin, Score, ScoreContext, Scorer};
use crate::model::{Key, Name, Pod};

/// The release from which kube-scheduler has this score without a gate.
const ON_BY_DEFAULT: u32 = 37;

/// Prefers, unless its shape says otherwise, the nodes on which the pod's unbound claims leave the most space free.
#[derive(Debug)]
pub(crate) struct StorageCapacity(pub(crate) Arc<Arguments>);

impl Plugin for StorageCapacity {
    fn name(&self) -> &'static str {
        "VolumeBinding"
    }
}

impl Score for StorageCapacity {
    fn score<'a>(
        &self,
        cache: &'a Cache,
        ScoreContext { pod, nodes, .. }: ScoreContext,
    ) -> Option<Scorer<'a>> {
        let is_on = self.0.scores_storage || cache.minor_version >= ON_BY_DEFAULT;
        if !is_on || pod.volumes.is_empty() {
            return None;
        }
        let matcher = Some(Matcher::new(cache, pod, nodes)).filter(|matcher| !matcher.is_empty())?;
        let free = free_space(cache, pod, nodes);
        let scores = nodes.iter().filter_map(|node| {
            let uses = uses(cache, &matcher.bindings(node).ok()?, &free, node);
            Some((node, mean(&self.0.storage_shape, uses.into_values())?))
        });
        Some(PerNode::of(cache, scores).into_scorer())
    }
}

/// Bytes of one class.
#[derive(Default)]
struct Use {
    requested: i128,
    available: i128,
}

/// For each claim whose driver reports its capacity, the bytes that it has left for each of `nodes`.
fn free_space(cache: &Cache, pod: &Pod, nodes: &NodeSet) -> BTreeMap<Key, Vec<i64>> {
    let storage = &cache.storage;
    let of_claim = |key: Key| {
        let (claim, mut free) = (storage.claims.get(&key)?, vec![0; cache.nodes.all.slots()]);
        for (key, room) in reported_room(storage, storage.delaying_class(claim)?, claim)? {
            let bytes = storage.free_space.get(key).copied().unwrap_or(room.largest);
            for node in cache.nodes.with_labels(nodes, &room.nodes).iter() {
                free[node.index()] = bytes.max(free[node.index()]);
            }
        }
        Some((key, free))
    };
    pod.claims().filter_map(of_claim).collect()
}

/// By class. If any claim takes a volume that exists, those that are to be provisioned do not count.
fn uses<'a>(
    cache: &'a Cache,
    bindings: &[ClaimBinding],
    free: &BTreeMap<Key, Vec<i64>>,
    node: NodeId,
) -> BTreeMap<&'a Name, Use> {
    let (storage, mut uses) = (&cache.storage, BTreeMap::<_, Use>::new());
    let takes_a_volume = bindings.iter().any(|binding| binding.choice != Choice::Provision);
    for ClaimBinding { claim: key, choice, .. } in bindings {
        let available = match choice {
            Choice::Bind { volume, .. } => storage.volumes.get(volume).map(|volume| volume.size),
            Choice::Provision => free.get(key).filter(|_| !takes_a_volume).map(|free| free[node.index()]),
        };
        let Some((claim, available)) = storage.claims.get(key).zip(available) else { continue };
        let class = uses.entry(&claim.class).or_default();
        class.requested += i128::from(claim.size);
        // Volumes add up, but new ones all come out of the same free space.
        class.available = i128::from(available) + if takes_a_volume { class.available } else { 0 };
    }
    uses
}

/// The rounded mean of the classes' scores, if there is any.
fn mean(shape: &Shape, uses: impl ExactSizeIterator<Item = Use>) -> Option<i64> {
    let classes = uses.len() as i64;
    let percent = |it: Use| (100 * it.requested).checked_div(it.available).map_or(100, |used| used.min(100));
    let sum: i64 = uses.map(|it| shape.at(percent(it) as i64)).sum();
    (2 * sum + classes).checked_div(2 * classes)
}
