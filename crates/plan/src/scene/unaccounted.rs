//! The use of earlier pods that none of today's takes the place of.

use super::host::Host;
use super::measured::Measured;
use super::period::Period;
use super::pools::Pool;
use super::succession::{self, Stint};
use super::tenant::{Role, Tenant};
use super::track::usage;
use crate::snapshot::{History, PodUse};

/// A pool is kept whole if short-lived pods make more than this share of its CPU's use, or one takes it of a node.
const MOST: f64 = 0.5;

/// The long-lived pods of workloads that no longer run. The plan leaves them out.
pub(crate) struct Gone {
    pub(crate) names: Vec<String>,
    /// Their share of all the CPU that pods have used.
    pub(crate) share: f64,
}

impl Gone {
    pub(super) fn of(pods: &[&PodUse], history: &History, period: &Period) -> Self {
        let used = |pod| succession::amounts(pod, period).map(|(_, [cpu, _])| f64::from(cpu)).sum::<f64>();
        let share = match pods.iter().copied().map(used).sum::<f64>() {
            0.0 => 0.0,
            own => own / history.pods.iter().map(used).sum::<f64>(),
        };
        Self { names: pods.iter().map(|pod| format!("{}/{}", pod.namespace, pod.name)).collect(), share }
    }
}

/// A pod whose node is gone or not known counts in the largest pool.
pub(super) fn spread(
    pools: &mut [Pool],
    passing: &[Stint],
    hosts: &[Host],
    measured: &Measured,
    period: &Period,
) {
    let largest = (0..pools.len())
        .max_by_key(|pool| hosts.iter().filter(|host| host.pool == *pool).count())
        .unwrap_or(0);
    for (pod, steps) in passing {
        for (step, node, amounts) in
            measured.follow(pod, period).filter(|(step, ..)| steps.contains(&period.steps[*step]))
        {
            let pool = &mut pools[node.and_then(|node| hosts.get(node)).map_or(largest, |host| host.pool)];
            pool.passing.add_at(step, amounts);
            pool.largest_passing = pool.largest_passing.max(usage(amounts));
        }
    }
}

/// Keeps the pools of which an even spread would say too little.
pub(super) fn hold(pools: &[Pool], hosts: &mut [Host], tenants: &[Tenant], period: &Period) {
    for (index, pool) in pools.iter().enumerate() {
        let lasting = tenants.iter().filter(|it| it.pool == Some(index) && it.role != Role::Daemon);
        let (passing, lasting) =
            (pool.passing.mean(period.earlier()).cpu, lasting.map(|it| it.mean.cpu).sum::<f64>());
        for host in hosts.iter_mut().filter(|host| host.pool == index) {
            let largest = pool.largest_passing.of(host.capacity);
            if passing > MOST * (passing + lasting) {
                host.hold("its pool mostly runs short-lived pods, whose requests are not known");
            } else if largest.cpu.max(largest.memory) > MOST {
                host.hold("its pool runs short-lived pods that take most of a node");
            }
        }
    }
}
