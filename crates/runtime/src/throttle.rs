//! Notes when the API server has asked for a pause, so that writers can keep it.

use std::sync::Arc;
use std::time::Duration;

use futures::TryFutureExt;
use http::{Request, Response, StatusCode};
use kube::client::{Body, ClientBuilder};
use kube::{Client, Config};
use parking_lot::Mutex;
use tokio::time::Instant;
use tower::Service;

use crate::metrics::Meter;

const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(32);

/// The end of the latest pause.
#[derive(Clone, Debug, Default)]
pub struct Throttle(Arc<Mutex<Option<Instant>>>);

impl Throttle {
    /// A client whose answers of 429 start a pause. It does not hold requests back itself: a write that waited
    /// there could outlive its sender's Lease.
    pub fn client(&self, config: Config) -> kube::Result<Client> {
        let layer = tower::layer::layer_fn(|inner| Listener { inner, throttle: self.clone() });
        let meter = Meter::of(&config);
        Ok(ClientBuilder::try_from(config)?.with_layer(&meter).with_layer(&layer).build())
    }

    /// What is left of the pause, if anything.
    pub fn left(&self) -> Option<Duration> {
        self.0.lock().and_then(|until| until.checked_duration_since(Instant::now()))
    }

    /// Waits until there is no pause.
    pub async fn pass(&self) {
        while let Some(left) = self.left() {
            tokio::time::sleep(left).await;
        }
    }

    fn hear<B>(&self, response: &Response<B>) {
        if response.status() == StatusCode::TOO_MANY_REQUESTS {
            let asked =
                response.headers().get("retry-after").and_then(|header| header.to_str().ok()?.parse().ok());
            let pause = Duration::from_secs(asked.unwrap_or(0)).clamp(SHORTEST, LONGEST);
            let mut until = self.0.lock();
            *until = (*until).max(Some(Instant::now() + pause));
        }
    }
}

struct Listener<S> {
    inner: S,
    throttle: Throttle,
}

impl<S: Service<Request<Body>, Response = Response<B>, Future: Send + 'static>, B> Service<Request<Body>>
    for Listener<S>
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = futures::future::BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut std::task::Context<'_>) -> std::task::Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        // A disruption budget refuses an eviction with 429, and so does a watch cache that is still filling.
        let is_write = request.method() != http::Method::GET && !request.uri().path().ends_with("/eviction");
        let throttle = is_write.then(|| self.throttle.clone());
        Box::pin(
            self.inner
                .call(request)
                .inspect_ok(move |response| throttle.iter().for_each(|throttle| throttle.hear(response))),
        )
    }
}
