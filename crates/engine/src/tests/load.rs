use plimsoll_load::Signal::{Cpu, Disk, Memory};

use crate::model::{Effect, HOSTNAME, NodeSelectorTerm, Owner, OwnerKind, Pod, SpreadConstraint, Taint};
use crate::testing::{at, load, node, pod, term};
use crate::{Engine, LoadData, Outcome, Relaxed, Update};

const HELD: &str = "0/2 nodes are available: 2 node(s) were over a load limit.";

/// Nodes `a`, `b` and so on, with this much of their CPU in use.
pub(super) fn engine(policy: &str, cpu: &[f64]) -> Engine {
    let names = || ('a'..).take(cpu.len()).map(String::from);
    let mut engine = Engine::with(policy, names().map(|name| node(&name, &[])));
    for (name, &cpu) in names().zip(cpu) {
        engine.apply(Update::StreamedLoad(name.into(), Some(load(0, &[(Cpu, cpu)]))));
    }
    engine
}

fn annotate(engine: &mut Engine, node: &str, signals: &[(plimsoll_load::Signal, f64)]) {
    let load = plimsoll_load::NodeLoad { expires_at: at(600), ..load(0, signals) };
    engine.apply(Update::AnnotatedLoad(node.into(), Some(load)));
}

#[test]
fn a_node_that_stays_within_its_limits_beats_an_idler_one_that_does_not() {
    let mut engine = engine("", &[0.45, 0.5]);
    let mut large = node("b", &[]);
    large.capacity.insert("cpu".into(), 16_000);
    engine.set_node(large);
    engine.apply(Update::StreamedLoad("b".into(), Some(load(0, &[(Cpu, 0.5), (Memory, 0.6)]))));
    engine.apply(Update::StreamedLoad("a".into(), Some(load(0, &[(Cpu, 0.45), (Memory, 0.1)]))));
    assert_eq!(engine.decide(&pod("small", 100), at(0)).answer(), "a");
    assert_eq!(engine.decide(&pod("large", 2000), at(0)).answer(), "b");
}

#[test]
fn an_estimate_fades_with_samples_and_not_with_the_clock() {
    let mut engine = engine("", &[0.1]);
    let mut started = pod("web", 800);
    started.life.started_at = Some(at(0));
    engine.run(started, "a");
    let mut arriving = |sampled, now| {
        engine.apply(Update::StreamedLoad("a".into(), Some(load(sampled, &[(Cpu, 0.1)]))));
        engine.advance(at(now));
        engine.load_summary().arriving.cpu.round() as i64
    };
    assert_eq!([arriving(0, 0), arriving(0, 30), arriving(150, 150), arriving(300, 300)], [800, 800, 400, 0]);
}

#[test]
fn what_the_owner_asks_for_outweighs_load() {
    let preferring = Pod {
        preferred_nodes: vec![(
            NodeSelectorTerm { labels: [(HOSTNAME, "b")].into_iter().collect(), name: Vec::new() },
            1,
        )],
        ..pod("web", 100)
    };
    let mut near_cache = pod("web", 100);
    near_cache.affinity.preferred.push((term("cache", HOSTNAME), 1));
    let mut engine = engine("", &[0.01, 0.64]);
    engine.run(pod("cache", 0), "b");
    assert_eq!(engine.decide(&pod("web", 100), at(0)).answer(), "a");
    assert_eq!(engine.decide(&preferring, at(0)).answer(), "b");
    assert_eq!(engine.decide(&near_cache, at(0)).answer(), "b");

    let mut tainted = node("a", &[]);
    tainted.taints.push(Taint::new("spot".into(), Effect::PreferNoSchedule));
    engine.set_node(tainted);
    assert_eq!(engine.decide(&pod("web", 100), at(0)).answer(), "b");
}

#[test]
fn a_limit_gives_way_to_explicit_spread_and_only_as_far_as_needed() {
    let mut engine = engine("relaxAfter: 1h", &[0.3, 0.7, 0.8]);
    let spread = SpreadConstraint {
        selector: term("web", "").selector,
        topology_key: HOSTNAME.into(),
        ..Default::default()
    };
    let mut place =
        |index| engine.submit(Pod { spread: vec![spread.clone()], ..pod(&format!("web-{index}"), 10) }, 0);
    let decisions = [0, 1, 2, 3].map(&mut place);
    assert_eq!(decisions.each_ref().map(crate::Decision::answer), ["a", "b", "c", "a"]);
    assert!(
        matches!(&decisions[1].outcome, Outcome::Place(place) if place.relaxed == Some(Relaxed::KeptApart))
    );
}

#[test]
fn a_node_in_danger_comes_last_whatever_the_pod_prefers() {
    let mut engine = engine("", &[0.0, 0.99]);
    engine.apply(Update::StreamedLoad("a".into(), Some(load(0, &[(Cpu, 0.0), (Disk, 0.9)]))));
    let mut near_cache = pod("web", 100);
    near_cache.affinity.preferred.push((term("cache", HOSTNAME), 100));
    engine.run(pod("cache", 0), "a");
    assert_eq!(engine.decide(&near_cache, at(0)).answer(), "b");
}

#[test]
fn system_critical_and_pinned_pods_are_never_held() {
    let mut engine = engine("relaxAfter: 1h", &[0.7, 0.8]);
    assert!(engine.decide(&pod("web", 100), at(0)).answer().starts_with(HELD));
    assert_eq!(engine.decide(&Pod { priority: 2_000_000_000, ..pod("dns", 100) }, at(0)).answer(), "a");
    let pinned = Pod { node_selector: [(HOSTNAME, "b")].into_iter().collect(), ..pod("agent", 100) };
    assert_eq!(engine.decide(&pinned, at(0)).answer(), "b");
}

