//! NATS and Prometheus.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use plimsoll_runtime::Status;
use plimsoll_runtime::bus::Bus;
use plimsoll_tools::Tool;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::{Process, Sandbox, chart, free_port, until};

/// A NATS server with JetStream, and the users that the chart gives it.
pub struct Nats {
    /// Its process. It keeps its streams over a restart.
    pub process: Process,
    /// On loopback, at a port that was free.
    pub url: String,
    store: PathBuf,
    sandbox: Sandbox,
}

impl Nats {
    /// Starts it, and waits until it listens.
    pub async fn start(sandbox: &Sandbox) -> Result<Self> {
        Self::start_on(Tool::NATS_SERVER, sandbox).await
    }

    /// The same, in this version.
    pub async fn start_on(server: Tool, sandbox: &Sandbox) -> Result<Self> {
        Self::start_with(server, sandbox, "nats", chart::nats_config(chart::objects()?)?).await
    }

    /// The same, with this configuration. `name` is the server's, and that of the folder of its store.
    pub async fn start_with(server: Tool, sandbox: &Sandbox, name: &str, config: &str) -> Result<Self> {
        let (port, mut command) = (free_port()?, server.command()?);
        command.env("SERVER_NAME", name).args([
            "--config",
            &sandbox.write(&format!("{name}.conf"), config)?,
            "--addr=127.0.0.1",
            "--store_dir",
            name,
            &format!("--port={port}"),
        ]);
        for user in ["admin", "collector", "aggregator", "annotator", "scheduler"] {
            command.env(format!("{}_PASSWORD", user.to_uppercase()), sandbox.password(user));
        }
        let mut process = sandbox.spawn(command)?;
        process.ready(async || Ok(TcpStream::connect(("127.0.0.1", port)).await.map(drop)?)).await?;
        Ok(Self {
            process,
            url: format!("nats://127.0.0.1:{port}"),
            store: sandbox.folder().join(name),
            sandbox: sandbox.clone(),
        })
    }

