use std::sync::Arc;

use proptest::prelude::*;

use crate::model::{
    Allocation, Attribute, Device, DeviceClaim, DeviceClass, DeviceConstraint, DeviceRequest, Key, Pod,
    PodClaim, PodExtras, Reach, ResourceClaim, ResourceSlice,
};
use crate::testing::{at, node, pod, seeded};
use crate::{Decision, DeviceUpdate, Engine, Outcome, Update};

const SIDE: &str = "example.com/side";

/// One node, whose devices are on these sides.
fn engine(sides: &[i64]) -> Engine {
    let device = |(index, side): (usize, &i64)| Device {
        name: format!("d{index}").into(),
        attributes: vec![(SIDE.into(), Attribute::Int(*side))],
        ..Device::default()
    };
    let (reach, devices) = (Reach::Node("a".into()), sides.iter().enumerate().map(device).collect());
    let slice = ResourceSlice {
        driver: "example.com".into(),
        slice_count: 1,
        reach,
        devices,
        ..ResourceSlice::default()
    };
    let mut engine = Engine::with("", [node("a", &[])]);
    engine.apply(Update::Devices(DeviceUpdate::Class("any".into(), Some(DeviceClass::default()))));
    engine.apply(Update::Devices(DeviceUpdate::Slice("a".into(), Some(slice))));
    engine
}

/// Each request is for so many devices, on sides up to the one given. Those in `together` must share a side.
fn decide(sides: &[i64], requests: &[(usize, i64)], together: &[usize]) -> Decision {
    let request = |(index, (count, side)): (usize, &(usize, i64))| {
        let selectors = vec![format!("device.attributes['example.com'].side <= {side}").into()];
        vec![DeviceRequest {
            name: index.to_string().into(),
            class: "any".into(),
            selectors,
            count: Some(*count),
            ..DeviceRequest::default()
        }]
    };
    let names = together.iter().map(|index| index.to_string().into()).collect();
    let constraint = DeviceConstraint { requests: names, attribute: SIDE.into(), is_distinct: false };
    let claim = DeviceClaim {
        requests: requests.iter().enumerate().map(request).collect(),
        constraints: (!together.is_empty()).then_some(constraint).into_iter().collect(),
        ..DeviceClaim::default()
    };
    let extras =
        PodExtras { resource_claims: vec![PodClaim::Imagined(Arc::new(claim))], ..PodExtras::default() };
    engine(sides).decide_with(&Pod { has_resource_claims: true, ..pod("job", 0) }, extras, at(0))
}

