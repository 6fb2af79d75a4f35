use std::sync::Arc;

use proptest::prelude::*;

use crate::model::{
    Attribute, Device, DeviceClaim, DeviceClass, DeviceConstraint, DeviceRequest, Key, Pod, PodClaim,
    PodExtras, Reach, ResourceClaim, ResourceSlice,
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

#[test]
fn a_device_is_charged_until_its_claim_is_seen_past_the_write_in_whatever_order_the_news_comes() {
    let request = DeviceRequest { class: "any".into(), count: Some(1), ..DeviceRequest::default() };
    let devices = Arc::new(DeviceClaim { requests: vec![vec![request]], ..DeviceClaim::default() });
    let (key, user) = (Key::new("default", "job"), |name| Pod { has_resource_claims: true, ..pod(name, 0) });
    let extras = |claim| PodExtras { resource_claims: vec![claim], ..PodExtras::default() };
    let see_unallocated = |engine: &mut Engine, version: &str| {
        let claim = ResourceClaim { version: version.into(), devices: devices.clone(), ..Default::default() };
        engine.apply(Update::Devices(DeviceUpdate::Claim(key.clone(), Some(claim.into()))));
    };
    let is_free = |engine: &mut Engine| {
        engine.decide_with(&user("next"), extras(PodClaim::Imagined(devices.clone())), at(1)).answer() == "a"
    };
    let news: [&dyn Fn(&mut Engine); 3] =
        [&|it| it.claim_write_accepted(&key, "10"), &|it| it.delete("job"), &|it| see_unallocated(it, "11")];
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let mut engine = engine(&[0]);
        see_unallocated(&mut engine, "8");
        engine.apply(Update::PodExtras(key.clone(), Some(extras(PodClaim::Named("job".into())))));
        assert!(matches!(engine.submit(user("job"), 0).outcome, Outcome::Place(_)));
        engine.claim_write_sent(&key, at(0));
        see_unallocated(&mut engine, "9");
        let freed = order.map(|index| {
            news[index](&mut engine);
            is_free(&mut engine)
        });
        assert_eq!(freed, [false, false, true], "{order:?}");
    }
}

#[test]
fn a_device_whose_write_is_in_doubt_is_chosen_again_only_if_no_other_claim_has_got_it() {
    let request = DeviceRequest { class: "any".into(), count: Some(1), ..DeviceRequest::default() };
    let devices = Arc::new(DeviceClaim { requests: vec![vec![request]], ..DeviceClaim::default() });
    let (key, job) = (Key::new("default", "job"), Pod { has_resource_claims: true, ..pod("job", 0) });
    let see = |engine: &mut Engine, name, allocation| {
        let claim = ResourceClaim { allocation, devices: devices.clone(), ..Default::default() };
        engine.apply(Update::Devices(DeviceUpdate::Claim(Key::new("default", name), Some(claim.into()))));
    };
    let allocation = |decision: Decision| match decision.outcome {
        Outcome::Place(place) => Some(place.devices[0].allocation.clone()),
        Outcome::Wait(_) => None,
    };
    for (sides, has_spare) in [(&[0][..], false), (&[0, 0], true)] {
        let mut engine = engine(sides);
        see(&mut engine, "job", None);
        let extras =
            PodExtras { resource_claims: vec![PodClaim::Named("job".into())], ..PodExtras::default() };
        engine.apply(Update::PodExtras(key.clone(), Some(extras)));
        let first = allocation(engine.submit(job.clone(), 0));
        engine.claim_write_sent(&key, at(0));
        let retry = |engine: &mut Engine, seconds| {
            engine.bind_failed(job.clone().into(), at(seconds - 20));
            engine.advance(at(seconds));
            allocation(engine.schedule_next(at(seconds), drop).unwrap().1)
        };
        assert_eq!(retry(&mut engine, 20), first);

        see(&mut engine, "other", first.clone());
        let second = retry(&mut engine, 40);
        assert_ne!(second, first);
        assert_eq!(second.is_some(), has_spare);
    }
}
