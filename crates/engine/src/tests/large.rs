//! A cluster so large that its nodes are assessed in turns.

use plimsoll_load::Signal::Cpu;

use super::profiles::{measure, replica};
use crate::testing::{at, load, node, pod};
use crate::{Engine, Update};

#[test]
fn expiry_and_a_new_policy_reach_every_node_at_once() {
    let names = || (0..300).map(|index| format!("n{index}"));
    let mut engine = Engine::with("", names().map(|name| node(&name, &[])));
    for (index, name) in names().enumerate() {
        engine.apply(Update::StreamedLoad(
            name.into(),
            Some(load(if index < 100 { 0 } else { 40 }, &[(Cpu, 0.8)])),
        ));
    }
    let over = [39, 40, 41].map(|second| {
        engine.advance(at(second));
        engine.load_summary().over_limit
    });
    assert_eq!(over, [300, 300, 200]);
    engine.set_policy(
        plimsoll_load::Policy::parse(b"signals: {cpu: {limits: {average: 0.9}}}").unwrap(),
        at(41),
    );
    assert_eq!(engine.load_summary().over_limit, 0);
}

#[test]
fn samples_and_new_pods_count_at_once_and_new_readings_within_a_turn() {
    let names = || (0..300).map(|index| format!("n{index}"));
    let [mut large, mut small] =
        [300, 1].map(|count| Engine::with("", names().take(count).map(|it| node(&it, &[]))));
    let mut scores = |second: i64, change: &dyn Fn(&mut Engine)| {
        [&mut large, &mut small].map(|engine| {
            change(engine);
            engine.apply(Update::StreamedLoad(
                "n0".into(),
                Some(load(second, &[(Cpu, 0.1 + second as f64 / 100.0)])),
            ));
            engine.advance(at(second));
            let own =
                engine.rank_all(&pod("probe", 0), at(second)).into_iter().find(|it| it.node == "n0").unwrap();
            own.terms.iter().find(|it| it.name == "Load").unwrap().score.round() as i64
        })
    };
    let old = replica("web-0", "v1", 100);
    scores(0, &|engine| engine.run(old.clone(), "n0"));
    scores(1, &|engine| measure(engine, &old, |age| if age < 600 { 4000.0 } else { 0.0 }));
    let [large, small] = (2..=10).map(|second| scores(second, &|_| {})).last().unwrap();
    assert!(large == small && large < 60, "{large} and {small}");
    let [sampled, small] = scores(11, &|_| {});
    assert_eq!([sampled, small], [large - 1; 2]);
    let mut new = pod("new", 2000);
    new.life.started_at = Some(at(12));
    let [joined, small] = scores(12, &|engine| engine.run(new.clone(), "n0"));
    assert!(joined == small && joined < sampled - 10, "{joined} and {small}");
}
