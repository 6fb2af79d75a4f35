//! NATS and Prometheus.

use std::time::Duration;

use anyhow::Result;
use plimsoll_runtime::Status;
use plimsoll_runtime::bus::Bus;
use plimsoll_tools::Tool;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::{Process, Sandbox, free_port};

/// A NATS server with JetStream.
pub struct Nats {
    /// Its process. It keeps its streams over a restart.
    pub process: Process,
    /// Its address.
    pub url: String,
}

impl Nats {
    /// The name of its folder in the sandbox.
    pub const STORE: &str = "nats";

    /// Starts it, and waits until it listens.
    pub async fn start(sandbox: &Sandbox) -> Result<Self> {
        let (port, mut command) = (free_port()?, Tool::NATS_SERVER.command()?);
        command.args([
            "--jetstream",
            "--addr=127.0.0.1",
            "--store_dir",
            Self::STORE,
            &format!("--port={port}"),
        ]);
        let mut process = sandbox.spawn(command)?;
        process.ready(async || Ok(TcpStream::connect(("127.0.0.1", port)).await.map(drop)?)).await?;
        Ok(Self { process, url: format!("nats://127.0.0.1:{port}") })
    }

    /// A connection to it.
    pub async fn bus(&self) -> Result<Bus> {
        let bus = Bus::connect(&self.url.parse()?, Status::default().optional("nats")).await?;
        bus.connected().await;
        Ok(bus)
    }
}

/// A Prometheus without recording rules.
pub struct Prometheus {
    /// Its process.
    pub process: Process,
    /// Its address.
    pub url: String,
}

impl Prometheus {
    /// Starts it on `targets`: each an address, and labels for its series.
    pub async fn start(sandbox: &Sandbox, interval: Duration, targets: &[(String, Value)]) -> Result<Self> {
        let targets: Vec<_> =
            targets.iter().map(|(address, labels)| json!({"targets": [address], "labels": labels})).collect();
        let config = json!({
            "global": {"scrape_interval": format!("{}ms", interval.as_millis())},
            "scrape_configs": [{"job_name": "node", "static_configs": targets}],
        });
        let (port, mut command) = (free_port()?, Tool::PROMETHEUS.command()?);
        command.args([
            format!(
                "--config.file={}",
                sandbox.write(&format!("prometheus-{port}.json"), config.to_string())?
            ),
            format!("--storage.tsdb.path=prometheus-{port}"),
            format!("--web.listen-address=127.0.0.1:{port}"),
        ]);
        let (mut process, url) = (sandbox.spawn(command)?, format!("http://127.0.0.1:{port}"));
        process.ready(async || get(&format!("{url}/-/ready")).await.map(drop)).await?;
        Ok(Self { process, url })
    }
}

/// The body of a successful answer from a server on loopback.
pub(crate) async fn get(url: &str) -> Result<String> {
    let response = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?.get(url).send().await?;
    let (status, body) = (response.status(), response.text().await?);
    anyhow::ensure!(status.is_success(), "{url} answered {status}: {body}");
    Ok(body)
}
