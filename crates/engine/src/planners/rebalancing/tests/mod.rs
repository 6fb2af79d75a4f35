mod consolidation;
mod gain;
mod mobility;

use std::time::Duration;

use plimsoll_load::Signal::{Cpu, MemoryPressure};
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::{Reading, UsageProfile};
use plimsoll_load::{Figures, Fraction};

use super::Obstacle;
use crate::model::{
    DisruptionBudget, HOSTNAME, Key, Life, NodeSelectorTerm, Owner, OwnerKind, Pod, PodExtras, Selector,
};
use crate::testing::{at, load, node, pod};
use crate::{Engine, Eviction, Update};

const ON: &str =
    "rebalancing: {enabled: true, evictAbove: {cpu: 0.65}, after: 0s, maxMoves: {perWorkload: 9}}";

/// Nodes `a`, `b` and so on of 8 cores, with this much in use.
fn engine(policy: &str, cpu: &[f64]) -> Engine {
    let mut engine = Engine::with(policy, ('a'..).take(cpu.len()).map(|name| node(&name.to_string(), &[])));
    engine.sample(0, cpu);
    engine
}

fn replica(name: &str) -> Pod {
    Pod {
        life: Life { is_ready: true, ..Life::default() },
        owner: Some(Owner { kind: OwnerKind::ReplicaSet, name: name.into() }),
        may_move: true,
        ..pod(name, 100)
    }
}

impl Engine {
    fn sample(&mut self, second: i64, cpu: &[f64]) {
        for (name, &cpu) in ('a'..).zip(cpu) {
            self.apply(Update::StreamedLoad(name.to_string().into(), Some(load(second, &[(Cpu, cpu)]))));
        }
    }

    /// Runs a pod that has a replica on some other node.
    fn run_using(&mut self, pod: Pod, node: &str, cores: f64) {
        let name = format!("{}-twin", pod.key.name);
        self.run(Pod { key: Key::new("default", &name), uid: name.into(), ..pod.clone() }, "elsewhere");
        self.run_alone(pod, node, cores);
    }

    /// Runs a pod that is measured, for half an hour from second 0, to use so many cores and 4 GiB.
    fn run_alone(&mut self, pod: Pod, node: &str, cores: f64) {
        let (mut profile, usage) =
            (UsageProfile::default(), Usage { cpu: 1000.0 * cores, memory: 4.0 * 1024e6 });
        let (uid, period) = (pod.uid.to_string(), Duration::from_mins(10));
        profile.add(&Reading { uid, started_at: at(-3600), at: at(0), period, usage, ..Reading::default() });
        self.apply(Update::Profile(pod.workload(), Some(profile.into())));
        self.run(pod, node);
    }

    fn moves(&mut self, second: i64) -> Vec<String> {
        self.advance(at(second));
        let moves = self.rebalance(at(second));
        for it in &moves {
            self.move_ended(it, Eviction::Accepted, at(second));
        }
        moves.iter().map(|it| format!("{} to {}", it.victim.pod.key.name, it.destination)).collect()
    }

    fn obstacles(&self) -> Vec<Obstacle> {
        self.incurable().map(|(.., obstacle)| obstacle).collect()
    }
}

#[test]
fn nothing_moves_by_default_or_before_the_node_has_stayed_over() {
    for (policy, moved_at) in
        [("", None), ("rebalancing: {enabled: true, evictAbove: {cpu: 0.65}}", Some(310))]
    {
        let mut engine = engine(policy, &[0.85, 0.1]);
        engine.run_using(replica("web"), "a", 2.0);
        let moved = (0..60).map(|step| 10 * step).find(|&second| {
            engine.sample(second, &[if second == 0 { 0.5 } else { 0.85 }, 0.1]);
            !engine.moves(second).is_empty()
        });
        assert_eq!(moved, moved_at);
    }
}

