//! Mutual TLS for gRPC, and plain TLS for a webhook. The files are read for each connection, so renewed ones are picked up.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::Stream;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tonic::transport::ClientTlsConfig;

use crate::files::read_small;
use crate::https;

/// A folder that holds `tls.crt`, `tls.key` and `ca.crt`, as a mounted Secret does.
#[derive(Clone, Debug)]
pub struct TlsFolder(PathBuf);

#[derive(Clone, Copy)]
pub(crate) enum Clients {
    /// gRPC's, which need a certificate from the authority.
    Certified,
    Any,
}

impl From<std::ffi::OsString> for TlsFolder {
    fn from(path: std::ffi::OsString) -> Self {
        Self(path.into())
    }
}

impl TlsFolder {
    fn read(&self, name: &str) -> Result<Vec<u8>> {
        read_small(&self.0.join(name))
    }

    /// What a client needs to reach `service`. Its certificate names the service, whatever its address is.
    pub fn client(&self, service: &str) -> Result<ClientTlsConfig> {
        plimsoll_client::mutual_tls(service, |name| self.read(name))
    }

    /// Starts to listen for HTTPS from any client. The future serves `router` for ever.
    pub async fn https(self, address: SocketAddr, router: axum::Router) -> Result<impl Future<Output = ()>> {
        self.acceptor(Clients::Any)?;
        let listener =
            TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        Ok(https::serve(listener, self.acceptors(Clients::Any), router)?)
    }

    pub(crate) fn acceptor(&self, clients: Clients) -> Result<TlsAcceptor> {
        let (certificate, key, authority) =
            (self.read("tls.crt")?, self.read("tls.key")?, self.read("ca.crt")?);
        let (provider, mut roots) = (Arc::new(default_provider()), RootCertStore::empty());
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&authority).flatten());
        let (verifier, protocol) = match clients {
            Clients::Certified => {
                (WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build(), "h2")
            }
            Clients::Any => (Ok(WebPkiClientVerifier::no_client_auth()), "http/1.1"),
        };
        let chain = CertificateDer::pem_slice_iter(&certificate).flatten().collect();
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier.context("ca.crt holds no PEM certificate")?)
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(&key).context("tls.key holds no PEM key")?)
            .context("tls.crt is not a PEM certificate for tls.key")?;
        config.alpn_protocols = vec![protocol.into()];
        Ok(Arc::new(config).into())
    }

    /// The connections whose handshakes succeed.
    pub(crate) fn accept(
        self,
        clients: Clients,
        connections: impl Stream<Item = io::Result<TcpStream>>,
    ) -> impl Stream<Item = io::Result<TlsStream<TcpStream>>> {
        https::accept(self.acceptors(clients), connections)
    }

    fn acceptors(self, clients: Clients) -> impl Fn() -> Result<TlsAcceptor> {
        move || self.acceptor(clients).with_context(|| self.0.display().to_string())
    }
}
