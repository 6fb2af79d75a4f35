//! Beside another scheduler.

use std::sync::Arc;

use super::load::engine;
use crate::model::{Placement, Pod};
use crate::testing::{at, pod};
use crate::{Engine, Update, Verdict};

fn is_placed(engine: &mut Engine, second: i64) -> bool {
    engine.schedule_next(at(second), drop).is_some()
}

#[test]
fn the_last_room_waits_until_the_other_scheduler_is_done_or_time_is_up() {
    let contested = |policy, ours| {
        let mut engine = engine(policy, &[0.1]);
        engine.apply(Update::Rival(pod("theirs", 4000).into()));
        engine.apply(Update::Pending(pod("ours", ours).into()));
        engine
    };
    assert!(is_placed(&mut contested("", 4000), 0) && is_placed(&mut contested("yieldFor: 0s", 5000), 0));
    let mut engine = contested("", 5000);
    assert_eq!([0, 2, 3].map(|second| is_placed(&mut engine, second)), [false, false, true]);

    let mut engine = contested("", 5000);
    engine.apply(Update::Pending(pod("small", 1).into()));
    assert!(!is_placed(&mut engine, 0) && engine.due_at() > Some(at(0)));
    engine.delete("theirs");
    assert!(!is_placed(&mut engine, 0));
    let (turn, _) = engine.schedule_next(at(1), drop).unwrap();
    assert_eq!((turn.pod.key.name.as_str(), turn.attempt), ("ours", 1));
}

#[test]
fn a_review_tells_agreement_from_a_hot_node_a_hold_and_a_pod_without_its_claims() {
    let review = |cpu: &[f64], pod: Pod| {
        let placement = Placement { pod: Arc::new(pod), node: "a".into() };
        let review = engine("relaxAfter: 1h", cpu).review(&placement, at(0)).unwrap();
        (review.verdict, review.excess.is_some())
    };
    assert_eq!(review(&[0.2, 0.2], pod("web", 100)), (Verdict::Agreed, false));
    assert_eq!(review(&[0.8, 0.2], pod("web", 100)), (Verdict::Differed, true));
    assert_eq!(review(&[0.8, 0.8], pod("web", 100)), (Verdict::Held, true));
    assert_eq!(
        review(&[0.2], Pod { has_resource_claims: true, ..pod("gpu", 1) }),
        (Verdict::Unplaced, false)
    );
    assert_eq!(review(&[0.2], pod("huge", 9000)), (Verdict::Unplaced, false));
}