#[test]
fn a_pod_that_would_overload_any_node_stays_and_is_reported() {
    let mut engine = engine(ON, &[0.85, 0.1]);
    engine.run_using(replica("giant"), "a", 6.0);
    assert_eq!((engine.moves(0), engine.obstacles()), (vec![], vec![Obstacle::NoDestination]));
    assert!(engine.is_bound(&replica("giant"), "a"));
}

#[test]
fn an_average_that_lags_causes_no_second_eviction() {
    let mut engine = engine(ON, &[0.85, 0.1, 0.1]);
    for name in ["one", "two", "three"] {
        engine.run_using(replica(name), "a", 2.0);
    }
    assert_eq!(engine.moves(0).len(), 1);
    engine.delete("one");
    for second in 1..300 {
        let lagging =
            |window: f64| Fraction::new(0.6 + 0.25 * (1.0 - second as f64 / window).max(0.0)).unwrap();
        let mut load = load(second, &[]);
        load.signals[Cpu] =
            Some(Figures { now: Some(lagging(10.0)), average: lagging(300.0), peak: lagging(1e9) });
        engine.sample(second, &[0.0, 0.1, 0.1]);
        engine.apply(Update::StreamedLoad("a".into(), Some(load)));
        assert_eq!(engine.moves(second), [""; 0], "at second {second}");
    }
}

#[test]
fn one_pod_moves_where_one_is_enough_unless_smaller_ones_have_less_priority() {
    let policy = "rebalancing: {enabled: true, evictAbove: {cpu: 0.65}, after: 0s, maxMoves: {perNode: 9}}";
    for (priority, moved) in [(0, 1), (1, 5)] {
        let mut engine = engine(policy, &[0.65 + 0.99 / 8.0, 0.1]);
        engine.run_using(Pod { priority, ..replica("large") }, "a", 1.2);
        engine.run_using(Pod { priority, ..replica("huge") }, "a", 3.0);
        (0..5).for_each(|index| engine.run_using(replica(&format!("small{index}")), "a", 0.2));
        let moves = engine.moves(0);
        assert_eq!((moves.len(), moves[0] == "large to b"), (moved, moved == 1), "{moves:?}");
    }
}

#[test]
fn stale_data_evicts_nothing_and_other_nodes_are_still_handled() {
    let mut engine = engine(&ON.replace("0s", "20s"), &[0.95, 0.85, 0.1]);
    engine.run_using(replica("frozen"), "a", 3.0);
    engine.run_using(replica("live"), "b", 2.0);
    let moves = (0..30).flat_map(|second| {
        engine.apply(Update::StreamedLoad("b".into(), Some(load(second, &[(Cpu, 0.85)]))));
        engine.apply(Update::StreamedLoad("c".into(), Some(load(second, &[(Cpu, 0.1)]))));
        engine.moves(second)
    });
    assert_eq!(moves.collect::<Vec<_>>(), ["live to c"]);
}

#[test]
fn a_pod_that_prefers_the_hot_node_lands_elsewhere() {
    let term = NodeSelectorTerm { labels: [(HOSTNAME, "a")].into_iter().collect(), name: Vec::new() };
    let fond = Pod { preferred_nodes: vec![(term, 100)], ..replica("web") };
    let mut engine = engine(ON, &[0.85, 0.1]);
    engine.run_using(fond.clone(), "a", 2.0);
    assert_eq!(engine.moves(0), ["web to b"]);
    engine.delete("web");
    engine.sample(20, &[0.3, 0.1]);
    assert_eq!(engine.submit(Pod { uid: "new".into(), ..fond.clone() }, 20).answer(), "b");
    engine.sample(700, &[0.3, 0.1]);
    engine.advance(at(700));
    assert_eq!(engine.decide(&Pod { key: Key::new("default", "later"), ..fond }, at(700)).answer(), "a");
}

