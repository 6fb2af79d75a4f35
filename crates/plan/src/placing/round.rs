//! Places every pod once, and takes a node back whenever a pod has no other place.

use std::sync::Arc;

use plimsoll_engine::model::{GangKey, Pod};
use plimsoll_load::profile::Workload;
use rustc_hash::{FxHashMap, FxHashSet};

use super::attempt::Attempt;
use super::board::{Board, Offer, Seat};
use crate::scene::{Gang, Origin, Role, Scene, Standing};

pub(super) struct Round<'a> {
    scene: &'a Scene<'a>,
    pods: &'a [Arc<Pod>],
    pub(super) board: Board<'a>,
    /// Whether heat is a reason to take a node back.
    minds_heat: bool,
    /// Whether it has been.
    pub(super) was_hot: bool,
    /// The workloads that no kind of node has helped: with a place at all, and with a cool one.
    hopeless: FxHashSet<(&'a Workload, bool)>,
}

impl<'a> Round<'a> {
    pub(super) fn new(
        scene: &'a Scene<'a>,
        pods: &'a [Arc<Pod>],
        is_open: &[bool],
        minds_heat: bool,
    ) -> Self {
        let mut board = Board::new(scene, pods, is_open);
        (0..is_open.len()).filter(|host| is_open[*host]).for_each(|host| board.open(host));
        Self { scene, pods, board, minds_heat, was_hot: false, hopeless: FxHashSet::default() }
    }

    pub(super) fn play(&mut self, attempt: &Attempt, order: &[usize]) {
        let Scene { tenants, hosts, .. } = self.scene;
        for (index, tenant) in
            tenants.iter().enumerate().filter(|(index, _)| attempt.stays(self.scene, *index))
        {
            match (tenant.role, tenant.home) {
                (Role::Daemon, _) => {}
                (_, Some(home)) if hosts[home].standing != Standing::Removed => self.board.put(index, home),
                (Role::Stays(tie), Some(_)) => {
                    self.board.seats[index] = Seat::Waits(format!("its node is gone, and {tie}"))
                }
                (Role::Stays(tie), None) => {
                    self.board.seats[index] = Seat::Waits(format!("it is not planned, as {tie}"))
                }
                (Role::Moves, _) => {}
            }
        }
        for host in (0..hosts.len()).filter(|host| hosts[*host].is_available()) {
            if self.board.is_open[host] {
                self.board.start_daemons(host);
            }
        }
        // No real pod may rely on a spare to be near it, or to even out its spread.
        let (real, spare) = order.split_at(order.partition_point(|it| tenants[*it].origin != Origin::Spare));
        self.place_all(real);
        self.place_all(spare);
    }

    fn place_all(&mut self, order: &[usize]) {
        let (mut waiting, mut gangs) = (Vec::new(), FxHashMap::<&GangKey, Vec<_>>::default());
        let gang_of = |tenant: usize| self.scene.tenants[tenant].gang.as_ref();
        for (gang, tenant) in order.iter().filter_map(|tenant| Some((gang_of(*tenant)?, *tenant))) {
            gangs.entry(&gang.key).or_default().push(tenant);
        }
        for (turn, &tenant) in order.iter().enumerate() {
            if turn.is_multiple_of(order.len().div_ceil(16)) {
                self.board.advance();
            }
            match gang_of(tenant) {
                Some(gang) => self.place_gang(gang, &gangs.remove(&gang.key).unwrap_or_default()),
                None => waiting.extend((!self.place(tenant)).then_some(tenant)),
            }
        }
        // A pod may have waited for one that it must be near, or for its replicas to even out.
        loop {
            let count = waiting.len();
            self.hopeless.clear();
            waiting.retain(|&tenant| {
                let pod = &self.pods[tenant];
                (pod.affinity.required.is_empty() && pod.spread.is_empty()) || !self.place(tenant)
            });
            if waiting.len() == count {
                return;
            }
        }
    }

