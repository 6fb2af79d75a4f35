//! What happens in each tick of a run.

use std::collections::BTreeSet;
use std::time::Duration;

use plimsoll_engine::{Engine, Eviction};
use plimsoll_load::policy::Mode;
use plimsoll_load::{Policy, Time};

use crate::Contender;
use crate::contenders::{Resized, Resizer, Scheduler};
use crate::fleet::{Change, Fleet};
use crate::objects::{self, index_of, key};
use crate::scenario::Scenario;
use crate::world::{Past, World, time};

/// How often the autoscaler looks at the cluster.
const SCAN: Duration = Duration::from_mins(1);
/// How often running pods are sized.
const ROUND: Duration = Duration::from_mins(15);

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) moved: usize,
    pub(crate) resized: usize,
    /// The pods that were deleted while they waited.
    pub(crate) unplaced: usize,
}

pub(crate) struct Simulation<'a> {
    pub(crate) world: World<'a>,
    pub(crate) counts: Counts,
    engine: Engine,
    policy: Policy,
    scheduler: Scheduler,
    holds_pods: bool,
    resizer: Option<Box<dyn Resizer>>,
    fleet: Option<Fleet>,
    /// How many of the scenario's pods have been created.
    arrived: usize,
    /// When each living pod is deleted, and its index.
    ends: BTreeSet<(Duration, usize)>,
}

impl<'a> Simulation<'a> {
    pub(crate) fn new(contender: &Contender, scenario: &'a Scenario) -> Self {
        let ((mut engine, scheduler), mut world) = (contender.start(scenario), World::new(scenario));
        for machine in &scenario.nodes {
            world.add_node(machine.clone(), &mut engine);
        }
        Self {
            world,
            counts: Counts::default(),
            engine,
            policy: contender.policy(scenario),
            scheduler,
            holds_pods: contender.holds_pods(),
            resizer: contender.resizer(scenario),
            fleet: scenario.autoscaler.map(|rules| Fleet::new(rules, &scenario.nodes)),
            arrived: 0,
            ends: BTreeSet::new(),
        }
    }

    /// Shows `note` the tick that ends after `elapsed`, and then does what is due.
    pub(crate) fn tick(&mut self, elapsed: Duration, note: impl FnOnce(&Past)) {
        let (scenario, past, now) = (self.world.scenario, self.world.measure(elapsed), time(elapsed));
        note(&past);
        if elapsed == scenario.duration {
            return;
        }
        let (next_end, next_pod) = (self.ends.first().map(|(at, _)| *at), scenario.pods.get(self.arrived));
        let is_due = |interval: Duration| elapsed.as_secs().is_multiple_of(interval.as_secs());
        let holds_nodes =
            self.fleet.is_some() && self.policy.placeholders.mode == Mode::Apply && is_due(SCAN);
        // A pod that only waits for room need not be tried before another has gone.
        let mut is_eventful = (self.world.waiting > 0 && self.holds_pods)
            || self.rebalances()
            || self.consolidates()
            || holds_nodes
            || next_end.is_some_and(|at| at <= elapsed)
            || next_pod.is_some_and(|pod| pod.life.start <= elapsed);
        let will_get_room = self.world.waiting > 0 && next_end.is_some_and(|at| at < scenario.duration);
        if is_eventful
            || will_get_room
            || next_pod.is_some()
            || self.resizer.is_some()
            || self.fleet.is_some()
        {
            self.scheduler.observe(&past, &mut self.engine);
        }
        self.resizer.iter_mut().for_each(|resizer| resizer.observe(&past));

        let changes = self.world.changes;
        if is_due(ROUND) {
            self.resize(now);
        }
        if is_due(SCAN) && !holds_nodes {
            self.scale(now);
        }
        is_eventful |= self.world.changes != changes;
        if !is_eventful {
            return;
        }
        self.scheduler.catch_up(now, &mut self.engine);
        if let Some(fleet) = self.fleet.as_mut().filter(|_| holds_nodes) {
            fleet.hold(&mut self.engine, now);
            self.scale(now);
        }
        self.come_and_go(elapsed);
        self.make_moves(now);
        let Self { scheduler, engine, world, .. } = self;
        scheduler.schedule(now, engine, |pod, node, engine| world.start(pod, node, now, engine));
    }

    fn rebalances(&self) -> bool {
        self.policy.rebalancing.enabled && !self.policy.rebalancing.dry_run
    }

    fn consolidates(&self) -> bool {
        self.policy.consolidation.mode == Mode::Apply
    }

    fn come_and_go(&mut self, elapsed: Duration) {
        while let Some((_, index)) = self.ends.first().copied().filter(|(at, _)| *at <= elapsed) {
            self.ends.pop_first();
            self.counts.unplaced += usize::from(self.world.delete(index));
            self.scheduler.withdraw(key(index), &mut self.engine);
        }
        while let Some(pod) =
            self.world.scenario.pods.get(self.arrived).filter(|pod| pod.life.start <= elapsed)
        {
            self.ends.insert((pod.life.end, self.arrived));
            self.create(self.arrived, time(elapsed));
            self.arrived += 1;
        }
    }

    fn create(&mut self, index: usize, now: Time) {
        let mut pod = objects::create(index, &self.world.scenario.pods[index], now, &mut self.engine);
        if let Some(resizer) = &mut self.resizer {
            pod.requests = objects::requests(resizer.admit(index, &pod, now));
        }
        self.scheduler.submit(self.world.create(index, pod), &mut self.engine);
    }

    fn evict(&mut self, index: usize, now: Time) {
        self.scheduler.withdraw(key(index), &mut self.engine);
        self.create(index, now);
        self.counts.moved += 1;
    }

    fn make_moves(&mut self, now: Time) {
        let mut moves = if self.rebalances() { self.engine.rebalance(now) } else { Vec::new() };
        if moves.is_empty() && self.consolidates() {
            moves = self.engine.consolidate(now);
        }
        for moved in moves {
            let Some(index) = index_of(&moved.victim.pod) else { continue };
            self.engine.move_ended(&moved, Eviction::Accepted, now);
            self.evict(index, now);
        }
    }

    fn resize(&mut self, now: Time) {
        let Some(resizer) = &mut self.resizer else { return };
        for (index, resized) in resizer.round(&self.world, now) {
            match resized {
                Resized::InPlace(requests) => {
                    self.world.resize(index, requests, &mut self.engine);
                    self.counts.resized += 1;
                }
                Resized::Evicted => self.evict(index, now),
            }
        }
    }

    fn scale(&mut self, now: Time) {
        let Some(fleet) = &mut self.fleet else { return };
        for change in fleet.step(&self.world, now) {
            match change {
                Change::Add(machine) => {
                    let index = self.world.add_node(machine.clone(), &mut self.engine);
                    self.scheduler.add_node(index, &machine, now);
                }
                Change::Remove(node) => {
                    self.scheduler.remove_node(&node);
                    for index in self.world.remove_node(&node, &mut self.engine) {
                        self.evict(index, now);
                    }
                }
            }
        }
    }
}
