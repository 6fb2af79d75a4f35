//! Decisions and remedies, as `ExplainService` gives them.

use std::time::{Duration, Instant};

use plimsoll_engine::model::Pod;
use plimsoll_engine::{Engine, Rehearsal, Rehearsed, Remedy};
use plimsoll_load::Time;
use plimsoll_protos::v1;

use crate::recorders::record;

/// How long pods may have to wait for one rehearsal, and one decision more.
const REHEARSAL: Duration = Duration::from_millis(500);

pub(super) fn rehearse(engine: &mut Engine, rehearsal: &Rehearsal, now: Time) -> Rehearsed {
    let began = Instant::now();
    engine.rehearse(rehearsal, now, || began.elapsed() < REHEARSAL)
}

pub(super) fn explanation((decision, ranking): (v1::Decision, v1::Ranking)) -> v1::ExplainResponse {
    let mut response = v1::ExplainResponse::default();
    (response.decision, response.ranking) = (Some(decision), Some(ranking));
    response
}

pub(super) fn fit(pod: &Pod, rehearsed: Rehearsed, now: Time) -> v1::Fit {
    let mut fit = v1::Fit::default();
    fit.wanted = rehearsed.wanted;
    fit.replaced = rehearsed.replaced as u32;
    fit.placed = rehearsed.placed.into_iter().map(|(node, pods)| (node.into(), pods)).collect();
    fit.stuck = rehearsed.stuck.map(|decision| record::propose(pod, &decision, now));
    fit.remedies = rehearsed.remedies.iter().map(remedy).collect();
    fit
}

fn remedy(remedy: &Remedy) -> v1::Remedy {
    let changes = remedy.changes.iter().map(|change| {
        let mut message = v1::Change::default();
        message.kind = change.kind().into();
        message.obstacle = change.obstacle();
        message.condition = change.to_string();
        message
    });
    let mut message = v1::Remedy::default();
    message.node = remedy.node.to_string();
    message.changes = changes.collect();
    message.outcome = remedy.to_string();
    message
}
