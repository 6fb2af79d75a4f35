//! Pods that need not exist.

use crate::model::{Claim, Effect, Node, Owner, OwnerKind, Pod, PodVolume, StorageClass, Taint, Volume};
use crate::testing::{at, node, pod};
use crate::{Copies, Engine, Rehearsal, Rehearsed, StorageUpdate, Update};

fn placed(rehearsed: &Rehearsed) -> Vec<(&str, u32)> {
    rehearsed.placed.iter().map(|(node, pods)| (node.as_str(), *pods)).collect()
}

#[test]
fn replicas_take_room_from_each_other_and_give_it_back() {
    let mut engine = Engine::with("", [node("a", &[]), node("b", &[])]);
    engine.run(pod("old", 3000), "a");
    let rehearsal = Rehearsal { pod: pod("web", 1000), copies: Copies::Count(500), ..Rehearsal::default() };
    for _ in 0..2 {
        let rehearsed = engine.rehearse(&rehearsal, at(0), || true);
        assert_eq!((rehearsed.wanted, placed(&rehearsed)), (500, vec![("a", 5), ("b", 8)]));
        assert_eq!(rehearsed.remedies[0].changes[0].kind(), "addNode");
        assert!(rehearsed.stuck.unwrap().answer().contains("2 Insufficient cpu"));
    }
}

#[test]
fn no_more_than_a_thousand_are_tried() {
    let mut engine = Engine::with("", (0..10).map(|index| node(&index.to_string(), &[])));
    let rehearsal = Rehearsal { pod: pod("web", 1), copies: Copies::Count(u32::MAX), ..Rehearsal::default() };
    let rehearsed = engine.rehearse(&rehearsal, at(0), || true);
    assert_eq!((rehearsed.placed.values().sum(), rehearsed.stuck.is_none()), (1000_u32, true));
}

#[test]
fn it_ends_when_its_time_is_up() {
    let mut engine = Engine::with("", [node("a", &[])]);
    let rehearsal = Rehearsal { pod: pod("web", 1), copies: Copies::Count(50), ..Rehearsal::default() };
    let rehearsed = engine.rehearse(&rehearsal, at(0), || false);
    assert_eq!((placed(&rehearsed), rehearsed.stuck.is_none()), (vec![("a", 1)], true));
}

#[test]
fn a_workload_that_runs_is_not_counted_against_itself() {
    let mut engine = Engine::with("", [node("a", &[])]);
    let of = |owner: &str, name| Pod {
        owner: Some(Owner { kind: OwnerKind::StatefulSet, name: owner.into() }),
        ..pod(name, 2000)
    };
    for (owner, name) in [("db", "db-0"), ("db", "db-1"), ("db", "db-2"), ("db2", "db2-0")] {
        engine.run(of(owner, name), "a");
    }
    for (name, replaces_workload, expected) in
        [("db", true, (3, 3)), ("db-1", false, (1, 1)), ("db", false, (0, 0))]
    {
        let rehearsal = Rehearsal {
            pod: of("db", name),
            copies: Copies::Count(4),
            replaces_workload,
            ..Rehearsal::default()
        };
        let rehearsed = engine.rehearse(&rehearsal, at(0), || true);
        assert_eq!((rehearsed.replaced, rehearsed.placed.values().sum::<u32>()), expected, "{name}");
    }
}

#[test]
fn a_daemon_is_wanted_on_each_node_that_it_tolerates() {
    let tainted = Node { taints: vec![Taint::new("gpu".into(), Effect::NoSchedule)], ..node("c", &[]) };
    let mut engine = Engine::with("", [node("a", &[]), node("b", &[]), tainted]);
    engine.set_node(node("ab", &[]));
    engine.run(pod("older", 7850), "ab");
    engine.run(pod("old", 7900), "b");
    let rehearsal = Rehearsal { pod: pod("agent", 200), copies: Copies::OnePerNode, ..Rehearsal::default() };
    let rehearsed = engine.rehearse(&rehearsal, at(0), || true);
    assert_eq!((rehearsed.wanted, placed(&rehearsed)), (3, vec![("a", 1)]));
    assert_eq!(
        rehearsed.remedies[0].to_string(),
        "would run on b if its cpu request were 100m instead of 200m"
    );
}

#[test]
fn each_replica_gets_a_claim_of_its_own() {
    let mut engine = Engine::with("", [node("a", &[])]);
    let class = StorageClass { waits_for_consumer: true, ..StorageClass::default() };
    engine.apply(Update::Storage(StorageUpdate::Class("local".into(), Some(class))));
    for name in ["one", "two"] {
        let volume = Volume { class: "local".into(), size: 10, is_available: true, ..Volume::default() };
        engine.apply(Update::Storage(StorageUpdate::Volume(name.into(), Some(volume))));
    }
    for (class, fit) in [("local", 2), ("local", 2), ("provisioned elsewhere", 3)] {
        let rehearsal = Rehearsal {
            pod: Pod { volumes: vec![PodVolume::Claim("data".into())], ..pod("db", 1) },
            copies: Copies::Count(3),
            claim_templates: vec![(
                "data".into(),
                Claim { class: class.into(), size: 10, ..Claim::default() },
            )],
            ..Rehearsal::default()
        };
        assert_eq!(placed(&engine.rehearse(&rehearsal, at(0), || true)), [("a", fit)], "{class}");
    }
}
