//! The schedulers that are compared. All share the engine's filters and scores, which are kube-scheduler's.

mod crane;
mod koordinator;
mod pipeline;
mod resizer;
mod sizing;
mod vpa;
mod workloads;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use plimsoll_engine::model::{Key, Name, Pod};
use plimsoll_engine::{Engine, Outcome, Update};
use plimsoll_load::estimate::Usage;
use plimsoll_load::policy::{Mode, Preset, Strategy, Weight};
use plimsoll_load::sizing::Sizer;
use plimsoll_load::{Policy, Time};
use rustc_hash::FxHashMap;

pub(crate) use self::resizer::{Resized, Resizer};
use crate::scenario::{Machine, Scenario};
use crate::world::{Past, TICK, time};

pub(crate) const ADAPTIVE: &str = "adaptive";
pub(crate) const REQUESTS_ONLY: &str = "requests only";

/// A scheduler to compare.
#[derive(Clone, Debug)]
pub struct Contender {
    /// Its name in reports.
    pub name: String,
    kind: Kind,
}

#[derive(Clone, Debug)]
enum Kind {
    Requests,
    Crane,
    Koordinator,
    Vpa,
    /// Its policy depends on the scenario.
    Sizing,
    Plimsoll {
        policy: Box<Policy>,
        measures_pods: bool,
    },
}

impl Contender {
    /// kube-scheduler's default profile. Every ratio in a report is to the first contender.
    pub fn requests_only() -> Self {
        Self { name: REQUESTS_ONLY.into(), kind: Kind::Requests }
    }

    /// Plimsoll with this policy.
    pub fn plimsoll(name: &str, policy: Policy) -> Self {
        Self { name: name.into(), kind: Kind::Plimsoll { policy: policy.into(), measures_pods: true } }
    }

    /// Requests only, `classic`, models of crane and Koordinator, and `adaptive` without and with per-pod data.
    pub fn standard() -> Vec<Self> {
        let mut classic = Policy::default();
        classic.preset = Preset::Classic;
        let blind = Kind::Plimsoll { policy: Box::default(), measures_pods: false };
        vec![
            Self::requests_only(),
            Self::plimsoll("classic", classic),
            Self { name: "crane (model)".into(), kind: Kind::Crane },
            Self { name: "Koordinator (model)".into(), kind: Kind::Koordinator },
            Self { name: "adaptive, nodes only".into(), kind: blind },
            Self::plimsoll(ADAPTIVE, Policy::default()),
        ]
    }

    /// `adaptive` with rebalancing turned on.
    pub fn rebalancing() -> Self {
        let mut policy = Policy::default();
        policy.rebalancing.enabled = true;
        Self::plimsoll("adaptive, rebalancing", policy)
    }

    /// `adaptive` as it is before any workload has a forecast.
    pub fn without_forecasts() -> Self {
        let mut policy = Policy::default();
        policy.scores.forecast = Weight::NONE;
        Self::plimsoll("adaptive, no forecasts", policy)
    }

    /// `adaptive` with every namespace's CPU and memory sized, as they are once that has settled. Under an
    /// autoscaler it packs and rebalances.
    pub fn sizing() -> Self {
        Self { name: "adaptive, sizing".into(), kind: Kind::Sizing }
    }

    /// kube-scheduler, with requests from a model of the Vertical Pod Autoscaler.
    pub fn vpa() -> Self {
        Self { name: "VPA (model)".into(), kind: Kind::Vpa }
    }

    pub(crate) fn policy(&self, scenario: &Scenario) -> Policy {
        let mut policy = Policy::default();
        match &self.kind {
            Kind::Plimsoll { policy: own, .. } => policy.clone_from(own),
            Kind::Sizing => {
                policy.sizing.mode = Mode::Apply;
                policy.sizing.min_history = policy.sizing.min_history.min(scenario.duration / 3);
                if scenario.autoscaler.is_some() {
                    // Sizing evicts nothing, so only a move helps a pod that has outgrown its full node.
                    (policy.strategy, policy.rebalancing.enabled) = (Strategy::Pack, true);
                    policy.rebalancing.move_cost = Duration::from_mins(1);
                }
            }
            _ => {}
        }
        policy
    }

    /// What sets the pods' requests, if anything does.
    pub(crate) fn resizer(&self, scenario: &Scenario) -> Option<Box<dyn Resizer>> {
        // That is the fifth day of ten. A run of six days or less has no time to lose.
        let from =
            time(scenario.duration.saturating_sub(Duration::from_hours(144)).min(Duration::from_hours(96)));
        let policy = self.policy(scenario);
        match self.kind {
            Kind::Vpa => Some(Box::new(vpa::Vpa::new(from))),
            Kind::Sizing => Some(Box::new(sizing::Sizing::new(Sizer::settled(), &policy, from))),
            _ if policy.sizing.mode == Mode::Apply => {
                Some(Box::new(sizing::Sizing::new(Sizer::default(), &policy, Time::default())))
            }
            _ => None,
        }
    }

    /// Whether it may keep a pod waiting because of load.
    pub(crate) fn holds_pods(&self) -> bool {
        match &self.kind {
            Kind::Requests | Kind::Vpa | Kind::Sizing => false,
            Kind::Crane | Kind::Koordinator => true,
            Kind::Plimsoll { policy, .. } => {
                policy.preset == Preset::Classic || !policy.relax_after.is_zero()
            }
        }
    }