    /// Kills it, and starts it again with nothing stored.
    pub fn wipe(&mut self) -> Result<()> {
        self.process.kill();
        std::fs::remove_dir_all(&self.store)?;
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

/// A Prometheus without recording rules, or a VictoriaMetrics in its place.
pub struct Prometheus {
    /// For a test that stops or restarts it.
    pub process: Process,
    /// On loopback, at a port that was free.
    pub url: String,
}

impl Prometheus {
    /// Starts it on `targets`: each an address, and labels for its series.
    pub async fn start(sandbox: &Sandbox, interval: Duration, targets: &[(String, Value)]) -> Result<Self> {
        Self::start_on(Tool::PROMETHEUS, sandbox, interval, targets).await
    }

    /// The same, as this program.
    pub async fn start_on(
        server: Tool,
        sandbox: &Sandbox,
        interval: Duration,
        targets: &[(String, Value)],
    ) -> Result<Self> {
        let targets: Vec<_> =
            targets.iter().map(|(address, labels)| json!({"targets": [address], "labels": labels})).collect();
        Self::with_jobs(
            server,
            sandbox,
            interval,
            &[json!({"job_name": "node", "honor_timestamps": true, "static_configs": targets})],
        )
        .await
    }

    /// Starts Prometheus on `targets`, with samples in OpenMetrics as what it has scraped before.
    pub async fn with_past(
        sandbox: &Sandbox,
        past: &str,
        interval: Duration,
        targets: &[(String, Value)],
    ) -> Result<Self> {
        Self::start(sandbox, interval, targets).await?.with_blocks(sandbox, past).await
    }

    /// Starts this program with these flags and no target, and gives it samples in OpenMetrics.
    pub async fn backfilled(server: Tool, sandbox: &Sandbox, past: &str, flags: &[&str]) -> Result<Self> {
        let store = Self::with_flags(server, sandbox, Duration::from_mins(1), &[], flags).await?;
        if server.name() == Tool::PROMETHEUS.name() {
            return store.with_blocks(sandbox, past).await;
        }
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        http.post(format!("{}/api/v1/import/prometheus", store.url))
            .body(past.to_owned())
            .send()
            .await?
            .error_for_status()?;
        // It parses in the background, and shows a sample only some time after that.
        let inserted = format!("vm_rows_added_to_storage_total {}\n", past.lines().count());
        until(async || {
            ensure!(
                get(&format!("{}/metrics", store.url)).await?.contains(&inserted),
                "not all samples are stored"
            );
            Ok(())
        })
        .await?;
        get(&format!("{}/internal/force_flush", store.url)).await?;
        Ok(store)
    }

    async fn with_blocks(mut self, sandbox: &Sandbox, past: &str) -> Result<Self> {
        self.process.stop().await?;
        let port = self.url.rsplit(':').next().unwrap_or_default();
        let mut command = Tool::PROMTOOL.command()?;
        command.args(["tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=1000h"]);
        command
            .arg(sandbox.write("past.txt", format!("{past}# EOF\n"))?)
            .arg(sandbox.folder().join(format!("prometheus-{port}")));
        let output = command.output()?;
        ensure!(output.status.success(), "promtool: {}", String::from_utf8_lossy(&output.stderr));
        self.process.restart()?;
        self.process.ready(async || get(&format!("{}/-/ready", self.url)).await.map(drop)).await?;
        Ok(self)
    }

    pub(crate) async fn with_jobs(
        server: Tool,
        sandbox: &Sandbox,
        interval: Duration,
        jobs: &[Value],
    ) -> Result<Self> {
        Self::with_flags(server, sandbox, interval, jobs, &[]).await
    }

    async fn with_flags(
        server: Tool,
        sandbox: &Sandbox,
        interval: Duration,
        jobs: &[Value],
        flags: &[&str],
    ) -> Result<Self> {
        let config = json!({
            "global": {"scrape_interval": format!("{}ms", interval.as_millis())},
            "scrape_configs": jobs,
        });
        let (port, mut command) = (free_port()?, server.command()?);
        let [file, store, listen] = if server.name() == Tool::PROMETHEUS.name() {
            ["config.file", "storage.tsdb.path", "web.listen-address"]
        } else {
            ["promscrape.config", "storageDataPath", "httpListenAddr"]
        };
        command.args(flags).args([
            format!("--{file}={}", sandbox.write(&format!("prometheus-{port}.json"), config.to_string())?),
            format!("--{store}=prometheus-{port}"),
            format!("--{listen}=127.0.0.1:{port}"),
        ]);
        let (mut process, url) = (sandbox.spawn(command)?, format!("http://127.0.0.1:{port}"));
        process.ready(async || get(&format!("{url}/-/ready")).await.map(drop)).await?;
        Ok(Self { process, url })
    }

    /// Waits until an instant query finds so many series.
    pub async fn comes_to_have(&self, series: usize, query: &str) -> Result<()> {
        until(async || {
            let found = self.count(query).await?;
            ensure!(found == series, "{query} finds {found}");
            Ok(())
        })
        .await
    }

    /// How many series an instant query finds.
    pub async fn count(&self, query: &str) -> Result<usize> {
        count_series(&self.url, query).await
    }
}

pub(crate) async fn count_series(prometheus: &str, query: &str) -> Result<usize> {
    let url = reqwest::Url::parse_with_params(
        &format!("{prometheus}/api/v1/query"),
        [("query", query), ("latency_offset", "3s")],
    )?;
    let answer: Value = serde_json::from_str(&get(url.as_str()).await?)?;
    Ok(answer["data"]["result"].as_array().map_or(0, Vec::len))
}

/// The body of a successful answer from a server on loopback.
pub(crate) async fn get(url: &str) -> Result<String> {
    let response = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?.get(url).send().await?;
    let (status, body) = (response.status(), response.text().await?);
    ensure!(status.is_success(), "{url} answered {status}: {body}");
    Ok(body)
}
