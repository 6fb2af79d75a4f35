use std::time::Duration;

use plimsoll_load::Signal::{Cpu, Memory};
use plimsoll_load::estimate::{Origin, Usage};
use plimsoll_load::profile::{Reading, UsageProfile};
use plimsoll_load::{Fraction, NodeLoad};

use super::load::engine;
use crate::model::{Owner, OwnerKind, Pod};
use crate::testing::{at, load, pod};
use crate::{Engine, Update};

/// A pod of a Deployment that is named for its `app`.
pub(super) fn replica(name: &str, revision: &str, cpu: i64) -> Pod {
    let app = name.split('-').next().unwrap();
    let owner = Owner { kind: OwnerKind::ReplicaSet, name: format!("{app}-{revision}").into() };
    Pod {
        labels: [("pod-template-hash", revision)].into_iter().collect(),
        owner: Some(owner),
        ..pod(name, cpu)
    }
}

/// Tells the engine of a pod that has used `cpu` of its age in seconds for the ten minutes up to second 0.
pub(crate) fn measure(engine: &mut Engine, pod: &Pod, cpu: impl Fn(i64) -> f64) {
    let mut profile = UsageProfile::default();
    for age in (30..=600).step_by(30) {
        profile.add(&Reading {
            uid: pod.uid.to_string(),
            revision: pod.revision().into(),
            started_at: at(-600),
            at: at(age - 600),
            period: Duration::from_secs(30),
            usage: Usage { cpu: cpu(age), memory: 0.0 },
        });
    }
    engine.apply(Update::Profile(pod.workload(), Some(profile.into())));
}

#[test]
fn an_estimate_is_from_siblings_or_the_previous_revision_before_requests() {
    let mut engine = engine("", &[0.1]);
    measure(&mut engine, &replica("web-0", "v1", 100), |_| 700.0);
    let estimates = [replica("web-1", "v1", 100), replica("web-1", "v2", 100), replica("db-1", "v1", 100)]
        .map(|pod| {
            engine.decide(&pod, at(0)).estimate.map(|it| (it.usage.cpu.round() as i64, it.origin)).unwrap()
        });
    assert_eq!(
        estimates,
        [(700, Origin::Siblings), (700, Origin::PreviousRevision), (100, Origin::Requests)]
    );
}

#[test]
fn the_siblings_under_an_owner_that_is_not_built_in_are_the_pods_of_the_same_shape() {
    let member = |name, cpu| Pod {
        owner: Some(Owner { kind: OwnerKind::Other, name: "ray".into() }),
        ..pod(name, cpu)
    };
    let (mut engine, mut profile) = (engine("", &[0.1]), UsageProfile::default());
    let mut estimates_after = |pod: Pod, cpu| {
        let (usage, period) = (Usage { cpu, memory: 1e9 }, Duration::from_secs(30));
        profile.add(&Reading { uid: pod.uid.to_string(), at: at(0), period, usage, ..Reading::default() });
        engine.run(pod.clone(), "a");
        engine.apply(Update::Profile(pod.workload(), Some(profile.clone().into())));
        engine.advance(at(0));
        [member("head-2", 500), member("worker-2", 3000)].map(|pod| {
            engine.decide(&pod, at(0)).estimate.map(|it| (it.usage.cpu as i64, it.origin)).unwrap()
        })
    };
    assert_eq!(
        estimates_after(member("head", 500), 100.0),
        [(100, Origin::Siblings), (3000, Origin::Requests)]
    );
    assert_eq!(
        estimates_after(member("worker", 3000), 2500.0),
        [(100, Origin::Siblings), (2500, Origin::Siblings)]
    );
}

#[test]
fn the_estimate_of_a_pod_that_idles_for_four_minutes_holds_until_then() {
    let mut engine = engine("", &[0.1]);
    measure(&mut engine, &replica("web-0", "v1", 100), |age| if age <= 240 { 0.0 } else { 3000.0 });
    let mut new = replica("web-1", "v1", 100);
    new.life.started_at = Some(at(0));
    engine.run(new, "a");
    let arriving = [0, 120, 240, 390, 540].map(|second| {
        engine.apply(Update::StreamedLoad("a".into(), Some(load(second, &[(Cpu, 0.1)]))));
        engine.advance(at(second));
        engine.load_summary().arriving.cpu.round() as i64
    });
    assert_eq!(arriving, [3000, 3000, 3000, 1500, 0]);
}

/// A node at 75% for which a pod waits, and whose 5-core pod is then deleted.
fn after_a_departure(measured: Option<f64>) -> Engine {
    let (mut engine, big) = (engine("relaxAfter: 1h", &[0.75]), pod("big", 5000));
    engine.run(big.clone(), "a");
    measured.inspect(|cpu| measure(&mut engine, &big, |_| *cpu));
    assert!(engine.submit(pod("web", 100), 0).answer().contains("over a load limit"));
    engine.delete("big");
    engine
}

fn is_let_in(engine: &mut Engine, second: i64) -> bool {
    engine.advance(at(second));
    engine.schedule_next(at(second), drop).is_some_and(|(_, decision)| decision.answer() == "a")
}

#[test]
fn a_departed_pods_measured_use_comes_off_at_once() {
    assert!(is_let_in(&mut after_a_departure(Some(5000.0)), 1));
    assert!(!is_let_in(&mut after_a_departure(Some(10.0)), 1));
}

#[test]
fn one_that_was_never_measured_comes_off_as_far_as_now_has_fallen() {
    let mut engine = after_a_departure(None);
    assert!(!is_let_in(&mut engine, 1));
    let mut fallen: NodeLoad = load(4, &[(Cpu, 0.74)]);
    fallen.signals[Cpu].as_mut().unwrap().now = Fraction::new(0.5).ok();
    engine.apply(Update::StreamedLoad("a".into(), Some(fallen)));
    assert!(is_let_in(&mut engine, 4));
}

#[test]
fn a_departure_is_not_taken_off_again_once_the_windows_show_it() {
    let mut engine = after_a_departure(Some(5000.0));
    engine.apply(Update::StreamedLoad("a".into(), Some(load(301, &[(Cpu, 0.7)]))));
    assert!(!is_let_in(&mut engine, 301));
}

#[test]
fn a_pod_that_hoards_goes_to_the_node_whose_pods_do_not() {
    let mut engine = engine("scores: {nodeResourcesFit: 0, nodeResourcesBalancedAllocation: 0}", &[0.3, 0.3]);
    for (node, request) in [("a", 1200), ("b", 4800)] {
        let mut tenant = pod(node, request);
        tenant.requests.memory = 8 << 30;
        engine.run(tenant, node);
        engine.apply(Update::StreamedLoad(node.into(), Some(load(0, &[(Cpu, 0.3), (Memory, 0.25)]))));
    }
    let pods = [replica("hoarder-0", "v1", 2000), replica("glutton-0", "v1", 50)];
    for pod in &pods {
        measure(&mut engine, pod, |_| 400.0);
    }
    engine.advance(at(0));
    assert_eq!(pods.map(|pod| engine.decide(&pod, at(0)).answer().to_owned()), ["a", "b"]);
}
