//! Receives OTLP, and passes it on through Jaeger's own gRPC API, which keeps links between traces.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use http::uri::PathAndQuery;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1 as otlp;
use tokio::net::TcpListener;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint, Server};
use tonic::{Request, Response, Status};

/// Serves OTLP on `listener` for the Jaeger whose collector is at `url`.
pub async fn bridge(listener: TcpListener, url: String) -> Result<()> {
    let bridge = Bridge(Endpoint::from_shared(url)?.timeout(Duration::from_secs(5)).connect_lazy());
    Ok(Server::builder()
        .add_service(TraceServiceServer::new(bridge))
        .serve_with_incoming(TcpIncoming::from(listener))
        .await?)
}

struct Bridge(Channel);

#[tonic::async_trait]
impl TraceService for Bridge {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> tonic::Result<Response<ExportTraceServiceResponse>> {
        for resource in request.into_inner().resource_spans {
            let mut attributes = resource.resource.into_iter().flat_map(|it| it.attributes).map(tag);
            let process =
                attributes.find(|it| it.key == "service.name").map(|it| Process { service_name: it.text });
            let spans = resource.scope_spans.into_iter().flat_map(|scope| scope.spans).map(span).collect();
            let mut client = tonic::client::Grpc::new(self.0.clone());
            client.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
            let path = PathAndQuery::from_static("/jaeger.api_v2.CollectorService/PostSpans");
            let request = Request::new(PostSpans { batch: Some(Batch { spans, process }) });
            let _: Response<()> = client.unary(request, path, tonic_prost::ProstCodec::default()).await?;
        }
        Ok(ExportTraceServiceResponse::default().into())
    }
}

fn span(span: otlp::Span) -> Span {
    let parent = Some(span.parent_span_id).filter(|id| !id.is_empty());
    let parent =
        parent.map(|span_id| Reference { trace_id: span.trace_id.clone(), span_id, follows_from: false });
    let links = span.links.into_iter().map(|it| Reference {
        trace_id: it.trace_id,
        span_id: it.span_id,
        follows_from: true,
    });
    Span {
        trace_id: span.trace_id,
        id: span.span_id,
        name: span.name,
        references: parent.into_iter().chain(links).collect(),
        start: Some((SystemTime::UNIX_EPOCH + Duration::from_nanos(span.start_time_unix_nano)).into()),
        duration: Duration::from_nanos(span.end_time_unix_nano.saturating_sub(span.start_time_unix_nano))
            .try_into()
            .ok(),
        tags: span.attributes.into_iter().map(tag).collect(),
    }
}

fn tag(attribute: KeyValue) -> Tag {
    let text = match attribute.value.and_then(|it| it.value) {
        Some(any_value::Value::StringValue(text)) => text,
        Some(any_value::Value::IntValue(number)) => number.to_string(),
        Some(any_value::Value::BoolValue(truth)) => truth.to_string(),
        other => format!("{other:?}"),
    };
    Tag { key: attribute.key, text }
}

#[derive(prost::Message)]
struct PostSpans {
    #[prost(message, optional, tag = "1")]
    batch: Option<Batch>,
}

#[derive(prost::Message)]
struct Batch {
    #[prost(message, repeated, tag = "1")]
    spans: Vec<Span>,
    #[prost(message, optional, tag = "2")]
    process: Option<Process>,
}

#[derive(prost::Message)]
struct Process {
    #[prost(string, tag = "1")]
    service_name: String,
}

#[derive(prost::Message)]
struct Span {
    #[prost(bytes, tag = "1")]
    trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    id: Vec<u8>,
    #[prost(string, tag = "3")]
    name: String,
    #[prost(message, repeated, tag = "4")]
    references: Vec<Reference>,
    #[prost(message, optional, tag = "6")]
    start: Option<prost_types::Timestamp>,
    #[prost(message, optional, tag = "7")]
    duration: Option<prost_types::Duration>,
    #[prost(message, repeated, tag = "8")]
    tags: Vec<Tag>,
}

#[derive(prost::Message)]
struct Reference {
    #[prost(bytes, tag = "1")]
    trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    span_id: Vec<u8>,
    /// On the wire, an enum of two values is a boolean.
    #[prost(bool, tag = "3")]
    follows_from: bool,
}

#[derive(prost::Message)]
struct Tag {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "3")]
    text: String,
}
