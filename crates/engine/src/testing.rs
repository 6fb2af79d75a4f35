//! Builders for tests.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::forecast::{Band, DAY, Forecast, Forecaster, History, Hour, WEEK};
use plimsoll_load::profile::Workload;
use plimsoll_load::{Figures, Fraction, NodeLoad, Policy, Signal, Time};
use proptest::test_runner::{Config, RngSeed};

use crate::model::{
    AffinityTerm, GangApi, GangKey, HOSTNAME, Key, Life, Membership, Node, Placement, Pod, PodExtras,
    PodGroup, Requests, Resources,
};
use crate::{Decision, Engine, GangUpdate, Outcome, Update};

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), ..Config::default() }
}

/// So many seconds into a test.
pub(crate) fn at(second: i64) -> Time {
    Time::from_millis(1_800_000_000_000 + second * 1000)
}

/// A node of 8 cores and 32 GiB.
pub(crate) fn node(name: &str, labels: &[(&str, &str)]) -> Node {
    let resources =
        Resources::from([("cpu".into(), 8000), ("memory".into(), 32 << 30), ("pods".into(), 110)]);
    Node {
        name: name.into(),
        labels: labels.iter().copied().chain([(HOSTNAME, name)]).collect(),
        allocatable: resources.clone(),
        capacity: resources,
        ..Node::default()
    }
}

/// A pod that requests so many millicores. Its `app` label is its name up to any hyphen.
pub(crate) fn pod(name: &str, cpu: i64) -> Pod {
    Pod {
        key: Key::new("default", name),
        uid: name.into(),
        labels: name.split('-').take(1).map(|app| ("app", app)).collect(),
        requests: Requests { cpu, nonzero_cpu: cpu, ..Requests::default() },
        life: Life { waiting_since: at(0), ..Life::default() },
        ..Pod::default()
    }
}

/// The pods `GANG-0`, `GANG-1` and so on, which request so many cores.
pub(crate) fn members(gang: &str, cores: &[i64]) -> Vec<Pod> {
    cores.iter().enumerate().map(|(index, cores)| pod(&format!("{gang}-{index}"), 1000 * cores)).collect()
}

pub(crate) fn term(app: &str, topology_key: &str) -> AffinityTerm {
    AffinityTerm {
        selector: [("app", app)].into_iter().collect(),
        namespaces: vec!["default".into()],
        namespace_selector: None,
        topology_key: topology_key.into(),
    }
}

/// Steady figures that were sampled at `second`, and stay live for ten more.
pub(crate) fn load(second: i64, signals: &[(Signal, f64)]) -> NodeLoad {
    let figures = |&(signal, value): &(Signal, f64)| {
        let value = Fraction::new(value).unwrap();
        (signal, Figures { now: Some(value), average: value, peak: value })
    };
    NodeLoad {
        sampled_at: at(second),
        expires_at: at(second + 10),
        signals: signals.iter().map(figures).collect(),
    }
}

/// The forecast of a pod that idles at 100m, but uses so many cores for three hours from this hour of a test on.
pub(crate) fn nightly(from: usize, cores: f32) -> Box<Forecast> {
    forecast_of(
        &Workload::default(),
        &[],
        |hour| if (from..from + 3).contains(&(hour % DAY)) { cores } else { 0.1 },
    )
}

/// From a week in which each hour has used so many cores, and 1 GB.
pub(crate) fn forecast_of(
    workload: &Workload,
    runs: &[Duration],
    cores: impl Fn(usize) -> f32,
) -> Box<Forecast> {
    let hours: Vec<_> =
        (0..WEEK).map(|hour| Some([1000.0 * cores(hour), 1e9].map(|mean| Band::new(mean, 0.0)))).collect();
    let mut history = History::restore(workload, Hour::of(at(0)), &hours, runs);
    Forecaster::default().update(&mut history, at(0));
    history.forecast().unwrap().into()
}

impl Engine {
    pub(crate) fn with(policy: &str, nodes: impl IntoIterator<Item = Node>) -> Self {
        let mut engine = Self::new(Policy::parse(policy.as_bytes()).unwrap(), 1);
        nodes.into_iter().for_each(|node| engine.set_node(node));
        engine
    }

    pub(crate) fn set_node(&mut self, node: Node) {
        self.apply(Update::Node(node.name.clone(), Some(node)));
    }

    /// Puts a pod on a node, where it has been running for an hour.
    pub(crate) fn run(&mut self, mut pod: Pod, node: &str) {
        pod.life.started_at.get_or_insert(at(-3600));
        self.apply(Update::Placed(Placement { pod: Arc::new(pod), node: node.into() }));
    }

    /// Makes these pods the members of a gang. They have yet to be applied.
    pub(crate) fn form_gang(&mut self, name: &str, minimum: usize, members: &[Pod]) {
        let gang = GangKey::new(GangApi::SchedulerPlugins, Key::new("default", name));
        for member in members {
            let gang = Some(Membership::new(gang.clone(), "".into(), "one-scheduler".into()));
            self.apply(Update::PodExtras(
                member.key.clone(),
                Some(PodExtras { gang, ..PodExtras::default() }),
            ));
        }
        self.apply(Update::Gangs(GangUpdate::Group(gang, Some(PodGroup { minimum, ..PodGroup::default() }))));
    }

    pub(crate) fn delete(&mut self, pod: &str) {
        self.apply(Update::PodGone(Key::new("default", pod)));
    }

    pub(crate) fn submit(&mut self, pod: Pod, second: i64) -> Decision {
        self.apply(Update::Pending(Arc::new(pod)));
        self.schedule_next(at(second), drop).unwrap().1
    }
}

impl Decision {
    /// The chosen node, or else the message.
    pub(crate) fn answer(&self) -> &str {
        match &self.outcome {
            Outcome::Place(place) => &place.node,
            Outcome::Wait(wait) => &wait.message,
        }
    }
}
