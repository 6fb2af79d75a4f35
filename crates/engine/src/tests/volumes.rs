use std::sync::Arc;

use plimsoll_load::Policy;

use crate::config::{Configuration, PluginName};
use crate::model::{Capacity, Claim, Key, Pod, PodVolume, Selector, StorageClass, Volume};
use crate::testing::{at, node, pod};
use crate::{Choice, Engine, Outcome, StorageUpdate, Update};

fn set_claim(engine: &mut Engine, name: &str, claim: Claim) {
    let claim = Claim { class: "fast".into(), size: 10, ..claim };
    engine.apply(Update::Storage(StorageUpdate::Claim(Key::new("default", name), Some(claim))));
}

fn set_volume(engine: &mut Engine, name: &str, class: &str, size: i64) {
    let volume = Volume { class: class.into(), size, is_available: true, ..Volume::default() };
    engine.apply(Update::Storage(StorageUpdate::Volume(name.into(), Some(volume))));
}

/// One node, and claims `one` and `two` that wait for their first pod.
fn engine(provisioner: Option<&str>) -> Engine {
    let mut engine = Engine::with("", [node("a", &[])]);
    let class = StorageClass {
        provisioner: provisioner.map(Into::into),
        waits_for_consumer: true,
        allowed_topologies: None,
    };
    engine.apply(Update::Storage(StorageUpdate::Class("fast".into(), Some(class))));
    for name in ["one", "two"] {
        set_claim(&mut engine, name, Claim { version: "1".into(), ..Claim::default() });
    }
    engine
}

fn user(claim: &str) -> Pod {
    Pod { volumes: vec![PodVolume::Claim(claim.into())], ..pod(claim, 1) }
}

#[test]
fn the_smallest_volume_that_serves_is_reserved_until_its_pod_gives_it_up() {
    let mut engine = engine(None);
    set_volume(&mut engine, "small", "fast", 9);
    set_volume(&mut engine, "right", "fast", 10);
    let Outcome::Place(place) = engine.submit(user("one"), 0).outcome else { panic!("not placed") };
    assert_eq!(place.claims[0].choice, Choice::Bind { volume: "right".into(), was_reserved: false });
    assert!(engine.submit(user("two"), 0).answer().contains("didn't find available persistent volumes"));

    set_volume(&mut engine, "other", "slow", 10);
    assert!(engine.schedule_next(at(0), drop).is_none());
    engine.bind_failed(Arc::new(user("one")), at(0));
    let (turn, decision) = engine.schedule_next(at(0), drop).unwrap();
    assert_eq!((turn.pod.key.name.as_str(), decision.answer()), ("two", "a"));
}

#[test]
fn provisioning_is_followed_until_it_ends_or_is_declined() {
    let mut engine = engine(Some("csi"));
    let key = engine.submit(user("one"), 0).answer().eq("a").then(|| user("one").key).unwrap();
    assert_eq!(engine.claims_are_bound(&key), Ok(false));
    set_claim(
        &mut engine,
        "one",
        Claim { version: "2".into(), selected_node: Some("a".into()), ..Claim::default() },
    );
    assert_eq!(engine.claims_are_bound(&key), Ok(false));
    set_claim(&mut engine, "one", Claim { version: "3".into(), ..Claim::default() });
    assert_eq!(
        engine.claims_are_bound(&key),
        Err(r#"persistentvolumeclaim "one" cannot get its volume on node "a""#.into())
    );
    set_claim(
        &mut engine,
        "one",
        Claim { volume: Some("made".into()), is_bind_completed: true, ..Claim::default() },
    );
    assert_eq!(engine.claims_are_bound(&key), Ok(false));
    set_volume(&mut engine, "made", "fast", 10);
    assert_eq!(engine.claims_are_bound(&key), Ok(true));
}

#[test]
fn capacity_wakes_a_pod_and_is_not_checked_where_the_api_is_absent() {
    let mut engine = engine(Some("csi"));
    engine.apply(Update::Storage(StorageUpdate::ReportsCapacity("csi".into(), Some(true))));
    assert!(engine.submit(user("one"), 0).answer().contains("did not have enough free storage"));
    engine.apply(Update::HasCapacityApi(false));
    assert_eq!(engine.decide(&user("two"), at(0)).answer(), "a");
    engine.apply(Update::HasCapacityApi(true));
    let capacity = Capacity { class: "fast".into(), nodes: Selector::default(), largest: 10 };
    engine.apply(Update::Storage(StorageUpdate::Capacity(Key::default(), Some(capacity))));
    assert_eq!(engine.schedule_next(at(0), drop).unwrap().1.answer(), "a");
}

#[test]
fn a_claim_whose_volume_is_gone_keeps_its_pod_waiting_even_without_volume_zone() {
    let mut configuration = Configuration::default();
    for plugins in [&mut configuration.profile.pre_filters, &mut configuration.profile.filters] {
        plugins.retain(|plugin| *plugin != PluginName::VolumeZone);
    }
    let mut engine = Engine::configured(configuration, Policy::default(), 1);
    engine.set_node(node("a", &[]));
    set_claim(
        &mut engine,
        "one",
        Claim { volume: Some("gone".into()), is_bind_completed: true, ..Claim::default() },
    );
    assert!(engine.submit(user("one"), 0).answer().contains("bound to non-existent pv(s)"));
    set_volume(&mut engine, "gone", "fast", 10);
    assert_eq!(engine.schedule_next(at(0), drop).unwrap().1.answer(), "a");
}
