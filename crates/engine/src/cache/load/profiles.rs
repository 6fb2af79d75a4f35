//! What pods use: as they have been measured, and as they are expected to.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::Time;
use plimsoll_load::estimate::{Estimate, Estimator, Origin, Usage};
use plimsoll_load::profile::{UsageProfile, Workload};
use plimsoll_load::trend::Trend;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::ClusterView;
use super::shapes::Shapes;
use crate::cache::trim;
use crate::model::{Name, OwnerKind, Pod};

/// No estimate is less, so that a burst of pods that should be idle still spreads.
const LEAST: Usage = Usage { cpu: 5.0, memory: 8.0 * 1024.0 * 1024.0 };
/// About how many pods the trends are fitted to.
const SURVEYED: usize = 4096;

/// Stands for a UID, whose text would cost a cache miss to compare. If two ever agree, a pod has another's reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct UidHash(u64);

impl UidHash {
    fn of(uid: &str) -> Self {
        Self(FxBuildHasher.hash_one(uid))
    }
}

#[derive(Debug)]
struct Summary {
    typical: Usage,
    warm_up: Duration,
    revision: Name,
    sampled_at: Time,
    /// The UIDs of its pods that are in `measured`.
    pods: Vec<UidHash>,
    shapes: Shapes,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Measured {
    pub(super) latest: Usage,
    /// That of its siblings.
    pub(super) typical: Usage,
    expires_at: Time,
}

/// What a pod is expected to use once it is warm, and how long that takes.
pub(super) struct Expectation {
    pub(super) estimate: Estimate,
    pub(super) warm_up: Duration,
}

#[derive(Debug, Default)]
pub(super) struct Profiles {
    workloads: FxHashMap<Workload, Summary>,
    measured: FxHashMap<UidHash, Measured>,
    /// For the CPU and for memory.
    trends: [Option<Trend>; 2],
    has_changed: bool,
    /// Whether an owner whose pods may differ has a new profile, and whether that is its first.
    has_unsorted: bool,
    has_newcomer: bool,
    /// Compares the nodes' use with their requests, which needs no pod to be measured.
    pub(super) estimator: Estimator,
}

impl Profiles {
    pub(super) fn set(&mut self, workload: Workload, profile: Option<&UsageProfile>) {
        self.has_changed = true;
        let old = self.workloads.remove(&workload);
        for uid in old.iter().flat_map(|old| &old.pods) {
            self.measured.remove(uid);
        }
        if workload.kind == OwnerKind::Other.name() {
            self.has_unsorted = true;
            self.has_newcomer |= old.is_none();
        }
        let Some((profile, typical)) = profile.and_then(|profile| Some((profile, profile.typical()?))) else {
            return;
        };
        let pods: Vec<_> = profile.pods.keys().map(|uid| UidHash::of(uid)).collect();
        for (uid, &(latest, expires_at)) in pods.iter().zip(profile.pods.values()) {
            self.measured.insert(*uid, Measured { latest, typical, expires_at });
        }
        let (warm_up, revision) = (profile.warm_up(), profile.revision.as_str().into());
        let (sampled_at, shapes) = (profile.sampled_at, old.map(|old| old.shapes).unwrap_or_default());
        self.workloads.insert(workload, Summary { typical, warm_up, revision, sampled_at, pods, shapes });
    }

    pub(super) fn measured(&self, pod: &Pod, now: Time) -> Option<&Measured> {
        self.measured.get(&UidHash::of(&pod.uid)).filter(|reading| now <= reading.expires_at)
    }

    /// The same for each of a node's pods. In loops of their own, the steps of these lookups wait for memory together.
    pub(super) fn all_measured(&self, pods: &[Arc<Pod>], now: Time) -> Vec<Option<&Measured>> {
        let uids: Vec<&str> = pods.iter().map(|pod| pod.uid.as_str()).collect();
        let hashes: Vec<_> = uids.into_iter().map(UidHash::of).collect();
        let readings: Vec<_> = hashes.iter().map(|hash| self.measured.get(hash)).collect();
        readings.into_iter().map(|reading| reading.filter(|reading| now <= reading.expires_at)).collect()
    }

