//! The `node-exporter` source.

mod scrape;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::StreamExt;
use plimsoll_load::Source;
use plimsoll_runtime::{Service, describe, now, ticker};
pub use scrape::{Scrape, TooLarge};

use crate::Settings;
use crate::nodes::watch_nodes;
use crate::sink::Sink;
use crate::snapshot::{Meter, Snapshot};
use crate::targets::{Problem, supervise};

const DEADLINE: Duration = Duration::from_secs(5);

/// What all the tasks share.
struct Scraper {
    client: reqwest::Client,
    port: u16,
    interval: Duration,
    disk_paths: Vec<PathBuf>,
    sink: Sink,
}

pub(crate) async fn start(
    settings: &Settings,
    service: &Service,
    sink: Sink,
) -> Result<impl Future<Output = ()> + use<>> {
    let nodes = watch_nodes(settings, None, service.status.required("node-exporter/nodes")).await?;
    let (check, partition) = (service.status.optional("node-exporter"), settings.partition);
    let scraper = Arc::new(Scraper {
        client: reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none())
            .timeout(DEADLINE)
            .build()?,
        port: settings.exporter_port,
        interval: settings.interval(5),
        disk_paths: settings.disk_path.clone(),
        sink,
    });
    let own = settings.sources().contains(&Source::Host).then(|| settings.host(service));
    let nodes = nodes.map(move |(name, node)| {
        let ip = node.filter(|_| partition.holds(&name)).map(|node| node.internal_ip);
        // The Node that the source `host` measures needs no exporter.
        let is_covered = ip == Some(None) && own.as_ref() == Some(&name);
        (name, ip.filter(|_| !is_covered))
    });
    Ok(supervise(nodes, check, scraper.interval, move |node, ip, problem| {
        scraper.clone().follow(node, ip, problem)
    }))
}

impl Scraper {
    async fn follow(self: Arc<Self>, node: String, ip: Option<IpAddr>, report: Problem) {
        let Some(ip) = ip else { return drop(report.send_replace(Some("it has no InternalIP".into()))) };
        let url = format!("http://{}/metrics", SocketAddr::new(ip, self.port));
        let (mut ticker, mut meter) = (ticker(self.interval), Meter::default());
        loop {
            ticker.tick().await;
            let result = self.scrape(&url).await.map(|(snapshot, at)| {
                if let Some((period, readings, watts)) = meter.advance(snapshot, at) {
                    self.sink.publish(&node, now() - at.elapsed(), period, &readings, watts);
                }
            });
            report.send_replace(result.err().map(|error| {
                self.sink.count_failure();
                describe(&*error)
            }));
        }
    }

    async fn scrape(&self, url: &str) -> Result<(Snapshot, Instant)> {
        let mut response = self.client.get(url).header("accept", "text/plain;version=0.0.4").send().await?;
        ensure!(response.status().is_success(), "{url} answered {}", response.status());
        let (at, mut scrape) = (Instant::now(), Scrape::default());
        while let Some(chunk) = response.chunk().await? {
            scrape.feed(&chunk)?;
        }
        let snapshot = scrape.finish(&self.disk_paths);
        ensure!(!snapshot.is_empty(), "{url} has none of node-exporter's metrics");
        Ok((snapshot, at))
    }
}
