mod server;
mod world;

use std::sync::Arc;
use std::time::Duration;

use plimsoll_engine::model::Key;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use server::{NODES, refusal};
use world::{Ending, World};

use super::{ApiCall, WriteError};

fn key(pod: u8) -> Key {
    Key::new("default", pod.to_string())
}

fn timeout() -> WriteError {
    WriteError::Unanswered("timed out".into())
}

#[derive(Clone, Debug)]
enum Action {
    Create {
        pod: u8,
        priority: i32,
    },
    Delete(u8),
    /// Someone writes to the pod, and changes its labels or nothing that matters.
    Touch {
        pod: u8,
        relabels: bool,
    },
    Watch,
    Decide,
    Send,
    Arrive(Index),
    Answer(Index),
    Fail(Index, WriteError),
    ArriveLate(Index),
    Lead(bool),
    Pass,
}

fn action() -> impl Strategy<Value = Action> {
    let errors = vec![
        timeout(),
        timeout(),
        refusal(504),
        refusal(403),
        refusal(429),
        refusal(500),
        WriteError::NotLeader,
    ];
    prop_oneof![
        3 => (0..4_u8, 0..3).prop_map(|(pod, priority)| Action::Create { pod, priority }),
        1 => (0..4_u8).prop_map(Action::Delete),
        2 => (0..4_u8, any::<bool>()).prop_map(|(pod, relabels)| Action::Touch { pod, relabels }),
        8 => Just(Action::Watch),
        6 => Just(Action::Decide),
        8 => Just(Action::Send),
        2 => any::<Index>().prop_map(Action::Arrive),
        3 => any::<Index>().prop_map(Action::Answer),
        3 => (any::<Index>(), select(errors)).prop_map(|(call, error)| Action::Fail(call, error)),
        1 => any::<Index>().prop_map(Action::ArriveLate),
        2 => prop::bool::weighted(0.7).prop_map(Action::Lead),
        2 => Just(Action::Pass),
    ]
}

fn act(world: &mut World, action: Action) {
    let (calls, strays) = (world.calls.len(), world.strays.len());
    match action {
        Action::Create { pod, priority } => world.server.create(&key(pod), priority),
        Action::Delete(pod) => world.server.delete(&key(pod)),
        Action::Touch { pod, relabels } => world.server.update(&key(pod), |stored| {
            if relabels {
                let other = if stored.pod.labels.get("colour").is_some() { "size" } else { "colour" };
                Arc::make_mut(&mut stored.pod).labels = [(other, "1")].into_iter().collect();
            }
        }),
        Action::Watch => drop(world.watch()),
        Action::Decide => drop(world.decide()),
        Action::Send => drop(world.send()),
        Action::Arrive(call) if calls > 0 => world.arrive(call.index(calls)),
        Action::Answer(call) if calls > 0 => world.answer(call.index(calls)),
        Action::Fail(call, error) if calls > 0 => world.fail(call.index(calls), error),
        Action::ArriveLate(stray) if strays > 0 => world.arrive_late(stray.index(strays)),
        Action::Lead(leads) => world.set_leader(leads),
        Action::Pass => world.pass(Duration::from_secs(3)),
        _ => {}
    }
}

proptest! {
    #![proptest_config(Config { cases: 600, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn in_any_order_no_node_is_overcommitted_and_no_pod_is_stranded(actions in prop::collection::vec(action(), 0..200)) {
        let mut world = World::new();
        for action in actions {
            act(&mut world, action);
        }
        world.settle();
        while !world.strays.is_empty() {
            world.arrive_late(0);
            world.settle();
        }
        let (bound, waiting): (Vec<_>, Vec<_>) = world.server.pods.values().partition(|stored| stored.node.is_some());
        prop_assert_eq!(bound.len(), NODES.len().min(world.server.pods.len()));
        for stored in waiting {
            prop_assert!(bound.iter().all(|other| other.pod.priority >= stored.pod.priority));
            prop_assert_eq!(stored.report.as_ref().map(|report| report.reason.as_str()), Some("Unschedulable"));
        }
    }
}

/// One pod, whose bind is under way.
fn binding() -> World {
    let mut world = World::new();
    world.server.create(&key(0), 0);
    assert!(world.watch() && world.decide() && world.send());
    assert!(matches!(world.calls[0].request, ApiCall::Bind { .. }));
    world
}

