//! An exporter or a kubelet that says what a test has written for it.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

pub(crate) struct Scripted {
    pub(crate) address: SocketAddr,
    _server: AbortOnDropHandle<()>,
}

impl Scripted {
    /// Answers each request with the `text` for the seconds that it has run, counted from 100,000.
    pub(crate) async fn start(text: impl Fn(f64) -> String + Send + Sync + 'static) -> Result<Self> {
        Self::start_at((Ipv4Addr::LOCALHOST, 0).into(), text).await
    }

    pub(crate) async fn start_at(
        address: SocketAddr,
        text: impl Fn(f64) -> String + Send + Sync + 'static,
    ) -> Result<Self> {
        let (listener, text, started) = (TcpListener::bind(address).await?, Arc::new(text), Instant::now());
        let router = axum::Router::new().fallback(async move || text(1e5 + started.elapsed().as_secs_f64()));
        let address = listener.local_addr()?;
        let server =
            AbortOnDropHandle::new(tokio::spawn(async { drop(axum::serve(listener, router).await) }));
        Ok(Self { address, _server: server })
    }
}
