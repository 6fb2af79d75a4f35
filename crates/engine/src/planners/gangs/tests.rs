use std::collections::BTreeMap;

use plimsoll_load::Signal;
use proptest::prelude::*;

use crate::model::{Pod, ZONE};
use crate::testing::{at, load, members, node, pod, seeded, term};
use crate::{Engine, Outcome, Update};

fn submit(engine: &mut Engine, name: &str, members: Vec<Pod>) {
    engine.form_gang(name, members.len(), &members);
    for member in members {
        engine.apply(Update::Pending(member.into()));
    }
}

/// Each pod that is placed at this second, with its node.
fn placed(engine: &mut Engine, second: i64) -> Vec<(Pod, String)> {
    engine.advance(at(second));
    let decisions = std::iter::from_fn(|| engine.schedule_next(at(second), drop));
    let place = |(queued, decision): (crate::QueuedPod, crate::Decision)| match decision.outcome {
        Outcome::Place(place) => Some(((*queued.pod).clone(), place.node.to_string())),
        Outcome::Wait(_) => None,
    };
    decisions.filter_map(place).collect()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn each_gang_is_placed_whole_or_not_at_all_and_overfills_no_node(
        gangs in prop::collection::vec(prop::collection::vec(1..8_i64, 1..5), 1..5),
        nodes in 1..5_usize,
    ) {
        let mut engine = Engine::with("", (0..nodes).map(|index| node(&format!("n{index}"), &[])));
        for (index, cores) in gangs.iter().enumerate() {
            submit(&mut engine, &index.to_string(), members(&index.to_string(), cores));
        }
        let (placed, mut requested) = (placed(&mut engine, 0), BTreeMap::<_, i64>::new());
        for (pod, node) in &placed {
            *requested.entry(node).or_default() += pod.requests.cpu;
        }
        prop_assert!(requested.values().all(|cpu| *cpu <= 8000));
        prop_assert!(!placed.is_empty() || gangs.iter().all(|cores| cores.len() > nodes));
        for (index, cores) in gangs.iter().enumerate() {
            let own = placed.iter().filter(|(pod, _)| pod.key.name.starts_with(&format!("{index}-"))).count();
            prop_assert!(own == 0 || own == cores.len());
        }
    }
}

#[test]
fn members_that_fit_only_when_packed_are_packed() {
    let mut engine = Engine::with("", [node("a", &[]), node("b", &[])]);
    submit(&mut engine, "job", members("job", &[4, 4, 3, 3, 2]));
    assert_eq!(placed(&mut engine, 0).len(), 5);
}

#[test]
fn members_that_must_share_a_zone_move_on_from_one_that_is_too_small() {
    let mut engine = Engine::with(
        "",
        [("a", "1"), ("b", "2"), ("c", "2")].map(|(name, zone)| node(name, &[(ZONE, zone)])),
    );
    engine.run(pod("web-0", 1000), "b");
    engine.run(pod("web-1", 1000), "c");
    let mut members = members("job", &[5, 5]);
    for member in &mut members {
        member.affinity.required.push(term("job", ZONE));
    }
    submit(&mut engine, "job", members);
    assert_eq!(placed(&mut engine, 0).len(), 2);
}

#[test]
fn a_load_limit_holds_all_members_and_gives_way_for_all() {
    let mut engine = Engine::with("relaxAfter: 5s", [node("cool", &[]), node("hot", &[])]);
    for (name, cpu) in [("cool", 0.1), ("hot", 0.9)] {
        engine.apply(Update::StreamedLoad(name.into(), Some(load(0, &[(Signal::Cpu, cpu)]))));
    }
    submit(&mut engine, "job", members("job", &[5, 5]));
    assert_eq!([0, 6].map(|second| placed(&mut engine, second).len()), [0, 2]);
}