fn endings(world: &World) -> Vec<Ending> {
    world.endings.values().copied().collect()
}

#[test]
fn a_bind_whose_answer_is_lost_counts_as_bound_whichever_is_heard_first() {
    for watch_is_first in [false, true] {
        let mut world = binding();
        world.arrive(0);
        if watch_is_first {
            world.watch();
        }
        world.fail(0, timeout());
        world.watch();
        assert_eq!(endings(&world), [Ending::Bound]);
    }
}

#[test]
fn a_bind_that_times_out_is_given_up_only_once_it_can_no_longer_land() {
    let mut world = binding();
    world.fail(0, timeout());
    assert!(world.send());
    world.answer(0);
    assert_eq!(endings(&world), []);
    world.watch();
    assert_eq!(endings(&world), [Ending::BindFailed]);
    world.arrive_late(0);
    assert_eq!(world.server.pods[&key(0)].node, None);
}

#[test]
fn a_conflict_with_a_write_that_changed_nothing_costs_no_new_decision() {
    let mut world = binding();
    world.server.update(&key(0), |_| {});
    world.answer(0);
    world.settle();
    assert_eq!(endings(&world), [Ending::Bound]);
}

#[test]
fn a_refusal_releases_the_node_at_once_but_a_busy_server_is_asked_again() {
    for (error, first) in [
        (refusal(403), Ending::BindFailed),
        (WriteError::NotLeader, Ending::BindFailed),
        (refusal(429), Ending::Bound),
    ] {
        let mut world = binding();
        world.fail(0, error);
        world.settle();
        assert_eq!(endings(&world)[0], first);
        assert!(world.server.pods[&key(0)].node.is_some());
    }
}

#[test]
fn a_pod_that_changes_while_its_report_is_under_way_is_decided_anew() {
    let mut world = binding();
    world.fail(0, refusal(403));
    assert!(world.send());
    world.arrive(0);
    world.pass(Duration::from_secs(3));
    assert!(world.watch() && world.decide());
    act(&mut world, Action::Touch { pod: 0, relabels: true });
    assert!(world.watch());
    world.settle();
    assert_eq!(endings(&world), [Ending::BindFailed, Ending::BindFailed, Ending::Bound]);
}

#[test]
fn a_lost_lease_takes_back_what_was_not_sent_and_nothing_else() {
    let mut world = binding();
    world.server.create(&key(1), 0);
    assert!(world.watch() && world.decide());
    world.set_leader(false);
    assert_eq!(Vec::from_iter(world.endings.clone()), [(2, Ending::BindFailed)]);
    world.answer(0);
    assert_eq!(endings(&world), [Ending::Bound, Ending::BindFailed]);
}

#[test]
fn a_bind_that_outlasts_another_leaders_term_is_not_sent_again() {
    let fates: [[fn(&mut World); 2]; 3] = [
        [|world| world.answer(0), |_| {}],
        [|_| {}, |world| world.answer(0)],
        [|_| {}, |world| world.fail(0, refusal(429))],
    ];
    for [as_standby, as_leader_again] in fates {
        let mut world = binding();
        let ApiCall::Bind { attempt, .. } = &world.calls[0].request else { unreachable!() };
        let node = attempt.node.clone();
        world.set_leader(false);
        // The other leader voids the bind, and gives its node to another pod.
        world.server.update(&key(0), |_| {});
        world.server.create(&key(1), 0);
        world.server.update(&key(1), |stored| stored.node = Some(node));
        as_standby(&mut world);
        world.set_leader(true);
        as_leader_again(&mut world);
        world.settle();
        assert_eq!(endings(&world), [Ending::BindFailed, Ending::Bound]);
    }
}

#[test]
fn a_report_that_a_lost_lease_has_held_back_is_written_in_the_next_term() {
    let mut world = World::new();
    let pods = 0..NODES.len() as u8;
    pods.clone().for_each(|pod| world.server.create(&key(pod), 0));
    world.settle();
    world.server.create(&key(pods.end), 0);
    assert!(world.watch() && world.decide());
    world.set_leader(false);
    world.settle();
    let report = world.server.pods[&key(pods.end)].report.as_ref();
    assert_eq!(report.map(|report| report.reason.as_str()), Some("Unschedulable"));
}
