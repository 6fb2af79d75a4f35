//! The listener, its guard and its pages.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::any;
use kube::Client;
use plimsoll_kube::config::SchedulerConfig;
use plimsoll_runtime::Service;
use plimsoll_runtime::https::{self, PeerCertificates};
use plimsoll_runtime::lease::LeaderGuard;
use serde_json::json;
use tokio::net::{TcpListener, TcpSocket};

use super::authentication::Authenticator;
use super::authorization::Authorizer;
use super::flags::Flags;
use super::health;
use super::refusal::Refusal;
use super::resources::PodResources;
use super::tls::Tls;

const BACKLOG: u32 = 1024;

/// A port that is ours, and does not answer yet.
pub(crate) struct SecurePort {
    listener: TcpListener,
    tls: Tls,
    guard: Guard,
}

struct Guard {
    authenticator: Authenticator,
    authorizer: Authorizer,
}

impl SecurePort {
    /// Does all that can fail, so call it before competing for the Lease.
    pub(crate) async fn open(port: u16, flags: &Flags, service: &Service) -> Result<Self> {
        let authorizer = Authorizer::new(&flags.authorization).await?;
        let authenticator = Authenticator::new(&flags.authentication, service).await?;
        let tls = Tls::new(&flags.tls, authenticator.authorities.clone())?;
        let address = SocketAddr::new(flags.bind_address, port);
        let listener = listen(address, flags.permit_port_sharing)
            .with_context(|| format!("--bind-address and --secure-port: cannot listen on {address}"))?;
        Ok(Self { listener, tls, guard: Guard { authenticator, authorizer } })
    }

    /// Call it once the service has all of its required checks, or it would seem ready.
    pub(crate) fn serve(
        self,
        config: &SchedulerConfig,
        client: Client,
        leader: LeaderGuard,
        service: &Service,
    ) -> Result<()> {
        let Self { listener, tls, guard } = self;
        let (metrics, resources) = (service.metrics_page(), PodResources::start(client, service));
        let configz =
            ([(header::CONTENT_TYPE, "application/json")], json!({"componentconfig": config}).to_string());
        let router = health::router(service)
            .route("/metrics", any(async move || metrics))
            .route("/metrics/resources", any(async move || resources.page(&leader).await))
            .route("/configz", any(async move || configz))
            .layer(from_fn_with_state(Arc::new(guard), admit));
        tracing::info!(address = %listener.local_addr()?, "the secure port is open");
        service.tasks.spawn("secure-port", https::serve(listener, move || tls.acceptor(), router)?);
        Ok(())
    }
}

/// It also stands before the paths that do not exist.
async fn admit(
    State(guard): State<Arc<Guard>>,
    ConnectInfo(peer): ConnectInfo<PeerCertificates>,
    request: Request,
    page: Next,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let user = guard.authenticator.user(peer.chain(), &head.headers).await?;
    guard.authorizer.admit(user, &head.method, head.uri.path()).await?;
    Ok(page.run(Request::from_parts(head, body)).await)
}

/// As in Go, an unspecified address stands for both families, or for IPv4 on a host without IPv6.
fn listen(address: SocketAddr, is_shared: bool) -> io::Result<TcpListener> {
    let bind = |address: SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.set_reuseport(is_shared)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    if address.ip().is_unspecified() {
        let port = address.port();
        bind((Ipv6Addr::UNSPECIFIED, port).into()).or_else(|_| bind((Ipv4Addr::UNSPECIFIED, port).into()))
    } else {
        bind(address)
    }
}
