use plimsoll_load::Signal::Cpu;

use super::{Holding, Marker};
use crate::model::{Effect, Node, Operator, Taint};
use crate::testing::{at, load, nightly, node, pod};
use crate::{Engine, PoolPlan, Update};

const ON: &str = "placeholders: {mode: apply, after: 10m, coolFor: 30m, maxNodes: 2}\n";

/// Nodes `n0`, `n1` and so on, of which the first four are 30% requested. Every plan is carried out.
struct Scene {
    engine: Engine,
    holding: Holding,
}

impl Scene {
    fn new(policy: &str) -> Self {
        let mut engine = Engine::with(policy, []);
        (0..4).for_each(|index| engine.run(pod(&format!("p{index}"), 2400), &format!("n{index}")));
        Self { engine, holding: Holding::default() }
    }

    /// A figure that is no number stands for a node without any.
    fn plans(&mut self, minute: i64, cpu: &[f64]) -> Vec<PoolPlan> {
        for (name, cpu) in (0..).map(|index| format!("n{index}")).zip(cpu) {
            if self.engine.load_summary().per_node.iter().all(|node| node.name != name) {
                self.engine.set_node(node(&name, &[]));
            }
            self.engine.apply(Update::StreamedLoad(
                name.into(),
                cpu.is_finite().then(|| load(60 * minute, &[(Cpu, *cpu)])),
            ));
        }
        self.engine.advance(at(60 * minute));
        let plans = self.engine.hold_nodes(&self.holding, at(60 * minute));
        self.holding.markers = plans.iter().flat_map(|plan| plan.markers.clone()).collect();
        self.holding.placeholders = plans.iter().map(|plan| (plan.pool.clone(), plan.placeholders)).collect();
        plans
    }

    /// How many nodes are kept, added and asked for.
    fn at(&mut self, minute: i64, cpu: &[f64]) -> [usize; 3] {
        let asked = self.plans(minute, cpu).iter().map(|plan| plan.placeholders).sum();
        let count = |kind| self.holding.markers.values().filter(|marker| **marker == kind).count();
        [count(Marker::Kept), count(Marker::Added), asked]
    }
}

#[test]
fn a_pool_that_stays_hot_gets_nodes_which_stay_while_they_are_needed() {
    let mut scene = Scene::new(ON);
    assert_eq!([0, 9, 10].map(|minute| scene.at(minute, &[0.85; 4])), [[0, 0, 0], [0, 0, 0], [4, 0, 2]]);
    assert_eq!(scene.at(13, &[0.85, 0.85, 0.85, 0.85, f64::NAN]), [4, 1, 1]);
    assert_eq!(
        [14, 60, 600].map(|minute| scene.at(minute, &[0.85, 0.85, 0.85, 0.85, 0.0, 0.0])),
        [[4, 2, 0]; 3]
    );
    // Five would be within the limit, but only just.
    assert_eq!([700, 800].map(|minute| scene.at(minute, &[0.52; 6])), [[4, 2, 0]; 2]);
    // A moment of heat begins the wait anew.
    let minutes = [(900, 0.35), (920, 0.6), (921, 0.35), (950, 0.35), (951, 0.35)];
    assert_eq!(minutes.map(|(minute, cpu)| scene.at(minute, &[cpu; 6])[1]), [2, 2, 2, 2, 0]);
    // Once requests alone keep enough nodes, nothing is held.
    assert_eq!([1000, 1030].map(|minute| scene.at(minute, &[0.15; 6])), [[4, 0, 0], [0, 0, 0]]);
}

#[test]
fn no_node_comes_by_default_for_one_hot_node_for_a_short_spell_or_beyond_the_cap() {
    let asked = |policy, spells: [[f64; 4]; 3]| {
        let mut scene = Scene::new(policy);
        (0..).step_by(10).zip(spells).map(|(minute, cpu)| scene.at(minute, &cpu)[2]).max()
    };
    assert_eq!(asked("", [[1.0; 4]; 3]), Some(0));
    assert_eq!(asked(ON, [[1.0, 0.3, 0.3, 0.3]; 3]), Some(0));
    assert_eq!(asked(ON, [[1.0, f64::NAN, f64::NAN, f64::NAN]; 3]), Some(0));
    assert_eq!(asked(ON, [[1.0; 4], [0.5; 4], [1.0; 4]]), Some(0));
    let mut scene = Scene::new(ON);
    assert_eq!([0, 10].map(|minute| scene.at(minute, &[1.0; 4]))[1], [4, 0, 2]);
    assert_eq!(scene.at(20, &[1.0; 6]), [4, 2, 0]);
    assert!(scene.plans(40, &[1.0; 6])[0].is_capped);
    // Without figures it keeps what it has.
    assert_eq!([50, 500].map(|minute| scene.at(minute, &[f64::NAN; 6])), [[4, 2, 0]; 2]);
}

#[test]
fn a_forecast_asks_for_a_node_before_the_heat_comes() {
    let mut scene = Scene::new("placeholders: {mode: apply, after: 0s}");
    for index in 0..4 {
        scene.engine.apply(Update::Forecast(pod(&format!("p{index}"), 0).workload(), Some(nightly(2, 6.0))));
    }
    assert_eq!([100, 111].map(|minute| scene.at(minute, &[0.02; 4])[2]), [0, 1]);
}

#[test]
fn each_pool_is_judged_apart_without_nodes_that_its_pods_cannot_have() {
    let mut scene = Scene::new(
        "placeholders: {mode: apply, after: 0s}\npools: [{name: batch, nodeSelector: {pool: batch}}]",
    );
    let tainted = |name, pool, key: &str| Node {
        taints: vec![Taint::new(key.into(), Effect::NoSchedule)],
        ..node(name, &[("pool", pool)])
    };
    scene.engine.set_node(tainted("n0", "batch", "batch"));
    scene.engine.set_node(tainted("n1", "web", "gpu"));
    let plans = scene.plans(0, &[0.1, 0.0, 0.8, 0.8]);
    let [batch, rest] = &plans[..] else { panic!("{plans:?}") };
    assert_eq!((batch.placeholders, batch.markers.len(), batch.taints[0].key.as_str()), (0, 0, "batch"));
    assert_eq!(
        (rest.placeholders, rest.markers.keys().map(smol_str::SmolStr::as_str).collect::<Vec<_>>()),
        (1, vec!["n2", "n3"])
    );
    assert_eq!(
        (&rest.selector.0[0].operator, rest.requests.cpu.round() as i64),
        (&Operator::NotIn(vec!["batch".into()]), 3692)
    );
}
