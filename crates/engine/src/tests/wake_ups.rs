//! A change wakes an unschedulable pod if it could let it in, and not otherwise.

use std::sync::Arc;

use crate::model::{
    Effect, HOSTNAME, HostPort, Labels, Node, Pod, Selector, SpreadConstraint, Taint, Toleration, ZONE,
};
use crate::testing::{at, node, pod, term};
use crate::{Engine, Outcome, Update};

type Step<'a> = &'a dyn Fn(&mut Engine);

/// Submits `waiting`, and checks that none of `idle` wakes it, and that each of `helpful` gets it placed.
fn check(setup: impl Fn() -> Engine, waiting: &Pod, idle: &[Step], helpful: &[Step]) {
    let with_it_waiting = || {
        let mut engine = setup();
        assert!(matches!(engine.submit(waiting.clone(), 0).outcome, Outcome::Wait(_)));
        engine
    };
    let mut engine = with_it_waiting();
    for (index, step) in idle.iter().enumerate() {
        step(&mut engine);
        assert!(engine.schedule_next(at(1), drop).is_none(), "idle change {index} woke it");
    }
    for (index, step) in helpful.iter().enumerate() {
        let mut engine = with_it_waiting();
        step(&mut engine);
        let outcome = engine.schedule_next(at(1), drop).map(|(_, decision)| decision.outcome);
        assert!(matches!(outcome, Some(Outcome::Place(_))), "helpful change {index}: {outcome:?}");
    }
}

fn tainted(name: &str, key: &str) -> Node {
    Node { taints: vec![Taint::new(key.into(), Effect::NoSchedule)], ..node(name, &[]) }
}

fn with_cpu(name: &str, cpu: i64) -> Node {
    let mut node = node(name, &[]);
    node.allocatable.insert("cpu".into(), cpu);
    node
}

#[test]
fn resources() {
    let setup = || {
        let mut engine = Engine::with("", [node("a", &[]), tainted("b", "gpu")]);
        for (name, cpu, node) in [("big", 7000, "a"), ("tiny", 10, "a"), ("other", 7000, "b")] {
            engine.run(pod(name, cpu), node);
        }
        engine
    };
    let idle: [Step; 6] = [
        &|it| it.delete("tiny"),
        &|it| it.delete("other"),
        &|it| it.run(pod("new", 10), "a"),
        &|it| it.set_node(node("a", &[("colour", "red")])),
        &|it| it.set_node(tainted("c", "gpu")),
        &|it| it.set_node(with_cpu("d", 1000)),
    ];
    let helpful: [Step; 5] = [
        &|it| it.delete("big"),
        &|it| it.run(pod("big", 1000), "a"),
        &|it| it.run(Pod { uid: "reborn".into(), ..pod("big", 7000) }, "b"),
        &|it| it.set_node(with_cpu("a", 16_000)),
        &|it| it.set_node(node("c", &[])),
    ];
    check(setup, &pod("web", 2000), &idle, &helpful);
}

#[test]
fn taints_cordons_and_selectors() {
    let ssd = |name| node(name, &[("disk", "ssd")]);
    let setup = || {
        Engine::with(
            "",
            [
                Node { labels: ssd("a").labels, ..tainted("a", "gpu") },
                Node { unschedulable: true, ..ssd("b") },
                node("c", &[]),
            ],
        )
    };
    let waiting = Pod { node_selector: [("disk", "ssd")].into_iter().collect(), ..pod("web", 100) };
    let idle: [Step; 3] = [
        &|it| it.set_node(Node { labels: ssd("a").labels, ..tainted("a", "other") }),
        &|it| it.set_node(node("c", &[("disk", "hdd")])),
        &|it| it.apply(Update::Pending(Arc::new(waiting.clone()))),
    ];
    let helpful: [Step; 4] =
        [&|it| it.set_node(ssd("a")), &|it| it.set_node(ssd("b")), &|it| it.set_node(ssd("c")), &|it| {
            it.apply(Update::Pending(Arc::new(Pod {
                tolerations: vec![Toleration::default()],
                ..waiting.clone()
            })));
        }];
    check(setup, &waiting, &idle, &helpful);
}

