//! The `node-exporter` source.

mod client;
mod scrape;

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
pub(crate) use client::Flags;
use client::{Client, Target};
use futures::StreamExt;
use plimsoll_load::Source;
use plimsoll_runtime::{Service, describe, now, ticker};
pub use scrape::{Scrape, TooLarge};

use crate::Settings;
use crate::nodes::watch_nodes;
use crate::sink::Sink;
use crate::snapshot::{Meter, Snapshot};
use crate::targets::{Problem, supervise};

/// What all the tasks share.
struct Scraper {
    client: Client,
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
        client: Client::new(&settings.exporter, &settings.kubeconfig).await?,
        interval: settings.interval(5),
        disk_paths: settings.disk_path.clone(),
        sink,
    });
    let own = settings.sources().contains(&Source::Host).then(|| settings.host(service));
    let nodes = nodes.map(move |(name, node)| {
        // The Node that the source `host` measures needs no exporter.
        let is_covered = |ip: Option<IpAddr>| ip.is_none() && own.as_ref() == Some(&name);
        let node = node.filter(|node| partition.holds(&name) && !is_covered(node.internal_ip));
        (name, node.map(|node| (node.internal_ip, node.machine)))
    });
    Ok(supervise(nodes, check, scraper.interval, move |node, (ip, machine), problem| {
        scraper.clone().follow(node, ip, machine, problem)
    }))
}

impl Scraper {
    async fn follow(self: Arc<Self>, node: String, ip: Option<IpAddr>, machine: String, report: Problem) {
        let Some(ip) = ip else { return drop(report.send_replace(Some("it has no InternalIP".into()))) };
        let (mut target, mut ticker, mut meter) =
            (self.client.target(ip), ticker(self.interval), Meter::default());
        loop {
            ticker.tick().await;
            let result = self.scrape(&mut target).await.map(|(snapshot, at)| {
                if let Some(measurement) = meter.advance(snapshot, at) {
                    self.sink.publish(&node, &machine, now() - at.elapsed(), &measurement);
                }
            });
            report.send_replace(result.err().map(|error| {
                self.sink.count_failure();
                let problem = describe(&*error);
                let advice = advice(&problem);
                problem + advice
            }));
        }
    }

    async fn scrape(&self, target: &mut Target) -> Result<(Snapshot, Instant)> {
        let mut response = self.client.get(target).await?;
        let (at, mut scrape) = (Instant::now(), Scrape::default());
        while let Some(chunk) = response.chunk().await? {
            scrape.feed(&chunk)?;
        }
        let snapshot = scrape.finish(&self.disk_paths);
        ensure!(!snapshot.is_empty(), "{} has none of node-exporter's metrics", target.url);
        Ok((snapshot, at))
    }
}

fn advice(problem: &str) -> &'static str {
    if problem.contains("HTTPS server") {
        "; give --exporter-scheme https"
    } else if problem.contains("certificate") {
        "; give --exporter-ca-file or --exporter-insecure-tls"
    } else {
        ""
    }
}
