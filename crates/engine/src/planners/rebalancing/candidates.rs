//! Which pods may be moved, and which would be missed least.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_load::estimate::Usage;
use plimsoll_load::{Policy, Time};

use super::{Mobility, Obstacle};
use crate::cache::{Cache, EvictionCost, NodeId, Replicas, Victim};
use crate::model::{OwnerKind, Pod, PodExtras};

/// A pod that is measured, and what it uses.
pub(super) type Candidate = (Arc<Pod>, Usage);

/// The measured pods of one node.
pub(super) struct Candidates {
    /// Those that are on their way out already.
    pub(super) leaving: Vec<Candidate>,
    /// Those that may be moved, in groups. The move of one in an earlier group does less harm.
    pub(super) by_harm: Vec<Vec<Candidate>>,
}

impl Candidates {
    pub(super) fn on(cache: &Cache, node: NodeId, now: Time) -> Self {
        let (mut leaving, mut by_harm) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for pod in cache.pods.on(node) {
            let Some(usage) = cache.load.measured(pod, now) else { continue };
            if cache.disruptions.leaves_at(pod, now).is_some() {
                leaving.push((pod.clone(), usage));
            } else if fixed_by(pod, cache.extras(pod)).is_none() {
                let harm = (!is_dispensable(cache, pod, now), pod.priority);
                by_harm.entry(harm).or_default().push((pod.clone(), usage));
            }
        }
        for peers in by_harm.values_mut() {
            peers.sort_by(|(a, _), (b, _)| a.key.cmp(&b.key));
        }
        Self { leaving, by_harm: by_harm.into_values().collect() }
    }
}

/// The pod as a victim, if its service and its budget let it go.
pub(super) fn victim(cache: &Cache, pod: Arc<Pod>, node: NodeId, now: Time) -> Result<Victim, Obstacle> {
    if !is_dispensable(cache, &pod, now) && !cache.extras(&pod).may_interrupt_service {
        return Err(Obstacle::WouldInterruptService);
    }
    let budget = match cache.disruptions.cost(&pod, false) {
        EvictionCost::Free => None,
        EvictionCost::Budget(budget) if cache.disruptions.left(&budget) > 0 => Some(budget),
        EvictionCost::Refused(_) => return Err(Obstacle::Refused),
        EvictionCost::Budget(_) | EvictionCost::Barred(_) => return Err(Obstacle::NothingToMove),
    };
    let node = cache.nodes.name(node).clone();
    Ok(Victim { pod, node, budget, breaks_budget: false, may_be_deleted: false, is_stranded: false })
}

/// Whether `maxMoves` allows one more.
pub(super) fn is_within_rate(cache: &Cache, policy: &Policy, Victim { pod, node, .. }: &Victim) -> bool {
    let (workload, most) = (pod.workload(), policy.rebalancing.max_moves);
    cache.moves.iter().len() < most.per_cluster
        && cache.moves.iter().filter(|moved| moved.from == *node).count() < most.per_node
        && cache.moves.iter().filter(|moved| moved.workload == workload).count() < most.per_workload
}

/// Whether it is sound, and another replica goes on serving without it. One that is not Ready may be starting,
/// when its use says nothing of what is to come.
fn is_dispensable(cache: &Cache, pod: &Pod, now: Time) -> bool {
    let workload = pod.workload();
    let serves = |other: &Arc<Pod>| {
        other.life.is_ready
            && other.key != pod.key
            && cache.disruptions.leaves_at(other, now).is_none()
            && other.workload() == workload
    };
    pod.life.is_ready
        && Replicas::of(cache, pod).is_some_and(|replicas| {
            replicas.on_nodes().any(|(node, _)| cache.pods.on(node).iter().any(serves))
        })
}

/// What keeps the pod on its node, whatever the state of the cluster.
pub(super) fn fixed_by(pod: &Pod, extras: &PodExtras) -> Option<Mobility> {
    let reasons = [
        (pod.is_owned_by(OwnerKind::DaemonSet) || pod.is_owned_by(OwnerKind::Node), Mobility::OfTheNode),
        (pod.is_system_critical(), Mobility::SystemCritical),
        (!pod.is_replica(), Mobility::NoReplica),
        (extras.is_in_group || extras.gang.is_some(), Mobility::InGroup),
        (!pod.may_move, Mobility::Kept),
        (extras.extenders.judge_nodes, Mobility::Extended),
    ];
    reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
}
