//! The pods that rebalancing and consolidation have moved.

use anyhow::Result;
use plimsoll_protos::v1;
use plimsoll_protos::v1::move_service_client::MoveServiceClient;
use serde::Serialize;
use tonic::Code;

use crate::output::section;
use crate::services::{Access, SCHEDULER, unless};
use crate::spell::Moment;

/// How many a table shows.
const SHOWN: usize = 10;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Move {
    pub(crate) at: Moment,
    pub(crate) namespace: String,
    pub(crate) pod: String,
    pub(crate) workload_kind: String,
    pub(crate) workload: String,
    pub(crate) from: String,
    /// `relief` or `consolidation`.
    pub(crate) purpose: &'static str,
    pub(crate) cause: String,
    pub(crate) replacement: Option<Replacement>,
    #[serde(skip)]
    pub(crate) uid: String,
}

#[derive(Clone, Serialize)]
pub(crate) struct Replacement {
    pub(crate) pod: String,
    pub(crate) node: String,
    #[serde(skip)]
    pub(crate) uid: String,
}

/// Newest first. A scheduler of an earlier release remembers none.
pub(crate) async fn list(access: &Access, namespace: Option<&str>) -> Result<Vec<Move>> {
    let (mut client, mut request) =
        (MoveServiceClient::new(access.connect(SCHEDULER).await?), v1::ListMovesRequest::default());
    request.namespace = namespace.unwrap_or_default().into();
    let answer = access
        .call(SCHEDULER, async { unless(Code::Unimplemented, client.list_moves(request).await) })
        .await?;
    Ok(answer.into_iter().flat_map(|answer| answer.moves).map(Move::from).collect())
}

impl From<v1::Move> for Move {
    fn from(moved: v1::Move) -> Self {
        let workload = moved.workload.unwrap_or_default();
        Self {
            at: Moment::of(moved.at).unwrap_or_default(),
            namespace: workload.namespace,
            pod: moved.pod,
            workload_kind: workload.kind,
            workload: workload.name,
            from: moved.node,
            purpose: if moved.consolidates { "consolidation" } else { "relief" },
            cause: moved.cause,
            replacement: moved.replacement.map(|v1::Replacement { pod, uid, node, .. }| Replacement {
                pod,
                node,
                uid,
            }),
            uid: moved.uid,
        }
    }
}

impl Move {
    /// Such as `was moved off a 5m ago, to relieve that node (cpu stays at 82%, above 65%)`.
    pub(crate) fn story(&self) -> String {
        let aim = if self.purpose == "relief" { "relieve" } else { "empty" };
        format!("was moved off {} {} ago, to {aim} that node ({})", self.from, self.at.age(), self.cause)
    }
}

pub(crate) fn table(moves: &[Move]) -> String {
    let rows = moves.iter().take(SHOWN).map(|moved| {
        let to = moved.replacement.as_ref().map_or("-", |it| &it.node);
        [
            moved.at.age(),
            format!("{}/{}", moved.namespace, moved.pod),
            moved.from.clone(),
            to.into(),
            moved.cause.clone(),
        ]
    });
    let title = if moves.len() > SHOWN {
        format!("The latest {SHOWN} of {} moves:", moves.len())
    } else {
        "Moves:".into()
    };
    section(&title, ["AGE", "POD", "FROM", "TO", "WHY"], rows)
}
