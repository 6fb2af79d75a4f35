//! TLS and authentication in front of a real server, as kube-rbac-proxy provides them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use axum::body::Bytes;
use http::{HeaderMap, Method, StatusCode, Uri};
use parking_lot::Mutex;
use plimsoll_credentials::Authority;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, server};
use tokio_util::task::AbortOnDropHandle;

pub(crate) struct Front {
    pub(crate) url: String,
    /// The private authority, in PEM.
    pub(crate) authority: String,
    /// The `Authorization` header that is let through.
    pub(crate) accepts: Arc<Mutex<String>>,
    /// A client's certificate from the authority and its key, in PEM.
    pub(crate) client: [String; 2],
    /// The path and the headers of the last request that was let through.
    pub(crate) last: Arc<Mutex<(Uri, HeaderMap)>>,
    queries: Arc<AtomicUsize>,
    _server: AbortOnDropHandle<()>,
}

impl Front {
    pub(crate) async fn start(upstream: String, authorization: &str) -> Result<Self> {
        Self::start_with(upstream, authorization, false).await
    }

    pub(crate) async fn start_with(
        upstream: String,
        authorization: &str,
        needs_certificate: bool,
    ) -> Result<Self> {
        let authority = Authority::generate()?;
        let (config, identity) =
            (server_config(&authority, needs_certificate)?, authority.issue(&["client"], 1)?);
        let listener = Tls(TcpListener::bind("127.0.0.1:0").await?, Arc::new(config).into());
        let url = format!("https://{}", listener.0.local_addr()?);

        let (accepts, queries) =
            (Arc::new(Mutex::new(authorization.to_owned())), Arc::<AtomicUsize>::default());
        let (expected, count, last) =
            (accepts.clone(), queries.clone(), Arc::<Mutex<(Uri, HeaderMap)>>::default());
        let (http, noted) = (reqwest::Client::builder().no_proxy().build()?, last.clone());
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            if headers.get("authorization").is_none_or(|header| *header != *expected.lock()) {
                return (StatusCode::UNAUTHORIZED, "who are\nyou?".into());
            }
            count.fetch_add(1, Ordering::Relaxed);
            *noted.lock() = (uri.clone(), headers.clone());
            let forward = async {
                let answer = http
                    .request(method, format!("{upstream}{uri}"))
                    .headers(headers)
                    .body(body)
                    .send()
                    .await?;
                reqwest::Result::Ok((answer.status(), answer.bytes().await?))
            };
            forward.await.unwrap_or((StatusCode::BAD_GATEWAY, Bytes::new()))
        };
        let router = axum::Router::new().fallback(answer);
        let server =
            AbortOnDropHandle::new(tokio::spawn(async { drop(axum::serve(listener, router).await) }));
        let (authority, client) = (authority.certificate, [identity.certificate, identity.key]);
        Ok(Self { url, authority, accepts, client, last, queries, _server: server })
    }

    pub(crate) fn queries(&self) -> usize {
        self.queries.load(Ordering::Relaxed)
    }
}

fn server_config(authority: &Authority, needs_certificate: bool) -> Result<ServerConfig> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.certificate.as_bytes())?)?;
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let verifier = if needs_certificate { verifier } else { verifier.allow_unauthenticated() };
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    certified(config.with_client_cert_verifier(verifier.build()?), authority)
}

fn certified(
    config: tokio_rustls::rustls::ConfigBuilder<ServerConfig, tokio_rustls::rustls::server::WantsServerCert>,
    authority: &Authority,
) -> Result<ServerConfig> {
    let own = authority.issue(&["127.0.0.1"], 1)?;
    Ok(config.with_single_cert(
        vec![CertificateDer::from_pem_slice(own.certificate.as_bytes())?],
        PrivateKeyDer::from_pem_slice(own.key.as_bytes())?,
    )?)
}

/// Ends TLS in front of a gRPC server. Returns its own URL.
pub(crate) async fn tunnel(
    authority: &Authority,
    upstream: String,
) -> Result<(String, AbortOnDropHandle<()>)> {
    let mut config = server_config(authority, false)?;
    config.alpn_protocols = vec!["h2".into()];
    forward(config, upstream).await
}

/// The same in front of an HTTP server.
pub(crate) async fn plain_tunnel(
    authority: &Authority,
    upstream: String,
) -> Result<(String, AbortOnDropHandle<()>)> {
    let builder = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    forward(
        certified(builder.with_safe_default_protocol_versions()?.with_no_client_auth(), authority)?,
        upstream,
    )
    .await
}

/// The same, for clients with a certificate.
pub(crate) async fn mutual_tunnel(
    authority: &Authority,
    upstream: String,
) -> Result<(String, AbortOnDropHandle<()>)> {
    forward(server_config(authority, true)?, upstream).await
}

async fn forward(config: ServerConfig, upstream: String) -> Result<(String, AbortOnDropHandle<()>)> {
    let mut listener = Tls(TcpListener::bind("127.0.0.1:0").await?, Arc::new(config).into());
    let url = format!("https://{}", listener.0.local_addr()?);
    let task = tokio::spawn(async move {
        loop {
            let ((mut client, _), upstream) =
                (axum::serve::Listener::accept(&mut listener).await, upstream.clone());
            tokio::spawn(async move {
                copy_bidirectional(&mut client, &mut TcpStream::connect(upstream).await?).await
            });
        }
    });
    Ok((url, AbortOnDropHandle::new(task)))
}

struct Tls(TcpListener, TlsAcceptor);

impl axum::serve::Listener for Tls {
    type Io = server::TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            if let Ok((stream, address)) = self.0.accept().await
                && let Ok(stream) = self.1.accept(stream).await
            {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
