mod gangs;

use plimsoll_load::Signal::{Cpu, Memory};
use plimsoll_load::trial::{Tally, Worth};

use super::Trial;
use super::reviews::{BATCH, WAITING};
use crate::model::{Owner, OwnerKind, Placement, Pod};
use crate::testing::{at, load, node, pod};
use crate::tests::profiles::measure;
use crate::{Engine, Update};

/// Nodes `a`, `b` and so on of 8 cores, beside another scheduler.
struct Scene {
    engine: Engine,
    trial: Trial,
}

fn job(name: &str, cpu: i64) -> Pod {
    let owner = Owner { kind: OwnerKind::Job, name: name.split('-').next().unwrap().into() };
    Pod { owner: Some(owner), ..pod(name, cpu) }
}

impl Scene {
    fn new(cpu: &[f64]) -> Self {
        let nodes = ('a'..).take(cpu.len()).map(|name| node(&name.to_string(), &[]));
        let mut scene = Self { engine: Engine::with("", nodes), trial: Trial::default() };
        scene.set_load(cpu);
        scene
    }

    fn set_load(&mut self, cpu: &[f64]) {
        for (name, &cpu) in ('a'..).zip(cpu) {
            self.engine.apply(Update::StreamedLoad(name.to_string().into(), Some(load(0, &[(Cpu, cpu)]))));
        }
        self.engine.advance(at(0));
    }

