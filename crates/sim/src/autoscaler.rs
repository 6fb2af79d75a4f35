//! A model of a node autoscaler. Like the real ones it sees only requests, and has kube-scheduler's filters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use plimsoll_engine::model::{HOSTNAME, Name, Node, Placement, Pod};
use plimsoll_engine::{Engine, Update};
use plimsoll_load::estimate::Usage;
use plimsoll_load::{Policy, Time};

/// The share of a node that cluster-autoscaler wants to be requested less than.
const UTILIZATION_THRESHOLD: f64 = 0.5;
/// Karpenter disrupts one in so many nodes at a time.
const BUDGET: usize = 10;
/// After so many nodes that cannot be emptied, no fuller one is tried.
const TRIED: usize = 30;
/// Kubernetes supports no more.
const MAX_NODES: usize = 5000;

/// Which nodes may go, if their pods fit on the others. Under all, a node comes for a pod whose requests fit nowhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rules {
    /// Those that cluster-autoscaler would remove, and those that Karpenter would try first: from the emptiest on,
    /// until a tenth of the nodes have been found to be needed.
    #[default]
    Emptiest,
    /// Any, however full.
    Karpenter,
    /// Those of which less than half is requested.
    ClusterAutoscaler,
}

/// What an autoscaler sees.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct View {
    /// Those that are up.
    pub nodes: Vec<Node>,
    /// The pods on them.
    pub placed: Vec<Placement>,
    /// The pods that the scheduler has found no node for.
    pub unschedulable: Vec<Arc<Pod>>,
    /// The nodes with a pod that forbids disruption.
    pub held: BTreeSet<Name>,
}

/// What it does.
#[derive(Debug)]
#[non_exhaustive]
pub enum Action {
    /// This node, of the kind with this index, has started.
    Add(usize, Node),
    /// The pods of this node are evicted, and it is deleted.
    Remove(Name),
}

/// Call [`step`](Self::step) now and then, and do what it says.
#[derive(Debug)]
pub struct Autoscaler {
    /// How long a node takes to start.
    pub start_time: Duration,
    /// How long one must be unneeded, and no other have been added, before it goes.
    pub unneeded_time: Duration,
    rules: Rules,
    kinds: Vec<Node>,
    /// When each will be up.
    starting: Vec<(Time, usize, Node)>,
    unneeded_since: BTreeMap<Name, Time>,
    added: usize,
    added_at: Time,
}

impl Autoscaler {
    /// It adds nodes that are like one of `kinds`: the smallest that will do, and of equal ones each in turn.
    pub fn new(rules: Rules, kinds: Vec<Node>) -> Self {
        let (starting, unneeded_since, added, added_at) = Default::default();
        let (start_time, unneeded_time) = (Duration::from_mins(3), Duration::from_mins(10));
        Self { start_time, unneeded_time, rules, kinds, starting, unneeded_since, added, added_at }
    }

    /// Whether it may act although nothing changes.
    pub fn is_waiting(&self) -> bool {
        !self.starting.is_empty() || !self.unneeded_since.is_empty()
    }

    /// The nodes that have started, and those that go.
    pub fn step(&mut self, view: &View, now: Time) -> Vec<Action> {
        let mut packing = Packing::default();
        for node in view.nodes.iter().chain(self.starting.iter().map(|(.., node)| node)) {
            packing.add(node);
        }
        for placed in &view.placed {
            packing.put(&placed.pod, &placed.node);
        }
        for pod in largest_first(view.unschedulable.clone()) {
            if packing.place(&pod).is_none() && view.nodes.len() + self.starting.len() < MAX_NODES {
                self.order_node(&pod, &mut packing, now);
            }
        }
        let unneeded = self.unneeded(view, &mut packing);
        self.unneeded_since.retain(|node, _| unneeded.iter().any(|(other, _)| other == node));
        let (mut actions, mut budget) = (Vec::new(), view.nodes.len().div_ceil(BUDGET));
        for (node, is_empty) in unneeded {
            let since = *self.unneeded_since.entry(node.clone()).or_insert(now);
            if now >= since.max(self.added_at) + self.unneeded_time && (is_empty || budget > 0) {
                budget -= usize::from(!is_empty);
                self.unneeded_since.remove(&node);
                actions.push(Action::Remove(node));
            }
        }
        let started = self.starting.extract_if(.., |(up_at, ..)| *up_at <= now);
        actions.extend(started.map(|(_, kind, node)| Action::Add(kind, node)));
        actions
    }

    fn order_node(&mut self, pod: &Arc<Pod>, packing: &mut Packing, now: Time) {
        let mut order: Vec<_> = (0..self.kinds.len()).collect();
        order.rotate_left(self.added % self.kinds.len().max(1));
        order.sort_by_key(|kind| ["cpu", "memory"].map(|it| self.kinds[*kind].allocatable.get(it).copied()));
        let name = Name::from(format!("added-{}", self.added));
        for kind in order {
            let others = self.kinds[kind].labels.iter().filter(|(key, _)| key != HOSTNAME).cloned();
            let labels = others.chain([(HOSTNAME.into(), name.clone())]).collect();
            let node = Node { name: name.clone(), labels, ..self.kinds[kind].clone() };
            packing.add(&node);
            if packing.place(pod).is_some() {
                self.starting.push((now + self.start_time, kind, node));
                (self.added, self.added_at) = (self.added + 1, now);
                return;
            }
            packing.remove(&name);
        }
    }