#[test]
fn pods_that_are_not_safely_replaced_or_not_measured_or_under_a_spent_budget_stay() {
    let owned_by =
        |kind| Pod { owner: Some(Owner { kind, name: "x".into() }), ..replica(&format!("{kind:?}")) };
    let mut engine = engine(ON, &[0.85, 0.1]);
    let selector: Selector = [("app", "guarded")].into_iter().collect();
    let budget = DisruptionBudget { selector, ..DisruptionBudget::default() };
    engine.apply(Update::Budget(Key::new("default", "budget"), Some(budget)));
    engine.run(replica("unmeasured"), "a");
    for pod in [
        Pod { owner: None, ..replica("bare") },
        Pod { may_move: false, ..replica("opted") },
        Pod { priority: 2_000_000_000, ..replica("critical") },
        owned_by(OwnerKind::DaemonSet),
        owned_by(OwnerKind::Job),
        replica("guarded"),
    ] {
        engine.run_using(pod, "a", 2.0);
    }
    assert_eq!((engine.moves(0), engine.obstacles()), (vec![], vec![Obstacle::NothingToMove]));
}

#[test]
fn a_destination_counts_the_moves_before_it_and_each_rate_limit_holds() {
    let moved = |limits: &str, cool: f64, pods: [&str; 2]| {
        let policy = format!(
            "rebalancing: {{enabled: true, evictAbove: {{cpu: 0.65}}, after: 0s, maxMoves: {{{limits}}}}}"
        );
        let mut engine = engine(&policy, &[0.85, cool]);
        for name in pods {
            let owner = Some(Owner { kind: OwnerKind::ReplicaSet, name: name[..3].into() });
            engine.run_using(Pod { owner, ..replica(name) }, "a", 1.0);
        }
        // Replicas share one profile.
        let mut profile = UsageProfile::default();
        for uid in pods.map(String::from).into_iter().filter(|_| pods[1].starts_with(&pods[0][..3])) {
            let (usage, period) = (Usage { cpu: 1000.0, memory: 0.0 }, Duration::from_mins(1));
            profile.add(&Reading { uid, at: at(0), period, usage, ..Reading::default() });
            engine.apply(Update::Profile(replica(&pods[0][..3]).workload(), Some(profile.clone().into())));
        }
        (engine.moves(0).len(), engine.obstacles().pop())
    };
    assert_eq!(moved("", 0.1, ["one", "two"]), (2, None));
    assert_eq!(moved("", 0.5, ["one", "two"]), (0, Some(Obstacle::NoDestination)));
    assert_eq!(moved("perNode: 1", 0.1, ["one", "two"]), (0, Some(Obstacle::RateLimit)));
    assert_eq!(moved("perCluster: 1", 0.1, ["one", "two"]), (0, Some(Obstacle::RateLimit)));
    assert_eq!(moved("", 0.1, ["web1", "web2"]), (0, Some(Obstacle::RateLimit)));
    assert_eq!(moved("perWorkload: 2", 0.1, ["web1", "web2"]), (2, None));
}

#[test]
fn pressure_moves_a_pod_to_a_node_without_any() {
    for (other, moves) in [(0.0, 1), (0.3, 0)] {
        let mut engine = engine(ON, &[0.1, 0.1]);
        for (node, pressure) in [("a", 0.4), ("b", other)] {
            engine.apply(Update::StreamedLoad(
                node.into(),
                Some(load(0, &[(Cpu, 0.1), (MemoryPressure, pressure)])),
            ));
        }
        engine.run_using(replica("web"), "a", 0.1);
        assert_eq!(engine.moves(0).len(), moves);
    }
}

#[test]
fn a_sound_replica_goes_rather_than_a_smaller_pod_that_is_alone_or_not_ready() {
    let starting = Pod { life: Life::default(), ..replica("small") };
    for (small, has_twin) in [(replica("small"), false), (starting, true)] {
        let mut engine = engine(ON, &[0.75, 0.1]);
        if has_twin {
            engine.run(Pod { key: Key::new("default", "twin"), uid: "twin".into(), ..replica("small") }, "b");
        }
        engine.run_alone(small, "a", 1.0);
        assert_eq!((engine.moves(0), engine.obstacles()), (vec![], vec![Obstacle::WouldInterruptService]));
        engine.run_using(replica("web"), "a", 1.5);
        assert_eq!(engine.moves(1), ["web to b"]);
    }
}

