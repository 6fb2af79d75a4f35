//! Declared features, numeric tolerations, nominations and device classes, as the cluster changes.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::model::{
    Effect, Node, NodeExtras, NumericToleration, Placement, Pod, PodExtras, SpreadConstraint, Taint,
    Toleration, ZONE,
};
use crate::testing::{at, node, pod, term};
use crate::{Decision, Engine, Update};

fn submit(engine: &mut Engine, pod: Pod, extras: PodExtras) -> Decision {
    engine.apply(Update::PodExtras(pod.key.clone(), Some(extras)));
    engine.submit(pod, 0)
}

/// Each pod that has been woken, with its answer.
fn woken(engine: &mut Engine) -> Vec<String> {
    let turns = std::iter::from_fn(|| engine.schedule_next(at(1), drop));
    turns.map(|(turn, decision)| format!("{}: {}", turn.pod.key.name, decision.answer())).collect()
}

fn needing(feature: &str) -> PodExtras {
    PodExtras { required_features: vec![feature.into()], ..PodExtras::default() }
}

fn declare(engine: &mut Engine, node: &str, feature: &str) {
    engine
        .apply(Update::NodeExtras(node.into(), Some(NodeExtras { declared_features: vec![feature.into()] })));
}

fn above(bound: &str) -> PodExtras {
    let toleration = NumericToleration::new(Toleration::default(), Ordering::Greater, bound).unwrap();
    PodExtras { numeric_tolerations: vec![toleration], ..PodExtras::default() }
}

fn rated(node: Node, sla: &str, effect: Effect) -> Node {
    Node { taints: vec![Taint { value: sla.into(), ..Taint::new("sla".into(), effect) }], ..node }
}

#[test]
fn of_two_like_pods_a_declared_feature_wakes_the_one_that_needs_it() {
    let mut engine = Engine::with("", [node("a", &[])]);
    for (name, feature) in [("web-1", "One"), ("web-2", "Two")] {
        assert!(submit(&mut engine, pod(name, 1), needing(feature)).answer().contains(feature));
    }
    declare(&mut engine, "a", "Other");
    assert_eq!(woken(&mut engine), [""; 0]);
    declare(&mut engine, "a", "Two");
    assert_eq!(woken(&mut engine), ["web-2: a"]);
    declare(&mut engine, "b", "One");
    engine.set_node(node("b", &[]));
    assert_eq!(woken(&mut engine), ["web-1: b"]);
}

#[test]
fn nobody_is_evicted_for_a_feature_and_a_like_pod_without_the_need_still_preempts() {
    let mut engine = Engine::with("", [node("a", &[])]);
    engine.run(pod("low", 8000), "a");
    let mut victims =
        |name, extras| match submit(&mut engine, Pod { priority: 9, ..pod(name, 8000) }, extras).outcome {
            crate::Outcome::Wait(wait) => wait.nomination.map_or(0, |plan| plan.victims.len()),
            crate::Outcome::Place(place) => panic!("{place:?}"),
        };
    assert_eq!([victims("web-1", needing("One")), victims("web-2", PodExtras::default())], [0, 1]);
}

#[test]
fn of_two_like_pods_a_taints_new_value_wakes_the_one_that_tolerates_it() {
    let mut engine = Engine::with("", [rated(node("a", &[]), "800", Effect::NoSchedule)]);
    for (name, bound) in [("web-1", "990"), ("web-2", "900")] {
        assert!(submit(&mut engine, pod(name, 1), above(bound)).answer().contains("untolerated taint"));
    }
    engine.set_node(rated(node("a", &[]), "950", Effect::NoSchedule));
    assert_eq!(woken(&mut engine), ["web-2: a"]);
}

#[test]
fn a_numeric_toleration_counts_in_the_score_and_in_spread() {
    let zoned = |name, sla, effect| rated(node(name, &[(ZONE, name)]), sla, effect);
    let mut engine = Engine::with(
        "",
        [zoned("a", "950", Effect::PreferNoSchedule), zoned("b", "800", Effect::PreferNoSchedule)],
    );
    engine.run(pod("db", 4000), "a");
    assert_eq!(engine.decide_with(&pod("web", 1), above("900"), at(0)).answer(), "a");
    assert_eq!(engine.decide_with(&pod("web", 1), above("700"), at(0)).answer(), "b");

    // The full node's empty zone counts only for a pod that tolerates its taint.
    let mut engine = Engine::with("", [node("a", &[(ZONE, "a")]), zoned("b", "950", Effect::NoSchedule)]);
    engine.run(pod("web-1", 1), "a");
    engine.run(pod("db", 8000), "b");
    let spread = SpreadConstraint {
        selector: term("web", "").selector,
        topology_key: ZONE.into(),
        is_required: true,
        honors_taints: true,
        ..Default::default()
    };
    let web = Pod { spread: vec![spread], ..pod("web-2", 1) };
    assert_eq!(engine.decide_with(&web, above("990"), at(0)).answer(), "a");
    assert!(engine.decide_with(&web, above("900"), at(0)).answer().contains("topology spread"));
}

#[test]
fn a_nominated_node_is_taken_if_the_pod_fits_there() {
    for (nominated, cpu, expected) in [("busy", 1000, "busy"), ("busy", 3000, "idle"), ("gone", 1000, "idle")]
    {
        let mut engine = Engine::with("", [node("busy", &[]), node("idle", &[])]);
        engine.run(pod("db", 6000), "busy");
        let web = Arc::new(pod("web", cpu));
        engine.apply(Update::Pending(web.clone()));
        engine.apply(Update::Nominated(Placement { pod: web, node: nominated.into() }, Vec::new()));
        assert_eq!(woken(&mut engine), [format!("web: {expected}")]);
    }
}

#[test]
fn a_device_class_changes_what_a_waiting_pod_says_and_a_device_plugin_lets_it_in() {
    const GPU: &str = "example.com/gpu";
    let (mut engine, mut job) = (Engine::with("", [node("a", &[])]), pod("job", 1));
    job.requests.other.push((GPU.into(), 1));
    assert!(engine.submit(job.clone(), 0).answer().contains("Insufficient example.com/gpu"));
    engine.apply(Update::DeviceClass("gpu".into(), Some(GPU.into())));
    assert!(woken(&mut engine)[0].contains("cannot allocate all claims"));

    // Another scheduler can allocate it, and has then taken no room that is not there.
    let theirs = Placement { pod: Arc::new(Pod { key: pod("theirs", 1).key, ..job }), node: "a".into() };
    engine.apply(Update::Placed(theirs.clone()));
    assert!(!engine.is_overcommitted(&theirs));

    let mut with_plugin = node("b", &[]);
    with_plugin.allocatable.insert(GPU.into(), 1);
    engine.set_node(with_plugin);
    assert_eq!(woken(&mut engine), ["job: b"]);
}
