//! The use of pods, from the series that Prometheus scrapes off each kubelet's cAdvisor.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use plimsoll_client::prometheus::{CGROUPS, CLUSTER_LABELS, Client, Selector};
use plimsoll_load::Time;
use plimsoll_runtime::kubernetes::Key;
use plimsoll_runtime::now;

use super::row::{Row, fingerprint, seconds};
use crate::pods::{Dropped, Pods};
use crate::usage::{Cgroup, PodCgroups};

/// Finds the first eight digits of the pod's UID in a cgroup's path.
const UID: &str = ".*pod([0-9a-f]{8})[-_]?[0-9a-f]{4}[-_]?[0-9a-f]{4}.*";
/// A pod with more is not measured.
const MAX_CONTAINERS: usize = 256;

pub(super) struct Cadvisor {
    /// When each cgroup was last scraped.
    scraped_at: String,
    /// Its cores, its bytes, and when it started.
    figures: [String; 3],
    /// The scrape of each cgroup that the last round saw, in seconds by the server's clock.
    seen: HashMap<u64, f64>,
}

/// What one round has found.
pub(super) struct Found {
    pub(super) pods: usize,
    /// Those that several clusters have.
    pub(super) ambiguous: Vec<Key>,
}

/// Whose a series is. One without a container is the pod's total.
#[derive(Hash)]
struct Name {
    pod: Key,
    container: String,
    /// The beginning of the pod's UID, unless Prometheus drops the cgroups' paths.
    uid: String,
    /// The fingerprint of the labels that name a cluster.
    cluster: u64,
}

/// The series of one running pod.
struct Candidate {
    origin: (bool, u64),
    is_ambiguous: bool,
    cgroups: PodCgroups,
}

impl Name {
    fn of(mut row: Row) -> Self {
        let [namespace, pod, container, uid] =
            ["namespace", "pod", "container", "uid"].map(|label| row.take(label));
        row.take("__name__");
        Self { pod: (namespace, pod), container, uid, cluster: fingerprint(&row.metric) }
    }

    /// Whether it is known by its UID to be our pod's, and where it is from.
    fn origin(&self) -> (bool, u64) {
        (!self.uid.is_empty(), self.cluster)
    }
}

impl Candidate {
    fn new(name: &Name) -> Self {
        Self { origin: name.origin(), is_ambiguous: false, cgroups: PodCgroups::default() }
    }

    fn add(&mut self, name: Name, cgroup: Cgroup) {
        match (self.origin.0, name.origin().0) {
            _ if self.origin == name.origin() => {}
            (false, true) => *self = Self::new(&name),
            (false, false) => return self.is_ambiguous = true,
            (true, _) => return,
        }
        let containers = &mut self.cgroups.containers;
        if name.container.is_empty() {
            self.cgroups.total = cgroup;
        } else if containers.len() < MAX_CONTAINERS {
            // Most pods have one or two, and there may be 150,000 pods.
            containers.reserve_exact(1);
            containers.push((name.container, cgroup));
        } else {
            self.is_ambiguous = true;
        }
    }

    fn cgroup(&mut self, name: &Name) -> Option<&mut Cgroup> {
        if self.origin != name.origin() {
            None
        } else if name.container.is_empty() {
            Some(&mut self.cgroups.total)
        } else {
            self.cgroups
                .containers
                .iter_mut()
                .find(|(own, _)| *own == name.container)
                .map(|(_, cgroup)| cgroup)
        }
    }
}

