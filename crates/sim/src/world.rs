//! What is true in a run: where each pod is, and what it uses. Contenders see only its past.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_engine::model::{Life, Name, Placement, Pod};
use plimsoll_engine::{Engine, Update};
use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
use rustc_hash::FxHashMap;

use crate::objects;
use crate::scenario::{Machine, Scenario, Use};

/// How often nodes and pods are measured, and waiting pods are tried.
pub(crate) const TICK: Duration = Duration::from_secs(30);
/// A moved pod does no work for this long after it has its new node.
const RESTART: Duration = Duration::from_mins(1);
/// Then, for this long, it needs so many times the CPU for its work.
const WARM_UP: (Duration, f64) = (Duration::from_mins(3), 1.5);

/// A time into a run, which begins at midnight.
pub(crate) fn time(elapsed: Duration) -> Time {
    Time::from_millis(1_800_057_600_000) + elapsed
}

/// What could be measured in the tick that has just ended.
pub(crate) struct Past<'a> {
    pub(crate) until: Time,
    /// Each node's name, and the fractions of it that were in use. Memory is above 1 if it has run out.
    pub(crate) nodes: Vec<(&'a Name, Use)>,
    /// In the order of their indexes.
    pub(crate) pods: Vec<Measured<'a>>,
    pub(crate) has_io: bool,
    /// The millicores that all pods had work for, running or not.
    pub(crate) wanted_cpu: f64,
    /// Those that they did not get.
    pub(crate) unmet_cpu: f64,
}

/// A running pod.
pub(crate) struct Measured<'a> {
    pub(crate) index: usize,
    pub(crate) pod: &'a Pod,
    pub(crate) node: usize,
    /// Millicores and bytes.
    pub(crate) usage: Usage,
}

/// A pod that has been created, and not yet deleted.
#[derive(Default)]
struct Living {
    /// The pod, and the index of its node. `None` while it waits.
    home: Option<(Arc<Pod>, usize)>,
    was_moved: bool,
}

pub(crate) struct World<'a> {
    pub(crate) scenario: &'a Scenario,
    names: Vec<Name>,
    indexes: FxHashMap<Name, usize>,
    /// By the pod's index in the scenario.
    living: BTreeMap<usize, Living>,
    pub(crate) waiting: usize,
}

impl<'a> World<'a> {
    pub(crate) fn new(scenario: &'a Scenario, engine: &mut Engine) -> Self {
        let names: Vec<Name> = scenario.nodes.iter().map(|node| node.name.as_str().into()).collect();
        for (name, machine) in names.iter().zip(&scenario.nodes) {
            engine.apply(Update::Node(name.clone(), Some(objects::node(machine))));
        }
        Self {
            scenario,
            indexes: names.iter().cloned().zip(0..).collect(),
            names,
            living: BTreeMap::new(),
            waiting: 0,
        }
    }

    /// Makes a pod wait, for the first time or after its eviction.
    pub(crate) fn create(&mut self, index: usize, now: Time, engine: &mut Engine) -> Arc<Pod> {
        let was_moved = self.living.contains_key(&index);
        self.living.insert(index, Living { home: None, was_moved });
        self.waiting += 1;
        objects::create(index, &self.scenario.pods[index], now, engine)
    }

    /// Starts a pod at once.
    pub(crate) fn start(&mut self, pod: &Pod, node: &Name, now: Time, engine: &mut Engine) {
        let life = Life { bound_at: Some(now), started_at: Some(now), is_ready: true, ..pod.life };
        let pod = Arc::new(Pod { life, ..pod.clone() });
        engine.apply(Update::Placed(Placement { pod: pod.clone(), node: node.clone() }));
        let living = objects::index_of(&pod).and_then(|index| self.living.get_mut(&index));
        if let Some((living, node)) = living.zip(self.indexes.get(node)) {
            self.waiting -= usize::from(living.home.replace((pod, *node)).is_none());
        }
    }

    /// Returns whether it was still waiting.
    pub(crate) fn delete(&mut self, index: usize) -> bool {
        let was_waiting = self.living.remove(&index).is_some_and(|living| living.home.is_none());
        self.waiting -= usize::from(was_waiting);
        was_waiting
    }

    /// The index of each running pod, and that of its node.
    pub(crate) fn running(&self) -> impl Iterator<Item = (usize, usize)> {
        self.living.iter().filter_map(|(index, living)| Some((*index, living.home.as_ref()?.1)))
    }

    /// Measures the tick that ends after `elapsed`. A node that is short of CPU slows all its pods alike.
    pub(crate) fn measure(&self, elapsed: Duration) -> Past<'_> {
        let Scenario { nodes, pods: replicas, step, has_io, .. } = self.scenario;
        let (step, until) = (elapsed.saturating_sub(TICK).div_duration_f64(*step) as usize, time(elapsed));
        let mut wanted: Vec<_> = nodes.iter().map(|node| node.system).collect();
        let (mut pods, mut work) = (Vec::with_capacity(self.living.len()), vec![0.0; nodes.len()]);
        let mut wanted_cpu = 0.0;
        for (&index, Living { home, was_moved }) in &self.living {
            let mut own = replicas[index].used_in(step);
            wanted_cpu += own.cpu;
            let Some((pod, node)) = home else { continue };
            let age = pod.life.started_at.filter(|_| *was_moved).map_or(Duration::MAX, |at| until.since(at));
            own.cpu = if age <= RESTART { 0.0 } else { own.cpu };
            work[*node] += own.cpu;
            own.cpu *= if age <= RESTART + WARM_UP.0 { WARM_UP.1 } else { 1.0 };
            wanted[*node].add(own, 1.0);
            pods.push(Measured { index, pod, node: *node, usage: own.usage() });
        }
        let speeds: Vec<_> = nodes
            .iter()
            .zip(&wanted)
            .map(|(node, wanted)| (node.capacity.cpu / wanted.cpu).min(1.0))
            .collect();
        for pod in &mut pods {
            pod.usage.cpu *= speeds[pod.node];
        }
        let done: f64 = work.iter().zip(speeds).map(|(work, speed)| work * speed).sum();
        let load = |(used, Machine { capacity: all, .. }): (Use, &Machine)| Use {
            cpu: (used.cpu / all.cpu).min(1.0),
            memory: used.memory / all.memory,
            disk: (used.disk / all.disk).min(1.0),
            io: used.io.min(1.0),
        };
        let nodes = self.names.iter().zip(wanted.into_iter().zip(nodes).map(load)).collect();
        // Sums in different orders differ by rounding.
        let unmet_cpu = Some(wanted_cpu - done).filter(|unmet| *unmet > 1e-9 * wanted_cpu).unwrap_or(0.0);
        Past { until, nodes, pods, has_io: *has_io, wanted_cpu, unmet_cpu }
    }
}
