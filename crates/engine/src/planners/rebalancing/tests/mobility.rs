use super::{engine, replica};
use crate::Mobility;
use crate::model::{Key, Life, Owner, OwnerKind, Pod};
use crate::testing::at;

#[test]
fn each_pod_says_why_it_can_or_cannot_move_though_rebalancing_is_off() {
    let mut engine = engine("", &[0.9, 0.2]);
    let owned = |kind, name: &str| Pod { owner: Some(Owner { kind, name: name.into() }), ..replica(name) };
    let cases = [
        (replica("light"), 1.0, Mobility::CanMove("b".into())),
        (replica("heavy"), 5.0, Mobility::NoDestination),
        (owned(OwnerKind::DaemonSet, "agent"), 0.1, Mobility::OfTheNode),
        (owned(OwnerKind::Job, "batch"), 0.1, Mobility::NoReplica),
        (Pod { may_move: false, ..replica("opted") }, 0.1, Mobility::Kept),
        (Pod { priority: 2_000_000_000, ..replica("dns") }, 0.1, Mobility::SystemCritical),
        (Pod { life: Life::default(), ..replica("starting") }, 0.1, Mobility::NotReady),
    ];
    for (pod, cores, _) in &cases {
        engine.run_using(pod.clone(), "a", *cores);
    }
    engine.run_alone(replica("single"), "a", 0.1);
    engine.advance(at(0));
    for (pod, _, expected) in cases {
        assert_eq!(engine.mobility(&pod.key, at(0)), Some(expected), "{}", pod.key);
    }
    assert_eq!(engine.mobility(&Key::new("default", "single"), at(0)), Some(Mobility::OnlyReplica));
    assert_eq!(engine.residents("a", at(0)).filter(|it| it.used.is_some()).count(), 8);
}

#[test]
fn a_node_is_over_its_limit_since_it_last_was_within() {
    let mut engine = engine("", &[0.9]);
    for (second, cpu, since) in [(0, 0.9, Some(0)), (5, 0.8, Some(0)), (6, 0.1, None), (7, 0.9, Some(7))] {
        engine.sample(second, &[cpu]);
        engine.advance(at(second));
        assert_eq!(engine.node_summary("a").unwrap().over_since, since.map(at));
    }
}
