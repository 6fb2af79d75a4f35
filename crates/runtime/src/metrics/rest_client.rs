//! client-go's `rest_client_*` metrics. As there, they count every client of the process.

use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::Instant;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Request, Response};
use kube::Config;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tower::{Layer, Service};

type Labels<const N: usize> = [(&'static str, String); N];

const BUCKETS: [f64; 12] = [0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0];

static REQUESTS: LazyLock<Family<Labels<3>, Counter>> = LazyLock::new(Family::default);
static DURATIONS: LazyLock<Family<Labels<2>, Histogram>> =
    LazyLock::new(|| Family::new_with_constructor(|| Histogram::new(BUCKETS)));

pub(super) fn register(registry: &mut Registry) {
    registry.register("rest_client_requests", "Requests to the API server, by status", REQUESTS.clone());
    registry.register(
        "rest_client_request_duration_seconds",
        "The time until the API server starts to answer",
        DURATIONS.clone(),
    );
}

/// The layer of a client that counts its requests.
pub(crate) struct Meter {
    host: String,
}

impl Meter {
    pub(crate) fn of(config: &Config) -> Self {
        let authority = config.cluster_url.authority().map_or("", |authority| authority.as_str());
        Self { host: authority.rsplit('@').next().unwrap_or_default().into() }
    }
}

impl<S> Layer<S> for Meter {
    type Service = Metered<S>;

    fn layer(&self, inner: S) -> Metered<S> {
        Metered { inner, host: self.host.clone() }
    }
}

pub(crate) struct Metered<S> {
    inner: S,
    host: String,
}

impl<S, A, B> Service<Request<A>> for Metered<S>
where
    S: Service<Request<A>, Response = Response<B>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<A>) -> Self::Future {
        let mut call = Call {
            host: self.host.clone(),
            method: request.method().to_string(),
            started: Instant::now(),
            status: None,
        };
        Box::pin(self.inner.call(request).inspect(move |answer| call.answered(answer.as_ref().ok())))
    }
}

/// Counts when it is dropped, so that a call which is given up at its deadline counts as an error.
struct Call {
    host: String,
    method: String,
    started: Instant,
    status: Option<u16>,
}

impl Call {
    fn answered<B>(&mut self, answer: Option<&Response<B>>) {
        self.status = answer.map(|answer| answer.status().as_u16());
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let Self { host, method, started, status } = self;
        let code = status.map_or_else(|| "<error>".into(), |status| status.to_string());
        REQUESTS.get_or_create(&[("code", code), ("host", host.clone()), ("method", method.clone())]).inc();
        DURATIONS
            .get_or_create(&[("host", host.clone()), ("verb", method.clone())])
            .observe(started.elapsed().as_secs_f64());
    }
}
