//! The two listeners that every service has.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::error_handling::HandleErrorLayer;
use axum::response::IntoResponse;
use axum::routing::get;
use http::{StatusCode, header};
use plimsoll_load::Policy;
use plimsoll_protos::v1::status_service_server::{StatusService, StatusServiceServer};
use plimsoll_protos::{timestamp, v1};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tower::layer::util::{Identity, Stack};
use tower::limit::GlobalConcurrencyLimitLayer;
use tower::load_shed::LoadShedLayer;
use tower::load_shed::error::Overloaded;
use tower::timeout::TimeoutLayer;
use tower::timeout::error::Elapsed;
use tower::{BoxError, ServiceBuilder};
use tracing::Span;

use crate::Status;
use crate::telemetry::{TRACEPARENT, TraceParent};
use crate::tls::{Clients, TlsFolder};

/// How long a call may take to start its answer. A stream may then go on.
const DEADLINE: Duration = Duration::from_secs(10);
/// How many calls a listener works on at once. More are refused.
const CONCURRENCY: usize = 256;
const KEEPALIVE: Duration = Duration::from_secs(20);

type Limits = Stack<TimeoutLayer, Stack<GlobalConcurrencyLimitLayer, Stack<LoadShedLayer, Identity>>>;

fn limits() -> ServiceBuilder<Limits> {
    ServiceBuilder::new().load_shed().layer(GlobalConcurrencyLimitLayer::new(CONCURRENCY)).timeout(DEADLINE)
}

fn refusal(error: BoxError) -> tonic::Status {
    if error.is::<Overloaded>() {
        tonic::Status::resource_exhausted(format!("more than {CONCURRENCY} calls are under way"))
    } else if error.is::<Elapsed>() {
        tonic::Status::deadline_exceeded(format!("no answer within {DEADLINE:?}"))
    } else {
        tonic::Status::from_error(error)
    }
}

pub(crate) async fn http(listener: TcpListener, status: Status, registry: Registry) -> Result<()> {
    let registry = Arc::new(registry);
    let ready = async move || match status.obstacles().as_slice() {
        [] => (StatusCode::OK, "ok\n".to_owned()),
        obstacles => (StatusCode::SERVICE_UNAVAILABLE, obstacles.join("\n") + "\n"),
    };
    let metrics = async move || {
        let mut text = String::new();
        match prometheus_text::encode(&mut text, &registry) {
            Ok(()) => ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text).into_response(),
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    };

    let router = axum::Router::new()
        .route("/livez", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));
    axum::serve(listener, limited(router)).await.context("the HTTP listener failed")
}

pub(crate) fn limited(router: axum::Router) -> axum::Router {
    let refuse = async |error| (StatusCode::SERVICE_UNAVAILABLE, refusal(error).message().to_owned());
    router.layer(ServiceBuilder::new().layer(HandleErrorLayer::new(refuse)).layer(limits()))
}

/// Answers the status call.
pub(crate) struct Reporter {
    /// The fields that never change.
    pub(crate) about: v1::GetStatusResponse,
    pub(crate) policy: Option<watch::Receiver<Policy>>,
    pub(crate) status: Status,
}

#[tonic::async_trait]
impl StatusService for Reporter {
    async fn get_status(
        &self,
        _: Request<v1::GetStatusRequest>,
    ) -> tonic::Result<Response<v1::GetStatusResponse>> {
        let (ready, checks) = (self.status.is_ready(), self.status.checks());
        let policy = self.policy.as_ref().map(|it| it.borrow().fingerprint()).unwrap_or_default();
        let now = Some(timestamp(crate::now()));
        Ok(Response::new(v1::GetStatusResponse { ready, checks, policy, now, ..self.about.clone() }))
    }
}

pub(crate) async fn grpc(
    listener: TcpListener,
    tls: Option<TlsFolder>,
    routes: Routes,
    reporter: Reporter,
    shutdown: CancellationToken,
) -> Result<()> {
    let (health, health_service) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(plimsoll_protos::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let health = report_health(health, reporter.status.clone());
    let routes = routes
        .add_service(health_service)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .add_service(StatusServiceServer::new(reporter));
    let server = tonic::transport::Server::builder()
        .trace_fn(call_span)
        .max_concurrent_streams(CONCURRENCY as u32)
        .http2_keepalive_interval(Some(KEEPALIVE))
        .layer(ServiceBuilder::new().map_err(refusal).layer(limits()))
        .add_routes(routes);
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let server = async {
        match tls {
            Some(tls) => {
                server
                    .serve_with_incoming_shutdown(
                        tls.accept(Clients::Certified, incoming),
                        shutdown.cancelled(),
                    )
                    .await
            }
            None => server.serve_with_incoming_shutdown(incoming, shutdown.cancelled()).await,
        }
    };
    tokio::select! {
        biased;
        () = health => Ok(()),
        result = server => result.context("the gRPC listener failed"),
    }
}

async fn report_health(health: HealthReporter, status: Status) {
    let mut changes = status.subscribe();
    loop {
        let serving = if status.is_ready() { ServingStatus::Serving } else { ServingStatus::NotServing };
        health.set_service_status("", serving).await;
        if changes.changed().await.is_err() {
            return;
        }
    }
}

/// Only a call that is part of a trace gets a span, so that probes make none.
fn call_span(request: &http::Request<()>) -> Span {
    match request.headers().get(TRACEPARENT).and_then(|value| value.to_str().ok()) {
        Some(parent) => TraceParent::from_header(parent).adopt(tracing::info_span!(
            "grpc",
            otel.name = request.uri().path(),
            otel.kind = "server"
        )),
        None => Span::none(),
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::future::join_all;
    use tonic::Code;
    use tower::ServiceExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn calls_that_hang_are_ended_and_excess_calls_are_refused() {
        let service = limits().service_fn(|()| pending::<Result<(), BoxError>>());
        let answers = join_all((0..CONCURRENCY + 3).map(|_| service.clone().oneshot(()))).await;
        let codes: Vec<_> = answers.into_iter().map(|answer| refusal(answer.unwrap_err()).code()).collect();
        let count = |code| codes.iter().filter(|it| **it == code).count();
        assert_eq!((count(Code::DeadlineExceeded), count(Code::ResourceExhausted)), (CONCURRENCY, 3));
    }
}
