//! Logs and traces, and the passing of W3C trace context.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::ops::Range;
use std::time::SystemTime;

use anyhow::{Context, Result};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{KeyValue, global};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, fmt};

use crate::Status;
use crate::otlp::{self, EXPORT_DEADLINE};
use crate::settings::{Common, LogFormat};

/// The name of the header that carries a [`TraceParent`], in NATS and in gRPC.
pub const TRACEPARENT: &str = "traceparent";

/// Sends the spans that are still queued, when told to.
pub(crate) struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    pub(crate) fn install(service: &'static str, settings: &Common, status: &Status) -> Result<Self> {
        let logs = fmt::layer().with_writer(io::stderr).with_ansi(io::stderr().is_terminal());
        let logs = match settings.log_format {
            LogFormat::Text => logs.boxed(),
            LogFormat::Json => logs.json().flatten_event(true).boxed(),
        };
        // The bus reports its own state once; the client would report every attempt to connect.
        let level = EnvFilter::try_new(format!("async_nats=off,kube_client=off,{}", settings.log_level))
            .context("--log-level")?;
        let logs = logs.with_filter(level.and(filter_fn(is_event)));

        let export = otlp::provider(service, settings.otlp_endpoint.as_ref(), status);
        let provider = export.as_ref().and_then(|(provider, _)| provider.as_ref().ok().cloned());
        provider.iter().cloned().for_each(global::set_tracer_provider);
        let traces = provider.as_ref().map(|provider| {
            let ours = Targets::new().with_target("plimsoll", Level::INFO);
            tracing_opentelemetry::layer()
                .with_location(false)
                .with_target(false)
                .with_threads(false)
                .with_tracked_inactivity(false)
                .with_tracer(provider.tracer(service))
                .with_filter(ours)
        });
        tracing_subscriber::registry().with(logs).with(traces).try_init()?;
        match export {
            Some((Ok(_), check)) => check.pass("no span has been sent yet"),
            Some((Err(error), check)) => check.fail(format!("traces are off: {error:#}")),
            None => {}
        }
        Ok(Self(provider))
    }

    pub(crate) fn flush(self) {
        if let Some(Err(error)) = self.0.map(|provider| provider.shutdown_with_timeout(EXPORT_DEADLINE)) {
            tracing::warn!(%error, "the last spans were not sent");
        }
    }
}

fn is_event(metadata: &tracing::Metadata<'_>) -> bool {
    metadata.is_event()
}

/// A span's place in a trace, in the form that travels between services.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceParent(String);

impl TraceParent {
    /// The place of `span`, if it is being traced.
    pub fn of(span: &Span) -> Option<Self> {
        if !is_traced(span) {
            return None;
        }
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&span.context(), &mut headers);
        headers.remove(TRACEPARENT).map(Self)
    }

    /// The place that a header names.
    pub fn from_header(value: &str) -> Self {
        Self(value.chars().take(128).collect())
    }

    /// The value of the header.
    pub fn header(&self) -> &str {
        &self.0
    }

    /// Makes `span` a child of this place.
    pub fn adopt(&self, span: Span) -> Span {
        // This fails only when traces are off.
        let _ = span.set_parent(self.context());
        span
    }

    /// Has `span`, which is in another trace, refer to this place.
    pub fn link_from(&self, span: &Span) {
        span.add_link(self.context().span().span_context().clone());
    }

    fn context(&self) -> opentelemetry::Context {
        TraceContextPropagator::new().extract(&HashMap::from([(TRACEPARENT.to_owned(), self.0.clone())]))
    }
}

/// Whether what is recorded on `span` goes anywhere. With traces off, a span is not always disabled.
pub fn is_traced(span: &Span) -> bool {
    span.context().span().span_context().is_valid()
}

/// Adds a child to `parent` for something that has already happened.
pub fn record_span(
    parent: &Span,
    name: &'static str,
    time: Range<SystemTime>,
    attributes: impl IntoIterator<Item = (String, String)>,
) {
    let tracer = global::tracer("plimsoll");
    let attributes = attributes.into_iter().map(|(key, value)| KeyValue::new(key, value));
    let span = tracer.span_builder(name).with_start_time(time.start).with_attributes(attributes);
    span.start_with_context(&tracer, &parent.context()).end_with_timestamp(time.end);
}

/// The ID of the trace that `span` is in. With traces off it is random, and still ties records together.
pub fn trace_id(span: &Span) -> String {
    let context = span.context();
    let span = context.span();
    if span.span_context().is_valid() {
        span.span_context().trace_id().to_string()
    } else {
        format!("{:032x}", fastrand::u128(1..))
    }
}
