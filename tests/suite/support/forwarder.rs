//! A stand-in for a kubelet, through which the API server forwards ports.

use anyhow::{Context, Result};
use futures::{SinkExt, StreamExt};
use plimsoll_credentials::Authority;
use plimsoll_sandbox::objects::{With, node};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};
use tokio_util::task::AbortOnDropHandle;

use super::plain_tunnel;

/// A pod's port, and the server on loopback that stands behind it.
#[derive(Clone)]
pub(crate) struct Route {
    /// As `namespace/name`.
    pub(crate) pod: String,
    pub(crate) port: u16,
    pub(crate) url: String,
}

pub(crate) struct Forwarder {
    /// The Node `own`, which is yet to be created.
    pub(crate) node: Value,
    _tasks: [AbortOnDropHandle<()>; 2],
}

impl Forwarder {
    pub(crate) async fn start(routes: Vec<Route>) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (url, tls) = plain_tunnel(&Authority::generate()?, listener.local_addr()?.to_string()).await?;
        let kubelet = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(forward(stream, routes.clone()));
            }
        }));
        let port: u16 = url.rsplit(':').next().context("no port")?.parse()?;
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        });
        Ok(Self { node: node("own").with(json!({"status": status})), _tasks: [tls, kubelet] })
    }
}

/// Each message begins with its channel. Those of data and of errors both open with the port's number.
async fn forward(stream: TcpStream, routes: Vec<Route>) -> Result<()> {
    let mut asked = String::new();
    let accept = |request: &Request, mut response: Response| {
        asked = request.uri().to_string();
        response
            .headers_mut()
            .insert("sec-websocket-protocol", http::HeaderValue::from_static("v4.channel.k8s.io"));
        Ok(response)
    };
    let mut socket = tokio_tungstenite::accept_hdr_async(stream, accept).await?;
    let route = routes.iter().find(|Route { pod, port, .. }| asked.ends_with(&format!("/{pod}?port={port}")));
    let Route { port, url, .. } = route.context("no such pod and port")?;
    for channel in [0, 1] {
        socket.send([&[channel][..], &port.to_le_bytes()].concat().into()).await?;
    }
    let (mut upstream, mut buffer) =
        (TcpStream::connect(url.replace("http://", "")).await?, vec![0; 1 << 16]);
    loop {
        tokio::select! {
            message = socket.next() => upstream.write_all(message.context("closed")??.into_data().get(1..).unwrap_or_default()).await?,
            read = upstream.read(&mut buffer[1..]) => match read? {
                0 => return Ok(()),
                length => socket.send(buffer[..=length].to_vec().into()).await?,
            },
        }
    }
}
