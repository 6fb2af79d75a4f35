//! The pods that wait, and the latest that were placed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use plimsoll_engine::Rehearsal;
use plimsoll_engine::model::Pod;
use plimsoll_protos::{timestamp, v1};
use tonic::Result;

use super::explanation::{explanation, fit, rehearse};
use super::{Inspector, View};

const WORKLOADS: usize = 25;
const PLACED: usize = 100;
/// A scheduler that is busy answers seldom, and the list must not wait for every remedy.
const REMEDIES_FOR: Duration = Duration::from_secs(2);

pub(super) async fn list(
    inspector: &Inspector,
    request: v1::ListExplanationsRequest,
) -> Result<v1::ListExplanationsResponse> {
    let v1::ListExplanationsRequest { namespace, search, with_remedies, .. } = request;
    let mut response = v1::ListExplanationsResponse::default();

    let mut pods = inspector.ask(|view| view.engine.waiting().cloned().collect::<Vec<_>>()).await?;
    pods.retain(|pod| {
        (namespace.is_empty() || pod.key.namespace == namespace) && pod.key.to_string().contains(&search)
    });
    response.waiting_pods = pods.len() as u32;
    let workloads = by_workload(pods);
    let latest = workloads
        .iter()
        .map(|(pod, _)| inspector.decisions.latest(pod.key.namespace.to_string(), pod.key.name.to_string()));
    let (decisions, began) = (join_all(latest).await, Instant::now());
    for ((pod, pods), decision) in workloads.into_iter().zip(decisions) {
        let mut waiting = v1::Waiting::default();
        (waiting.since, waiting.pods) = (Some(timestamp(pod.life.waiting_since)), pods);
        let (namespace, name) = (pod.key.namespace.to_string(), pod.key.name.to_string());
        // Its decision may have left the memory, while NATS is away.
        let decision = decision.unwrap_or_else(|_| {
            (v1::Decision { namespace, pod: name, ..v1::Decision::default() }, v1::Ranking::default())
        });
        let explanation = waiting.explanation.insert(explanation(decision));
        if with_remedies && began.elapsed() < REMEDIES_FOR {
            explanation.fit = Some(inspector.ask(move |view| try_again(view, &pod)).await?);
        }
        response.waiting.push(waiting);
    }

    let placed = inspector.decisions.remembered(&namespace).filter(|(it, _)| {
        !it.node.is_empty()
            && (it.node.contains(&search) || format!("{}/{}", it.namespace, it.pod).contains(&search))
    });
    for (mut decision, ranking) in placed.take(PLACED) {
        decision.candidates.truncate(2);
        response.placed.push(explanation((decision, ranking)));
    }
    Ok(response)
}

/// The pod of each that has waited longest, and how many wait.
fn by_workload(mut pods: Vec<Arc<Pod>>) -> Vec<(Arc<Pod>, u32)> {
    pods.sort_unstable_by(|a, b| (a.life.waiting_since, &a.key).cmp(&(b.life.waiting_since, &b.key)));
    let (mut workloads, mut places) = (Vec::new(), BTreeMap::new());
    for pod in pods {
        let place = *places.entry(pod.workload()).or_insert_with(|| {
            workloads.push((pod, 0));
            workloads.len() - 1
        });
        workloads[place].1 += 1;
    }
    workloads.truncate(WORKLOADS);
    workloads
}

fn try_again(View { engine, now, .. }: View, pod: &Pod) -> v1::Fit {
    let mut rehearsal = Rehearsal::default();
    (rehearsal.pod, rehearsal.extras) = (pod.clone(), engine.extras(pod).clone());
    fit(pod, rehearse(engine, &rehearsal, now), now)
}
