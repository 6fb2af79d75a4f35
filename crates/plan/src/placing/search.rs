//! Tries ways to arrange the pods until one leaves none waiting that runs today.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_engine::model::Pod;
use rustc_hash::FxHashSet;

use super::attempt::{Attempt, Requests, millionths};
use super::board::Seat;
use super::floor::floor;
use super::round::Round;
use crate::scene::{Neighbours, Origin, Role, Scene, Standing, Tenant};

/// After so many rounds that have each taken nodes back, the next has all.
const ROUNDS: usize = 8;
/// Heat takes nodes back only in the first few, or there would always be one more.
const HEAT_ROUNDS: usize = 2;

/// Which nodes are kept, and where each pod is.
pub(crate) struct Arrangement {
    pub(crate) requests: Requests,
    pub(crate) pods: Vec<Arc<Pod>>,
    pub(crate) is_open: Vec<bool>,
    pub(crate) seats: Vec<Seat>,
    /// How many pods that could move have been left on their nodes, because they found no other place.
    pub(crate) pinned: usize,
}

impl Arrangement {
    /// The replicas of the last week's peak that have no place.
    pub(crate) fn homeless_spares<'a>(&self, scene: &'a Scene) -> impl Iterator<Item = &'a Tenant> {
        self.waiting(scene).filter(|tenant| tenant.origin == Origin::Spare)
    }

    fn waiting<'a>(&self, scene: &'a Scene) -> impl Iterator<Item = &'a Tenant> {
        let all = scene.tenants.iter().zip(&self.seats);
        all.filter(|(_, seat)| matches!(seat, Seat::Waits(_))).map(|(tenant, _)| tenant)
    }
}

/// Each further attempt asks for less, down to leaving every pod where it is, which always fits.
pub(crate) fn arrange(scene: &Scene, requests: Requests) -> Arrangement {
    let mut attempt = Attempt { requests, by_priority: false, is_pinned: vec![false; scene.tenants.len()] };
    let mut best = run(scene, &attempt);
    for retreat in [lower_only, heed_priority, pin_stranded, pin_all] {
        if !loss(scene, &best).is_empty() && retreat(scene, &best, &mut attempt) {
            let next = run(scene, &attempt);
            if loss(scene, &next) < loss(scene, &best) {
                best = next;
            }
        }
    }
    best
}

fn run(scene: &Scene, attempt: &Attempt) -> Arrangement {
    let pods = attempt.pods(scene);
    let (order, mut is_open) = (attempt.order(scene, &pods), floor(scene, &pods));
    let pinned = scene.tenants.iter().zip(&attempt.is_pinned).filter(|(_, is_pinned)| **is_pinned);
    pinned.clone().filter_map(|(tenant, _)| tenant.home).for_each(|home| is_open[home] = true);
    // A node that comes late is an empty domain, by which the pods before it would be spread too unevenly.
    let must_start_over = pods.iter().any(|pod| pod.spread.iter().any(|it| it.is_required));
    let mut number = 0;
    loop {
        let mut round = Round::new(scene, &pods, &is_open, number < HEAT_ROUNDS);
        round.play(attempt, &order);
        let (now_open, seats) = (round.board.is_open, round.board.seats);
        // Where heat has brought nodes late, the others are full to their lines, and would be cooler if all were even.
        let is_uneven = number == 0 && round.was_hot;
        if now_open == is_open || !(must_start_over || is_uneven) {
            return Arrangement {
                requests: attempt.requests,
                pods,
                is_open: now_open,
                seats,
                pinned: pinned.count(),
            };
        }
        number += 1;
        is_open = if number < ROUNDS {
            now_open
        } else {
            scene.hosts.iter().map(|it| it.standing != Standing::Removed).collect()
        };
    }
}

/// The pods that run today, and would wait.
fn stranded<'a>(scene: &'a Scene, arrangement: &Arrangement) -> impl Iterator<Item = &'a Tenant> {
    arrangement.waiting(scene).filter(|it| it.origin == Origin::Running && it.role == Role::Moves)
}

/// For each of their priorities, the highest first, how much they request. Counting them would favour stranding the largest.
/// Last come the spares that have no place.
fn loss(scene: &Scene, arrangement: &Arrangement) -> Vec<(i32, u64)> {
    let (mut sums, unit) = (BTreeMap::<_, u64>::new(), scene.largest_node());
    for Tenant { pod, .. } in stranded(scene, arrangement) {
        let sum = sums.entry(pod.priority).or_default();
        *sum = sum.saturating_add(1 + millionths(pod.requests.usage(), unit));
    }
    let spares = arrangement.homeless_spares(scene).count();
    sums.into_iter().rev().chain((spares > 0).then_some((i32::MIN, spares as u64))).collect()
}

fn lower_only(scene: &Scene, _: &Arrangement, attempt: &mut Attempt) -> bool {
    let is_raised = |it: &Tenant| {
        it.sized.requests.cpu > it.pod.requests.cpu || it.sized.requests.memory > it.pod.requests.memory
    };
    let helps = attempt.requests == Requests::Sized && scene.tenants.iter().any(is_raised);
    if helps {
        attempt.requests = Requests::Lowered;
    }
    helps
}

fn heed_priority(scene: &Scene, best: &Arrangement, attempt: &mut Attempt) -> bool {
    let lowest = scene.tenants.iter().filter(|it| it.role == Role::Moves).map(|it| it.pod.priority).min();
    attempt.by_priority = stranded(scene, best).any(|tenant| Some(tenant.pod.priority) > lowest);
    attempt.by_priority
}

/// Their replicas stay too, and so do the pods that they must be near.
fn pin_stranded(scene: &Scene, best: &Arrangement, attempt: &mut Attempt) -> bool {
    let workloads: FxHashSet<_> = stranded(scene, best).map(Tenant::workload).collect();
    let neighbours = Neighbours::of(stranded(scene, best));
    pin(scene, attempt, |tenant| workloads.contains(tenant.workload()) || neighbours.include(tenant))
}

fn pin_all(scene: &Scene, best: &Arrangement, attempt: &mut Attempt) -> bool {
    stranded(scene, best).next().is_some() && pin(scene, attempt, |_| true)
}

fn pin(scene: &Scene, attempt: &mut Attempt, test: impl Fn(&Tenant) -> bool) -> bool {
    let can_stay =
        |it: &Tenant| it.role == Role::Moves && it.home.is_some_and(|home| scene.hosts[home].is_available());
    let is_pinned: Vec<_> = scene.tenants.iter().map(|tenant| can_stay(tenant) && test(tenant)).collect();
    std::mem::replace(&mut attempt.is_pinned, is_pinned) != attempt.is_pinned
}