#[test]
fn ports() {
    let on_port =
        |name, port| Pod { ports: vec![HostPort { port, protocol: "TCP".into(), ip: None }], ..pod(name, 1) };
    let setup = || {
        let mut engine = Engine::with("", [node("a", &[])]);
        engine.run(on_port("http", 80), "a");
        engine.run(on_port("https", 443), "a");
        engine
    };
    check(setup, &on_port("web", 80), &[&|it| it.delete("https")], &[&|it| it.delete("http")]);
}

#[test]
fn affinity() {
    let mut waiting = pod("web", 1);
    let team: Selector = [("team", "blue")].into_iter().collect();
    waiting
        .affinity
        .required
        .push(crate::model::AffinityTerm { namespace_selector: Some(team), ..term("cache", ZONE) });
    let setup = || {
        let mut engine = Engine::with("", [node("a", &[(ZONE, "1")]), node("b", &[])]);
        engine.run(pod("cache-unzoned", 1), "b");
        engine.run(Pod { key: crate::model::Key::new("theirs", "cache"), ..pod("cache", 1) }, "a");
        engine
    };
    let helpful: [Step; 3] =
        [&|it| it.run(pod("cache-1", 1), "a"), &|it| it.set_node(node("b", &[(ZONE, "2")])), &|it| {
            it.apply(Update::Namespace("theirs".into(), Some([("team", "blue")].into_iter().collect())));
        }];
    check(setup, &waiting, &[&|it| it.run(pod("db", 1), "a"), &|it| it.delete("db")], &helpful);
}

#[test]
fn anti_affinity_in_both_directions() {
    let repelling = |name, app| {
        let mut pod = pod(name, 1);
        pod.anti_affinity.required.push(term(app, HOSTNAME));
        pod
    };
    let on_a = |running: Pod| {
        move || {
            let mut engine = Engine::with("", [node("a", &[])]);
            engine.run(running.clone(), "a");
            engine
        }
    };
    let idle: [Step; 2] = [&|it| it.run(pod("other", 1), "a"), &|it| it.delete("other")];
    let relabel: Step = &|it| it.run(Pod { labels: Labels::default(), ..pod("db", 1) }, "a");
    check(on_a(pod("db", 1)), &repelling("web", "db"), &idle, &[&|it| it.delete("db"), relabel]);
    check(on_a(repelling("db", "web")), &pod("web", 1), &idle, &[&|it| it.delete("db")]);
}

#[test]
fn spread() {
    let full = || Node { unschedulable: true, ..node("b", &[(ZONE, "2")]) };
    let setup = || {
        let mut engine = Engine::with("", [node("a", &[(ZONE, "1")]), full()]);
        engine.run(pod("web-1", 1), "a");
        engine
    };
    let spread = SpreadConstraint {
        selector: term("web", "").selector,
        topology_key: ZONE.into(),
        is_required: true,
        ..Default::default()
    };
    let mut terminating = pod("web-1", 1);
    terminating.life.ends_at = Some(at(30));
    let helpful: [Step; 5] = [
        &|it| it.delete("web-1"),
        &|it| it.run(terminating.clone(), "a"),
        &|it| it.run(pod("web-2", 1), "b"),
        &|it| it.apply(Update::Node("b".into(), None)),
        &|it| it.set_node(Node { labels: Labels::default(), ..full() }),
    ];
    let idle: [Step; 2] =
        [&|it| it.run(pod("db", 1), "b"), &|it| it.set_node(node("a", &[(ZONE, "1"), ("colour", "red")]))];
    check(setup, &Pod { spread: vec![spread], ..pod("web", 1) }, &idle, &helpful);
}

#[test]
fn a_nominee_sleeps_until_the_last_of_its_victims_has_gone() {
    let (mut engine, victims) = (Engine::with("", [node("a", &[])]), ["x", "y", "z"]);
    for name in victims {
        engine.run(pod(name, 2500), "a");
    }
    engine.submit(Pod { priority: 10, ..pod("high", 8000) }, 0);
    let decisions = victims.map(|name| {
        engine.delete(name);
        engine.schedule_next(at(1), drop).map(|(_, decision)| decision.answer().to_owned())
    });
    assert_eq!(decisions, [None, None, Some("a".into())]);
}
