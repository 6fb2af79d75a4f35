//! The spans of a decision. The engine has no clock, so they are made afterwards from the times of its stages.

use std::time::SystemTime;

use plimsoll_engine::Stage;
use plimsoll_protos::v1;
use plimsoll_runtime::telemetry::record_span;
use tracing::Span;

/// `laps` has the time at which each stage ended.
pub(crate) fn record_stages(
    span: &Span,
    record: &v1::Decision,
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
        Some((Stage::Score, ended)) => {
            let ranked =
                ["winner", "runner-up"].into_iter().zip(&record.candidates).flat_map(|(rank, candidate)| {
                    let terms = candidate.terms.iter().map(move |term| {
                        (format!("{rank}.{}", term.name), format!("{:.1} × {}", term.score, term.weight))
                    });
                    [(rank.into(), candidate.node.clone())].into_iter().chain(terms)
                });
            record_span(
                span,
                "score",
                filtered..*ended,
                ranked.chain([("load data".into(), record.load_data().as_str_name().into())]),
            );
        }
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
