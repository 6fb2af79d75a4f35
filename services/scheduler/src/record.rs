//! The engine's decisions as messages.

use plimsoll_engine::model::{Key, Pod};
use plimsoll_engine::{Decision, LoadData, Outcome, Victim};
use plimsoll_load::Time;
use plimsoll_load::outlook::Excess;
use plimsoll_protos::{timestamp, v1};
use prost::Message;

const VERSION: u32 = 1;
/// Keeps a record within the size that its stream accepts.
pub(crate) const MAX_VICTIMS: usize = 32;
/// That size, less the room for candidates and headers.
pub(crate) const MAX_BYTES: usize = 48 << 10;
const MAX_MESSAGE_BYTES: usize = 4 << 10;

/// Cuts a message that names each of a pod's hundreds of resources.
pub(crate) fn bounded(mut message: String) -> String {
    if message.len() > MAX_MESSAGE_BYTES {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        message.push('…');
    }
    message
}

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

/// The record of a decision. That of a placement says that the pod is bound, until it is told otherwise.
pub(crate) fn describe(
    pod: &Pod,
    attempt: u32,
    decision: &Decision,
    trace_id: String,
    now: Time,
) -> v1::Decision {
    let (outcome, node, message, relaxed) = match &decision.outcome {
        Outcome::Place(place) => {
            let message = format!("{} was the best of {} feasible nodes", place.node, decision.feasible);
            (v1::Outcome::Bound, place.node.as_str(), message, place.relaxed)
        }
        Outcome::Wait(wait) => (v1::Outcome::Unschedulable, "", wait.message.clone(), None),
    };
    let rejections = decision.rejections.iter().map(|it| v1::Rejection {
        filter: it.filter.into(),
        reason: it.reason.clone(),
        nodes: it.nodes as u32,
    });
    let candidates = decision.candidates.iter().map(|it| v1::Candidate {
        node: it.node.to_string(),
        total: it.total,
        terms: it
            .terms
            .iter()
            .map(|it| v1::Term { name: it.name.into(), score: it.score, weight: it.weight })
            .collect(),
    });
    let excesses = decision.excesses.iter().map(|(node, it, sampled_at)| excess(node, it, *sampled_at));
    let nomination =
        if let Outcome::Wait(wait) = &decision.outcome { wait.nomination.as_ref() } else { None };
    let victims = nomination.iter().flat_map(|it| &it.victims).map(victim);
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
        candidates: candidates.collect(),
        estimate: decision.estimate.map(|it| v1::Estimate {
            cpu_millicores: it.usage.cpu.ceil() as i64,
            memory_bytes: it.usage.memory.ceil() as i64,
            origin: it.origin.name().into(),
        }),
        relaxed: relaxed.map(|it| it.to_string()).unwrap_or_default(),
        excesses: excesses.collect(),
        trace_id,
        attempt,
        actual_node: String::new(),
        evicted: Vec::new(),
        nominated_node: nomination.map(|it| it.node.to_string()).unwrap_or_default(),
        victims: victims.take(MAX_VICTIMS).collect(),
        awaited: nomination.iter().flat_map(|it| &it.awaited).take(MAX_VICTIMS).map(Key::to_string).collect(),
    }
}

/// The record of a decision that is not carried out.
pub(crate) fn propose(pod: &Pod, decision: &Decision, now: Time) -> v1::Decision {
    let mut record = describe(pod, 1, decision, String::new(), now);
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