    pub(crate) fn start(&self, scenario: &Scenario) -> (Engine, Scheduler) {
        let (mut rng, policy) = (Rng::with_seed(scenario.seed), self.policy(scenario));
        let pipeline =
            |measures_pods| Brain::Engine(Some(pipeline::Pipeline::new(&policy, measures_pods).into()));
        let brain = match &self.kind {
            Kind::Requests | Kind::Vpa => Brain::Engine(None),
            Kind::Crane => Brain::Plugin(Box::new(crane::Crane::new(&mut rng))),
            Kind::Koordinator => Brain::Plugin(Box::<koordinator::Koordinator>::default()),
            Kind::Sizing => pipeline(true),
            Kind::Plimsoll { measures_pods, .. } => pipeline(*measures_pods),
        };
        let mut scheduler = Scheduler { brain, nodes: FxHashMap::default(), waiting: Vec::new(), rng };
        for (index, machine) in scenario.nodes.iter().enumerate() {
            scheduler.add_node(index, machine, time(Duration::ZERO));
        }
        (Engine::new(policy, scheduler.rng.u64(..)), scheduler)
    }
}

/// A model of a plugin for kube-scheduler. Nodes are known by their index.
trait Plugin {
    /// Indexes come in order, from 0.
    fn add_node(&mut self, index: usize, machine: &Machine, now: Time, rng: &mut Rng);

    fn observe(&mut self, past: &Past);

    /// The weighted score of a node, or `None` if it is rejected.
    fn score(&self, pod: &Pod, node: usize) -> Option<f64>;

    fn bound(&mut self, pod: &Pod, node: usize, now: Time);
}

enum Brain {
    /// The engine decides, with what the pipeline has told it.
    Engine(Option<Box<pipeline::Pipeline>>),
    /// The engine, which has no load data, stands for kube-scheduler around the plugin.
    Plugin(Box<dyn Plugin>),
}

/// A contender in a run.
pub(crate) struct Scheduler {
    brain: Brain,
    nodes: FxHashMap<Name, usize>,
    /// A plugin's queue.
    waiting: Vec<Arc<Pod>>,
    rng: Rng,
}

impl Scheduler {
    pub(crate) fn add_node(&mut self, index: usize, machine: &Machine, now: Time) {
        self.nodes.insert(machine.name.as_str().into(), index);
        match &mut self.brain {
            Brain::Engine(Some(pipeline)) => pipeline.add_node(index, machine, now),
            Brain::Engine(None) => {}
            Brain::Plugin(plugin) => plugin.add_node(index, machine, now, &mut self.rng),
        }
    }

    pub(crate) fn remove_node(&mut self, node: &Name) {
        if let Brain::Engine(Some(pipeline)) = &mut self.brain {
            pipeline.remove_node(node);
        }
    }

    pub(crate) fn observe(&mut self, past: &Past, engine: &mut Engine) {
        match &mut self.brain {
            Brain::Engine(Some(pipeline)) => pipeline.observe(past, engine),
            Brain::Engine(None) => {}
            Brain::Plugin(plugin) => plugin.observe(past),
        }
    }

    /// Tells the engine what has been observed. Ticks in which no pod comes, goes or waits can do without.
    pub(crate) fn catch_up(&mut self, now: Time, engine: &mut Engine) {
        if let Brain::Engine(Some(pipeline)) = &mut self.brain {
            pipeline.publish(now, engine);
        }
        engine.advance(now);
    }

    pub(crate) fn submit(&mut self, pod: Arc<Pod>, engine: &mut Engine) {
        match self.brain {
            Brain::Engine(_) => engine.apply(Update::Pending(pod)),
            Brain::Plugin(_) => self.waiting.push(pod),
        }
    }

    pub(crate) fn withdraw(&mut self, pod: Key, engine: &mut Engine) {
        self.waiting.retain(|waiting| waiting.key != pod);
        engine.apply(Update::PodGone(pod.clone()));
        engine.apply(Update::PodExtras(pod, None));
    }

    /// Tries the waiting pods. `bind` must tell the engine of each placement.
    pub(crate) fn schedule(
        &mut self,
        now: Time,
        engine: &mut Engine,
        mut bind: impl FnMut(&Pod, &Name, &mut Engine),
    ) {
        let Brain::Plugin(plugin) = &mut self.brain else {
            while let Some((turn, decision)) = engine.schedule_next(now, drop) {
                if let Outcome::Place(place) = decision.outcome {
                    bind(&turn.pod, &place.node, engine);
                }
            }
            return;
        };
        self.waiting.retain(|pod| {
            let (mut highest, mut best) = (f64::NEG_INFINITY, Vec::new());
            engine.visit_totals(pod, |name, total| {
                let Some(&node) = self.nodes.get(name) else { return };
                let Some(sum) =
                    plugin.score(pod, node).map(|score| total + score).filter(|sum| *sum >= highest)
                else {
                    return;
                };
                if sum > std::mem::replace(&mut highest, sum) {
                    best.clear();
                }
                best.push((node, name.clone()));
            });
            let Some((node, name)) = self.rng.choice(best) else { return true };
            plugin.bound(pod, node, now);
            bind(pod, &name, engine);
            false
        });
    }
}

/// The mean of the last five minutes, or of what there is.
#[derive(Clone, Default)]
struct FiveMinutes(VecDeque<Usage>);

impl FiveMinutes {
    fn add(&mut self, usage: Usage) {
        if TICK * self.0.len() as u32 >= Duration::from_mins(5) {
            self.0.pop_front();
        }
        self.0.push_back(usage);
    }

    fn mean(&self) -> Usage {
        let mut mean = Usage::default();
        self.0.iter().for_each(|usage| mean.add(*usage, 1.0 / self.0.len() as f64));
        mean
    }
}
