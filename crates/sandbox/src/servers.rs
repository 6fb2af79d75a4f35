//! NATS and Prometheus.

use std::time::Duration;

use anyhow::Result;
use plimsoll_runtime::Status;
use plimsoll_runtime::bus::Bus;
use plimsoll_tools::Tool;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::{Process, Sandbox, chart, free_port};

/// A NATS server with JetStream, and the users that the chart gives it.
pub struct Nats {
    /// Its process. It keeps its streams over a restart.
    pub process: Process,
    /// On loopback, at a port that was free.
    pub url: String,
    sandbox: Sandbox,
}

impl Nats {
    const STORE: &str = "nats";

    /// Starts it, and waits until it listens.
    pub async fn start(sandbox: &Sandbox) -> Result<Self> {
        let (port, mut command) = (free_port()?, Tool::NATS_SERVER.command()?);
        command.args([
            "--config",
            &sandbox.write("nats.conf", chart::nats_config()?)?,
            "--addr=127.0.0.1",
            "--store_dir",
            Self::STORE,
            &format!("--port={port}"),
        ]);
        for user in ["admin", "collector", "aggregator", "annotator", "scheduler"] {
            command.env(format!("{}_PASSWORD", user.to_uppercase()), sandbox.password(user));
        }
        let mut process = sandbox.spawn(command)?;
        process.ready(async || Ok(TcpStream::connect(("127.0.0.1", port)).await.map(drop)?)).await?;
        Ok(Self { process, url: format!("nats://127.0.0.1:{port}"), sandbox: sandbox.clone() })
    }

    /// Kills it, and starts it again with nothing stored.
    pub fn wipe(&mut self) -> Result<()> {
        self.process.kill();
        std::fs::remove_dir_all(self.sandbox.folder().join(Self::STORE))?;
        self.process.restart()
    }

    /// A connection that may do anything.
    pub async fn bus(&self) -> Result<Bus> {
        let bus = Bus::connect(
            &self.url.parse()?,
            Some(("admin", &self.sandbox.password("admin"))),
            Status::default().optional("nats"),
        )
        .await?;
        bus.connected().await;
        Ok(bus)
    }
}

/// A Prometheus without recording rules.
pub struct Prometheus {
    /// For a test that stops or restarts it.
    pub process: Process,
    /// On loopback, at a port that was free.
    pub url: String,
}

impl Prometheus {
    /// Starts it on `targets`: each an address, and labels for its series.
    pub async fn start(sandbox: &Sandbox, interval: Duration, targets: &[(String, Value)]) -> Result<Self> {
        let targets: Vec<_> =
            targets.iter().map(|(address, labels)| json!({"targets": [address], "labels": labels})).collect();
        Self::with_jobs(sandbox, interval, &[json!({"job_name": "node", "static_configs": targets})]).await
    }

    pub(crate) async fn with_jobs(sandbox: &Sandbox, interval: Duration, jobs: &[Value]) -> Result<Self> {
        let config = json!({
            "global": {"scrape_interval": format!("{}ms", interval.as_millis())},
            "scrape_configs": jobs,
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

    /// How many series an instant query finds.
    pub async fn count(&self, query: &str) -> Result<usize> {
        count_series(&self.url, query).await
    }
}

pub(crate) async fn count_series(prometheus: &str, query: &str) -> Result<usize> {
    let url = reqwest::Url::parse_with_params(&format!("{prometheus}/api/v1/query"), [("query", query)])?;
    let answer: Value = serde_json::from_str(&get(url.as_str()).await?)?;
    Ok(answer["data"]["result"].as_array().map_or(0, Vec::len))
}

/// The body of a successful answer from a server on loopback.
pub(crate) async fn get(url: &str) -> Result<String> {
    let response = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?.get(url).send().await?;
    let (status, body) = (response.status(), response.text().await?);
    anyhow::ensure!(status.is_success(), "{url} answered {status}: {body}");
    Ok(body)
}
