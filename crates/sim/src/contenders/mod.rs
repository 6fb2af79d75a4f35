//! The schedulers that are compared. All share the engine's filters and scores, which are kube-scheduler's.

mod crane;
mod koordinator;
mod pipeline;
mod workloads;

use std::collections::VecDeque;
use std::sync::Arc;

use fastrand::Rng;
use plimsoll_engine::model::{Key, Name, Pod};
use plimsoll_engine::{Engine, Outcome, Update};
use plimsoll_load::estimate::Usage;
use plimsoll_load::policy::{Preset, Weight};
use plimsoll_load::{Policy, Time};
use rustc_hash::FxHashMap;

use crate::scenario::Scenario;
use crate::world::{Past, TICK};

pub(crate) const ADAPTIVE: &str = "adaptive";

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
    Plimsoll { policy: Box<Policy>, measures_pods: bool },
}

impl Contender {
    /// kube-scheduler's default profile. Every ratio in a report is to the first contender.
    pub fn requests_only() -> Self {
        Self { name: "requests only".into(), kind: Kind::Requests }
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

    pub(crate) fn rebalances(&self) -> bool {
        matches!(&self.kind, Kind::Plimsoll { policy, .. } if policy.rebalancing.enabled && !policy.rebalancing.dry_run)
    }

    /// Whether it may keep a pod waiting because of load.
    pub(crate) fn holds_pods(&self) -> bool {
        match &self.kind {
            Kind::Requests => false,
            Kind::Crane | Kind::Koordinator => true,
            Kind::Plimsoll { policy, .. } => {
                policy.preset == Preset::Classic || !policy.relax_after.is_zero()
            }
        }
    }

    pub(crate) fn start(&self, scenario: &Scenario) -> (Engine, Scheduler) {
        let mut rng = Rng::with_seed(scenario.seed);
        let (policy, brain) = match &self.kind {
            Kind::Requests => (Policy::default(), Brain::Engine(None)),
            Kind::Crane => {
                (Policy::default(), Brain::Plugin(Box::new(crane::Crane::new(scenario, &mut rng))))
            }
            Kind::Koordinator => (
                Policy::default(),
                Brain::Plugin(Box::new(koordinator::Koordinator::new(scenario, &mut rng))),
            ),
            Kind::Plimsoll { policy, measures_pods } => {
                let pipeline = pipeline::Pipeline::new(policy, *measures_pods, scenario);
                ((**policy).clone(), Brain::Engine(Some(pipeline.into())))
            }
        };
        let names = scenario.nodes.iter().enumerate().map(|(index, node)| (node.name.as_str().into(), index));
        (
            Engine::new(policy, rng.u64(..)),
            Scheduler { brain, nodes: names.collect(), waiting: Vec::new(), rng },
        )
    }
}

/// A model of a plugin for kube-scheduler. Nodes are known by their index.
trait Plugin {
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
        if TICK * self.0.len() as u32 >= std::time::Duration::from_mins(5) {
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
