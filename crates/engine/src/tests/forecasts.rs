//! Placing by the coming day.

use std::time::Duration;

use plimsoll_load::Signal::{Cpu, DiskIo};
use plimsoll_load::forecast::Method;

use crate::model::{Owner, OwnerKind, Pod};
use crate::testing::{at, forecast_of, load, nightly, node, pod};
use crate::{Decision, Engine, Update};

/// Nodes `n0`, `n1` and so on, each with this much in use, and perhaps a pod that takes half of it from some hour on.
fn engine(policy: &str, nodes: &[(f64, Option<usize>)]) -> Engine {
    let mut engine = Engine::with(policy, (0..nodes.len()).map(|index| node(&format!("n{index}"), &[])));
    for (index, (cpu, from)) in nodes.iter().enumerate() {
        engine.apply(Update::StreamedLoad(format!("n{index}").into(), Some(load(0, &[(Cpu, *cpu)]))));
        if let Some(from) = from {
            let resident = pod(&format!("resident{index}"), 100);
            engine.apply(Update::Forecast(resident.workload(), Some(nightly(*from, 4.0))));
            engine.run(resident, &format!("n{index}"));
        }
    }
    engine
}

fn submit_nightly(engine: &mut Engine, name: &str, from: usize) -> Decision {
    engine.apply(Update::Forecast(pod(name, 100).workload(), Some(nightly(from, 3.0))));
    engine.submit(pod(name, 100), 0)
}

#[test]
fn pack_fills_a_node_only_up_to_its_load_line_among_few_nodes_and_among_many() {
    for others in [1, 40] {
        let nodes: Vec<_> = [(0.05, Some(5))].into_iter().chain(vec![(0.0, None); others]).collect();
        let takes =
            |from| submit_nightly(&mut engine("strategy: pack", &nodes), "web", from).answer() == "n0";
        assert_eq!([takes(5), takes(15)], [false, true], "{others}");
    }
}

#[test]
fn a_pod_avoids_an_idle_node_whose_pods_will_peak_with_it_and_the_decision_says_what_it_expects() {
    let nodes = [(0.05, Some(5)), (0.4, None)];
    assert_eq!(submit_nightly(&mut engine("", &nodes), "web", 15).answer(), "n0");
    assert_eq!(submit_nightly(&mut engine("scores: {forecast: 0}", &nodes), "web", 5).answer(), "n0");
    let decision = submit_nightly(&mut engine("", &nodes), "web", 5);
    let expected = decision.expected.unwrap();
    assert_eq!((decision.answer(), expected.method), ("n1", Some(Method::JointHistory)));
    let peak = expected.node_peaks[0];
    assert_eq!(((1000.0 * peak.value).round() as i64, peak.at), (775, at(5 * 3600)));
}

#[test]
fn a_pod_that_has_just_been_placed_counts_with_its_whole_day() {
    let mut engine = engine("", &[(0.05, None), (0.3, None)]);
    let nodes =
        [("one", 5), ("two", 5), ("three", 15)].map(|(name, from)| submit_nightly(&mut engine, name, from));
    assert_eq!(nodes.each_ref().map(Decision::answer), ["n0", "n1", "n0"]);
}

#[test]
fn an_unknown_pod_is_placed_by_its_estimate_and_by_the_nodes_days() {
    let decision = engine("", &[(0.2, Some(2)), (0.3, None)]).submit(pod("new", 500), 0);
    assert_eq!((decision.answer(), decision.expected.unwrap().method), ("n1", None));
}

#[test]
fn a_short_job_takes_a_node_that_fills_only_after_it_has_ended() {
    let answer = |minutes| {
        let job =
            Pod { owner: Some(Owner { kind: OwnerKind::Job, name: "report".into() }), ..pod("report", 100) };
        let mut engine = engine("", &[(0.2, Some(3)), (0.3, None)]);
        let forecast = forecast_of(&job.workload(), &[Duration::from_mins(minutes)], |_| 1.0);
        engine.apply(Update::Forecast(job.workload(), Some(forecast)));
        engine.submit(job, 0).answer().to_owned()
    };
    assert_eq!([answer(30), answer(600)], ["n0", "n1"]);
}

#[test]
fn a_node_that_is_within_its_limits_only_for_now_has_no_lead_over_one_that_the_pod_takes_just_past_them() {
    let mut engine = engine("", &[(0.3, Some(5)), (0.6, None)]);
    engine.apply(Update::Forecast(pod("web", 800).workload(), Some(nightly(5, 2.0))));
    assert_eq!(engine.submit(pod("web", 800), 0).answer(), "n1");
}

#[test]
fn among_many_nodes_the_finalists_are_judged_by_the_pods_own_hours() {
    // By their days alone, the hundred are worst, and the last ten are about alike.
    let nodes: Vec<_> = (0..110)
        .map(|index| (if index < 100 { 0.5 } else { 0.1 }, Some(if index == 109 { 9 } else { 12 })))
        .collect();
    let decision = submit_nightly(&mut engine("", &nodes), "web", 12);
    assert_eq!((decision.answer(), decision.candidates.len()), ("n109", 10));
}

#[test]
fn forecasts_have_no_say_under_topsis_or_classic_and_lapse_after_a_week() {
    let has_term = |mut engine: Engine, second| {
        let daemon = Pod {
            owner: Some(Owner { kind: OwnerKind::DaemonSet, name: "agent".into() }),
            ..pod("agent", 0)
        };
        engine.apply(Update::Forecast(daemon.workload(), Some(nightly(5, 1.0))));
        engine.apply(Update::StreamedLoad("n0".into(), Some(load(second, &[(Cpu, 0.1)]))));
        engine.advance(at(second));
        engine.submit(pod("web", 100), second).candidates[0].terms.iter().any(|term| term.name == "Forecast")
    };
    let cases = [("", 6), ("", 8), ("strategy: topsis", 0), ("preset: classic", 0)];
    let found = cases.map(|(policy, days)| has_term(engine(policy, &[(0.1, Some(5))]), days * 86_400));
    assert_eq!(found, [true, false, false, false]);
}

#[test]
fn a_short_burst_outside_pods_does_not_pass_for_the_whole_day() {
    let evening_peak = |seconds: &[i64]| {
        let mut engine = engine("", &[(0.1, Some(8))]);
        engine.advance(at(0));
        for second in seconds {
            engine.apply(Update::StreamedLoad("n0".into(), Some(load(*second, &[(Cpu, 0.4)]))));
            engine.advance(at(*second));
        }
        let expected = engine.submit(pod("web", 0), seconds[seconds.len() - 1]).expected.unwrap();
        (100.0 * expected.node_peaks[0].value).round() as i64
    };
    let (briefly, lastingly) = (evening_peak(&[10]), evening_peak(&[10, 3600]));
    assert!((59..=63).contains(&briefly) && (88..=92).contains(&lastingly), "{briefly}, {lastingly}");
}

#[test]
fn a_saturated_disk_outweighs_as_much_load_with_forecasts_as_without() {
    for policy in ["", "scores: {forecast: 0}"] {
        let mut engine = engine(policy, &[(0.1, None), (0.4, None)]);
        engine.apply(Update::StreamedLoad("n0".into(), Some(load(0, &[(Cpu, 0.1), (DiskIo, 0.95)]))));
        engine.apply(Update::StreamedLoad("n1".into(), Some(load(0, &[(Cpu, 0.4), (DiskIo, 0.1)]))));
        assert_eq!(submit_nightly(&mut engine, "web", 5).answer(), "n1");
    }
}
