//! One contender's run through one scenario, and its figures.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_engine::Eviction;
use plimsoll_load::balance;
use serde::Serialize;

use crate::Contender;
use crate::objects::{index_of, key};
use crate::scenario::{Measured, Scenario, Use};
use crate::stacking::Stacking;
use crate::world::{Past, TICK, World, time};

/// About how many points a timeline has.
const POINTS: u32 = 288;

/// How well pods were placed. Less is better throughout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Figures {
    /// The mean of the cluster's balance over the measured time.
    pub balance: f64,
    /// The share of the measured node-time in which CPU or memory was above 90%.
    pub overloaded: f64,
    /// The share of it in which a node's pods needed more memory than it had.
    pub out_of_memory: f64,
    /// The share of the CPU that pods had work for in that time and did not get, because their node was full, or
    /// they were waiting or restarting.
    pub unmet_cpu: f64,
    /// The pods that still waited at their deletion, or at the end.
    pub unplaced: f64,
    /// The mean time for which a pod waited, in seconds.
    pub waiting_seconds: f64,
    /// The pods at the end that were not the first of their application on their node.
    pub stacked: f64,
    /// The pods at the end that would have had to change zones for their application to be even over them.
    pub stacked_by_zone: f64,
    /// The applications that ended more stacked, by node or by zone, than under the report's first contender.
    pub more_stacked: f64,
    /// The nodes that had a pod at the end.
    pub nodes_used: f64,
    /// The pods that rebalancing evicted.
    pub moved: f64,
}

impl Figures {
    pub(crate) fn mean(all: &[Self]) -> Self {
        let mean = |figure: fn(&Self) -> f64| all.iter().map(figure).sum::<f64>() / all.len().max(1) as f64;
        Self {
            balance: mean(|run| run.balance),
            overloaded: mean(|run| run.overloaded),
            out_of_memory: mean(|run| run.out_of_memory),
            unmet_cpu: mean(|run| run.unmet_cpu),
            unplaced: mean(|run| run.unplaced),
            waiting_seconds: mean(|run| run.waiting_seconds),
            stacked: mean(|run| run.stacked),
            stacked_by_zone: mean(|run| run.stacked_by_zone),
            more_stacked: mean(|run| run.more_stacked),
            nodes_used: mean(|run| run.nodes_used),
            moved: mean(|run| run.moved),
        }
    }
}

/// The cluster at one of the times that a scenario names.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Batch {
    /// The standard deviation of the nodes' load; lower is more even.
    pub balance: f64,
    /// How many pods each node had.
    pub pods_per_node: BTreeMap<String, usize>,
}

/// What came of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Run {
    /// The scenario's seed.
    pub seed: u64,
    /// How many pods it had.
    pub pods: usize,
    /// What the tables show.
    #[serde(flatten)]
    pub figures: Figures,
    /// For a scenario that is measured at given times, the cluster at each.
    pub batches: Vec<Batch>,
    /// Hours, and the balance then.
    #[serde(skip)]
    pub(crate) timeline: Vec<(f64, f64)>,
    /// Each node's mean of 50·cpu + 40·memory + 10·disk over the measured time.
    #[serde(skip)]
    pub(crate) loads: Vec<f64>,
    /// By application.
    #[serde(skip)]
    stacking: BTreeMap<String, Stacking>,
    #[serde(skip)]
    measurements: usize,
    /// The millicores that pods had work for, summed over the measurements.
    #[serde(skip)]
    wanted_cpu: f64,
}

