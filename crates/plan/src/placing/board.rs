//! An engine that is being filled with pods, and what each of its nodes would then have used.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_engine::model::{Life, Name, Placement, Pod};
use plimsoll_engine::{Candidate, Decision, Engine, Outcome, Tier, Update};
use plimsoll_load::estimate::Usage;
use plimsoll_load::{Figures, Fraction, NodeLoad, PerSignal, Signal, Time};
use rustc_hash::FxHashMap;

use crate::scene::{HOT, Role, Scene, Standing, Tenant, Track, pair};

/// The share of the earlier history in which a node may be above its line.
pub(super) const SELDOM: f64 = 0.005;

/// What has become of a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Seat {
    /// It is a daemon whose node is not kept, or has not had its turn.
    Absent,
    On(usize),
    Waits(String),
}

/// A node that can take a pod.
#[derive(Clone, Copy)]
pub(super) struct Offer {
    pub(super) host: usize,
    /// Whether it would have stayed within its limits with the pod.
    pub(super) is_cool: bool,
}

pub(super) struct Board<'a> {
    scene: &'a Scene<'a>,
    pods: &'a [Arc<Pod>],
    engine: Engine,
    now: Time,
    indexes: FxHashMap<&'a Name, usize>,
    daemons: Vec<Vec<usize>>,
    /// Those of the pools as the board began.
    capacities: Vec<Usage>,
    /// Each open node's use in the earlier history, and the mean of that.
    loads: Vec<(Track, Usage)>,
    pub(super) is_open: Vec<bool>,
    pub(super) seats: Vec<Seat>,
}

impl<'a> Board<'a> {
    /// It has no node yet. Short-lived pods are shared among the nodes of `first`.
    pub(super) fn new(scene: &'a Scene<'a>, pods: &'a [Arc<Pod>], first: &[bool]) -> Self {
        let (Scene { hosts, tenants, question, .. }, mut policy) = (scene, scene.question.policy.clone());
        // A plan is about where pods end up: none evicts another, and none waits for load to fall.
        (policy.preemption.enabled, policy.relax_after) = (false, Duration::ZERO);
        let mut engine = Engine::configured(question.rules.configuration.clone(), policy, 1);
        scene.updates.iter().for_each(|update| engine.apply(update.clone()));
        let mut daemons = vec![Vec::new(); hosts.len()];
        for (index, tenant) in tenants.iter().enumerate() {
            engine.apply(Update::PodExtras(tenant.pod.key.clone(), Some(tenant.extras.clone())));
            if let (Role::Daemon, Some(home)) = (tenant.role, tenant.home) {
                daemons[home].push(index);
            }
        }
        Self {
            scene,
            pods,
            engine,
            now: scene.period.now(),
            indexes: hosts.iter().enumerate().map(|(index, host)| (&host.node.name, index)).collect(),
            daemons,
            capacities: scene.capacities(first),
            loads: vec![Default::default(); hosts.len()],
            is_open: vec![false; hosts.len()],
            seats: vec![Seat::Absent; tenants.len()],
        }
    }

    /// Adds a node, with the daemons that run on it.
    pub(super) fn open(&mut self, index: usize) {
        let (host, steps) = (&self.scene.hosts[index], self.scene.period.earlier());
        let mut node = host.node.clone();
        node.unschedulable |= host.standing == Standing::Outside;
        self.engine.apply(Update::NodeExtras(node.name.clone(), host.extras.clone()));
        self.engine.apply(Update::Node(node.name.clone(), Some(node)));
        let track = self.scene.background(host, &self.capacities, steps.end);
        (self.loads[index].1, self.loads[index].0, self.is_open[index]) = (track.mean(steps), track, true);
        self.report(index);
        for daemon in self.daemons[index].clone() {
            if self.scene.tenants[daemon].origin.has_run() {
                self.put(daemon, index);
            }
        }
    }

    /// Tries the daemons of an open node that do not run today.
    pub(super) fn start_daemons(&mut self, index: usize) {
        for daemon in self.daemons[index].clone() {
            if self.seats[daemon] == Seat::Absent {
                match self.decide(daemon).outcome {
                    Outcome::Place(_) => self.put(daemon, index),
                    Outcome::Wait(wait) => self.seats[daemon] = Seat::Waits(wait.message),
                }
            }
        }
    }

    /// Takes away a node that has only its daemons.
    pub(super) fn close(&mut self, index: usize) {
        for &daemon in &self.daemons[index] {
            self.engine.apply(Update::PodGone(self.pods[daemon].key.clone()));
            self.seats[daemon] = Seat::Absent;
        }
        self.engine.apply(Update::Node(self.scene.hosts[index].node.name.clone(), None));
        self.is_open[index] = false;
    }

    /// Lets the engine compare use with requests anew, as it would every second.
    pub(super) fn advance(&mut self) {
        self.engine.advance(self.now);
    }

    fn decide(&mut self, tenant: usize) -> Decision {
        self.engine.decide_with(&self.pods[tenant], self.scene.tenants[tenant].extras.clone(), self.now)
    }

    /// The best node for a pod, or the engine's words on why there is none.
    pub(super) fn ask(&mut self, tenant: usize) -> Result<Offer, String> {
        let decision = self.decide(tenant);
        match decision.outcome {
            Outcome::Place(_) => self
                .choose(tenant, &decision.candidates)
                .ok_or_else(|| "only nodes of other pools fit".into()),
            // The engine is told that the nodes of other pools are cordoned.
            Outcome::Wait(wait) if self.scene.question.pool.is_some() => {
                Err(wait.message.replace("were unschedulable", "were of other pools or cordoned"))
            }
            Outcome::Wait(wait) => Err(wait.message),
        }
    }

