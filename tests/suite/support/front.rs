//! TLS and authentication in front of a real Prometheus, as kube-rbac-proxy provides them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use axum::body::Bytes;
use http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::{TlsAcceptor, server};
use tokio_util::task::AbortOnDropHandle;

pub(crate) struct Front {
    pub(crate) url: String,
    /// The private authority, in PEM.
    pub(crate) authority: String,
    /// The `Authorization` header that is let through.
    pub(crate) accepts: Arc<Mutex<String>>,
    queries: Arc<AtomicUsize>,
    _server: AbortOnDropHandle<()>,
}

impl Front {
    pub(crate) async fn start(upstream: String, authorization: &str) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "a private authority");
        let (issuer, key) =
            (CertifiedIssuer::self_signed(params, KeyPair::generate()?)?, KeyPair::generate()?);
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &issuer)?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            )?;
        let listener = Tls(TcpListener::bind("127.0.0.1:0").await?, Arc::new(config).into());
        let url = format!("https://{}", listener.0.local_addr()?);

        let (accepts, queries) =
            (Arc::new(Mutex::new(authorization.to_owned())), Arc::<AtomicUsize>::default());
        let (expected, count, client) =
            (accepts.clone(), queries.clone(), reqwest::Client::builder().no_proxy().build()?);
        let router = axum::Router::new().fallback(async move |uri: Uri, headers: HeaderMap, body: Bytes| {
            if headers.get("authorization").is_none_or(|header| *header != *expected.lock()) {
                return Err(StatusCode::UNAUTHORIZED);
            }
            count.fetch_add(1, Ordering::Relaxed);
            let forward = async {
                client
                    .post(format!("{upstream}{uri}"))
                    .headers(headers)
                    .body(body)
                    .send()
                    .await?
                    .bytes()
                    .await
            };
            forward.await.map_err(|_| StatusCode::BAD_GATEWAY)
        });
        let server =
            AbortOnDropHandle::new(tokio::spawn(async { drop(axum::serve(listener, router).await) }));
        Ok(Self { url, authority: issuer.pem(), accepts, queries, _server: server })
    }

    pub(crate) fn queries(&self) -> usize {
        self.queries.load(Ordering::Relaxed)
    }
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
