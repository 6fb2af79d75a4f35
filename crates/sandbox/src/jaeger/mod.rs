//! The packaged Jaeger, which is too old to receive OTLP, and a bridge to it.

mod bridge;

use anyhow::{Context, Result};
pub use bridge::bridge;
use plimsoll_tools::Tool;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::servers::get;
use crate::{Process, Sandbox, free_port};

/// A running Jaeger.
pub struct Jaeger {
    /// The URL of its pages and its query API.
    pub url: String,
    /// Where services send their spans.
    pub otlp_endpoint: String,
    _process: Process,
    _bridge: AbortOnDropHandle<Result<()>>,
}

impl Jaeger {
    /// Starts it, and waits until it answers.
    pub async fn start(sandbox: &Sandbox) -> Result<Self> {
        let mut command = Tool::JAEGER.command()?;
        let mut listen = |flag: &str| {
            let address = format!("127.0.0.1:{}", free_port()?);
            command.arg(format!("--{flag}host-port={address}"));
            anyhow::Ok(format!("http://{address}"))
        };
        let (url, collector) = (listen("query.http-server.")?, listen("collector.grpc-server.")?);
        for unused in ["collector.http-server.", "query.grpc-server.", "admin.http.", "http-server."] {
            listen(unused)?;
        }
        for unused in ["jaeger-binary", "jaeger-compact", "zipkin-compact"] {
            listen(&format!("processor.{unused}.server-"))?;
        }
        command.env("JAEGER_DISABLED", "true").arg("--memory.max-traces=50000");
        let (mut process, listener) = (sandbox.spawn(command)?, TcpListener::bind("127.0.0.1:0").await?);
        process.ready(async || get(&format!("{url}/api/services")).await.map(drop)).await?;
        let otlp_endpoint = format!("http://{}", listener.local_addr()?);
        Ok(Self {
            url,
            otlp_endpoint,
            _process: process,
            _bridge: AbortOnDropHandle::new(tokio::spawn(bridge(listener, collector))),
        })
    }
}

/// The first trace that a query of the Jaeger at `url` finds. The query follows `/api/traces`.
pub async fn find_trace(url: &str, query: &str) -> Result<Value> {
    let mut answer: Value = serde_json::from_str(&get(&format!("{url}/api/traces{query}")).await?)?;
    answer["data"].get_mut(0).map(Value::take).with_context(|| format!("Jaeger has no trace for {query}"))
}
