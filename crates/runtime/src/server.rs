//! The two listeners that every service has.

use std::time::Duration;

use anyhow::{Context, Result};
use axum::routing::get;
use http::StatusCode;
use plimsoll_load::Policy;
use plimsoll_protos::v1::status_service_server::{StatusService, StatusServiceServer};
use plimsoll_protos::{timestamp, v1};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tower::ServiceBuilder;
use tracing::Span;

use crate::Status;
use crate::limits::{CONCURRENCY, limited, limits, refusal};
use crate::metrics::Page;
use crate::telemetry::{TRACEPARENT, TraceParent};
use crate::tls::{Clients, TlsFolder};

const KEEPALIVE: Duration = Duration::from_secs(20);

pub(crate) async fn http(listener: TcpListener, status: Status, metrics: Page) -> Result<()> {
    let ready = async move || match status.obstacles().as_slice() {
        [] => (StatusCode::OK, "ok\n".to_owned()),
        obstacles => (StatusCode::SERVICE_UNAVAILABLE, obstacles.join("\n") + "\n"),
    };
    let router = axum::Router::new()
        .route("/livez", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));
    axum::serve(listener, limited(router)).await.context("the HTTP listener failed")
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
        let policy = self.policy.as_ref().map(|policy| policy.borrow().fingerprint()).unwrap_or_default();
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
