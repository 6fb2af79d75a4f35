//! The gRPC services that put questions to the scheduler's task, which alone may read the engine.

use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use plimsoll_engine::{Holding, NodeSummary, PoolPlan};
use plimsoll_kube::Slim;
use plimsoll_load::estimate::Usage;
use plimsoll_protos::v1;
use plimsoll_protos::v1::explain_service_server::ExplainService;
use plimsoll_protos::v1::forecast_service_server::ForecastService;
use plimsoll_protos::v1::gap_service_server::GapService;
use plimsoll_protos::v1::inspect_service_server::InspectService;
use plimsoll_protos::v1::shadow_service_server::ShadowService;
use tokio::sync::{mpsc, oneshot};
use tonic::{Request, Response, Result, Status};

use crate::recorders::{Decisions, record};

/// A manifest's pod, with room for the rest of the request.
pub(crate) const MAX_REQUEST_BYTES: usize = (1 << 20) + 1024;
const PAGE: usize = 500;

/// One that is dropped unanswered has come before the scheduler has read the cluster.
#[derive(Debug)]
pub(crate) enum Question {
    Nodes(oneshot::Sender<Vec<NodeSummary>>),
    Rehearse(Slim<Pod>, oneshot::Sender<(v1::Decision, v1::Ranking)>),
    Shadow(oneshot::Sender<Option<v1::GetShadowReportResponse>>),
    Stacking(oneshot::Sender<Option<v1::GetStackingResponse>>),
    Hold(Holding, oneshot::Sender<Vec<PoolPlan>>),
}

#[derive(Clone)]
pub(crate) struct Inspector {
    pub(crate) questions: mpsc::Sender<Question>,
    pub(crate) decisions: Arc<Decisions>,
}

impl Inspector {
    pub(crate) async fn ask<T>(&self, question: impl FnOnce(oneshot::Sender<T>) -> Question) -> Result<T> {
        let (sender, answer) = oneshot::channel();
        // A failure drops the sender too.
        let _ = self.questions.send(question(sender)).await;
        answer.await.map_err(|_| Status::unavailable("the scheduler has not yet read the cluster"))
    }

    async fn decide(&self, json: &[u8]) -> Result<(v1::Decision, v1::Ranking)> {
        let pod = plimsoll_client::from_slice(json)
            .map_err(|error| Status::invalid_argument(format!("not a Pod: {error}")))?;
        self.ask(|answer| Question::Rehearse(pod, answer)).await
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
        let (decision, _) = self.decide(&request.into_inner().pod).await?;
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
impl ExplainService for Inspector {
    async fn explain(&self, request: Request<v1::ExplainRequest>) -> Result<Response<v1::ExplainResponse>> {
        let v1::ExplainRequest { namespace, pod, manifest, .. } = request.into_inner();
        let (decision, ranking) = if manifest.is_empty() {
            self.decisions.latest(namespace, pod).await?
        } else {
            self.decide(&manifest).await?
        };
        let mut response = v1::ExplainResponse::default();
        response.decision = Some(decision);
        response.ranking = Some(ranking);
        Ok(Response::new(response))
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

#[tonic::async_trait]
impl GapService for Inspector {
    async fn list_gaps(
        &self,
        request: Request<v1::ListGapsRequest>,
    ) -> Result<Response<v1::ListGapsResponse>> {
        let nodes = self.ask(Question::Nodes).await?;
        let gaps =
            nodes.iter().flat_map(|node| node.gaps.iter().map(|signal| (node.name.as_str(), *signal, "")));
        Ok(Response::new(request.into_inner().answer(gaps)))
    }
}

#[tonic::async_trait]
impl ForecastService for Inspector {
    type ListNodeForecastsStream = BoxStream<'static, Result<v1::ListNodeForecastsResponse>>;

    async fn list_node_forecasts(
        &self,
        _: Request<v1::ListNodeForecastsRequest>,
    ) -> Result<Response<Self::ListNodeForecastsStream>> {
        let nodes = self.ask(Question::Nodes).await?;
        let mut nodes: Vec<_> =
            nodes.iter().filter_map(|node| Some(v1::NodeForecast::new(&node.name, node.forecast?))).collect();
        nodes.sort_unstable_by(|a, b| a.node.cmp(&b.node));
        let pages = stream::iter(nodes).chunks(PAGE).map(|nodes| {
            let mut page = v1::ListNodeForecastsResponse::default();
            page.nodes = nodes;
            Ok(page)
        });
        Ok(Response::new(pages.boxed()))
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