/// Tries every way to give each device to a request, or to none.
fn can_be_met(sides: &[i64], requests: &[(usize, i64)], together: &[usize]) -> bool {
    let owners = requests.len() + 1;
    (0..owners.pow(sides.len() as u32)).any(|way| {
        let of = |request: usize| {
            let own = sides
                .iter()
                .enumerate()
                .filter(move |(device, _)| way / owners.pow(*device as u32) % owners == request);
            own.map(|(_, side)| *side)
        };
        let shared: Vec<_> =
            together.iter().filter(|it| **it < requests.len()).flat_map(|request| of(*request)).collect();
        shared.iter().all(|side| *side == shared[0])
            && requests.iter().enumerate().all(|(index, (count, most))| {
                of(index).count() == *count && of(index).all(|side| side <= *most)
            })
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_search_finds_devices_exactly_when_there_is_a_way(
        sides in prop::collection::vec(0..3_i64, 1..7),
        requests in prop::collection::vec((1..3_usize, 0..3_i64), 1..4),
        together in prop::sample::subsequence(vec![0, 1, 2], 0..3),
    ) {
        prop_assert_eq!(decide(&sides, &requests, &together).answer() == "a", can_be_met(&sides, &requests, &together));
    }
}

#[test]
fn a_hopeless_constraint_on_the_last_request_ends_within_the_bound() {
    let (sides, mut requests) = ((0..64).collect::<Vec<_>>(), vec![(1, 64); 20]);
    requests.push((2, 64));
    let decision = decide(&sides, &requests, &[20]);
    assert!(decision.answer().contains("timed out trying to allocate devices"), "{}", decision.answer());
}

fn one_device() -> Arc<DeviceClaim> {
    let request = DeviceRequest { class: "any".into(), count: Some(1), ..DeviceRequest::default() };
    Arc::new(DeviceClaim { requests: vec![vec![request]], ..DeviceClaim::default() })
}

fn key(name: &str) -> Key {
    Key::new("default", name)
}

fn see(engine: &mut Engine, name: &str, version: &str, allocation: Option<Arc<Allocation>>) {
    let claim =
        ResourceClaim { version: version.into(), allocation, devices: one_device(), ..Default::default() };
    engine.apply(Update::Devices(DeviceUpdate::Claim(key(name), Some(claim.into()))));
}

fn user(name: &str) -> Pod {
    Pod { has_resource_claims: true, ..pod(name, 0) }
}

fn extras(claim: PodClaim) -> PodExtras {
    PodExtras { resource_claims: vec![claim], ..PodExtras::default() }
}

fn allocation(decision: Decision) -> Option<Arc<Allocation>> {
    let Outcome::Place(place) = decision.outcome else { return None };
    Some(place.devices[0].allocation.clone())
}

/// Submits a pod with a claim of its own name, at version 8.
fn submit(engine: &mut Engine, pod: Pod) -> Decision {
    see(engine, &pod.key.name, "8", None);
    engine.apply(Update::PodExtras(pod.key.clone(), Some(extras(PodClaim::Named(pod.key.name.clone())))));
    engine.submit(pod, 0)
}

/// The pod `job` has been given a device, and the write of that is under way.
fn writing(sides: &[i64]) -> (Engine, Option<Arc<Allocation>>) {
    let mut engine = engine(sides);
    let given = allocation(submit(&mut engine, user("job")));
    assert!(given.is_some());
    engine.claim_write_sent(&key("job"), at(0));
    (engine, given)
}

fn has_free_device(engine: &mut Engine) -> bool {
    engine.decide_with(&user("next"), extras(PodClaim::Imagined(one_device())), at(1)).answer() == "a"
}

#[test]
fn a_device_is_charged_until_its_claim_is_seen_past_the_write_in_whatever_order_the_news_comes() {
    let endings: [fn(&mut Engine); 2] =
        [|it| it.claim_write_accepted(&key("job"), "10"), |it| it.claim_write_unanswered(&key("job"), "9")];
    for ending in endings {
        let news = [ending, |it| it.delete("job"), |it| see(it, "job", "11", None)];
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let (mut engine, _) = writing(&[0]);
            see(&mut engine, "job", "9", None);
            let freed = order.map(|index| {
                news[index](&mut engine);
                has_free_device(&mut engine)
            });
            assert_eq!(freed, [false, false, true], "{order:?}");
        }
    }
}

#[test]
fn a_write_that_is_lost_on_its_way_keeps_its_device_for_three_minutes() {
    let (mut engine, _) = writing(&[0]);
    engine.claim_write_unanswered(&key("job"), "8");
    engine.delete("job");
    let freed = [179, 181].map(|second| {
        engine.advance(at(second));
        has_free_device(&mut engine)
    });
    assert_eq!(freed, [false, true]);
}

#[test]
fn a_second_try_keeps_the_device_although_the_first_has_been_seen_and_cleared() {
    let (mut engine, given) = writing(&[0]);
    engine.claim_write_unanswered(&key("job"), "8");
    engine.claim_write_sent(&key("job"), at(0));
    engine.delete("job");
    see(&mut engine, "job", "9", given);
    see(&mut engine, "job", "10", None);
    assert!(!has_free_device(&mut engine));
    engine.claim_write_refused(&key("job"));
    assert!(has_free_device(&mut engine));
}

#[test]
fn a_pod_that_is_preempted_between_two_tries_leaves_its_device_to_the_preemptor() {
    let (mut engine, given) = writing(&[0]);
    engine.claim_write_refused(&key("job"));
    let decision = submit(&mut engine, Pod { priority: 10, ..user("high") });
    assert!(matches!(decision.outcome, Outcome::Wait(wait) if wait.nomination.is_some()));
    engine.delete("job");
    engine.advance(at(20));
    assert_eq!(allocation(engine.schedule_next(at(20), drop).unwrap().1), given);
}

#[test]
fn a_device_whose_write_is_in_doubt_is_chosen_again_only_if_no_other_claim_has_got_it() {
    let retry = |engine: &mut Engine, second| {
        engine.bind_failed(user("job").into(), at(second - 20));
        engine.advance(at(second));
        allocation(engine.schedule_next(at(second), drop).unwrap().1)
    };
    for (sides, has_spare) in [(&[0][..], false), (&[0, 0], true)] {
        let (mut engine, first) = writing(sides);
        engine.claim_write_unanswered(&key("job"), "8");
        assert_eq!(retry(&mut engine, 20), first);

        see(&mut engine, "other", "9", first.clone());
        let second = retry(&mut engine, 40);
        assert_ne!(second, first);
        assert_eq!(second.is_some(), has_spare);
    }
}