    fn bind(&mut self, pods: impl IntoIterator<Item = (Pod, &'static str)>) {
        for (pod, node) in pods {
            let placement = Placement { pod: pod.into(), node: node.into() };
            self.trial.bound(&placement, at(0));
            self.engine.apply(Update::Placed(placement));
        }
    }

    fn review_all(&mut self) {
        while self.trial.has_waiting() {
            self.trial.review(&mut self.engine, at(0));
        }
    }

    /// What a second under this load adds.
    fn a_second_at(&mut self, cpu: &[f64]) -> Tally {
        self.review_all();
        self.set_load(cpu);
        self.trial.measure(&self.engine, at(1));
        self.trial.measure(&self.engine, at(2));
        self.trial.take_tally().unwrap()
    }
}

/// The node-seconds that were hot, avoided and added: in all, and then of each workload.
fn seconds(tally: &Tally) -> Vec<(&str, [f64; 3])> {
    let rows = tally.hottest().map(|(workload, heat)| (workload.name.as_str(), heat));
    let rounded = |hours: f64| (hours * 360_000.0).round() / 100.0;
    let rows = [("all", tally.heat)].into_iter().chain(rows);
    rows.map(|(name, heat)| (name, [heat.hot, heat.avoided, heat.added].map(rounded))).collect()
}

/// Twelve pods on two of six cool nodes.
fn packed_job() -> Scene {
    let mut scene = Scene::new(&[0.1; 6]);
    scene.bind((0..12).map(|index| (job(&format!("render-{index}"), 500), ["a", "b"][index % 2])));
    scene
}

const PACKED: [f64; 6] = [1.0, 1.0, 0.1, 0.1, 0.1, 0.1];

#[test]
fn a_job_that_is_packed_onto_two_cool_nodes_answers_for_their_heat_which_spreading_avoids() {
    let tally = packed_job().a_second_at(&PACKED);
    assert_eq!(seconds(&tally), [("all", [2.0, 2.0, 0.0]), ("render", [2.0, 2.0, 0.0])]);
    assert_eq!((tally.pods, tally.worth()), (12, Worth::Yes));
}

#[test]
fn the_choices_outlast_the_process_and_end_with_their_pods() {
    let mut scene = packed_job();
    scene.review_all();
    let diversions = std::mem::take(&mut scene.trial).diversions();
    scene.trial.inherit(&scene.engine, &diversions);
    assert_eq!(scene.trial.diversions(), diversions);
    assert_eq!(seconds(&scene.a_second_at(&PACKED))[0], ("all", [2.0, 2.0, 0.0]));

    (0..12).for_each(|index| scene.engine.delete(&format!("render-{index}")));
    assert_eq!(seconds(&scene.a_second_at(&PACKED)), [("all", [2.0, 0.0, 0.0])]);
    assert!(scene.trial.diversions().is_empty());
}

#[test]
fn a_pod_that_would_heat_any_node_is_no_gain() {
    let mut scene = Scene::new(&[0.2, 0.15]);
    scene.bind([(job("miner-0", 100), "a")]);
    let tally = scene.a_second_at(&[1.0, 0.15]);
    assert_eq!(seconds(&tally), [("all", [1.0, 1.0, 1.0]), ("miner", [1.0, 1.0, 1.0])]);
    assert_eq!(tally.worth(), Worth::No);
}

#[test]
fn an_unmeasured_pod_cannot_take_away_heat_that_was_there_before_it() {
    let mut scene = Scene::new(&[0.95, 0.1]);
    scene.bind([(job("idle-0", 4000), "a")]);
    assert_eq!(seconds(&scene.a_second_at(&[0.95, 0.1]))[0], ("all", [1.0, 0.0, 0.0]));
}

#[test]
fn heat_is_divided_by_measured_use_and_that_of_daemons_and_of_our_own_pods_is_nobodys() {
    let mut scene = Scene::new(&[0.1]);
    let daemon =
        Pod { owner: Some(Owner { kind: OwnerKind::DaemonSet, name: "logs".into() }), ..pod("logs", 1) };
    for (pod, cpu) in [
        (job("big-0", 10), 3800.0),
        (job("small-0", 4000), 760.0),
        (job("ours-0", 1), 1000.0),
        (daemon, 1000.0),
    ] {
        measure(&mut scene.engine, &pod, |_| cpu);
        scene.trial.set_own(&pod.key, pod.key.name == "ours-0");
        scene.engine.run(pod, "a");
    }
    let tally = scene.a_second_at(&[0.95]);
    assert_eq!(
        seconds(&tally),
        [("all", [1.0, 0.0, 0.0]), ("big", [0.5, 0.0, 0.0]), ("small", [0.1, 0.0, 0.0])]
    );
    assert!(tally.unmeasured == 0.0);
}

#[test]
fn memory_makes_a_node_hot_and_a_silent_node_is_never_hot() {
    let mut scene = Scene::new(&[0.1, 0.99]);
    scene.engine.apply(Update::StreamedLoad("a".into(), Some(load(100, &[(Cpu, 0.1), (Memory, 0.95)]))));
    scene.engine.advance(at(100));
    // The first lies too far back for anything to be assumed of the time between.
    for second in [0, 100, 103] {
        scene.trial.measure(&scene.engine, at(second));
    }
    assert_eq!(seconds(&scene.trial.take_tally().unwrap()), [("all", [3.0, 0.0, 0.0])]);
}

#[test]
fn a_large_cluster_is_measured_in_steps_that_add_up() {
    let mut engine = Engine::with("", []);
    for name in (0..200).map(|index| format!("n{index}")) {
        engine.set_node(node(&name, &[]));
        engine.apply(Update::StreamedLoad(name.into(), Some(load(0, &[(Cpu, 0.95)]))));
    }
    engine.advance(at(0));
    let mut trial = Trial::default();
    trial.measure(&engine, at(0));
    trial.measure(&engine, at(1));
    assert!(trial.is_measuring());
    while trial.is_measuring() {
        trial.measure(&engine, at(2));
    }
    assert_eq!(seconds(&trial.take_tally().unwrap()), [("all", [200.0, 0.0, 0.0])]);
}

#[test]
fn pods_that_find_no_room_or_no_time_are_counted_as_passed_over() {
    let mut scene = Scene::new(&[0.1]);
    scene.bind((0..WAITING + 10).map(|index| (job(&format!("burst-{index}"), 1), "a")));
    assert_eq!(scene.trial.review(&mut scene.engine, at(1)).len(), BATCH);
    assert!(scene.trial.review(&mut scene.engine, at(60)).is_empty());
    let tally = scene.trial.take_tally().unwrap();
    assert_eq!((tally.pods as usize, tally.passed_over as usize), (BATCH, WAITING + 10 - BATCH));
}

#[test]
fn a_review_leaves_nothing_behind_for_our_own_pods() {
    let ranks = |scene: &mut Scene| {
        let mut ranked = scene.engine.rank_all(&pod("ours", 1000), at(0));
        ranked.sort_by(|a, b| a.node.cmp(&b.node));
        ranked.iter().map(|candidate| candidate.total).collect::<Vec<_>>()
    };
    let (mut reviewed, mut untouched) = (packed_job(), packed_job());
    reviewed.review_all();
    assert_eq!(ranks(&mut reviewed), ranks(&mut untouched));
}