    /// The same among all nodes, and not only the few that a decision shows.
    pub(super) fn ask_all(&mut self, tenant: usize) -> Option<Offer> {
        let candidates = self.engine.rank_all(&self.pods[tenant], self.now);
        self.choose(tenant, &candidates)
    }

    /// The engine's best node that stays cool with the pod, or else the one that gains least heat by it. No node is
    /// taken that the pod's own preferences put lower.
    fn choose(&self, tenant: usize, candidates: &[Candidate]) -> Option<Offer> {
        let preference = |candidate: &Candidate| -> f64 {
            let terms = candidate.terms.iter().filter(|term| term.tier == Some(Tier::Preference));
            terms.map(|term| term.score * f64::from(term.base_weight)).sum()
        };
        // Under `classic`, load counts among the preferences, so only equals are compared.
        let best = preference(candidates.first()?);
        let hosts = candidates
            .iter()
            .filter(|it| preference(it) >= best - 1e-6)
            .filter_map(|it| self.indexes.get(&it.node).copied());
        let hosts = hosts.filter(|host| self.scene.hosts[*host].is_available());
        if let Some(host) = hosts.clone().find(|host| self.stays_cool(tenant, *host)) {
            return Some(Offer { host, is_cool: true });
        }
        let strained = hosts.map(|host| (self.strain(tenant, host), host));
        strained.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, host)| Offer { host, is_cool: false })
    }

    fn stays_cool(&self, tenant: usize, host: usize) -> bool {
        let ((load, mean), tenant, host) =
            (&self.loads[host], &self.scene.tenants[tenant], &self.scene.hosts[host]);
        let is_within = |resource: usize| {
            let (line, used) = (pair(host.line)[resource], &load.0[resource]);
            let above = used
                .iter()
                .zip(&tenant.track.0[resource])
                .filter(|(used, own)| **used + **own > line)
                .count();
            // A node that is short of CPU is slow, and one that is short of memory kills.
            above as f64 <= [SELDOM, 0.0][resource] * used.len() as f64
        };
        tenant.mean.above(host.mean_limit.above(*mean)) == Usage::default() && is_within(0) && is_within(1)
    }

    /// By how much the pod raises the squares of the node's excess, from a little under hot on.
    fn strain(&self, tenant: usize, host: usize) -> f32 {
        let (load, own, capacity) =
            (&self.loads[host].0, &self.scene.tenants[tenant].track, pair(self.scene.hosts[host].capacity));
        let of_resource = |resource: usize| -> f32 {
            let excess = |used: f32| (used / capacity[resource] - (HOT - 0.2)).max(0.0).powi(2);
            load.0[resource]
                .iter()
                .zip(&own.0[resource])
                .map(|(used, own)| excess(used + own) - excess(*used))
                .sum()
        };
        of_resource(0) + of_resource(1)
    }

    /// Places a pod that may have claims to bind, which the engine must then set volumes and devices aside for.
    pub(super) fn bind(&mut self, tenant: usize, host: usize) {
        let (pod, Tenant { origin, needs_devices, .. }) = (&self.pods[tenant], &self.scene.tenants[tenant]);
        if !needs_devices && (origin.has_run() || pod.volumes.is_empty()) {
            return self.put(tenant, host);
        }
        self.engine.apply(Update::Pending(pod.clone()));
        let node = match self.engine.schedule_next(self.now, drop).map(|(_, decision)| decision.outcome) {
            Some(Outcome::Place(place)) => self.indexes.get(&place.node).copied(),
            _ => None,
        };
        match node {
            Some(node) => self.count(tenant, node),
            None => self.put(tenant, host),
        }
    }

    /// Has a pod run on a node, as if for long.
    pub(super) fn put(&mut self, tenant: usize, host: usize) {
        let since = Some(Time::default());
        let life = Life { bound_at: since, started_at: since, is_ready: true, ..Life::default() };
        let pod = Arc::new(Pod { life, ..(*self.pods[tenant]).clone() });
        self.engine.apply(Update::Placed(Placement { pod, node: self.scene.hosts[host].node.name.clone() }));
        self.count(tenant, host);
    }

    /// Has a pod wait, even if it has been placed.
    pub(super) fn withdraw(&mut self, tenant: usize, reason: String) {
        if let Seat::On(host) = std::mem::replace(&mut self.seats[tenant], Seat::Waits(reason)) {
            self.engine.apply(Update::PodGone(self.pods[tenant].key.clone()));
            self.add_load(tenant, host, -1.0);
        }
    }

    fn count(&mut self, tenant: usize, host: usize) {
        self.seats[tenant] = Seat::On(host);
        self.add_load(tenant, host, 1.0);
    }

    fn add_load(&mut self, tenant: usize, host: usize, times: f32) {
        let (track, mean) = &mut self.loads[host];
        track.add(&self.scene.tenants[tenant].track, [times; 2]);
        mean.add(self.scene.tenants[tenant].mean, times.into());
        self.report(host);
    }

    /// Tells the engine a node's mean load, in the aggregator's place.
    fn report(&mut self, index: usize) {
        let (host, mut signals) = (&self.scene.hosts[index], PerSignal::default());
        let load = self.loads[index].1.of(host.capacity);
        for (signal, fraction) in [(Signal::Cpu, load.cpu), (Signal::Memory, load.memory)] {
            signals[signal] = Fraction::new(fraction.min(1.0)).ok().map(|it| Figures {
                now: Some(it),
                average: it,
                peak: it,
            });
        }
        let load = NodeLoad { sampled_at: self.now, expires_at: Time::MAX, signals };
        self.engine.apply(Update::StreamedLoad(host.node.name.clone(), Some(load)));
    }
}