#[test]
fn load_data_degrades_in_steps() {
    let mut engine = engine("relaxAfter: 1h", &[0.7, 0.8]);
    annotate(&mut engine, "a", &[(Cpu, 0.7)]);
    annotate(&mut engine, "b", &[(Cpu, 0.8)]);
    let mut step = |second| {
        engine.advance(at(second));
        let decision = engine.decide(&pod("web", 100), at(second));
        (decision.load_data, decision.answer().starts_with(HELD))
    };
    assert_eq!(
        [10, 11, 600, 601].map(&mut step),
        [
            (LoadData::Live, true),
            (LoadData::Annotations, true),
            (LoadData::Annotations, true),
            (LoadData::None, false)
        ]
    );
}

#[test]
fn a_silent_node_scores_as_the_worse_of_the_median_and_its_last_figure() {
    for (last, expected) in [(0.0, 60), (0.9, 10)] {
        let mut engine = engine("relaxAfter: 1h", &[last, 0.2, 0.4, 0.6]);
        for (node, cpu) in [("b", 0.2), ("c", 0.4), ("d", 0.6)] {
            engine.apply(Update::StreamedLoad(node.into(), Some(load(100, &[(Cpu, cpu)]))));
        }
        let decision = engine.decide(&pod("web", 1), at(100));
        let silent = decision.candidates.iter().find(|it| it.node == "a").unwrap();
        assert_eq!(silent.terms.iter().find(|it| it.name == "Load").unwrap().score.round() as i64, expected);
    }
}

#[test]
fn a_silent_hot_node_does_not_win_by_escaping_the_filter() {
    let mut engine = engine("", &[0.95, 0.7]);
    engine.apply(Update::StreamedLoad("b".into(), Some(load(100, &[(Cpu, 0.7)]))));
    assert_eq!(engine.decide(&pod("web", 100), at(100)).answer(), "b");
}

#[test]
fn figures_from_the_future_are_not_data() {
    let mut engine = engine("", &[0.3, 0.9]);
    engine.apply(Update::StreamedLoad("b".into(), Some(load(3600, &[(Cpu, 0.05)]))));
    engine.advance(at(0));
    let summary = engine.load_summary();
    assert_eq!(
        summary.per_node.iter().map(|it| it.data).collect::<Vec<_>>(),
        [LoadData::Live, LoadData::None]
    );
}

#[test]
fn classic_reads_only_annotations_and_neither_estimates_nor_relaxes() {
    let mut engine = engine("preset: classic", &[0.9, 0.0]);
    annotate(&mut engine, "a", &[(Cpu, 0.409), (Memory, 0.5), (Disk, 0.5)]);
    annotate(&mut engine, "b", &[(Cpu, 0.410), (Memory, 0.5), (Disk, 0.5)]);
    for index in 0..7 {
        assert_eq!(engine.submit(pod(&format!("web-{index}"), 1000), 0).answer(), "a");
    }
    annotate(&mut engine, "a", &[(Cpu, 0.651)]);
    annotate(&mut engine, "b", &[(Disk, 0.851)]);
    assert!(engine.decide(&pod("web", 100), at(500)).answer().starts_with(HELD));
    let daemon =
        Pod { owner: Some(Owner { kind: OwnerKind::DaemonSet, name: "agent".into() }), ..pod("agent", 100) };
    assert_eq!(engine.decide(&daemon, at(500)).feasible, 2);
}

#[test]
fn a_total_is_the_sum_of_its_terms_and_the_policy_sets_the_weights() {
    let decision = engine("scores: {nodeResourcesFit: 7, taintToleration: 0}", &[0.1; 12])
        .decide(&pod("web", 100), at(0));
    assert_eq!((decision.feasible, decision.candidates.len()), (12, 10));
    let best = &decision.candidates[0];
    assert!((best.terms.iter().map(|it| it.score * it.weight as f64).sum::<f64>() - best.total).abs() < 1e-3);
    let weight = |name| best.terms.iter().find(|it| it.name == name).map(|it| it.weight);
    assert_eq!([weight("NodeResourcesFit"), weight("TaintToleration")], [Some(7), None]);
}

#[test]
fn a_node_that_cools_wakes_only_as_many_held_pods_as_it_takes() {
    let mut engine = engine("relaxAfter: 1h", &[0.7, 0.8]);
    for index in 0..100 {
        engine.submit(pod(&format!("web-{index}"), 400), 0);
    }
    engine.apply(Update::StreamedLoad("a".into(), Some(load(2, &[(Cpu, 0.52)]))));
    engine.advance(at(2));
    let tried = std::iter::from_fn(|| engine.schedule_next(at(2), drop));
    let tried: Vec<_> = tried.map(|(turn, it)| format!("{} {}", turn.pod.key.name, it.answer())).collect();
    assert_eq!(tried, ["web-0 a", "web-1 a", "web-2 a"]);
}

#[test]
fn each_of_many_tied_nodes_can_win() {
    let mut engine = Engine::with("", (0..300).map(|index| node(&index.to_string(), &[])));
    let mut thirds = [0; 3];
    for _ in 0..150 {
        thirds[engine.decide(&pod("web", 100), at(0)).answer().parse::<usize>().unwrap() / 100] += 1;
    }
    assert!(thirds.iter().all(|wins| (30..70).contains(wins)), "{thirds:?}");
}
