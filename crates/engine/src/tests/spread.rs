use plimsoll_load::Signal::Cpu;

use crate::model::{
    HOSTNAME, Key, NodeSelectorTerm, Owner, OwnerKind, Placement, Pod, SpreadConstraint, ZONE,
};
use crate::testing::{at, load, node, pod, term};
use crate::{Engine, Update};

/// Nodes `a`, `b` and so on, each in a zone and with so much of its CPU in use, and the ReplicaSet `web`.
fn engine(policy: &str, nodes: &[(&str, f64)]) -> Engine {
    let mut engine = Engine::with(policy, []);
    for (name, &(zone, cpu)) in ('a'..).map(String::from).zip(nodes) {
        engine.set_node(node(&name, &[(ZONE, zone)]));
        engine.apply(Update::StreamedLoad(name.into(), Some(load(0, &[(Cpu, cpu)]))));
    }
    let selector = Some(term("web", "").selector);
    engine.apply(Update::Controller(OwnerKind::ReplicaSet, Key::new("default", "web"), selector));
    engine
}

fn replica(index: usize) -> Pod {
    let owner = Some(Owner { kind: OwnerKind::ReplicaSet, name: "web".into() });
    Pod { owner, ..pod(&format!("web-{index}"), 100) }
}

fn place(engine: &mut Engine, replicas: usize, pod: impl Fn(usize) -> Pod) -> String {
    (0..replicas).map(|index| engine.submit(pod(index), 0).answer().to_owned()).collect()
}

const THREE_ZONES: [(&str, f64); 3] = [("1", 0.1), ("2", 0.35), ("3", 0.4)];

#[test]
fn replicas_go_apart_by_node_then_by_zone_and_load_chooses_among_equals() {
    assert_eq!(place(&mut engine("", &THREE_ZONES), 6, replica), "abcabc");
    let two_zones = [("1", 0.1), ("1", 0.2), ("1", 0.3), ("2", 0.5)];
    assert_eq!(place(&mut engine("", &two_zones), 5, replica), "adbcd");
}

#[test]
fn a_limit_and_a_preference_both_outrank_the_spread() {
    assert_eq!(place(&mut engine("", &[("1", 0.1), ("2", 0.3), ("3", 0.645)]), 4, replica), "abab");
    let term = NodeSelectorTerm { labels: [(ZONE, "2")].into_iter().collect(), name: Vec::new() };
    let fond = |index| Pod { preferred_nodes: vec![(term.clone(), 1)], ..replica(index) };
    assert_eq!(place(&mut engine("", &[("1", 0.1), ("2", 0.2), ("2", 0.4)]), 4, fond), "bcbc");
}

#[test]
fn replicas_stay_apart_when_every_node_is_over_its_limit() {
    assert_eq!(place(&mut engine("", &[("1", 0.66), ("2", 0.8), ("3", 0.85)]), 3, replica), "abc");
}

#[test]
fn a_constraint_on_zones_alone_does_not_stack_replicas_within_a_zone() {
    let selector = term("web", "").selector;
    let zones =
        SpreadConstraint { selector, topology_key: ZONE.into(), is_required: true, ..Default::default() };
    let constrained = |index| Pod { spread: vec![zones.clone()], ..replica(index) };
    let nodes = [("1", 0.1), ("1", 0.4), ("2", 0.15), ("2", 0.45)];
    assert_eq!(place(&mut engine("", &nodes), 4, constrained), "acbd");
}

#[test]
fn replicas_go_apart_before_their_controller_has_been_seen() {
    let member = |index: usize| Pod {
        owner: Some(Owner { kind: OwnerKind::StatefulSet, name: "db".into() }),
        labels: [("app", "db".into()), ("apps.kubernetes.io/pod-index", index.to_string())]
            .into_iter()
            .collect(),
        ..pod(&format!("db-{index}"), 100)
    };
    assert_eq!(place(&mut engine("", &THREE_ZONES), 3, member), "abc");
}

#[test]
fn a_service_for_each_replica_alone_does_not_stack_them() {
    let mut engine = engine("", &THREE_ZONES);
    let labels = |index: usize| [("app", "web".into()), ("member", index.to_string())];
    for index in 0..3 {
        let selector = Some(labels(index).into_iter().collect());
        engine.apply(Update::Service(Key::new("default", index.to_string()), selector));
    }
    let member = |index| Pod { labels: labels(index).into_iter().collect(), ..replica(index) };
    assert_eq!(place(&mut engine, 3, member), "abc");
}

#[test]
fn pack_and_a_weight_of_zero_and_pods_without_replicas_go_by_load_alone() {
    let nodes = [("1", 0.1), ("2", 0.5)];
    assert_eq!(place(&mut engine("strategy: pack", &nodes), 3, replica), "bbb");
    assert_eq!(place(&mut engine("scores: {podTopologySpread: 0}", &nodes), 3, replica), "aaa");
    assert_eq!(place(&mut engine("", &nodes), 3, |index| Pod { owner: None, ..replica(index) }), "aaa");
}

#[test]
fn a_review_says_how_each_schedulers_choice_stacks_the_pod() {
    let mut engine = engine("", &[("1", 0.1), ("1", 0.1), ("2", 0.5)]);
    let stacking = |engine: &mut Engine, node: &str| {
        let review = engine.review(&Placement { pod: replica(1).into(), node: node.into() }, at(0)).unwrap();
        review.stacking.map(|both| both.map(|it| (it.by_node, it.by_zone)))
    };
    assert_eq!(stacking(&mut engine, "a"), None);
    engine.run(replica(0), "a");
    assert_eq!(stacking(&mut engine, "a"), Some([(true, true), (false, false)]));
    assert_eq!(stacking(&mut engine, "b"), Some([(false, true), (false, false)]));
}

#[test]
fn a_node_or_a_signal_without_data_is_never_over_a_limit() {
    for policy in ["", "relaxAfter: 1h"] {
        let mut engine = engine(policy, &[("1", 0.7), ("1", 0.8), ("1", 0.9)]);
        engine.set_node(node("new", &[(HOSTNAME, "new")]));
        assert_eq!(engine.decide(&pod("web", 100), at(0)).answer(), "new");
        let memory_only = load(0, &[(plimsoll_load::Signal::Memory, 0.1)]);
        engine.apply(Update::StreamedLoad("new".into(), Some(memory_only)));
        assert_eq!(engine.decide(&pod("web", 100), at(0)).answer(), "new");
    }
}
