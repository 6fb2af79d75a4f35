//! The weighted signals that nodes lack. A scheduler knows which those are, and the collectors know why.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::join_all;
use plimsoll_load::Signal;
use plimsoll_protos::v1;
use plimsoll_protos::v1::gap_service_client::GapServiceClient;
use tonic::Code;
use tonic::transport::Channel;

use super::finding::{Finding, Part};
use crate::output::describe;
use crate::services::{Access, SCHEDULER, unless};
use crate::spell::some;

/// How many nodes the collectors are asked about. So many names fit any request.
const ASKED: usize = 200;

/// A release that has no such service lists none.
pub(super) async fn list(
    access: &Access,
    component: &str,
    channel: Channel,
    nodes: &[&str],
) -> Result<Vec<v1::Gap>> {
    let (mut client, mut request) = (GapServiceClient::new(channel), v1::ListGapsRequest::default());
    request.nodes = nodes.iter().map(|node| (*node).into()).collect();
    let answer =
        access.call(component, async { unless(Code::Unimplemented, client.list_gaps(request).await) });
    Ok(answer.await?.map(|answer| answer.gaps).unwrap_or_default())
}

pub(super) async fn examine(
    access: &Access,
    gaps: Result<Vec<v1::Gap>>,
    collectors: &[Channel],
) -> Vec<Finding> {
    let gaps = match gaps {
        Ok(gaps) if gaps.is_empty() => return Vec::new(),
        Ok(gaps) => gaps,
        Err(error) => {
            let advice = format!("Only a {SCHEDULER} can say which signals the nodes lack.");
            return vec![Finding::unknown(Part::Nodes, describe(&error), advice).about("signals")];
        }
    };
    let mut nodes: Vec<_> = gaps.iter().map(|gap| gap.node.as_str()).collect();
    nodes.dedup();
    nodes.truncate(ASKED);
    let answers =
        join_all(collectors.iter().map(|channel| list(access, "collector", channel.clone(), &nodes))).await;
    let causes: Vec<_> = answers.into_iter().flatten().flatten().collect();

    let mut lacking = BTreeMap::<_, Vec<_>>::new();
    for gap in &gaps {
        let Some(signal) = Signal::ALL.into_iter().find(|signal| v1::Signal::from(*signal) == gap.signal())
        else {
            continue;
        };
        let known = causes.iter().filter(|known| (&known.node, known.signal) == (&gap.node, gap.signal));
        let mut known: Vec<_> = known.map(|known| known.cause.as_str()).collect();
        known.dedup();
        lacking.entry((signal, known.join(", and "))).or_default().push(gap.node.as_str());
    }
    let findings = lacking.into_iter().map(|((signal, cause), nodes)| {
        let cause = if cause.is_empty() { "no collector that was asked knows why" } else { &cause };
        let detail = format!("it has a weight, and is not known of {}: {cause}", some(nodes));
        let advice = format!("Mend that, or set signals.{signal}.weight to 0 for those nodes' pool.");
        Finding::problem(Part::Nodes, detail, advice).about(format!("signal {signal}"))
    });
    findings.collect()
}
