//! What is true in a run: where each pod is, and what it uses. Contenders see only its past.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_engine::model::{
    Effect, HOSTNAME, Key, Life, Name, Node, Owner, OwnerKind, Placement, Pod, Requests, Resources, Taint,
    ZONE,
};
use plimsoll_engine::{Engine, Update};
use plimsoll_load::Time;
use plimsoll_load::estimate::{DEFAULT_CPU, DEFAULT_MEMORY, Usage};

use crate::scenario::{Machine, Replica, Scenario, Use};

/// How often nodes and pods are measured, and waiting pods are tried.
pub(crate) const TICK: Duration = Duration::from_secs(30);

/// A time into a run, which begins at midnight.
pub(crate) fn time(elapsed: Duration) -> Time {
    Time::from_millis(1_800_057_600_000) + elapsed
}

/// What could be measured in the tick that has just ended.
pub(crate) struct Past {
    pub(crate) until: Time,
    /// Each node's name, and the fractions of it that were in use.
    pub(crate) nodes: Vec<(Name, Use)>,
    /// Each running pod, the index of its node, and its millicores and bytes.
    pub(crate) pods: Vec<(Arc<Pod>, usize, Usage)>,
    pub(crate) has_io: bool,
}

pub(crate) struct Running {
    pub(crate) pod: Arc<Pod>,
    pub(crate) node: usize,
}

pub(crate) struct World<'a> {
    pub(crate) scenario: &'a Scenario,
    names: Vec<Name>,
    /// By the pod's index in the scenario.
    pub(crate) running: Vec<Option<Running>>,
}

impl<'a> World<'a> {
    pub(crate) fn new(scenario: &'a Scenario, engine: &mut Engine) -> Self {
        let names: Vec<Name> = scenario.nodes.iter().map(|node| node.name.as_str().into()).collect();
        for (name, machine) in names.iter().zip(&scenario.nodes) {
            engine.apply(Update::Node(name.clone(), Some(node(machine))));
        }
        Self { scenario, names, running: scenario.pods.iter().map(|_| None).collect() }
    }

    /// Starts a pod at once.
    pub(crate) fn start(&mut self, pod: &Pod, node: &Name, now: Time, engine: &mut Engine) {
        let life = Life { bound_at: Some(now), started_at: Some(now), is_ready: true, ..pod.life };
        let pod = Arc::new(Pod { life, ..pod.clone() });
        engine.apply(Update::Placed(Placement { pod: pod.clone(), node: node.clone() }));
        if let Some((index, node)) = index_of(&pod).zip(self.names.iter().position(|name| name == node)) {
            self.running[index] = Some(Running { pod, node });
        }
    }

    /// Measures the tick that ends after `elapsed`.
    pub(crate) fn measure(&self, elapsed: Duration) -> Past {
        let Scenario { nodes, pods, step, has_io, .. } = self.scenario;
        let step = elapsed.saturating_sub(TICK).div_duration_f64(*step) as usize;
        let mut used: Vec<_> = nodes.iter().map(|node| node.system).collect();
        let pods = self.running.iter().zip(pods).filter_map(|(running, replica)| {
            let (Running { pod, node }, own) = (running.as_ref()?, replica.used_in(step));
            used[*node].add(own, 1.0);
            Some((pod.clone(), *node, own.usage()))
        });
        let pods = pods.collect();
        let load = |(used, Machine { capacity: all, .. }): (Use, &Machine)| Use {
            cpu: (used.cpu / all.cpu).min(1.0),
            memory: (used.memory / all.memory).min(1.0),
            disk: (used.disk / all.disk).min(1.0),
            io: used.io.min(1.0),
        };
        let nodes = self.names.iter().cloned().zip(used.into_iter().zip(nodes).map(load)).collect();
        Past { until: time(elapsed), nodes, pods, has_io: *has_io }
    }
}

fn node(machine: &Machine) -> Node {
    let resources = [("cpu", machine.capacity.cpu), ("memory", machine.capacity.memory), ("pods", 110.0)];
    let resources = Resources::from(resources.map(|(name, amount)| (name.into(), amount as i64)));
    let taint = Taint::new("node-role.kubernetes.io/control-plane".into(), Effect::NoSchedule);
    Node {
        name: machine.name.as_str().into(),
        labels: machine.zone.iter().map(|zone| (ZONE, zone)).chain([(HOSTNAME, &machine.name)]).collect(),
        taints: machine.is_control_plane.then_some(taint).into_iter().collect(),
        allocatable: resources.clone(),
        capacity: resources,
        ..Node::default()
    }
}

pub(crate) fn key(index: usize) -> Key {
    Key::new("default", index.to_string())
}

pub(crate) fn index_of(pod: &Pod) -> Option<usize> {
    pod.key.name.parse().ok()
}

/// Makes the pod of this index, and tells the engine of its ReplicaSet, from which it is spread by default.
pub(crate) fn create(index: usize, replica: &Replica, now: Time, engine: &mut Engine) -> Arc<Pod> {
    let (cpu, memory) = (replica.requests.cpu.ceil() as i64, replica.requests.memory.ceil() as i64);
    let stated = |amount, default| if amount > 0 { amount } else { default };
    let mut pod = Pod {
        key: key(index),
        uid: format!("{index}@{}", now.millis() / 1000).into(),
        requests: Requests {
            cpu,
            memory,
            nonzero_cpu: stated(cpu, DEFAULT_CPU),
            nonzero_memory: stated(memory, DEFAULT_MEMORY),
            ..Requests::default()
        },
        images: vec![replica.application.as_ref().unwrap_or(&replica.name).into()],
        may_move: true,
        life: Life { waiting_since: now, ..Life::default() },
        ..Pod::default()
    };
    if let Some(application) = &replica.application {
        let labels = [("app", application.clone()), ("pod-template-hash", replica.revision.to_string())];
        let name = Name::from(format!("{application}-{}", replica.revision));
        let selector = Some(labels.iter().cloned().collect());
        engine.apply(Update::Controller(OwnerKind::ReplicaSet, Key::new("default", name.clone()), selector));
        (pod.labels, pod.owner) =
            (labels.into_iter().collect(), Some(Owner { kind: OwnerKind::ReplicaSet, name }));
    }
    pod.into()
}
