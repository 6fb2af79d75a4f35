//! The nodes that an arrangement begins with: in each pool, as many as its pods would fill without a gap.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_engine::model::Pod;
use plimsoll_load::estimate::Usage;

use super::board::SELDOM;
use crate::scene::{Role, Scene, Standing, Track};

/// No pool is left to depend on one node.
const FEWEST: usize = 2;

/// Requests, mean use, and use that is seldom passed.
type Amounts = [Usage; 3];

pub(super) fn floor(scene: &Scene, pods: &[Arc<Pod>]) -> Vec<bool> {
    let (Scene { hosts, tenants, pools, period, .. }, steps) = (scene, scene.period.earlier());
    let mut is_open: Vec<_> = hosts.iter().map(|host| host.standing != Standing::Removed).collect();
    if !scene.may_shrink() {
        return is_open;
    }
    let mut rooms: Vec<Amounts> =
        hosts.iter().map(|host| [host.allocatable, host.mean_limit, host.line]).collect();
    let mut needs: Vec<_> = pools.iter().map(|pool| (Usage::default(), pool.passing.clone())).collect();
    for (tenant, pod) in tenants.iter().zip(pods) {
        match (tenant.role, tenant.home, tenant.pool) {
            (Role::Daemon, Some(home), _) => {
                take(&mut rooms[home], [pod.requests.usage(), tenant.mean, tenant.mean])
            }
            (_, Some(home), _) if hosts[home].standing == Standing::Outside => {}
            (.., Some(pool)) => {
                needs[pool].0.add(pod.requests.usage(), 1.0);
                needs[pool].1.add(&tenant.track, [1.0; 2]);
            }
            _ => {}
        }
    }
    let unbounded = vec![Usage { cpu: f64::INFINITY, memory: f64::INFINITY }; pools.len()];
    for (pool, (requested, used)) in pools.iter().zip(needs) {
        let mut need = [requested, used.mean(steps.clone()), Track::high(&used, steps.clone(), SELDOM)];
        let (mut zones, mut count) = (BTreeSet::new(), 0);
        for (&index, host) in pool.order.iter().map(|index| (index, &hosts[*index])) {
            // Every zone keeps a node, so that no workload is spread over fewer.
            let is_needed = host.takes_pods()
                && (zones.insert(host.zone()) || count < FEWEST || need != Amounts::default());
            is_open[index] = is_needed || host.standing != Standing::Free;
            if is_open[index] && host.takes_pods() {
                let outside = scene.background(host, &unbounded, period.earlier().end).mean(steps.clone());
                take(&mut rooms[index], [Usage::default(), outside, outside]);
                take(&mut need, rooms[index]);
                count += 1;
            }
        }
    }
    is_open
}

fn take(from: &mut Amounts, amounts: Amounts) {
    from.iter_mut().zip(amounts).for_each(|(from, amount)| *from = from.above(amount));
}