    /// The nodes that could go together, the emptiest first, and whether each is empty.
    fn unneeded(&self, view: &View, packing: &mut Packing) -> Vec<(Name, bool)> {
        let mut candidates: Vec<_> =
            view.nodes.iter().filter(|node| !view.held.contains(&node.name)).collect();
        candidates.sort_by(|a, b| packing.utilization(&a.name).total_cmp(&packing.utilization(&b.name)));
        let (mut unneeded, mut failures, patience) = (Vec::new(), 0, (view.nodes.len() / BUDGET).max(1));
        for node in candidates {
            let may_be_fuller =
                self.rules == Rules::Karpenter || (self.rules == Rules::Emptiest && failures < patience);
            if !may_be_fuller && packing.utilization(&node.name) >= UTILIZATION_THRESHOLD {
                continue;
            }
            match packing.drain(node) {
                Some(pods) => unneeded.push((node.name.clone(), pods == 0)),
                None if failures == TRIED => break,
                None => failures += 1,
            }
        }
        unneeded
    }
}

fn largest_first(mut pods: Vec<Arc<Pod>>) -> Vec<Arc<Pod>> {
    pods.sort_by_key(|pod| (-pod.requests.cpu, -pod.requests.memory));
    pods
}

/// A cluster on which to try pods out.
struct Packing {
    engine: Engine,
    nodes: BTreeMap<Name, Bin>,
}

#[derive(Default)]
struct Bin {
    allocatable: Usage,
    requested: Usage,
    pods: Vec<Arc<Pod>>,
}

impl Default for Packing {
    fn default() -> Self {
        Self { engine: Engine::new(Policy::default(), 0), nodes: BTreeMap::new() }
    }
}

impl Packing {
    fn add(&mut self, node: &Node) {
        let amount = |resource| node.allocatable.get(resource).map_or(0.0, |amount| *amount as f64);
        let allocatable = Usage { cpu: amount("cpu"), memory: amount("memory") };
        self.nodes.insert(node.name.clone(), Bin { allocatable, ..Bin::default() });
        self.engine.apply(Update::Node(node.name.clone(), Some(node.clone())));
    }

    /// Returns its pods.
    fn remove(&mut self, node: &Name) -> Vec<Arc<Pod>> {
        let pods = self.nodes.remove(node).unwrap_or_default().pods;
        for pod in &pods {
            self.engine.apply(Update::PodGone(pod.key.clone()));
        }
        self.engine.apply(Update::Node(node.clone(), None));
        pods
    }

    fn put(&mut self, pod: &Arc<Pod>, node: &Name) {
        if let Some(bin) = self.nodes.get_mut(node) {
            bin.requested.add(pod.requests.usage(), 1.0);
            bin.pods.push(pod.clone());
            self.engine.apply(Update::Placed(Placement { pod: pod.clone(), node: node.clone() }));
        }
    }

    fn utilization(&self, node: &Name) -> f64 {
        let shares = self.nodes.get(node).map(|bin| bin.requested.of(bin.allocatable)).unwrap_or_default();
        shares.cpu.max(shares.memory)
    }

    /// Puts the pod on the first node that can take it.
    fn place(&mut self, pod: &Arc<Pod>) -> Option<Name> {
        let mut feasible = Vec::new();
        self.engine.visit_totals(pod, |node, _| feasible.push(node.clone()));
        let node = feasible.into_iter().min()?;
        self.put(pod, &node);
        Some(node)
    }

    /// Removes a node, if all its pods fit on the others. Returns how many it had.
    fn drain(&mut self, node: &Node) -> Option<usize> {
        let (allocatable, requested): (Usage, Usage) = (
            self.nodes.iter().filter(|(name, _)| **name != node.name).map(|(_, bin)| bin.allocatable).sum(),
            self.nodes.values().map(|bin| bin.requested).sum(),
        );
        if requested.above(allocatable) != Usage::default() {
            return None;
        }
        let pods = largest_first(self.remove(&node.name));
        let homes: Vec<_> = pods.iter().map_while(|pod| self.place(pod)).collect();
        if homes.len() == pods.len() {
            return Some(pods.len());
        }
        for (pod, home) in pods.iter().zip(homes) {
            if let Some(bin) = self.nodes.get_mut(&home) {
                bin.requested.add(pod.requests.usage(), -1.0);
                bin.pods.retain(|other| other.key != pod.key);
            }
        }
        self.add(node);
        for pod in &pods {
            self.put(pod, &node.name);
        }
        None
    }
}
