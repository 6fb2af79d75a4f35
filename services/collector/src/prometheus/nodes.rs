//! One round of the nodes' queries.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use plimsoll_client::prometheus::{Client, Directory};
use plimsoll_load::{Signal, Time};
use plimsoll_runtime::{Check, Service, describe, now};

use super::clusters::Cluster;
use super::queries::{Part, Queries, checked, fill};
use super::row::{Row, fingerprint, seconds};
use crate::Settings;
use crate::devices::{Fill, fullest};
use crate::flags::Partition;
use crate::nodes::Addresses;
use crate::sink::Sink;
use crate::snapshot::{Measurement, cpu};

/// Prometheus's default, which is assumed until a target has been seen twice.
const SCRAPE_INTERVAL: Duration = Duration::from_mins(1);
/// Replicas and jobs may each have a target for one node. Any more than this add nothing.
const TARGETS_PER_NODE: usize = 16;

/// What one round found for one of Prometheus's targets.
struct Target {
    cluster: Cluster,
    /// In seconds, by the server's clock.
    scraped_at: f64,
    /// How long before the round that was.
    age: Duration,
    cpu_busy: Option<f64>,
    cpu_idle: Option<f64>,
    /// For each of the paths, the filesystem that holds it, and the length of its mount point.
    disks: Box<[Option<(usize, Fill)>]>,
    found: Measurement,
}

/// The targets of one round that are of our Nodes.
#[derive(Default)]
struct Round<'a> {
    asked_at: Time,
    /// By their labels' fingerprints.
    targets: HashMap<u64, Target>,
    by_node: HashMap<&'a str, Vec<u64>>,
    /// The Nodes whose target could as well be another's.
    shared: BTreeSet<&'a str>,
}

pub(super) struct Poller {
    client: Client,
    queries: Queries,
    disk_paths: Vec<PathBuf>,
    partition: Partition,
    sink: Sink,
    queries_check: Check,
    matching_check: Check,
    /// The scrape of each target that the last round saw.
    seen: HashMap<u64, f64>,
}

impl Target {
    fn add(&mut self, part: Part, value: f64, mountpoint: &str, disk_paths: &[PathBuf]) {
        match part {
            Part::CpuBusy => self.cpu_busy = Some(value),
            Part::CpuIdle => self.cpu_idle = Some(value),
            Part::Power => self.found.watts = Some(value).filter(|watts| *watts > 0.0),
            Part::Whole(signal) => self.found.readings[signal] = Some(value),
            Part::Filesystems => {
                for (path, holder) in disk_paths.iter().zip(&mut self.disks) {
                    let is_nearer = holder.is_none_or(|(length, _)| length <= mountpoint.len());
                    if is_nearer && path.ancestors().any(|at| at == Path::new(mountpoint)) {
                        *holder = Some((mountpoint.len(), fill(value)));
                    }
                }
            }
        }
    }

    fn finish(&mut self) {
        let readings = &mut self.found.readings;
        readings[Signal::Disk] = fullest(self.disks.iter().flatten().map(|(_, fill)| *fill));
        readings[Signal::Cpu] = self.cpu_busy.zip(self.cpu_idle).and_then(|(busy, idle)| {
            // What is left of a quiet machine's idle time may be a little less than nothing.
            cpu(if (-0.05 * idle..0.0).contains(&busy) { 0.0 } else { busy }, idle)
        });
    }
}

impl Poller {
    pub(super) fn new(settings: &Settings, service: &Service, sink: Sink) -> Result<Self> {
        Ok(Self {
            client: Client::new(&settings.prometheus)?,
            queries: Queries::new(&settings.prometheus.selector, &settings.disk_path),
            disk_paths: settings.disk_path.clone(),
            partition: settings.partition,
            sink,
            queries_check: service.status.required("prometheus"),
            matching_check: service.status.optional("prometheus/matching"),
            seen: HashMap::new(),
        })
    }

    pub(super) async fn poll(&mut self, nodes: &BTreeMap<String, Addresses>) {
        match self.fetch(&Directory::new(nodes.iter().map(|(name, addresses)| (name, &addresses.all)))).await
        {
            Ok(round) => self.publish(&round, nodes),
            Err(error) => {
                self.fail(&error);
                self.client.renew();
            }
        }
    }

    fn fail(&self, error: &anyhow::Error) {
        self.sink.count_failure();
        self.queries_check.fail(describe(&**error));
    }

