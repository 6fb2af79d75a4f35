//! `InspectService`.

use futures::StreamExt;
use plimsoll_protos::v1;
use plimsoll_protos::v1::inspect_service_server::InspectService;
use tonic::{Request, Response, Result};

use super::Inspector;
use super::nodes::{Pages, pages, state};

#[tonic::async_trait]
impl InspectService for Inspector {
    type ListNodesStream = Pages<v1::ListNodesResponse>;

    async fn list_nodes(&self, _: Request<v1::ListNodesRequest>) -> Result<Response<Self::ListNodesStream>> {
        let states = self.nodes().await?.into_iter().map(|node| state(&node));
        Ok(Response::new(pages(states).map(|nodes| Ok(v1::ListNodesResponse { nodes })).boxed()))
    }

    async fn rehearse(
        &self,
        request: Request<v1::RehearseRequest>,
    ) -> Result<Response<v1::RehearseResponse>> {
        let answer = self.try_out(&request.into_inner().pod, None).await?;
        Ok(Response::new(v1::RehearseResponse { decision: answer.decision }))
    }

    async fn get_shadow_report(
        &self,
        _: Request<v1::GetShadowReportRequest>,
    ) -> Result<Response<v1::GetShadowReportResponse>> {
        Ok(Response::new(self.trial_in_shadow().await?.reviews.unwrap_or_default()))
    }
}
