//! The answer to a scrape.

use std::sync::{Arc, OnceLock};

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;

/// The content type of Prometheus's text format.
pub const TEXT_FORMAT: &str = "text/plain; version=0.0.4";

/// A registry's metrics as a response. A service's is unavailable until all of them have been registered.
#[derive(Clone, Debug, Default)]
pub struct Page(Arc<OnceLock<Registry>>);

impl Page {
    pub(crate) fn fill(&self, registry: Registry) {
        self.0.get_or_init(|| registry);
    }
}

impl From<Registry> for Page {
    fn from(registry: Registry) -> Self {
        Self(Arc::new(registry.into()))
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let mut text = String::new();
        match self.0.get().map(|registry| prometheus_text::encode(&mut text, registry)) {
            Some(Ok(())) => ([(header::CONTENT_TYPE, TEXT_FORMAT)], text).into_response(),
            Some(Err(_)) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            None => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        }
    }
}
