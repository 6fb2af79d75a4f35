//! The `node-exporter` source. Each Node has a task of its own, so one that hangs delays no other.

mod scrape;

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::StreamExt;
use plimsoll_runtime::{Service, describe, now, ticker};
pub use scrape::{Scrape, TooLarge};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::Settings;
use crate::nodes::watch_nodes;
use crate::sink::Sink;
use crate::snapshot::{Meter, Snapshot};

const DEADLINE: Duration = Duration::from_secs(5);

/// What all the tasks share.
struct Scraper {
    client: reqwest::Client,
    port: u16,
    interval: Duration,
    disk_paths: Vec<PathBuf>,
    sink: Sink,
}

/// A Node that is being scraped.
struct Target {
    ip: Option<IpAddr>,
    problem: watch::Receiver<Option<String>>,
    _task: Option<AbortOnDropHandle<()>>,
}

pub(crate) async fn start(
    settings: &Settings,
    service: &Service,
    sink: Sink,
) -> Result<impl Future<Output = ()> + use<>> {
    let nodes = watch_nodes(settings, service.status.required("node-exporter/nodes")).await?;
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
    Ok(async move {
        let (mut nodes, mut report) = (pin!(nodes), ticker(scraper.interval));
        let mut targets = HashMap::<String, Target>::new();
        loop {
            tokio::select! {
                Some((name, addresses)) = nodes.next() => match addresses.filter(|_| partition.holds(&name)) {
                    Some(new) if targets.get(&name).is_some_and(|old| old.ip == new.internal_ip) => {}
                    Some(new) => drop(targets.insert(name.clone(), scraper.target(name, new.internal_ip))),
                    None => drop(targets.remove(&name)),
                },
                _ = report.tick() => {
                    let problem = |(name, target): (&String, &Target)| {
                        target.problem.borrow().as_ref().map(|problem| format!("{name} ({problem})"))
                    };
                    let fine = format!("scraping {} nodes", targets.len());
                    check.list("cannot scrape", targets.iter().filter_map(problem), fine);
                }
            }
        }
    })
}

impl Scraper {
    fn target(self: &Arc<Self>, node: String, ip: Option<IpAddr>) -> Target {
        let (report, problem) = watch::channel(ip.is_none().then(|| "it has no InternalIP".to_owned()));
        let task = ip.map(|ip| AbortOnDropHandle::new(tokio::spawn(self.clone().follow(node, ip, report))));
        Target { ip, problem, _task: task }
    }

    async fn follow(self: Arc<Self>, node: String, ip: IpAddr, report: watch::Sender<Option<String>>) {
        let url = format!("http://{}/metrics", SocketAddr::new(ip, self.port));
        // Spreads the scrapes of a large cluster over the interval.
        tokio::time::sleep(self.interval.mul_f64(fastrand::f64())).await;
        let (mut ticker, mut meter) = (ticker(self.interval), Meter::default());
        loop {
            ticker.tick().await;
            let result = self.scrape(&url).await.map(|(snapshot, at)| {
                if let Some((period, readings)) = meter.advance(snapshot, at) {
                    self.sink.publish(&node, now() - at.elapsed(), period, &readings);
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