impl Cadvisor {
    pub(super) fn new(selector: &Selector) -> Self {
        let labels = format!("namespace, pod, container, uid, {}", CLUSTER_LABELS.join(", "));
        let with_uid = |values: &str| format!(r#"label_replace({values}, "uid", "$1", "id", "{UID}")"#);
        let query = |name: &str, each: &dyn Fn(&str) -> String| {
            let [containers, totals] =
                CGROUPS.map(|which| each(&format!("container_{name}{{{which},{selector}}}")));
            format!("max by({labels}) ({containers}) or max by({labels}) ({totals})")
        };
        let scraped_at = |series: &str| with_uid(&format!("timestamp({series})"));
        // A killed container's series lingers for five minutes beside its successor's, so only the newest counts.
        let newest = |values: &str, series: &str| {
            let at = scraped_at(series);
            format!("{} and ({at} == on({labels}) group_left() max by({labels}) ({at}))", with_uid(values))
        };
        let gauge = |series: &str| newest(series, series);
        // `irate` would take a step back for growth from zero.
        let rate =
            |series: &str| newest(&format!("irate({series}[5m]) and (idelta({series}[5m]) >= 0)"), series);
        Self {
            scraped_at: query("cpu_usage_seconds_total", &scraped_at),
            figures: [
                query("cpu_usage_seconds_total", &rate),
                query("memory_working_set_bytes", &gauge),
                query("start_time_seconds", &gauge),
            ],
            seen: HashMap::new(),
        }
    }

    /// Publishes a reading for each pod that has been scraped since the last round.
    pub(super) async fn poll(&mut self, client: &Client, pods: &Pods) -> Result<Found> {
        let (mut candidates, time) = self.scrapes(client, pods).await?;
        let answers = try_join_all(self.figures.iter().map(|query| client.ask(query, time))).await?;
        let setters: [fn(&mut Cgroup, f64); 3] = [
            |cgroup, cores| cgroup.cpu = Some(1000.0 * cores),
            |cgroup, bytes| cgroup.memory = Some(bytes),
            |cgroup, since_epoch| cgroup.started_at = Some(Time::default() + seconds(since_epoch)),
        ];
        for (answer, set) in answers.into_iter().zip(setters) {
            let take = |row: Row| {
                let (value, name) = (row.value(), Name::of(row));
                if let Some(cgroup) = candidates.get_mut(&name.pod).and_then(|pod| pod.cgroup(&name)) {
                    set(cgroup, value);
                }
            };
            answer.read(take).await?;
        }
        let ambiguous: Vec<_> =
            candidates.extract_if(|_, pod| pod.is_ambiguous).map(|(key, _)| key).collect();
        for _ in &ambiguous {
            pods.count(Dropped::Ambiguous);
        }
        let found = Found { pods: candidates.len(), ambiguous };
        pods.publish(candidates.into_iter().map(|(key, pod)| (key, pod.cgroups)));
        Ok(found)
    }

    /// The running pods that have series, and the server's time.
    async fn scrapes(
        &mut self,
        client: &Client,
        pods: &Pods,
    ) -> Result<(HashMap<Key, Candidate>, Option<f64>)> {
        let (asked_at, mut time) = (now(), None);
        let (mut candidates, mut seen, mut strangers) = (HashMap::new(), HashMap::new(), HashSet::new());
        let take = |row: Row| {
            let (evaluated_at, scraped_at, name) = (row.evaluated_at(), row.value(), Name::of(row));
            let id = fingerprint(&name);
            let period = self.seen.get(&id).map(|before| seconds(scraped_at - before)).unwrap_or_default();
            time = Some(evaluated_at);
            seen.insert(id, scraped_at);
            if pods.has(&name.pod, &name.uid) {
                let at = Some(asked_at - seconds(evaluated_at - scraped_at));
                let candidate = candidates.entry(name.pod.clone()).or_insert_with(|| Candidate::new(&name));
                candidate.add(name, Cgroup { at, period, ..Cgroup::default() });
            } else if !period.is_zero()
                && strangers.insert(fingerprint(&(&name.pod, &name.uid, name.cluster)))
            {
                pods.count(Dropped::UnknownPod);
            }
        };
        let count = client.ask(&self.scraped_at, None).await?.read(take).await?;
        self.seen = seen;
        ensure!(
            count > 0,
            "Prometheus has no current series of cAdvisor that match the selector, so pods are estimated from their requests"
        );
        Ok((candidates, time))
    }
}
