//! One way of going about an arrangement.

use std::cmp::Reverse;
use std::sync::Arc;

use plimsoll_engine::model::{self, Pod};
use plimsoll_load::estimate::Usage;

use crate::scene::{Neighbours, Origin, Role, Scene, Tenant};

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

    /// The pods to place. Those that are hard to place come first: by their constraints, and then by their size.
    pub(super) fn order(&self, scene: &Scene, pods: &[Arc<Pod>]) -> Vec<usize> {
        let neighbours = Neighbours::of(scene.tenants.iter());
        let unit = scene.hosts.iter().map(|host| host.capacity).fold(Usage::default(), Usage::max);
        let mut order: Vec<_> = (0..pods.len()).filter(|index| !self.stays(scene, *index)).collect();
        order.sort_by_cached_key(|index| {
            let (tenant, pod) = (&scene.tenants[*index], &pods[*index]);
            let priority = if self.by_priority || tenant.origin > Origin::Spare { pod.priority } else { 0 };
            let is_tied = (neighbours.include(tenant), !pod.affinity.required.is_empty());
            let size = pod.requests.usage().max(tenant.mean).of(unit);
            let size = (1e6 * size.cpu.max(size.memory)) as u64;
            (tenant.origin, Reverse(priority), Reverse(is_tied), tenant.choices.max(1).ilog2(), Reverse(size))
        });
        order
    }
}
