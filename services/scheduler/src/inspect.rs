//! `InspectService` and `ShadowService`: they put questions to the scheduler's task, which alone may read the engine.

use futures::stream::{self, BoxStream, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use plimsoll_engine::NodeSummary;
use plimsoll_load::estimate::Usage;
use plimsoll_protos::v1;
use plimsoll_protos::v1::inspect_service_server::InspectService;
use plimsoll_protos::v1::shadow_service_server::ShadowService;
use tokio::sync::{mpsc, oneshot};
use tonic::{Request, Response, Result, Status};

use crate::input::Input;
use crate::record;
use crate::slim::Slim;

/// A manifest's pod, with room for the rest of the request.
pub(crate) const MAX_REQUEST_BYTES: usize = (1 << 20) + 1024;
const PAGE: usize = 500;

/// One that is dropped unanswered has come before the scheduler has read the cluster.
#[derive(Debug)]
pub(crate) enum Question {
    Nodes(oneshot::Sender<Vec<NodeSummary>>),
    Rehearse(Slim<Pod>, oneshot::Sender<v1::Decision>),
    Shadow(oneshot::Sender<Option<v1::GetShadowReportResponse>>),
    Stacking(oneshot::Sender<Option<v1::GetStackingResponse>>),
}

#[derive(Clone)]
pub(crate) struct Inspector(pub(crate) mpsc::Sender<Input>);

impl Inspector {
    async fn ask<T>(&self, question: impl FnOnce(oneshot::Sender<T>) -> Question) -> Result<T> {
        let (sender, answer) = oneshot::channel();
        // A failure drops the sender too.
        let _ = self.0.send(Input::Question(question(sender))).await;
        answer.await.map_err(|_| Status::unavailable("the scheduler has not yet read the cluster"))
    }
}

#[tonic::async_trait]
impl InspectService for Inspector {
    type ListNodesStream = BoxStream<'static, Result<v1::ListNodesResponse>>;

    async fn list_nodes(&self, _: Request<v1::ListNodesRequest>) -> Result<Response<Self::ListNodesStream>> {
        let mut nodes = self.ask(Question::Nodes).await?;
        nodes.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let pages = stream::iter(nodes).map(|node| state(&node)).chunks(PAGE);
        Ok(Response::new(pages.map(|nodes| Ok(v1::ListNodesResponse { nodes })).boxed()))
    }

    async fn rehearse(
        &self,
        request: Request<v1::RehearseRequest>,
    ) -> Result<Response<v1::RehearseResponse>> {
        let pod = plimsoll_kube::from_slice(&request.into_inner().pod)
            .map_err(|error| Status::invalid_argument(format!("not a Pod: {error}")))?;
        let decision = self.ask(|answer| Question::Rehearse(pod, answer)).await?;
        Ok(Response::new(v1::RehearseResponse { decision: Some(decision) }))
    }

    async fn get_shadow_report(
        &self,
        _: Request<v1::GetShadowReportRequest>,
    ) -> Result<Response<v1::GetShadowReportResponse>> {
        in_shadow(self.ask(Question::Shadow).await?)
    }
}

#[tonic::async_trait]
impl ShadowService for Inspector {
    async fn get_stacking(
        &self,
        _: Request<v1::GetStackingRequest>,
    ) -> Result<Response<v1::GetStackingResponse>> {
        in_shadow(self.ask(Question::Stacking).await?)
    }
}

fn in_shadow<T>(answer: Option<T>) -> Result<Response<T>> {
    answer.map(Response::new).ok_or_else(|| Status::failed_precondition("the scheduler is not in shadow"))
}

fn state(node: &NodeSummary) -> v1::NodeState {
    let shares = |Usage { cpu, memory }| Some(v1::Shares { cpu, memory });
    let excess = node.excess.zip(node.load.as_ref());
    v1::NodeState {
        name: node.name.to_string(),
        load: node.load.as_ref().map(|load| v1::NodeLoad::new(&node.name, load, 0)),
        load_data: record::load_data(node.data).into(),
        requested: shares(node.requested),
        arriving_pods: node.arriving_pods,
        arriving: shares(node.arriving),
        excess: excess.map(|(excess, load)| record::excess(&node.name, &excess, load.sampled_at)),
    }
}