    pub(super) fn expect(&self, pod: &Pod) -> Expectation {
        let known = (!self.workloads.is_empty()).then(|| self.workloads.get(&pod.workload())).flatten();
        let known = known.and_then(|known| Some((known, known.shapes.typical(pod, known.typical)?)));
        let Some((Summary { warm_up, revision, .. }, typical)) = known else {
            return Expectation { estimate: self.by_requests(pod), warm_up: Duration::ZERO };
        };
        let origin = if revision == pod.revision() { Origin::Siblings } else { Origin::PreviousRevision };
        Expectation { estimate: Estimate { usage: typical.max(LEAST), origin }, warm_up: *warm_up }
    }

    fn by_requests(&self, pod: &Pod) -> Estimate {
        let (cpu, memory) = (pod.requests.cpu, pod.requests.memory);
        let mut estimate = self.estimator.estimate(cpu, memory);
        let resources =
            [(&mut estimate.usage.cpu, cpu, LEAST.cpu), (&mut estimate.usage.memory, memory, LEAST.memory)];
        for ((estimate, request, least), trend) in resources.into_iter().zip(self.trends) {
            if let Some(trend) = trend.filter(|_| request > 0) {
                *estimate = trend.at(request as f64).max(least);
            }
        }
        estimate
    }

    /// What these requests use at the cluster's mean rate. `None` while no pod can be told from that mean.
    pub(super) fn promised_by(&self, requested: Usage) -> Option<Usage> {
        let Estimator { cpu, memory } = Some(self.estimator).filter(|_| !self.workloads.is_empty())?;
        Some(Usage { cpu: requested.cpu * cpu.rate()?, memory: requested.memory * memory.rate()? })
    }

    /// Sorts the pods of a new profile before anything is estimated from it.
    pub(super) fn sort_newcomers(&mut self, cluster: ClusterView, now: Time) {
        if self.has_newcomer {
            self.sort_into_shapes(cluster, now);
        }
    }

    /// A built-in controller has one template, so only the pods of other owners are looked at.
    fn sort_into_shapes(&mut self, cluster: ClusterView, now: Time) {
        (self.has_unsorted, self.has_newcomer) = (false, false);
        let mut by_workload = FxHashMap::<_, Vec<(&Pod, _)>>::default();
        for pod in cluster.nodes.all.iter().flat_map(|node| cluster.pods.on(node)) {
            if pod.owner.as_ref().is_some_and(|owner| owner.kind == OwnerKind::Other)
                && let Some(measured) = self.measured(pod, now)
            {
                by_workload.entry(pod.workload()).or_default().push((pod, measured.latest));
            }
        }
        for (workload, mut pods) in by_workload {
            let Some(summary) = self.workloads.get_mut(&workload) else { continue };
            summary.shapes.learn(&mut pods);
            for (pod, latest) in pods {
                if let Some(measured) = self.measured.get_mut(&UidHash::of(&pod.uid)) {
                    measured.typical = summary.shapes.typical(pod, summary.typical).unwrap_or(latest);
                }
            }
        }
    }

    /// Forgets the workloads that are gone, and fits the trends again if a profile has changed.
    pub(super) fn survey(&mut self, cluster: ClusterView, now: Time) {
        let gone =
            self.workloads.iter().filter(|(workload, known)| workload.is_forgotten(known.sampled_at, now));
        for workload in gone.map(|(workload, _)| workload.clone()).collect::<Vec<_>>() {
            self.set(workload, None);
        }
        if !std::mem::take(&mut self.has_changed) {
            return;
        }
        if self.has_unsorted {
            self.sort_into_shapes(cluster, now);
        }
        trim(&mut self.workloads);
        trim(&mut self.measured);
        let nodes = cluster.nodes.all.iter().step_by(self.measured.len() / SURVEYED + 1);
        let pods = nodes.flat_map(|node| cluster.pods.on(node));
        let pods: Vec<_> =
            pods.filter_map(|pod| Some((&pod.requests, self.measured(pod, now)?.typical))).collect();
        self.trends = [
            Trend::fit(pods.iter().map(|(requests, used)| (requests.cpu as f64, used.cpu))),
            Trend::fit(pods.iter().map(|(requests, used)| (requests.memory as f64, used.memory))),
        ];
    }
}
