//! The spans of a decision. The engine has no clock, so they are made afterwards from the times of its stages.

use std::time::SystemTime;

use plimsoll_engine::Stage;
use plimsoll_protos::{Comparison, Loss, v1};
use plimsoll_runtime::telemetry::record_span;
use tracing::Span;

/// How many candidates a trace shows.
const SHOWN: usize = 3;

/// The attempt in one sentence. Whoever reads traces need not be allowed to read Nodes, so it names no taint or label.
pub(super) fn answer(record: &v1::Decision, choice: &str) -> String {
    let v1::Decision { namespace, pod, message, nominated_node, .. } = record;
    match record.outcome() {
        v1::Outcome::Bound => format!("{namespace}/{pod} went to {choice}."),
        v1::Outcome::BindFailed => {
            format!("{namespace}/{pod} was meant for {choice}, but was not bound: {message}")
        }
        _ if !nominated_node.is_empty() => {
            format!("{namespace}/{pod} waits for room that is being made on {nominated_node}.")
        }
        _ => format!(
            "{namespace}/{pod} waits: {message} `plimsoll explain -n {namespace} {pod}` says what would let it run."
        ),
    }
}

/// `laps` has the time at which each stage ended.
pub(crate) fn record_stages(
    span: &Span,
    record: &v1::Decision,
    ranking: &v1::Ranking,
    queued_at: SystemTime,
    started: SystemTime,
    laps: &[(Stage, SystemTime)],
) {
    record_span(span, "queue wait", queued_at..started, []);
    let filtered = laps
        .iter()
        .take_while(|(stage, _)| matches!(stage, Stage::PreFilter | Stage::Filter))
        .last()
        .map_or(started, |lap| lap.1);
    let counts =
        [("nodes".into(), record.nodes.to_string()), ("feasible".into(), record.feasible.to_string())];
    let rejections = record
        .rejections
        .iter()
        .map(|rejection| (format!("rejected: {}", rejection.reason), rejection.nodes.to_string()));
    record_span(span, "filter", started..filtered, counts.into_iter().chain(rejections));

    match laps.last() {
        Some((Stage::Score, ended)) => record_span(span, "score", filtered..*ended, scores(record, ranking)),
        Some((Stage::PostFilter, ended)) => {
            let victims: Vec<_> =
                record.victims.iter().map(|victim| format!("{}/{}", victim.namespace, victim.pod)).collect();
            let plan = [
                ("nominated", record.nominated_node.clone()),
                ("victims", victims.join(", ")),
                ("awaited", record.awaited.join(", ")),
            ];
            record_span(span, "preemption", filtered..*ended, plan.map(|(key, value)| (key.into(), value)));
        }
        _ => {}
    }
}

/// The best nodes in a line each, and the terms of the first two.
fn scores(record: &v1::Decision, ranking: &v1::Ranking) -> Vec<(String, String)> {
    let comparison = Comparison::new(record, ranking);
    let places = record.candidates.iter().take(SHOWN).enumerate().map(|(index, candidate)| {
        let standing = match comparison.loss(index) {
            _ if index == 0 => "chosen".into(),
            Some(Loss { tier: Some(tier), points, term, .. }) => {
                format!("{points:.1} behind in {tier}, most of all in {term}")
            }
            Some(Loss { points, term, .. }) => format!("{points:.1} behind, most of all in {term}"),
            None => "tied".into(),
        };
        let load = comparison.load(index).unwrap_or_else(|| "no load data".into());
        (format!("{}. {}", index + 1, candidate.node), format!("{standing} ({load})"))
    });
    let ranked = ["winner", "runner-up"].into_iter().zip(&record.candidates).flat_map(|(rank, candidate)| {
        let terms = candidate.terms.iter().enumerate().map(move |(index, term)| {
            let (tier, weight) = comparison.rank(index, term);
            let tier = tier.map(|tier| format!(" in {tier}")).unwrap_or_default();
            (format!("{rank}.{}", term.name), format!("{:.1} × {weight}{tier}", term.score))
        });
        [(rank.into(), candidate.node.clone())].into_iter().chain(terms)
    });
    places.chain(ranked).chain([("load data".into(), record.load_data().as_str_name().into())]).collect()
}
