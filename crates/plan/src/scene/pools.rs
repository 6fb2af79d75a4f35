//! Groups nodes, and puts each group in the order in which its nodes are kept.

use std::collections::BTreeMap;

use plimsoll_load::Policy;
use plimsoll_load::estimate::Usage;

use super::host::{Host, Standing};
use super::track::Track;

pub(crate) struct Pool {
    pub(crate) name: String,
    /// Its available nodes. The last is the first to be done without.
    pub(crate) order: Vec<usize>,
    /// What its short-lived pods have used.
    pub(crate) passing: Track,
    /// The most that any one of them has.
    pub(super) largest_passing: Usage,
}

/// Tells each node its pool.
pub(super) fn group(hosts: &mut [Host], policy: &Policy, steps: usize) -> Vec<Pool> {
    let (mut pools, mut indexes) = (Vec::new(), BTreeMap::new());
    for host in hosts {
        host.pool = *indexes.entry(host.node.pool(policy)).or_insert_with_key(|name| {
            pools.push(Pool {
                name: name.clone(),
                order: Vec::new(),
                passing: Track::filled(steps, 0.0),
                largest_passing: Usage::default(),
            });
            pools.len() - 1
        });
    }
    pools
}

/// Zones take turns, so that they stay even. In each, the nodes that must be kept come first, and then the larger.
pub(super) fn put_in_order(pools: &mut [Pool], hosts: &[Host]) {
    let mut available: Vec<_> = (0..hosts.len()).filter(|index| hosts[*index].is_available()).collect();
    let is_free = |index: usize| hosts[index].standing == Standing::Free;
    available.sort_by_key(|index| {
        let Host { allocatable, .. } = &hosts[*index];
        (!hosts[*index].takes_pods(), is_free(*index), -allocatable.cpu as i64, -allocatable.memory as i64)
    });
    let mut turns = BTreeMap::<_, usize>::new();
    let mut ranked: Vec<_> = available
        .into_iter()
        .map(|index| {
            let turn = turns.entry((hosts[index].pool, hosts[index].zone())).or_default();
            *turn += 1;
            (is_free(index), !hosts[index].takes_pods(), *turn, index)
        })
        .collect();
    ranked.sort_unstable();
    for pool in pools.iter_mut() {
        pool.order.clear();
    }
    for (.., index) in ranked {
        pools[hosts[index].pool].order.push(index);
    }
}
