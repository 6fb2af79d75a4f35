//! Puts the autoscaler before a world, together with the markers and placeholders that the engine asks for.

use std::sync::Arc;

use plimsoll_engine::model::{HOSTNAME, Key, Name, Operator, Placement, Pod, Requirement, Toleration};
use plimsoll_engine::{Engine, Holding, PoolPlan};
use plimsoll_load::Time;

use crate::autoscaler::{Action, Autoscaler, Rules, View};
use crate::objects;
use crate::scenario::Machine;
use crate::world::World;

pub(crate) enum Change {
    Add(Machine),
    Remove(Name),
}

pub(crate) struct Fleet {
    autoscaler: Autoscaler,
    kinds: Vec<Machine>,
    holding: Holding,
    placeholders: Vec<Arc<Pod>>,
    /// The count of the world's changes when the autoscaler last looked. `None` if it must look again.
    seen: Option<u64>,
}

impl Fleet {
    pub(crate) fn new(rules: Rules, nodes: &[Machine]) -> Self {
        let mut kinds = Vec::new();
        for node in nodes.iter().filter(|node| !node.is_control_plane) {
            let kind = Machine { name: String::new(), ..node.clone() };
            kinds.extend((!kinds.contains(&kind)).then_some(kind));
        }
        let autoscaler = Autoscaler::new(rules, kinds.iter().map(objects::node).collect());
        Self { autoscaler, kinds, holding: Holding::default(), placeholders: Vec::new(), seen: None }
    }

    /// Makes the markers and the placeholders. Neither is scheduled: a placeholder's work is done once its node has come.
    pub(crate) fn hold(&mut self, engine: &mut Engine, now: Time) {
        let (plans, mut holding) = (engine.hold_nodes(&self.holding, now), Holding::default());
        holding.markers = plans.iter().flat_map(|plan| plan.markers.clone()).collect();
        holding.placeholders = plans.iter().map(|plan| (plan.pool.clone(), plan.placeholders)).collect();
        if (&holding.markers, &holding.placeholders) != (&self.holding.markers, &self.holding.placeholders) {
            self.placeholders = plans
                .iter()
                .flat_map(|plan| (0..plan.placeholders).map(|index| placeholder(plan, index)))
                .collect();
            (self.holding, self.seen) = (holding, None);
        }
    }

    pub(crate) fn step(&mut self, world: &World, now: Time) -> Vec<Change> {
        if self.seen.replace(world.changes) == Some(world.changes) && !self.autoscaler.is_waiting() {
            return Vec::new();
        }
        let control_plane = world.hosts.values().filter(|host| host.machine.is_control_plane);
        let mut view = View {
            nodes: world.hosts.values().map(|host| objects::node(&host.machine)).collect(),
            unschedulable: self.placeholders.clone(),
            held: self.holding.markers.keys().chain(control_plane.map(|host| &host.name)).cloned().collect(),
            ..View::default()
        };
        for (_, pod, node) in world.pods() {
            match node {
                Some(node) => {
                    view.placed.push(Placement { pod: pod.clone(), node: world.hosts[&node].name.clone() })
                }
                None => view.unschedulable.push(pod.clone()),
            }
        }
        let change = |action| match action {
            Action::Add(kind, node) => {
                Change::Add(Machine { name: node.name.to_string(), ..self.kinds[kind].clone() })
            }
            Action::Remove(node) => Change::Remove(node),
        };
        self.autoscaler.step(&view, now).into_iter().map(change).collect()
    }
}

/// A port keeps two of them apart, as anti-affinity does in a cluster.
fn placeholder(plan: &PoolPlan, index: usize) -> Arc<Pod> {
    let mut node_selector = plan.selector.clone();
    let operator = Operator::NotIn(plan.markers.keys().cloned().collect());
    node_selector.0.push(Requirement { key: HOSTNAME.into(), operator });
    let tolerations =
        plan.taints.iter().map(|taint| Toleration { key: Some(taint.key.clone()), ..Toleration::default() });
    Arc::new(Pod {
        key: Key::new("plimsoll", format!("{}-{index}", plan.pool)),
        requests: objects::requests(plan.requests),
        ports: vec![plimsoll_engine::model::HostPort { port: 1, protocol: "TCP".into(), ip: None }],
        tolerations: tolerations.collect(),
        node_selector,
        ..Pod::default()
    })
}
