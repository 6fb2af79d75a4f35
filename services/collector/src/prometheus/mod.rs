//! The `prometheus` source: the series of node-exporter and cAdvisor, read from a Prometheus that already scrapes them.

mod cadvisor;
mod client;
mod directory;
mod queries;
mod selector;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, ensure};
use cadvisor::Cadvisor;
pub(crate) use client::Server;
use client::{Client, Labels};
use directory::Directory;
use futures::StreamExt;
use futures::future::join_all;
use plimsoll_load::{Signal, Time};
use plimsoll_runtime::{Check, Service, describe, now, ticker};
use queries::{Part, Queries};

use crate::Settings;
use crate::flags::Partition;
use crate::nodes::{Addresses, watch_nodes};
use crate::pods::Pods;
use crate::sink::Sink;
use crate::snapshot::{Readings, cpu, worst};

/// Prometheus's default, which is assumed until a target has been seen twice.
const SCRAPE_INTERVAL: Duration = Duration::from_mins(1);

/// What one round found for one of Prometheus's targets.
#[derive(Default)]
struct Target {
    /// In seconds, by the server's clock.
    scraped_at: f64,
    /// The same, by ours.
    at: Time,
    cpu_busy: Option<f64>,
    cpu_idle: Option<f64>,
    filesystems: HashMap<PathBuf, f64>,
    readings: Readings,
    watts: Option<f64>,
}

struct Poller {
    client: Client,
    queries: Queries,
    disk_paths: Vec<PathBuf>,
    partition: Partition,
    sink: Sink,
    queries_check: Check,
    matching_check: Check,
    /// The scrape of each target that the last round saw.
    seen: HashMap<Labels, f64>,
}

pub(crate) async fn start(
    settings: &Settings,
    service: &Service,
    sink: Sink,
    pods: Pods,
) -> Result<impl Future<Output = ()> + use<>> {
    let mut poller = Poller {
        client: Client::new(&settings.prometheus)?,
        queries: Queries::new(&settings.prometheus.selector, &settings.disk_path),
        disk_paths: settings.disk_path.clone(),
        partition: settings.partition,
        sink,
        queries_check: service.status.required("prometheus"),
        matching_check: service.status.optional("prometheus/matching"),
        seen: HashMap::new(),
    };
    let changes = watch_nodes(settings, None, service.status.required("prometheus/nodes")).await?;
    let mut ticker = ticker(settings.interval(15));
    let pods = read_pods(settings, service, pods).await?;
    let nodes = async move {
        let (mut changes, mut nodes) = (pin!(changes), BTreeMap::new());
        loop {
            tokio::select! {
                biased;
                Some((name, addresses)) = changes.next() => drop(match addresses {
                    Some(addresses) => nodes.insert(name, addresses),
                    None => nodes.remove(&name),
                }),
                _ = ticker.tick(), if !nodes.is_empty() => match poller.fetch().await {
                    Ok(targets) => poller.publish(&targets, &nodes),
                    Err(error) => poller.fail(&error),
                },
            }
        }
    };
    Ok(async { _ = tokio::join!(nodes, pods) })
}

/// Pods are not divided between replicas: the first reads them all.
async fn read_pods(
    settings: &Settings,
    service: &Service,
    pods: Pods,
) -> Result<impl Future<Output = ()> + use<>> {
    let (api, client) = (settings.kubeconfig.client().await?, Client::new(&settings.prometheus)?);
    let (mut cadvisor, mut ticker) =
        (Cadvisor::new(&settings.prometheus.selector), ticker(settings.usage_interval));
    let checks = settings
        .partition
        .is_first()
        .then(|| ["prometheus/cadvisor", "prometheus/pods"].map(|name| service.status.optional(name)));
    Ok(async move {
        let Some([check, pods_check]) = checks else { return };
        let poll = async {
            loop {
                ticker.tick().await;
                match cadvisor.readings(&client).await.map(|readings| pods.publish(readings)) {
                    Ok(()) if cadvisor.pods() == 0 => check.fail("Prometheus has no current series of cAdvisor that match the selector, so pods are estimated from their requests"),
                    Ok(()) => check.pass(format!("reading {} pods", cadvisor.pods())),
                    Err(error) => check.fail(describe(&*error)),
                }
            }
        };
        tokio::join!(poll, pods.follow(api, None, pods_check));
    })
}

impl Poller {
    fn fail(&self, error: &anyhow::Error) {
        self.sink.count_failure();
        self.queries_check.fail(describe(&**error));
    }