#[test]
fn an_only_replica_moves_if_its_owner_allows_and_no_other_pod_would_do() {
    for (has_other, moved) in [(false, "only to b"), (true, "web to b")] {
        let mut engine = engine(ON, &[0.75, 0.1]);
        let extras = PodExtras { may_interrupt_service: true, ..PodExtras::default() };
        engine.apply(Update::PodExtras(replica("only").key, Some(extras)));
        engine.run_alone(replica("only"), "a", 1.0);
        if has_other {
            engine.run_using(replica("web"), "a", 1.5);
        }
        assert_eq!(engine.moves(0), [moved]);
    }
}

#[test]
fn two_replicas_are_never_both_moved() {
    let mut engine = engine(ON, &[0.85, 0.85, 0.1, 0.1]);
    let (mut profile, period) = (UsageProfile::default(), Duration::from_mins(1));
    for node in ["a", "b"] {
        let usage = Usage { cpu: 2000.0, memory: 0.0 };
        profile.add(&Reading { uid: node.into(), at: at(0), period, usage, ..Reading::default() });
        engine.run(Pod { key: Key::new("default", node), uid: node.into(), ..replica("web") }, node);
    }
    engine.apply(Update::Profile(replica("web").workload(), Some(profile.into())));
    assert_eq!((engine.moves(0).len(), engine.obstacles()), (1, vec![Obstacle::WouldInterruptService]));
    assert_eq!(engine.moves(1), [""; 0]);
}

#[test]
fn neither_a_refused_move_nor_a_dry_run_uses_up_max_moves() {
    const ONE: &str =
        "rebalancing: {enabled: true, evictAbove: {cpu: 0.65}, after: 0s, maxMoves: {perCluster: 1}}";
    let start = |policy: &str| {
        let mut engine = engine(policy, &[0.85, 0.1]);
        engine.run_using(replica("web"), "a", 2.0);
        let moves = engine.rebalance(at(0));
        (engine, moves)
    };
    let (mut engine, moves) = start(ONE);
    engine.move_ended(&moves[0], Eviction::Refused { by_budget: false }, at(0));
    assert_eq!((engine.moves(1), engine.obstacles()), (vec![], vec![Obstacle::Refused]));
    engine.sample(30, &[0.85, 0.1]);
    assert_eq!(engine.moves(30), ["web to b"]);

    let (mut engine, moves) = start(&ONE.replace("after", "dryRun: true, after"));
    assert_eq!((moves.len(), engine.moves(1), engine.obstacles()), (1, vec![], vec![]));
    engine.set_policy(plimsoll_load::Policy::parse(ONE.as_bytes()).unwrap(), at(2));
    assert_eq!(engine.moves(2), ["web to b"]);
}

#[test]
fn a_pod_is_not_moved_to_a_node_whose_figure_is_unknown() {
    let mut engine = engine(ON, &[0.85, 0.1]);
    engine.apply(Update::StreamedLoad("b".into(), Some(load(0, &[(MemoryPressure, 0.0)]))));
    engine.run_using(replica("web"), "a", 2.0);
    assert_eq!((engine.moves(0), engine.obstacles()), (vec![], vec![Obstacle::NoDestination]));
}

#[test]
fn a_move_that_keeps_replicas_apart_goes_before_one_that_stacks_them() {
    for (has_other, moved) in [(true, "other to b"), (false, "web to b")] {
        let mut engine = engine(ON, &[0.75, 0.1]);
        engine.run(Pod { key: Key::new("default", "twin"), uid: "twin".into(), ..replica("web") }, "b");
        engine.run_alone(replica("web"), "a", 1.0);
        if has_other {
            engine.run_using(replica("other"), "a", 1.5);
        }
        assert_eq!(engine.moves(0), [moved]);
    }
}
