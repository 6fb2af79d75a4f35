//! The engine's decisions as messages.

use plimsoll_engine::model::{Key, Pod};
use plimsoll_engine::{Candidate, Decision, LoadData, Outcome, Tier, Used, Victim};
use plimsoll_load::Time;
use plimsoll_load::outlook::Excess;
use plimsoll_protos::{timestamp, v1};
use prost::Message;

use crate::binding::bounded;

const VERSION: u32 = 1;
/// Keeps a record within the size that its stream accepts.
pub(crate) const MAX_VICTIMS: usize = 32;
/// That size, less the room for candidates and headers.
pub(crate) const MAX_BYTES: usize = 48 << 10;

/// Cuts a record's message and its lists until it is within [`MAX_BYTES`].
pub(crate) fn shortened(mut record: v1::Decision) -> v1::Decision {
    record.message = bounded(record.message);
    let mut most = record.rejections.len().max(MAX_VICTIMS);
    while record.encoded_len() > MAX_BYTES && most > 0 {
        most /= 2;
        record.rejections.truncate(most);
        record.victims.truncate(most);
        record.evicted.truncate(most);
        record.awaited.truncate(most);
    }
    record
}

/// The record of a decision, without its [`candidates`]. That of a placement says that the pod is bound, until it is told
/// otherwise.
pub(crate) fn describe(
    pod: &Pod,
    attempt: u32,
    decision: &Decision,
    trace_id: String,
    now: Time,
) -> v1::Decision {
    let (outcome, node, message, relaxed) = match &decision.outcome {
        Outcome::Place(place) => {
            let message = match decision.feasible {
                1 => format!("{} was the only feasible node", place.node),
                nodes => format!("{} was the best of {nodes} feasible nodes", place.node),
            };
            (v1::Outcome::Bound, place.node.as_str(), message, place.relaxed)
        }
        Outcome::Wait(wait) => (v1::Outcome::Unschedulable, "", wait.message.clone(), None),
    };
    let rejections = decision.rejections.iter().map(|rejection| v1::Rejection {
        filter: rejection.filter.into(),
        reason: rejection.reason.clone(),
        nodes: rejection.nodes as u32,
    });

    let excesses = decision.excesses.iter().map(|(node, over, sampled_at)| excess(node, over, *sampled_at));
    let nomination =
        if let Outcome::Wait(wait) = &decision.outcome { wait.nomination.as_ref() } else { None };
    let victims = nomination.iter().flat_map(|nomination| &nomination.victims).map(victim);
    v1::Decision {
        version: VERSION,
        namespace: pod.key.namespace.to_string(),
        pod: pod.key.name.to_string(),
        uid: pod.uid.to_string(),
        decided_at: Some(timestamp(now)),
        outcome: outcome.into(),
        node: node.into(),
        message,
        load_data: load_data(decision.load_data).into(),
        nodes: decision.nodes as u32,
        feasible: decision.feasible as u32,
        rejections: rejections.collect(),
        candidates: Vec::new(),
        estimate: decision.estimate.map(|estimate| v1::Estimate {
            cpu_millicores: estimate.usage.cpu.ceil() as i64,
            memory_bytes: estimate.usage.memory.ceil() as i64,
            origin: estimate.origin.name().into(),
        }),
        relaxed: relaxed.map(|relaxed| relaxed.to_string()).unwrap_or_default(),
        excesses: excesses.collect(),
        trace_id,
        attempt,
        actual_node: String::new(),
        evicted: Vec::new(),
        nominated_node: nomination.map(|nomination| nomination.node.to_string()).unwrap_or_default(),
        victims: victims.take(MAX_VICTIMS).collect(),
        awaited: nomination
            .iter()
            .flat_map(|nomination| &nomination.awaited)
            .take(MAX_VICTIMS)
            .map(Key::to_string)
            .collect(),
    }
}

pub(crate) fn candidates(decision: &Decision) -> Vec<v1::Candidate> {
    decision.candidates.iter().map(candidate).collect()
}