impl Run {
    /// Puts a contender through a scenario.
    pub fn of(contender: &Contender, scenario: &Scenario) -> Self {
        let (mut engine, mut scheduler) = contender.start(scenario);
        let mut world = World::new(scenario, &mut engine);
        let mut run = Self { seed: scenario.seed, pods: scenario.pods.len(), ..Self::default() };
        let mut arrivals = scenario.pods.iter().enumerate().peekable();
        let mut ends = BTreeSet::<(Duration, usize)>::new();

        for elapsed in (0..).map(|tick| TICK * tick).take_while(|elapsed| *elapsed <= scenario.duration) {
            let (past, now) = (world.measure(elapsed), time(elapsed));
            run.note(&past, scenario, elapsed);
            run.figures.waiting_seconds += (world.waiting as u64 * TICK.as_secs()) as f64;
            if elapsed == scenario.duration {
                break;
            }
            // A pod that only waits for room need not be tried before another has gone.
            let is_eventful = (world.waiting > 0 && contender.holds_pods())
                || contender.rebalances()
                || ends.first().is_some_and(|(at, _)| *at <= elapsed)
                || arrivals.peek().is_some_and(|(_, pod)| pod.life.start <= elapsed);
            let will_get_room =
                world.waiting > 0 && ends.first().is_some_and(|(at, _)| *at < scenario.duration);
            if is_eventful || will_get_room || arrivals.peek().is_some() {
                scheduler.observe(&past, &mut engine);
            }
            if !is_eventful {
                continue;
            }
            scheduler.catch_up(now, &mut engine);
            while let Some((_, index)) = ends.first().copied().filter(|(at, _)| *at <= elapsed) {
                ends.pop_first();
                run.figures.unplaced += f64::from(world.delete(index));
                scheduler.withdraw(key(index), &mut engine);
            }
            while let Some((index, replica)) = arrivals.next_if(|(_, pod)| pod.life.start <= elapsed) {
                scheduler.submit(world.create(index, now, &mut engine), &mut engine);
                ends.insert((replica.life.end, index));
            }
            for moved in contender.rebalances().then(|| engine.rebalance(now)).into_iter().flatten() {
                let Some(index) = index_of(&moved.victim.pod) else { continue };
                engine.move_ended(&moved, Eviction::Accepted, now);
                scheduler.withdraw(key(index), &mut engine);
                scheduler.submit(world.create(index, now, &mut engine), &mut engine);
                run.figures.moved += 1.0;
            }
            scheduler.schedule(now, &mut engine, |pod, node, engine| world.start(pod, node, now, engine));
        }
        run.figures.unplaced += world.waiting as f64;
        run.finish(&world)
    }

    /// Compares it with the first contender's run through the same scenario.
    pub(crate) fn compare_with(&mut self, first: &Self) {
        let is_worse = |(application, own): &(&String, &Stacking)| {
            first.stacking.get(*application).is_some_and(|theirs| own.exceeds(*theirs))
        };
        self.figures.more_stacked = self.stacking.iter().filter(is_worse).count() as f64;
    }

    fn note(&mut self, past: &Past, scenario: &Scenario, elapsed: Duration) {
        let workers = past.nodes.iter().zip(&scenario.nodes).filter(|(_, node)| !node.is_control_plane);
        let loads: Vec<Use> = workers.map(|((_, load), _)| *load).collect();
        let balance = balance(loads.iter().map(|load| [load.cpu, load.memory, load.disk])).unwrap_or(0.0);
        if elapsed >= scenario.duration / POINTS * self.timeline.len() as u32 {
            self.timeline.push((elapsed.as_secs_f64() / 3600.0, balance));
        }
        match &scenario.measured {
            Measured::From(start) if elapsed > *start => {}
            Measured::At(times) if times.contains(&elapsed) => {
                let count = |node| past.pods.iter().filter(|pod| pod.node == node).count();
                let counts =
                    scenario.nodes.iter().enumerate().map(|(index, node)| (node.name.clone(), count(index)));
                self.batches.push(Batch { balance, pods_per_node: counts.collect() });
            }
            _ => return,
        }
        self.measurements += 1;
        self.figures.balance += balance;
        let share =
            |is: fn(&&Use) -> bool| loads.iter().filter(is).count() as f64 / loads.len().max(1) as f64;
        self.figures.overloaded += share(|load| load.cpu.max(load.memory) > 0.9);
        self.figures.out_of_memory += share(|load| load.memory > 1.0);
        self.figures.unmet_cpu += past.unmet_cpu;
        self.wanted_cpu += past.wanted_cpu;
        self.loads.resize(loads.len(), 0.0);
        for (sum, it) in self.loads.iter_mut().zip(loads) {
            *sum += 50.0 * it.cpu + 40.0 * it.memory + 10.0 * it.disk;
        }
    }

    fn finish(mut self, world: &World) -> Self {
        let figures = &mut self.figures;
        let means = [&mut figures.balance, &mut figures.overloaded, &mut figures.out_of_memory];
        for sum in self.loads.iter_mut().chain(means) {
            *sum /= self.measurements.max(1) as f64;
        }
        figures.unmet_cpu /= self.wanted_cpu.max(f64::MIN_POSITIVE);
        figures.waiting_seconds /= self.pods.max(1) as f64;
        self.stacking = Stacking::of_each(world);
        figures.stacked = self.stacking.values().map(|application| application.by_node).sum::<usize>() as f64;
        figures.stacked_by_zone =
            self.stacking.values().map(|application| application.by_zone).sum::<usize>() as f64;
        figures.nodes_used = world.running().map(|(_, node)| node).collect::<BTreeSet<_>>().len() as f64;
        self
    }
}
