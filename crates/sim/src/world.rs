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
    /// Those that are up, in the order of their indexes.
    pub(crate) nodes: Vec<Loaded<'a>>,
    /// In the order of their indexes.
    pub(crate) pods: Vec<Measured<'a>>,
    pub(crate) has_io: bool,
    /// The millicores that all pods had work for, running or not.
    pub(crate) wanted_cpu: f64,
    /// Those that they did not get.
    pub(crate) unmet_cpu: f64,
}

/// A node that is up.
pub(crate) struct Loaded<'a> {
    pub(crate) index: usize,
    pub(crate) host: &'a Host,
    /// The fractions of it that were in use. Memory is above 1 if it has run out.
    pub(crate) load: Use,
}

pub(crate) struct Host {
    pub(crate) name: Name,
    pub(crate) machine: Machine,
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
struct Living {
    pod: Arc<Pod>,
    /// The index of its node. `None` while it waits.
    node: Option<usize>,
    was_moved: bool,
}

pub(crate) struct World<'a> {
    pub(crate) scenario: &'a Scenario,
    /// The nodes that are up. No index is used twice.
    pub(crate) hosts: BTreeMap<usize, Host>,
    indexes: FxHashMap<Name, usize>,
    /// By the pod's index in the scenario.
    living: BTreeMap<usize, Living>,
    pub(crate) waiting: usize,
    /// How many times a node or a pod has changed.
    pub(crate) changes: u64,
}

impl<'a> World<'a> {
    /// It has no node yet.
    pub(crate) fn new(scenario: &'a Scenario) -> Self {
        let (hosts, indexes, living) = Default::default();
        Self { scenario, hosts, indexes, living, waiting: 0, changes: 0 }
    }

    /// Returns its index.
    pub(crate) fn add_node(&mut self, machine: Machine, engine: &mut Engine) -> usize {
        let (index, name) = (self.indexes.len(), Name::from(&machine.name));
        engine.apply(Update::Node(name.clone(), Some(objects::node(&machine))));
        self.indexes.insert(name.clone(), index);
        self.hosts.insert(index, Host { name, machine });
        self.changes += 1;
        index
    }

    /// Returns the indexes of the pods that were on it, which must be created again.
    pub(crate) fn remove_node(&mut self, name: &Name, engine: &mut Engine) -> Vec<usize> {
        engine.apply(Update::Node(name.clone(), None));
        self.changes += 1;
        let gone = self.indexes.get(name).copied().filter(|index| self.hosts.remove(index).is_some());
        self.running().filter(|(_, node)| Some(*node) == gone).map(|(pod, _)| pod).collect()
    }

    /// Makes a pod wait, for the first time or after its eviction.
    pub(crate) fn create(&mut self, index: usize, pod: Pod) -> Arc<Pod> {
        let (pod, was_moved) = (Arc::new(pod), self.living.contains_key(&index));
        self.living.insert(index, Living { pod: pod.clone(), node: None, was_moved });
        self.waiting += 1;
        self.changes += 1;
        pod
    }

    /// Starts a pod at once.
    pub(crate) fn start(&mut self, pod: &Pod, node: &Name, now: Time, engine: &mut Engine) {
        let life = Life { bound_at: Some(now), started_at: Some(now), is_ready: true, ..pod.life };
        let pod = Arc::new(Pod { life, ..pod.clone() });
        engine.apply(Update::Placed(Placement { pod: pod.clone(), node: node.clone() }));
        let living = objects::index_of(&pod).and_then(|index| self.living.get_mut(&index));
        if let Some((living, node)) = living.zip(self.indexes.get(node)) {
            self.waiting -= usize::from(living.node.replace(*node).is_none());
            living.pod = pod;
        }
        self.changes += 1;
    }

    /// Changes a running pod's requests at once.
    pub(crate) fn resize(&mut self, index: usize, requests: Usage, engine: &mut Engine) {
        if let Some(Living { pod, node: Some(node), .. }) = self.living.get_mut(&index) {
            Arc::make_mut(pod).requests = objects::requests(requests);
            engine.apply(Update::Placed(Placement { pod: pod.clone(), node: self.hosts[node].name.clone() }));
            self.changes += 1;
        }
    }

    /// Returns whether it was still waiting.
    pub(crate) fn delete(&mut self, index: usize) -> bool {
        let was_waiting = self.living.remove(&index).is_some_and(|living| living.node.is_none());
        self.waiting -= usize::from(was_waiting);
        self.changes += 1;
        was_waiting
    }

    /// Each pod with its index, and with that of its node if it runs.
    pub(crate) fn pods(&self) -> impl Iterator<Item = (usize, &Arc<Pod>, Option<usize>)> {
        self.living.iter().map(|(index, living)| (*index, &living.pod, living.node))
    }

    /// The index of each running pod, and that of its node.
    pub(crate) fn running(&self) -> impl Iterator<Item = (usize, usize)> {
        self.pods().filter_map(|(index, _, node)| Some((index, node?)))
    }

    /// Measures the tick that ends after `elapsed`. A node that is short of CPU slows all its pods alike.
    pub(crate) fn measure(&self, elapsed: Duration) -> Past<'_> {
        let Scenario { pods: replicas, step, has_io, .. } = self.scenario;
        let (step, until) = (elapsed.saturating_sub(TICK).div_duration_f64(*step) as usize, time(elapsed));
        // For each node: what is asked of it, the work in that, and the share of the CPU that is given.
        let mut sums = vec![(Use::default(), 0.0, 1.0); self.indexes.len()];
        for (index, host) in &self.hosts {
            sums[*index].0 = host.machine.system;
        }
        let (mut pods, mut wanted_cpu) = (Vec::with_capacity(self.living.len()), 0.0);
        for (&index, Living { pod, node, was_moved }) in &self.living {
            let mut own = replicas[index].used_in(step);
            wanted_cpu += own.cpu;
            let Some(node) = *node else { continue };
            let age = pod.life.started_at.filter(|_| *was_moved).map_or(Duration::MAX, |at| until.since(at));
            own.cpu = if age <= RESTART { 0.0 } else { own.cpu };
            sums[node].1 += own.cpu;
            own.cpu *= if age <= RESTART + WARM_UP.0 { WARM_UP.1 } else { 1.0 };
            sums[node].0.add(own, 1.0);
            pods.push(Measured { index, pod, node, usage: own.usage() });
        }
        let mut done = 0.0;
        let nodes = self.hosts.iter().map(|(&index, host)| {
            let ((used, work, speed), all) = (&mut sums[index], host.machine.capacity);
            *speed = (all.cpu / used.cpu).min(1.0);
            done += *work * *speed;
            let load = Use {
                cpu: (used.cpu / all.cpu).min(1.0),
                memory: used.memory / all.memory,
                disk: (used.disk / all.disk).min(1.0),
                io: used.io.min(1.0),
            };
            Loaded { index, host, load }
        });
        let nodes = nodes.collect();
        for pod in &mut pods {
            pod.usage.cpu *= sums[pod.node].2;
        }
        // Sums in different orders differ by rounding.
        let unmet_cpu = Some(wanted_cpu - done).filter(|unmet| *unmet > 1e-9 * wanted_cpu).unwrap_or(0.0);
        Past { until, nodes, pods, has_io: *has_io, wanted_cpu, unmet_cpu }
    }
}
