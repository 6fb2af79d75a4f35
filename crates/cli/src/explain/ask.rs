//! Puts questions about pods to a scheduler.

use anyhow::Result;
use plimsoll_protos::v1;
use plimsoll_protos::v1::decision_service_client::DecisionServiceClient;
use plimsoll_protos::v1::explain_service_client::ExplainServiceClient;
use plimsoll_protos::v1::inspect_service_client::InspectServiceClient;
use tonic::transport::Channel;
use tonic::{Code, Response};

use crate::services::{Access, SCHEDULER, unless};

#[derive(clap::Args)]
pub(crate) struct Jaeger {
    /// Where Jaeger is, for links to traces [default: the chart's traceUrl]
    #[arg(long, env = "PLIMSOLL_TRACE_URL", value_name = "URL")]
    trace_url: Option<String>,
}

impl Jaeger {
    pub(crate) fn url(&self, access: &Access) -> Option<String> {
        self.trace_url.clone().or_else(|| access.trace_url())
    }
}

/// A pod's latest decision, if one is known.
pub(super) async fn latest(
    access: &Access,
    namespace: &str,
    pod: &str,
) -> Result<Option<v1::ExplainResponse>> {
    let (scheduler, mut request) = (access.connect(SCHEDULER).await?, v1::ExplainRequest::default());
    (request.namespace, request.pod) = (namespace.into(), pod.into());
    access.call(SCHEDULER, async { unless(Code::NotFound, explain(scheduler, request).await) }).await
}

/// The decision that a pod would get now.
pub(super) async fn rehearse(
    access: &Access,
    pod: Vec<u8>,
    company: v1::Company,
) -> Result<v1::ExplainResponse> {
    let (scheduler, mut request) = (access.connect(SCHEDULER).await?, v1::ExplainRequest::default());
    (request.manifest, request.company) = (pod, Some(company));
    Ok(access.call(SCHEDULER, explain(scheduler, request)).await?.into_inner())
}

/// A scheduler that is older than `ExplainService` gives the decision alone.
async fn explain(
    scheduler: Channel,
    request: v1::ExplainRequest,
) -> tonic::Result<Response<v1::ExplainResponse>> {
    let answer = ExplainServiceClient::new(scheduler.clone()).explain(request.clone()).await;
    if let Some(answer) = unless(Code::Unimplemented, answer)? {
        return Ok(Response::new(answer));
    }
    let (v1::ExplainRequest { namespace, pod, manifest, .. }, mut answer) =
        (request, v1::ExplainResponse::default());
    answer.decision = if manifest.is_empty() {
        let mut client = DecisionServiceClient::new(scheduler);
        client.get_decision(v1::GetDecisionRequest { namespace, pod }).await?.into_inner().decision
    } else {
        let mut client = InspectServiceClient::new(scheduler);
        client.rehearse(v1::RehearseRequest { pod: manifest }).await?.into_inner().decision
    };
    Ok(Response::new(answer))
}
