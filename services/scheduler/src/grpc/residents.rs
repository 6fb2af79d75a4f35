//! The pods that use most. They are gathered in many short questions, between which pods are placed.

use plimsoll_engine::{Mobility, Resident};
use plimsoll_load::estimate::Usage;
use plimsoll_protos::v1;
use tonic::Result;

use super::{Inspector, View};

const MOST: usize = 250;
const NODES_A_QUESTION: usize = 100;
const TRIALS_A_QUESTION: usize = 10;

pub(super) async fn list(
    inspector: &Inspector,
    request: v1::ListResidentsRequest,
) -> Result<v1::ListResidentsResponse> {
    let v1::ListResidentsRequest { mut nodes, namespace, limit, by_memory, .. } = request;
    if nodes.is_empty() {
        nodes = inspector.nodes().await?.into_iter().map(|node| node.name.into()).collect();
    }
    nodes.sort_unstable();
    nodes.dedup();
    let limit = if limit == 0 { MOST } else { MOST.min(limit as usize) };
    let rank = |it: &Resident| it.used.map_or(-1.0, |used| if by_memory { used.memory } else { used.cpu });

    let (mut response, mut busiest, mut used) =
        (v1::ListResidentsResponse::default(), Vec::new(), Usage::default());
    for nodes in nodes.chunks(NODES_A_QUESTION).map(<[_]>::to_vec) {
        let read = move |View { engine, now, .. }: View| {
            nodes.iter().flat_map(|node| engine.residents(node, now)).collect::<Vec<_>>()
        };
        for resident in inspector.ask(read).await? {
            if namespace.is_empty() || resident.pod.key.namespace == namespace {
                response.pods += 1;
                response.measured += u32::from(resident.used.is_some());
                used.add(resident.used.unwrap_or_default(), 1.0);
                busiest.push(resident);
            }
        }
        busiest.sort_unstable_by(|a, b| rank(b).total_cmp(&rank(a)).then_with(|| a.pod.key.cmp(&b.pod.key)));
        busiest.truncate(limit);
    }
    response.used = Some(used.into());

    for residents in busiest.chunks(TRIALS_A_QUESTION) {
        let pods: Vec<_> = residents.iter().map(|it| it.pod.key.clone()).collect();
        let try_moves = move |View { engine, now, .. }: View| {
            pods.iter().map(|pod| engine.mobility(pod, now)).collect::<Vec<_>>()
        };
        let mobilities = inspector.ask(try_moves).await?;
        response
            .residents
            .extend(residents.iter().zip(mobilities).map(|(it, mobility)| message(it, mobility.as_ref())));
    }
    Ok(response)
}

fn message(Resident { pod, node, used, .. }: &Resident, mobility: Option<&Mobility>) -> v1::Resident {
    let mut message = v1::Resident::default();
    message.workload = Some((&pod.workload()).into());
    message.pod = pod.key.name.to_string();
    message.node = node.to_string();
    message.requested = Some(pod.requests.usage().into());
    message.used = used.map(Into::into);
    if let Some(Mobility::CanMove(name) | Mobility::Budget(name)) = mobility {
        message.mobility_detail = name.to_string();
    }
    message.set_mobility(match mobility {
        Some(Mobility::CanMove(_)) => v1::Mobility::CanMove,
        None | Some(Mobility::Leaving) => v1::Mobility::Leaving,
        Some(Mobility::OfTheNode) => v1::Mobility::OfTheNode,
        Some(Mobility::SystemCritical) => v1::Mobility::SystemCritical,
        Some(Mobility::NoReplica) => v1::Mobility::NoReplica,
        Some(Mobility::InGroup) => v1::Mobility::InGroup,
        Some(Mobility::Kept) => v1::Mobility::Kept,
        Some(Mobility::Extended) => v1::Mobility::Extended,
        Some(Mobility::NotReady) => v1::Mobility::NotReady,
        Some(Mobility::OnlyReplica) => v1::Mobility::OnlyReplica,
        Some(Mobility::Budget(_)) => v1::Mobility::Budget,
        Some(Mobility::Refused) => v1::Mobility::Refused,
        Some(Mobility::NotMeasured) => v1::Mobility::NotMeasured,
        Some(Mobility::NoDestination) => v1::Mobility::NoDestination,
        Some(_) => v1::Mobility::Unspecified,
    });
    message
}