    /// The members all wait, unless they reach the minimum together with those that stay.
    fn place_gang(&mut self, Gang { key, group, .. }: &Gang, members: &[usize]) {
        if members.is_empty() {
            return;
        }
        let mut late = members.to_vec();
        // One may have waited for another that it must be near.
        for _ in 0..2 {
            self.hopeless.clear();
            late.retain(|&member| !self.place(member));
        }
        let seated =
            self.scene.tenants.iter().zip(&self.board.seats).filter(|(_, seat)| matches!(seat, Seat::On(_)));
        let seated = seated.filter_map(|(tenant, _)| tenant.gang.as_ref()).filter(|gang| gang.key == *key);
        let roles: Vec<_> = seated.map(|gang| &gang.role).collect();
        let has_role =
            |(role, minimum): &(_, usize)| roles.iter().filter(|own| **own == role).count() >= *minimum;
        let reason = match group {
            None => format!("its gang {key} has no PodGroup"),
            Some(group) if roles.len() >= group.minimum && group.role_minimums.iter().all(has_role) => return,
            Some(_) => format!("its gang {key} would have only {} of the members that it needs", roles.len()),
        };
        for member in members.iter().filter(|member| !late.contains(member)) {
            self.board.withdraw(*member, reason.clone());
        }
        self.hopeless.clear();
    }

    fn place(&mut self, tenant: usize) -> bool {
        let offer = match self.board.ask(tenant) {
            Ok(offer) if offer.is_cool => Ok(offer),
            Ok(offer) => Ok(self.look_further(tenant, true).unwrap_or(offer)),
            Err(message) => self.look_further(tenant, false).ok_or(message),
        };
        match offer {
            Ok(Offer { host, .. }) => self.board.bind(tenant, host),
            Err(message) => self.board.seats[tenant] = Seat::Waits(message),
        }
        matches!(self.board.seats[tenant], Seat::On(_))
    }

    /// Looks beyond the engine's first few nodes, and then among those that are not kept.
    fn look_further(&mut self, tenant: usize, must_be_cool: bool) -> Option<Offer> {
        let case = (self.scene.tenants[tenant].workload(), must_be_cool);
        if self.pods[tenant].volumes.is_empty() && self.hopeless.contains(&case) {
            return None;
        }
        let offer = must_be_cool.then(|| self.board.ask_all(tenant)).flatten().filter(|offer| offer.is_cool);
        let offer = offer.or_else(|| {
            (self.minds_heat || !must_be_cool).then(|| self.take_node_back(tenant, must_be_cool))?
        });
        self.hopeless.extend(offer.is_none().then_some(case));
        offer
    }

    /// Tries one node of each pool, zone and size that could take the pod, those of its own pool first.
    fn take_node_back(&mut self, tenant: usize, must_be_cool: bool) -> Option<Offer> {
        let Scene { hosts, tenants, pools, catalogue, .. } = self.scene;
        let (choices, mut kinds) =
            (FxHashSet::from_iter(catalogue.choices(&self.pods[tenant])), FxHashSet::default());
        let closed = pools.iter().flat_map(|pool| &pool.order).filter(|host| !self.board.is_open[**host]);
        let mut candidates: Vec<_> = closed.copied().filter(|host| choices.contains(host)).collect();
        candidates.sort_by_key(|host| Some(hosts[*host].pool) != tenants[tenant].pool);
        candidates.retain(|host| {
            kinds.insert((hosts[*host].pool, hosts[*host].zone(), &hosts[*host].node.allocatable))
        });
        for host in candidates {
            self.board.open(host);
            self.board.start_daemons(host);
            if let Some(offer) = self.board.ask_all(tenant).filter(|offer| offer.is_cool || !must_be_cool) {
                self.was_hot |= must_be_cool;
                return Some(offer);
            }
            self.board.close(host);
        }
        None
    }
}
