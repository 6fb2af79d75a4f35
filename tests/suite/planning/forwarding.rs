//! Without a URL, the command finds kube-prometheus's Service. The API server forwards to a stand-in for the kubelet.

use anyhow::{Context, Result};
use futures::{SinkExt, StreamExt};
use plimsoll_credentials::Authority;
use plimsoll_plan::Timeline;
use plimsoll_runtime::now;
use plimsoll_sandbox::objects::{With, named, node, pod};
use plimsoll_sandbox::planning::Estate;
use plimsoll_sandbox::{Cli, Prometheus, User};
use plimsoll_tools::Tool;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};
use tokio_util::task::AbortOnDropHandle;

use super::{DAY, STEP, populated};
use crate::support::{ensure_holds, plain_tunnel};

const PORT: u16 = 9090;

/// Each message begins with its channel. Those of data and of errors both open with the port's number.
async fn forward(stream: TcpStream, upstream: String) -> Result<()> {
    let accept = |request: &Request, mut response: Response| {
        assert!(request.uri().to_string().ends_with(&format!("/monitoring/prometheus-k8s-0?port={PORT}")));
        response
            .headers_mut()
            .insert("sec-websocket-protocol", http::HeaderValue::from_static("v4.channel.k8s.io"));
        Ok(response)
    };
    let mut socket = tokio_tungstenite::accept_hdr_async(stream, accept).await?;
    for channel in [0, 1] {
        socket.send([&[channel][..], &PORT.to_le_bytes()].concat().into()).await?;
    }
    let (mut upstream, mut buffer) = (TcpStream::connect(upstream).await?, vec![0; 1 << 16]);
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

#[tokio::test]
async fn the_history_is_read_through_a_forwarded_port() -> Result<()> {
    let estate = Estate::generate(6, 24, 3)?;
    let (cluster, lister) = populated(&estate).await?;
    let past = estate.scrapes(&Timeline::until(now(), 2 * DAY, 3 * STEP), "").cadvisor;
    let store = Prometheus::backfilled(Tool::PROMETHEUS, &cluster.sandbox, &past, &[]).await?;
    let (listener, upstream) = (TcpListener::bind("127.0.0.1:0").await?, store.url.replace("http://", ""));
    let (url, _tls) = plain_tunnel(&Authority::generate()?, listener.local_addr()?.to_string()).await?;
    let _kubelet = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(forward(stream, upstream.clone()));
        }
    }));

    let endpoint =
        json!({"kubeletEndpoint": {"Port": url.rsplit(':').next().context("no port")?.parse::<u16>()?}});
    let status =
        json!({"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}], "daemonEndpoints": endpoint});
    let within = json!({"metadata": {"namespace": "monitoring"}});
    let service = named("v1", "Service", "prometheus-k8s").with(within.clone());
    let service = service.spec(json!({"selector": {"app": "prometheus"}, "ports": [{"name": "web", "port": 80, "targetPort": "web"}]}));
    cluster
        .create_all([
            named("v1", "Namespace", "monitoring"),
            node("own").with(json!({"status": status})),
            service,
        ])
        .await?;
    let admin = Cli::new(&cluster.kubeconfig(User::Admin));
    ensure_holds(
        &admin.failure("plan").await?,
        "the Service monitoring/prometheus-k8s has no pod that is ready",
    )?;

    let mut server = pod("prometheus-k8s-0", "1").with(within).spec(json!({"nodeName": "own"}));
    server["spec"]["containers"][0]["ports"] = json!([{"name": "web", "containerPort": PORT}]);
    server["status"] = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    cluster.create(&server).await?;
    ensure_holds(&lister.failure("plan").await?, "cannot forward a port to prometheus-k8s-0")?;
    let ran = admin.run("plan --since 2d").await?;
    ensure_holds(&ran.stderr, "Reading the history from the Service monitoring/prometheus-k8s.")?;
    ensure_holds(&ran.stdout, "Today          7 nodes").with_context(|| ran.stderr)
}
