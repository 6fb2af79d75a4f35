//! NATS as the chart sets it up with TLS, and as a cluster of three.

use anyhow::{Result, ensure};
use clap::Parser;
use plimsoll_runtime::Status;
use plimsoll_runtime::bus::Bus;
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use crate::chart::{ADMIN, nats_config, parse, render};
use crate::credentials::{mount, run_job};
use crate::objects::With;
use crate::servers::get;
use crate::{Cluster, Nats, Sandbox, free_port, until};

/// How many streams the services make between them.
const STREAMS: usize = 11;

/// Three servers.
pub struct NatsCluster {
    /// For a test that kills or restarts one.
    pub servers: Vec<Nats>,
    /// Those of a client: the servers, their authority, their name, and last the replicas of each stream.
    pub flags: [String; 4],
    /// The URL of each server's monitoring pages.
    pages: Vec<String>,
}

impl Nats {
    /// The chart's configuration with these values of `nats`, on the Job's certificate, and a client's flags for that.
    pub async fn secured(cluster: &Cluster, values: Value) -> Result<(String, [String; 2])> {
        until(async || run_job(cluster, &["--nats-host=plimsoll-nats,localhost"]).await).await?;
        let folder = mount(cluster, "nats").await?;
        let chart = parse(&render(&json!({"nats": values.with(json!({"extraUsers": [ADMIN]}))}))?)?;
        let flags = [format!("--nats-ca-file={folder}/ca.crt"), "--nats-server-name=plimsoll-nats".into()];
        Ok((nats_config(&chart)?.replace("/etc/nats-tls", &folder), flags))
    }

    /// A connection that may do anything, made with a service's flags.
    pub async fn admin(sandbox: &Sandbox, flags: &[String]) -> Result<Bus> {
        let login = ["admin", "--nats-user=admin", "--nats-password", &sandbox.password("admin")];
        let args = login.into_iter().chain(flags.iter().map(String::as_str));
        Bus::of(
            &plimsoll_collector::Settings::try_parse_from(args)?.common,
            Status::default().optional("nats"),
        )
        .await
    }
}

impl NatsCluster {
    /// Starts them with these further values of the chart's `nats`.
    pub async fn start(cluster: &Cluster, values: Value) -> Result<Self> {
        let (mut config, [authority, name]) =
            Nats::secured(cluster, values.with(json!({"replicas": 3}))).await?;
        let (ports, mut servers, mut pages) =
            ([free_port()?, free_port()?, free_port()?], Vec::new(), Vec::new());
        for (index, port) in ports.iter().enumerate() {
            let route = format!("plimsoll-nats-ha-local-{index}.plimsoll-nats-peers.default.svc:6222");
            config = config.replace(&route, &format!("localhost:{port}"));
        }
        for (index, port) in ports.iter().enumerate() {
            let http = format!("127.0.0.1:{}", free_port()?);
            let own = config.replace("port: 6222", &format!("listen: \"127.0.0.1:{port}\""))
                + &format!("\nhttp: {http:?}\n");
            servers.push(
                Nats::start_with(Tool::NATS_SERVER, &cluster.sandbox, &format!("nats-{index}"), &own).await?,
            );
            pages.push(format!("http://{http}"));
        }
        let urls = servers.iter().map(|nats| nats.url.as_str()).collect::<Vec<_>>().join(",");
        Ok(Self {
            servers,
            flags: [format!("--nats-url={urls}"), authority, name, "--nats-replicas=3".into()],
            pages,
        })
    }

    /// How many messages one of the servers has stored.
    pub async fn messages(&self, server: usize) -> Result<Option<u64>> {
        Ok(get(&format!("{}/jsz", self.pages[server])).await?.parse::<Value>()?["messages"].as_u64())
    }

    /// Fails unless each server holds every stream, and has caught up.
    pub async fn is_whole(&self) -> Result<()> {
        for page in &self.pages {
            get(&format!("{page}/healthz")).await?;
            let state: Value = get(&format!("{page}/jsz")).await?.parse()?;
            ensure!(state["streams"] == STREAMS, "{page} has {} streams", state["streams"]);
        }
        Ok(())
    }
}
