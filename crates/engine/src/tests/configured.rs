//! Load together with a profile's arguments, and with extenders.

use std::sync::Arc;

use plimsoll_load::Policy;
use plimsoll_load::Signal::Cpu;

use crate::config::{Arguments, Configuration, ScoringStrategy};
use crate::model::{Extenders, HOSTNAME, Key, NodeSelectorTerm, Pod, PodExtras};
use crate::testing::{at, load, node, pod};
use crate::{Answer, Attempt, Consultation, Decision, Engine, Inquiry, NodeAdvice, Update};

/// The nodes `a`, `b` and `c`, of which 10%, 40% and 60% are in use.
fn engine(policy: &str, arguments: Arguments) -> Engine {
    let mut configuration = Configuration::default();
    configuration.profile.arguments = arguments;
    let mut engine = Engine::configured(configuration, Policy::parse(policy.as_bytes()).unwrap(), 1);
    for (name, cpu) in [("a", 0.1), ("b", 0.4), ("c", 0.6)] {
        engine.set_node(node(name, &[]));
        engine.apply(Update::StreamedLoad(name.into(), Some(load(0, &[(Cpu, cpu)]))));
    }
    engine
}

#[test]
fn most_allocated_means_pack_unless_the_policy_says_otherwise() {
    let packing = Arguments { scoring_strategy: ScoringStrategy::MostAllocated, ..Arguments::default() };
    for (policy, expected) in [("", "c"), ("relaxAfter: 1m", "c"), ("strategy: balance", "a")] {
        assert_eq!(engine(policy, packing.clone()).submit(pod("web", 100), 0).answer(), expected, "{policy}");
    }
}

#[test]
fn added_affinity_outranks_load() {
    let term = NodeSelectorTerm { labels: [(HOSTNAME, "c")].into_iter().collect(), name: Vec::new() };
    let fond = Arguments { added_preferences: vec![(term, 1)], ..Arguments::default() };
    assert_eq!(engine("", fond).submit(pod("web", 100), 0).answer(), "c");
}

fn consult(engine: &mut Engine, pod: Pod) -> Consultation {
    let extenders = Extenders { judge_nodes: true, judge_victims: true, bind: false };
    engine.apply(Update::PodExtras(pod.key.clone(), Some(PodExtras { extenders, ..PodExtras::default() })));
    engine.apply(Update::Pending(Arc::new(pod)));
    let Some(Attempt::Consulting(consultation)) = engine.attempt_next_if(at(0), |_, _| true, drop) else {
        panic!()
    };
    consultation
}

fn passing(nodes: &[&str], scores: &[(&str, i64)]) -> Answer {
    Answer::Nodes(Ok(NodeAdvice {
        passed: nodes.iter().copied().map(Into::into).collect(),
        scores: scores.iter().map(|&(node, score)| (node.into(), score)).collect(),
        ..NodeAdvice::default()
    }))
}

fn decided(engine: &mut Engine, consultation: Consultation, answer: Answer) -> Decision {
    let Some(Attempt::Decided(_, decision)) = engine.resume(consultation, answer, at(0), drop) else {
        panic!()
    };
    decision
}

#[test]
fn an_extenders_scores_outrank_load_and_load_chooses_among_its_equals() {
    for (scores, expected) in
        [(&[][..], "b"), (&[("b", 10), ("c", 10)], "b"), (&[("a", 100), ("c", 10)], "c")]
    {
        let mut engine = engine("", Arguments::default());
        let consultation = consult(&mut engine, pod("web", 100));
        assert_eq!(decided(&mut engine, consultation, passing(&["b", "c"], scores)).answer(), expected);
    }
}

#[test]
fn room_that_is_taken_while_an_extender_is_asked_is_not_given_again() {
    let mut engine = engine("", Arguments::default());
    let consultation = consult(&mut engine, pod("web", 100));
    engine.run(pod("rival", 8000), "a");
    assert_eq!(decided(&mut engine, consultation, passing(&["a", "c"], &[("a", 100)])).answer(), "c");
}

#[test]
fn a_failure_backs_off_an_abandoned_attempt_does_not_and_a_pod_that_has_gone_is_not_placed() {
    let mut engine = engine("", Arguments::default());
    let consultation = consult(&mut engine, pod("web", 100));
    assert_eq!(engine.due_at(), None);
    engine.abandon(&consultation);

    let consultation = consult(&mut engine, pod("web", 100));
    assert_eq!(decided(&mut engine, consultation, Answer::Nodes(Err("down".into()))).answer(), "down");
    assert_eq!(engine.due_at(), Some(at(1)));

    let consultation = consult(&mut engine, pod("db", 100));
    engine.delete("db");
    assert!(engine.resume(consultation, passing(&["a"], &[]), at(0), drop).is_none());
}

#[test]
fn an_extender_may_choose_other_victims_but_none_that_outranks_the_pod() {
    for (chosen, is_evicted) in [("other", true), ("superior", false)] {
        let mut engine = Engine::with("", [node("a", &[])]);
        for (name, priority) in [("least", 0), ("other", 1), ("superior", 9)] {
            engine.run(Pod { priority, ..pod(name, 2500) }, "a");
        }
        let consultation = consult(&mut engine, Pod { priority: 5, ..pod("web", 2500) });
        let Inquiry::Plans(mut plans) = consultation.inquiry.clone() else { panic!() };
        assert_eq!(plans[0].victims[0].key.name, "least");
        plans[0].victims = plans[0].residents.iter().filter(|pod| pod.key.name == chosen).cloned().collect();
        let crate::Outcome::Wait(wait) = decided(&mut engine, consultation, Answer::Plans(Ok(plans))).outcome
        else {
            panic!()
        };
        let victims: Vec<_> =
            wait.nomination.iter().flat_map(|plan| &plan.victims).map(|it| it.pod.key.clone()).collect();
        assert_eq!(victims, Vec::from_iter(is_evicted.then(|| Key::new("default", chosen))));
    }
}

#[test]
fn a_rejected_pod_is_tried_again_only_if_something_has_changed_since_the_question() {
    let changes: [fn(&mut Engine); 3] =
        [|_| {}, |engine| engine.delete("holder"), |engine| engine.reconsult(&Key::new("default", "web"))];
    let is_retried = changes.map(|change| {
        let mut engine = engine("", Arguments::default());
        engine.run(pod("holder", 100), "a");
        let consultation = consult(&mut engine, pod("web", 100));
        change(&mut engine);
        decided(&mut engine, consultation, passing(&[], &[]));
        engine.next_pod(at(2)).is_some()
    });
    assert_eq!(is_retried, [false, true, true]);
}

#[test]
fn extenders_are_not_asked_about_a_pod_that_yields() {
    let mut engine = Engine::with("", [node("a", &[])]);
    let consultation = consult(&mut engine, pod("web", 5000));
    engine.abandon(&consultation);
    engine.apply(Update::Rival(pod("rival", 5000).into()));
    assert!(engine.attempt_next_if(at(0), |_, _| true, drop).is_none());
    assert!(engine.attempt_next_if(at(5), |_, _| true, drop).is_some());
}
