//! Places every pod once, and takes a node back whenever a pod has no other place.

use std::sync::Arc;

use plimsoll_engine::model::Pod;
use plimsoll_load::profile::Workload;
use rustc_hash::FxHashSet;

use super::attempt::Attempt;
use super::board::{Board, Offer, Seat};
use crate::scene::{Origin, Role, Scene, Standing};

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
        let mut waiting = Vec::new();
        for (turn, &tenant) in order.iter().enumerate() {
            if turn.is_multiple_of(order.len().div_ceil(16)) {
                self.board.advance();
            }
            waiting.extend((!self.place(tenant)).then_some(tenant));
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
