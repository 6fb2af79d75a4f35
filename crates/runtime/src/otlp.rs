//! The way to a receiver of traces, from the flag or else from OpenTelemetry's own variables.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use opentelemetry_otlp::{WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};
use url::Url;

use crate::files::read_small;
use crate::{Check, Status};

pub(crate) const EXPORT_DEADLINE: Duration = Duration::from_secs(3);

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The one for traces, or else the one for every signal.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// `None` if traces are off. They are never worth a failed start, so an error goes to the check as well.
pub(crate) fn provider(
    service: &'static str,
    flag: Option<&Url>,
    status: &Status,
) -> Option<(Result<SdkTracerProvider>, Check)> {
    let is_off = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        || variable("OTEL_TRACES_EXPORTER").is_some_and(|value| value == "none");
    let endpoint = flag.map(Url::to_string).or_else(|| setting("ENDPOINT")).filter(|_| !is_off)?;
    let check = status.optional("traces");
    let protocol = setting("PROTOCOL").filter(|_| flag.is_none());
    let provider = exporter(&endpoint, protocol.as_deref()).map(|inner| {
        let name = variable("OTEL_SERVICE_NAME").unwrap_or_else(|| service.into());
        SdkTracerProvider::builder()
            .with_resource(Resource::builder().with_service_name(name).build())
            .with_batch_exporter(Reporting { inner, check: check.clone() })
            .build()
    });
    Some((provider, check))
}

fn exporter(endpoint: &str, protocol: Option<&str>) -> Result<opentelemetry_otlp::SpanExporter> {
    let protocol = protocol.unwrap_or("grpc");
    ensure!(protocol == "grpc", "OTEL_EXPORTER_OTLP_PROTOCOL is {protocol}, and only grpc is spoken");
    let mut builder = opentelemetry_otlp::SpanExporter::builder().with_tonic().with_endpoint(endpoint);
    if setting("TIMEOUT").is_none() {
        builder = builder.with_timeout(EXPORT_DEADLINE);
    }
    let is_insecure = setting("INSECURE").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if endpoint.starts_with("https://") || !(endpoint.contains("://") || is_insecure) {
        builder = builder.with_tls_config(tls()?);
    }
    Ok(builder.build()?)
}

fn tls() -> Result<ClientTlsConfig> {
    let file = |name| {
        let read = |path| read_small(Path::new(&path)).with_context(|| format!("OTEL_EXPORTER_OTLP_{name}"));
        setting(name).map(read).transpose()
    };
    let config = match file("CERTIFICATE")? {
        Some(authority) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    Ok(match file("CLIENT_CERTIFICATE")?.zip(file("CLIENT_KEY")?) {
        Some((certificate, key)) => config.identity(Identity::from_pem(certificate, key)),
        None => config,
    })
}

/// Tells the check how each export has gone.
#[derive(Debug)]
struct Reporting {
    inner: opentelemetry_otlp::SpanExporter,
    check: Check,
}

impl SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.inner.export(batch).await;
        match &result {
            Ok(()) => self.check.pass("the last spans were sent"),
            Err(error) => self.check.fail(format!("spans cannot be sent: {:.500}", error.to_string())),
        }
        result
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.inner.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}