fn candidate(Candidate { node, total, terms, .. }: &Candidate) -> v1::Candidate {
    let terms =
        terms.iter().map(|term| v1::Term { name: term.name.into(), score: term.score, weight: term.weight });
    v1::Candidate { node: node.to_string(), total: *total, terms: terms.collect() }
}

/// The candidates and the ranking, encoded. All candidates have the same terms, so one message serves for each in turn.
pub(crate) fn encoded_scores(decision: &Decision, ranking: &v1::Ranking) -> Vec<u8> {
    let mut message = v1::Decision {
        candidates: decision.candidates.iter().take(1).map(candidate).collect(),
        ..Default::default()
    };
    let mut encoded =
        Vec::with_capacity(message.encoded_len() * decision.candidates.len() + ranking.encoded_len());
    for Candidate { node, total, terms, .. } in &decision.candidates {
        let own = &mut message.candidates[0];
        node.as_str().clone_into(&mut own.node);
        own.total = *total;
        own.terms.iter_mut().zip(terms).for_each(|(own, term)| own.score = term.score);
        // A `Vec` has room for anything.
        let _ = message.encode(&mut encoded);
    }
    let _ = ranking.encode(&mut encoded);
    encoded
}

/// The tier and base weight of each term, the candidates' load and the forecast, which [`v1::Decision`] has no fields for.
pub(crate) fn ranking(decision: &Decision) -> v1::Ranking {
    let mut ranking = v1::Ranking::default();
    for term in decision.candidates.iter().take(1).flat_map(|winner| &winner.terms) {
        let mut rank = v1::TermRank::default();
        rank.tier = term.tier.map(Tier::name).unwrap_or_default().into();
        rank.base_weight = term.base_weight;
        ranking.terms.push(rank);
    }
    if decision.load_data != LoadData::None {
        ranking.loads = decision.candidates.iter().map(|candidate| used(candidate.used)).collect();
    }
    ranking.expected = decision.expected.zip(decision.candidates.first()).map(|(expected, winner)| {
        let mut message = v1::Expected::default();
        message.set_method(v1::ForecastMethod::of(expected.method));
        message.pod_peak = Some(expected.pod_peak.into());
        message.run = expected.run.and_then(|run| run.try_into().ok());
        message.node = Some(v1::NodeForecast::new(&winner.node, expected.node_peaks));
        message
    });
    ranking
}

/// The record of a decision that is not carried out.
pub(crate) fn propose(pod: &Pod, decision: &Decision, now: Time) -> v1::Decision {
    let mut record =
        v1::Decision { candidates: candidates(decision), ..describe(pod, 1, decision, String::new(), now) };
    if record.outcome() == v1::Outcome::Bound {
        record.set_outcome(v1::Outcome::Proposed);
    }
    shortened(record)
}

pub(crate) fn load_data(data: LoadData) -> v1::LoadData {
    match data {
        LoadData::Live => v1::LoadData::Live,
        LoadData::Annotations => v1::LoadData::Annotations,
        LoadData::None => v1::LoadData::None,
    }
}

pub(crate) fn used(used: Used) -> v1::Used {
    let mut message = v1::Used::default();
    (message.cpu, message.memory) = (used.cpu, used.memory);
    message
}

pub(crate) fn excess(node: &str, excess: &Excess, sampled_at: Time) -> v1::Excess {
    v1::Excess {
        node: node.into(),
        signal: v1::Signal::from(excess.signal).into(),
        window: excess.window.to_string(),
        value: excess.value,
        limit: excess.limit,
        sampled_at: Some(timestamp(sampled_at)),
    }
}

pub(crate) fn victim(Victim { pod, node, budget, breaks_budget, .. }: &Victim) -> v1::Victim {
    v1::Victim {
        namespace: pod.key.namespace.to_string(),
        pod: pod.key.name.to_string(),
        node: node.to_string(),
        priority: pod.priority,
        budget: budget.as_ref().map(|budget| budget.name.to_string()).unwrap_or_default(),
        breaks_budget: *breaks_budget,
    }
}