    /// Evaluates every query at one moment. A query that fails leaves only its own signal unknown.
    async fn fetch(&self) -> Result<HashMap<Labels, Target>> {
        let asked_at = now();
        let rows = self.client.query(&self.queries.scraped_at, None).await?;
        ensure!(
            !rows.is_empty(),
            "Prometheus has no current series of node-exporter that match the selector"
        );
        let time = rows.first().map(client::Row::evaluated_at);
        let target = |row: client::Row| {
            let age = Duration::try_from_secs_f64(row.evaluated_at() - row.value()).unwrap_or_default();
            let target = Target { scraped_at: row.value(), at: asked_at - age, ..Target::default() };
            (row.metric, target)
        };
        let mut targets: HashMap<_, _> = rows.into_iter().map(target).collect();

        let answers =
            join_all(self.queries.parts.iter().map(|(_, query)| self.client.query(query, time))).await;
        if answers.iter().all(Result::is_ok) {
            self.queries_check.pass(format!("reading {} targets", targets.len()));
        }
        for ((part, _), answer) in self.queries.parts.iter().zip(answers) {
            for mut row in answer.inspect_err(|error| self.fail(error)).unwrap_or_default() {
                let (value, mountpoint) = (row.value(), row.metric.remove("mountpoint"));
                row.metric.retain(|label, _| !matches!(label.as_str(), "device" | "device_error" | "fstype"));
                let Some(target) = targets.get_mut(&row.metric) else { continue };
                match part {
                    Part::CpuBusy => target.cpu_busy = Some(value),
                    Part::Power => target.watts = Some(value).filter(|watts| *watts > 0.0),
                    Part::CpuIdle => target.cpu_idle = Some(value),
                    Part::Filesystems => target.filesystems.extend(mountpoint.map(|at| (at.into(), value))),
                    Part::Whole(signal) => target.readings[*signal] = Some(value),
                }
            }
        }
        for target in targets.values_mut() {
            target.readings[Signal::Cpu] =
                target.cpu_busy.zip(target.cpu_idle).and_then(|(busy, idle)| cpu(busy, idle));
            let holder = |path: &PathBuf| path.ancestors().find_map(|at| target.filesystems.get(at)).copied();
            let writable =
                self.disk_paths.iter().filter_map(holder).filter(|used| used.is_nan() || *used >= 0.0);
            target.readings[Signal::Disk] = worst(writable);
        }
        Ok(targets)
    }

    fn publish(&mut self, targets: &HashMap<Labels, Target>, nodes: &BTreeMap<String, Addresses>) {
        let directory = Directory::new(nodes);
        let (mut by_node, mut shared) = (HashMap::<_, Vec<_>>::new(), BTreeSet::<&str>::new());
        for (labels, target) in targets {
            match directory.resolve(labels)[..] {
                [node] => by_node.entry(node).or_default().push((labels, target)),
                ref nodes => shared.extend(nodes),
            }
        }
        let mut problems = Vec::new();
        for node in nodes.keys().map(String::as_str).filter(|node| self.partition.holds(node)) {
            let problem = match by_node.get(node) {
                Some(targets) if are_of_one_cluster(targets) => {
                    self.publish_newest(node, targets);
                    continue;
                }
                Some(_) => "ambiguous: it is in more than one cluster; give --prometheus-selector",
                None if shared.contains(node) => "ambiguous: another Node has its address",
                None => "unmatched: no series has its name or address",
            };
            problems.push(format!("{node} ({problem})"));
        }
        self.matching_check.list("no data for", problems, "every Node has its series");
        self.seen = targets.iter().map(|(labels, target)| (labels.clone(), target.scraped_at)).collect();
    }

    /// Replicas hold the same series, so one target speaks for the node, and each of its scrapes once.
    fn publish_newest(&self, node: &str, targets: &[(&Labels, &Target)]) {
        let newest = targets.iter().max_by_key(|(_, target)| (target.readings.known().count(), target.at));
        let Some((labels, target)) = newest else { return };
        let period = match self.seen.get(*labels) {
            Some(seen) => Duration::try_from_secs_f64(target.scraped_at - seen).unwrap_or_default(),
            None => SCRAPE_INTERVAL,
        };
        if !period.is_zero() {
            self.sink.publish(node, target.at, period, &target.readings, target.watts);
        }
    }
}

fn are_of_one_cluster(targets: &[(&Labels, &Target)]) -> bool {
    let clusters = targets
        .iter()
        .map(|(labels, _)| labels.iter().filter(|(name, _)| name.contains("cluster")).collect::<Vec<_>>());
    clusters.collect::<BTreeSet<_>>().len() <= 1
}
