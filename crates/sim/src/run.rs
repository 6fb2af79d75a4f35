//! One contender's run through one scenario, and its figures.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_load::balance;
use serde::Serialize;

use crate::Contender;
use crate::scenario::{Measured, Scenario, Use};
use crate::simulation::Simulation;
use crate::stacking::Stacking;
use crate::world::{Loaded, Past, TICK};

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
    /// The pods that were evicted, by the contender or by the autoscaler.
    pub moved: f64,
    /// The share of the pods that was in a day of the measured time.
    pub moved_daily: f64,
    /// The mean number of nodes in the measured time.
    pub mean_nodes: f64,
    /// The largest share of a node's memory that its pods needed in that time.
    pub highest_memory: f64,
    /// How many times a running pod's requests were changed.
    pub resized: f64,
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
            moved_daily: mean(|run| run.moved_daily),
            mean_nodes: mean(|run| run.mean_nodes),
            highest_memory: mean(|run| run.highest_memory),
            resized: mean(|run| run.resized),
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
    /// Each node's sum of 50·cpu + 40·memory + 10·disk over the measurements, and their number.
    #[serde(skip)]
    pub(crate) loads: BTreeMap<usize, (f64, f64)>,
    #[serde(skip)]
    pub(crate) autoscales: bool,
    /// By application.
    #[serde(skip)]
    stacking: BTreeMap<String, Stacking>,
    #[serde(skip)]
    measurements: usize,
    /// The millicores that pods had work for, summed over the measurements.
    #[serde(skip)]
    wanted_cpu: f64,
    #[serde(skip)]
    pod_days: f64,
}

impl Run {
    /// Puts a contender through a scenario.
    pub fn of(contender: &Contender, scenario: &Scenario) -> Self {
        let mut simulation = Simulation::new(contender, scenario);
        let autoscales = scenario.autoscaler.is_some();
        let mut run = Self { seed: scenario.seed, pods: scenario.pods.len(), autoscales, ..Self::default() };
        for elapsed in (0..).map(|tick| TICK * tick).take_while(|elapsed| *elapsed <= scenario.duration) {
            run.figures.waiting_seconds += (simulation.world.waiting as u64 * TICK.as_secs()) as f64;
            let moved = simulation.counts.moved;
            simulation.tick(elapsed, |past| run.note(past, scenario, elapsed));
            if matches!(scenario.measured, Measured::From(start) if elapsed > start) {
                run.figures.moved_daily += (simulation.counts.moved - moved) as f64;
            }
        }
        run.finish(&simulation)
    }

    /// Compares it with the first contender's run through the same scenario.
    pub(crate) fn compare_with(&mut self, first: &Self) {
        let is_worse = |(application, own): &(&String, &Stacking)| {
            first.stacking.get(*application).is_some_and(|theirs| own.exceeds(*theirs))
        };
        self.figures.more_stacked = self.stacking.iter().filter(is_worse).count() as f64;
    }

    fn note(&mut self, past: &Past, scenario: &Scenario, elapsed: Duration) {
        let workers = || past.nodes.iter().filter(|node| !node.host.machine.is_control_plane);
        let loads: Vec<Use> = workers().map(|node| node.load).collect();
        let balance = balance(loads.iter().map(|load| [load.cpu, load.memory, load.disk])).unwrap_or(0.0);
        if elapsed >= scenario.duration / POINTS * self.timeline.len() as u32 {
            self.timeline.push((elapsed.as_secs_f64() / 3600.0, balance));
        }
        match &scenario.measured {
            Measured::From(start) if elapsed > *start => {}
            Measured::At(times) if times.contains(&elapsed) => {
                let count = |node| past.pods.iter().filter(|pod| pod.node == node).count();
                let counts =
                    past.nodes.iter().map(|node| (node.host.machine.name.clone(), count(node.index)));
                self.batches.push(Batch { balance, pods_per_node: counts.collect() });
            }
            _ => return,
        }
        self.measurements += 1;
        self.figures.balance += balance;
        let count = |is: fn(&&Use) -> bool| loads.iter().filter(is).count() as f64;
        self.figures.overloaded += count(|load| load.cpu.max(load.memory) > 0.9);
        self.figures.out_of_memory += count(|load| load.memory > 1.0);
        self.figures.mean_nodes += loads.len() as f64;
        self.figures.highest_memory =
            loads.iter().map(|load| load.memory).fold(self.figures.highest_memory, f64::max);
        self.figures.unmet_cpu += past.unmet_cpu;
        self.wanted_cpu += past.wanted_cpu;
        self.pod_days += past.pods.len() as f64 * TICK.div_duration_f64(Duration::from_hours(24));
        for Loaded { index, load, .. } in workers() {
            let (sum, count) = self.loads.entry(*index).or_default();
            (*sum, *count) = (*sum + 50.0 * load.cpu + 40.0 * load.memory + 10.0 * load.disk, *count + 1.0);
        }
    }

    fn finish(mut self, Simulation { world, counts, .. }: &Simulation) -> Self {
        let figures = &mut self.figures;
        for sum in [&mut figures.overloaded, &mut figures.out_of_memory] {
            *sum /= figures.mean_nodes.max(1.0);
        }
        for sum in [&mut figures.balance, &mut figures.mean_nodes] {
            *sum /= self.measurements.max(1) as f64;
        }
        figures.moved_daily /= self.pod_days.max(f64::MIN_POSITIVE);
        (figures.moved, figures.resized) = (counts.moved as f64, counts.resized as f64);
        figures.unplaced = (counts.unplaced + world.waiting) as f64;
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
