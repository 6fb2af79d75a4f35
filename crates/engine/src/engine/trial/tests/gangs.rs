//! Gangs that another scheduler places one member at a time.

use std::iter;
use std::sync::Arc;

use plimsoll_load::Policy;
use proptest::prelude::*;

use super::Scene;
use crate::model::Pod;
use crate::testing::{at, members, seeded};
use crate::{Outcome, Review, Update, Verdict};

impl Scene {
    /// With the gang `job`, whose members are all needed and all in this state.
    fn with_gang(cpu: &[f64], job: &[Pod], state: fn(Arc<Pod>) -> Update) -> Self {
        let mut scene = Self::new(cpu);
        scene.engine.form_gang("job", job.len(), job);
        for member in job {
            scene.engine.apply(state(member.clone().into()));
        }
        scene
    }

    fn reviews(&mut self, second: i64) -> Vec<Review> {
        let batch = || self.trial.has_waiting().then(|| self.trial.review(&mut self.engine, at(second)));
        iter::from_fn(batch).flatten().map(|(_, review)| review).collect()
    }

    fn verdicts(&mut self, second: i64) -> Vec<Verdict> {
        self.reviews(second).iter().map(|review| review.verdict).collect()
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_member_gets_a_node_exactly_if_plimsoll_would_have_placed_its_gang(
        cores in prop::collection::vec(1..8_i64, 1..6),
        nodes in 1..4_usize,
        have_failed: bool,
    ) {
        let (cpu, job) = (vec![0.0; nodes], members("job", &cores));
        let mut ours = Scene::with_gang(&cpu, &job, Update::Pending);
        let (_, decision) = ours.engine.schedule_next(at(0), drop).unwrap();
        let mut theirs = Scene::with_gang(&cpu, &job, if have_failed { Update::Unschedulable } else { Update::Rival });
        theirs.bind([(job[0].clone(), "a")]);
        let [planned, reviewed] = [decision, theirs.reviews(0).remove(0).decision];
        let is_placed = |outcome| matches!(outcome, Outcome::Place(_));
        prop_assert_eq!(is_placed(reviewed.outcome), is_placed(planned.outcome));
    }
}

#[test]
fn no_part_of_a_gang_that_does_not_fit_is_proposed_or_credited_with_less_heat() {
    let job = members("job", &[3; 5]);
    let mut scene = Scene::with_gang(&[0.1; 2], &job, Update::Rival);
    scene.bind(job.into_iter().zip(["a", "a", "b", "b"]));
    let reviews = scene.reviews(0);
    assert_eq!(reviews.len(), 4);
    for Review { decision, verdict, .. } in reviews {
        let Outcome::Wait(wait) = decision.outcome else { panic!("{decision:?}") };
        assert!(wait.message.contains("Gang default/job needs room for 5 member(s): 4 fit"), "{wait:?}");
        assert_eq!(verdict, Verdict::Unplaced);
    }
    assert!(scene.trial.diversions().is_empty());
}

#[test]
fn members_that_were_bound_later_still_count_for_their_gang() {
    let job = members("job", &[5; 3]);
    let mut scene = Scene::with_gang(&[0.1; 3], &job, Update::Rival);
    scene.bind(job.into_iter().zip(["a", "b", "c"]));
    assert_eq!(scene.verdicts(0), [Verdict::Agreed; 3]);
}

#[test]
fn a_limit_that_holds_one_member_holds_all_until_the_node_has_cooled() {
    let job = members("job", &[5; 2]);
    let mut scene = Scene::with_gang(&[0.1, 0.9], &job, Update::Rival);
    scene.engine.set_policy(Policy::parse(b"relaxAfter: 1h").unwrap(), at(0));
    scene.bind([(job[0].clone(), "a")]);
    assert_eq!(scene.verdicts(0), [Verdict::Held]);
    scene.set_load(&[0.1, 0.1]);
    scene.bind([(job[1].clone(), "b")]);
    assert_eq!(scene.verdicts(1), [Verdict::Agreed]);
}

#[test]
fn a_member_that_is_gated_does_not_count() {
    let job = members("job", &[1; 2]);
    let mut scene = Scene::with_gang(&[0.1], &job, Update::Rival);
    scene.engine.apply(Update::PodGone(job[1].key.clone()));
    scene.bind([(job[0].clone(), "a")]);
    assert_eq!(scene.verdicts(0), [Verdict::Unplaced]);
}
