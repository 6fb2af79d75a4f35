//! Serves HTTPS, with bounds on handshakes and on calls.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::extract::connect_info::Connected;
use axum::serve::{IncomingStream, Listener};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use rustls::pki_types::CertificateDer;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tonic::transport::server::TcpIncoming;

use crate::limits::limited;

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
const HANDSHAKES: usize = 128;

/// The certificates that a client has shown, its own first. A handler gets them as `ConnectInfo`.
#[derive(Clone, Debug)]
pub struct PeerCertificates(Arc<[CertificateDer<'static>]>);

impl PeerCertificates {
    /// Only the acceptor's verifier has checked them.
    pub fn chain(&self) -> &[CertificateDer<'static>] {
        &self.0
    }
}

impl Connected<IncomingStream<'_, Handshaken>> for PeerCertificates {
    fn connect_info(stream: IncomingStream<'_, Handshaken>) -> Self {
        Self(stream.io().get_ref().1.peer_certificates().unwrap_or_default().into())
    }
}

/// The future serves `router` for ever. `acceptor` is called for each connection, so it can pick up renewed files.
pub fn serve<A: Fn() -> Result<TlsAcceptor> + Send + 'static>(
    listener: TcpListener,
    acceptor: A,
    router: axum::Router,
) -> io::Result<impl Future<Output = ()> + use<A>> {
    let address = listener.local_addr()?;
    let connections = accept(acceptor, TcpIncoming::from(listener).with_nodelay(Some(true))).boxed();
    let service = limited(router).into_make_service_with_connect_info::<PeerCertificates>();
    Ok(async move { drop(axum::serve(Handshaken { address, connections }, service).await) })
}

/// The connections whose handshakes succeed.
pub(crate) fn accept(
    acceptor: impl Fn() -> Result<TlsAcceptor>,
    connections: impl Stream<Item = io::Result<TcpStream>>,
) -> impl Stream<Item = io::Result<TlsStream<TcpStream>>> {
    let handshake = move |connection: io::Result<TcpStream>| {
        let acceptor = acceptor().inspect_err(|error| tracing::warn!("{error:#}"));
        async move { anyhow::Ok(tokio::time::timeout(HANDSHAKE_DEADLINE, acceptor?.accept(connection?)).await??) }
    };
    connections.map(handshake).buffer_unordered(HANDSHAKES).filter_map(async |result| {
        result.inspect_err(|error| tracing::debug!("a TLS handshake has failed: {error:#}")).ok().map(Ok)
    })
}

struct Handshaken {
    address: SocketAddr,
    connections: BoxStream<'static, io::Result<TlsStream<TcpStream>>>,
}

impl Listener for Handshaken {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        match self.connections.next().await {
            Some(Ok(connection)) => (connection, self.address),
            // Failures have been filtered out, and a listener never ends.
            _ => std::future::pending().await,
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}