    /// Evaluates every query at one moment. A query that fails leaves only its own signal unknown.
    async fn fetch<'a>(&self, directory: &Directory<'a>) -> Result<Round<'a>> {
        let (mut round, mut time) = (Round { asked_at: now(), ..Round::default() }, None);
        let scrapes = self.client.ask(&self.queries.scraped_at, None).await?;
        let count = scrapes
            .read(|row: Row| {
                time = Some(row.evaluated_at());
                self.admit(row, directory, &mut round);
            })
            .await?;
        ensure!(count > 0, "Prometheus has no current series of node-exporter that match the selector");

        let answers =
            join_all(self.queries.parts.iter().map(|(_, query)| self.client.ask(query, time))).await;
        let mut has_failed = false;
        for ((part, _), answer) in self.queries.parts.iter().zip(answers) {
            let add = |mut row: Row| {
                let mountpoint = row.take("mountpoint");
                if let Some(target) = round.targets.get_mut(&identify(&mut row)) {
                    target.add(*part, checked(row.value()), &mountpoint, &self.disk_paths);
                }
            };
            if let Err(error) = async { answer?.read(add).await }.await {
                has_failed = true;
                self.fail(&error);
            }
        }
        if !has_failed {
            self.queries_check.pass(format!("reading {count} targets"));
        }
        round.targets.values_mut().for_each(Target::finish);
        Ok(round)
    }

    fn admit<'a>(&self, mut row: Row, directory: &Directory<'a>, round: &mut Round<'a>) {
        let known = match directory.resolve(&row.metric)[..] {
            [node] if self.partition.holds(node) => round.by_node.entry(node).or_default(),
            [_] => return,
            ref nodes => return round.shared.extend(nodes),
        };
        let (id, scraped_at, age) =
            (identify(&mut row), row.value(), seconds(row.evaluated_at() - row.value()));
        let cluster = Cluster::of(row.metric);
        // One of another cluster is always let in, since it makes the rest ambiguous.
        let is_foreign =
            |first: &u64| round.targets.get(first).is_some_and(|first| first.cluster.differs_from(&cluster));
        if known.len() < TARGETS_PER_NODE + usize::from(known.first().is_some_and(is_foreign)) {
            known.push(id);
            let (disks, found) = (vec![None; self.disk_paths.len()].into(), Measurement::default());
            round.targets.insert(
                id,
                Target { cluster, scraped_at, age, cpu_busy: None, cpu_idle: None, disks, found },
            );
        }
    }

    fn publish(&mut self, round: &Round, nodes: &BTreeMap<String, Addresses>) {
        let mut problems = Vec::new();
        for (node, addresses) in nodes.iter().filter(|(node, _)| self.partition.holds(node)) {
            let ids = round.by_node.get(node.as_str()).into_iter().flatten();
            let targets: Vec<_> = ids.filter_map(|id| round.targets.get_key_value(id)).collect();
            let has_rival =
                |own: &Target| targets.iter().any(|(_, other)| other.cluster.differs_from(&own.cluster));
            // Replicas hold the same series, so one target speaks for the node.
            let best = targets
                .iter()
                .min_by_key(|(_, target)| (Reverse(target.found.readings.known().count()), target.age));
            let problem = match best {
                Some(_) if targets.iter().any(|(_, target)| has_rival(target)) => {
                    "ambiguous: it is in more than one cluster; give --prometheus-selector"
                }
                Some((id, target)) => {
                    if let Some(period) = self.period(**id, target) {
                        let found = Measurement { period, ..target.found };
                        self.sink.publish(node, &addresses.machine, round.asked_at - target.age, &found);
                    }
                    continue;
                }
                None if round.shared.contains(node.as_str()) => "ambiguous: another Node has its address",
                None => "unmatched: no series has its name or address",
            };
            problems.push(format!("{node} ({problem})"));
        }
        self.matching_check.list("no data for", problems, "every Node has its series");
        self.seen = round.targets.iter().map(|(id, target)| (*id, target.scraped_at)).collect();
    }

    /// `None` for a scrape that has been published.
    fn period(&self, id: u64, target: &Target) -> Option<Duration> {
        let Some(seen) = self.seen.get(&id) else { return Some(SCRAPE_INTERVAL) };
        let period = Some(seconds(target.scraped_at - seen)).filter(|period| !period.is_zero())?;
        // It also says how long to wait for the next sample, which a server that answers late will be late with too.
        Some(period.max(target.age))
    }
}

/// The fingerprint of the target that a series is from.
fn identify(row: &mut Row) -> u64 {
    row.metric
        .retain(|label, _| !matches!(label.as_str(), "__name__" | "device" | "device_error" | "fstype"));
    fingerprint(&row.metric)
}
