//! One way of going about an arrangement.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_engine::model::{self, HOSTNAME, Operator, Pod, Requirement};
use plimsoll_load::estimate::Usage;
use rustc_hash::FxHashMap;

use crate::scene::{Neighbours, Role, Scene, Tenant};

/// Which requests pods have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Requests {
    AsToday,
    Sized,
    /// Sized, but never above today's.
    Lowered,
}

#[derive(Clone)]
pub(super) struct Attempt {
    pub(super) requests: Requests,
    pub(super) by_priority: bool,
    /// For each pod, whether it stays on its node although it could move.
    pub(super) is_pinned: Vec<bool>,
}

impl Attempt {
    pub(super) fn stays(&self, scene: &Scene, index: usize) -> bool {
        self.is_pinned[index] || scene.tenants[index].role != Role::Moves
    }

    /// Each pod with its requests. One that stays is not raised, since its node may have no room for that.
    pub(super) fn pods(&self, scene: &Scene) -> Vec<Arc<Pod>> {
        let pod = |(index, Tenant { pod, sized, .. }): (usize, &Tenant)| match self.requests {
            Requests::AsToday => pod.clone(),
            Requests::Sized if !self.stays(scene, index) => sized.clone(),
            Requests::Sized | Requests::Lowered => {
                let (own, sized) = (&pod.requests, &sized.requests);
                let requests = model::Requests {
                    cpu: own.cpu.min(sized.cpu),
                    memory: own.memory.min(sized.memory),
                    nonzero_cpu: own.nonzero_cpu.min(sized.nonzero_cpu),
                    nonzero_memory: own.nonzero_memory.min(sized.nonzero_memory),
                    other: own.other.clone(),
                };
                Arc::new(Pod { requests, ..(**pod).clone() })
            }
        };
        scene.tenants.iter().enumerate().map(pod).collect()
    }

    /// The pods to place. Those that are hard to place come first: by their choice of nodes, and then by their size.
    pub(super) fn order(&self, scene: &Scene, pods: &[Arc<Pod>]) -> Vec<usize> {
        let sizes = sizes(scene, pods);
        let mut order: Vec<_> = (0..pods.len()).filter(|it| !self.stays(scene, *it)).collect();
        order.sort_by_key(|index| {
            let (tenant, pod) = (&scene.tenants[*index], &pods[*index]);
            let priority = if self.by_priority || !tenant.origin.has_run() { pod.priority } else { 0 };
            (tenant.origin, Reverse(priority), tenant.choices.max(1).ilog2(), Reverse(sizes[*index]))
        });
        order
    }
}

/// In millionths of the largest node. A pod that others must be near counts as a little larger than they, to come
/// before them, and those that must share its node come at once after it.
fn sizes(scene: &Scene, pods: &[Arc<Pod>]) -> Vec<u64> {
    let (unit, all) = (scene.largest_node(), scene.tenants.iter().zip(pods));
    let mut sizes: Vec<_> =
        all.map(|(tenant, pod)| millionths(pod.requests.usage().max(tenant.mean), unit)).collect();
    let mut followers = BTreeMap::<_, Vec<_>>::new();
    for (index, tenant) in
        scene.tenants.iter().enumerate().filter(|(_, it)| !it.pod.affinity.required.is_empty())
    {
        followers.entry(tenant.workload()).or_default().push(index);
    }
    let mut labelled = FxHashMap::<_, Vec<_>>::default();
    for (index, pod) in pods.iter().enumerate().filter(|_| !followers.is_empty()) {
        pod.labels.iter().for_each(|(key, value)| labelled.entry((key, value)).or_default().push(index));
    }
    for followers in followers.into_values() {
        let first = &scene.tenants[followers[0]];
        // A term that names no label's value finds no leader here, and its pods are tried again at the end.
        let tests = first.pod.affinity.required.iter().flat_map(|term| &term.selector.0);
        let named = tests.flat_map(|Requirement { key, operator }| match operator {
            Operator::In(values) => values.iter().filter_map(|value| labelled.get(&(key, value))).collect(),
            _ => Vec::new(),
        });
        let neighbours = Neighbours::of([first].into_iter());
        let leaders: Vec<_> =
            named.flatten().copied().filter(|it| neighbours.include(&scene.tenants[*it])).collect();
        let shares_node = first.pod.affinity.required.iter().any(|term| term.topology_key == HOSTNAME);
        let group = followers.iter().chain(leaders.iter().filter(|_| shares_node));
        let largest = group.map(|index| sizes[*index]).max().unwrap_or(0);
        followers.iter().filter(|_| shares_node).for_each(|index| sizes[*index] = largest);
        for index in &leaders {
            sizes[*index] = sizes[*index].max(largest + 1);
        }
    }
    sizes
}

/// By whichever resource takes more of `unit`.
pub(super) fn millionths(amount: Usage, unit: Usage) -> u64 {
    let share = amount.of(unit);
    (1e6 * share.cpu.max(share.memory).min(1e6)) as u64
}
