//! How the cluster has fared, or would have.

use std::ops::Range;

use plimsoll_engine::model::{Name, Pod};
use plimsoll_load::estimate::Usage;
use serde::Serialize;

use super::heat_map::HeatMap;
use super::spell::rounded;
use crate::Error;
use crate::placing::{Arrangement, Seat};
use crate::scene::{HOT, Host, Origin, Scene, Standing, Tenant, Track, pair};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outcome {
    pub(super) nodes: usize,
    pub(super) hot_node_hours: f64,
    /// Those of the later history alone, which are not scaled.
    pub(super) later_hot_node_hours: f64,
    /// Whether every pod has a node, apart from those that wait today.
    pub(super) fits: bool,
    pub(super) hottest_node: Option<Hottest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) monthly_cost: Option<f64>,
    pub(super) allocatable: Amount,
    pub(super) requested: Amount,
    pub(super) node_names: Vec<String>,
    pub(super) pods: Vec<PodPlace>,
    /// How many replicas of the last week's peak would have no place.
    #[serde(skip)]
    pub(super) lacking_replicas: usize,
    #[serde(skip)]
    pub(super) heat_map: HeatMap,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Amount {
    pub(super) cpu_millicores: i64,
    pub(super) memory_bytes: i64,
}

/// The node with the highest figure, and the highest fractions of it that were in use.
#[derive(Debug, Serialize)]
pub(super) struct Hottest {
    pub(super) name: String,
    pub(super) cpu: f64,
    pub(super) memory: f64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodPlace {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) node: Option<String>,
    #[serde(flatten)]
    requests: Amount,
    /// Why it would wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<String>,
    #[serde(skip)]
    pub(super) origin: Origin,
    /// Only of a pod that would wait.
    #[serde(skip)]
    pub(super) workload: Option<String>,
}

impl From<Usage> for Amount {
    fn from(usage: Usage) -> Self {
        Self { cpu_millicores: usage.cpu.round() as i64, memory_bytes: usage.memory.round() as i64 }
    }
}

impl Amount {
    pub(super) fn pair(self) -> [f64; 2] {
        [self.cpu_millicores as f64, self.memory_bytes as f64]
    }
}

impl PodPlace {
    fn new(tenant: &Tenant, pod: &Pod, node: Option<&Host>, reason: Option<String>) -> Self {
        Self {
            namespace: pod.key.namespace.to_string(),
            name: pod.key.name.to_string(),
            node: node.map(|host| host.node.name.to_string()),
            requests: Amount { cpu_millicores: pod.requests.cpu, memory_bytes: pod.requests.memory },
            workload: reason.as_ref().map(|_| tenant.workload().to_string()),
            reason,
            origin: tenant.origin,
        }
    }
}

impl Outcome {
    /// As it was measured. Nodes that are gone have been hot too, and count unless one pool is asked about.
    pub(super) fn today(scene: &Scene) -> Result<Self, Error> {
        let counts = |host: &Host| host.standing != Standing::Outside && !host.is_new();
        let nodes = scene.measured.nodes.iter();
        let nodes = nodes
            .filter(|it| it.host.map_or(scene.question.pool.is_none(), |host| counts(&scene.hosts[host])));
        let loads: Vec<_> = nodes.map(|node| (&node.name, node.load.clone())).collect();
        let pods =
            scene.present.iter().filter_map(|tenant| match tenant.home.map(|home| &scene.hosts[home]) {
                Some(host) if !counts(host) => None,
                None if scene.question.pool.is_some() => None,
                host => Some(PodPlace::new(
                    tenant,
                    &tenant.pod,
                    host.filter(|_| tenant.origin == Origin::Running),
                    None,
                )),
            });
        let hosts: Vec<_> = scene.hosts.iter().filter(|host| counts(host)).collect();
        Self::new(scene, &hosts, &loads, pods.collect(), 0..scene.period.len())
    }

    /// Each pod's history is replayed on its new node.
    pub(super) fn planned(
        scene: &Scene,
        arrangement @ Arrangement { pods, is_open, seats, .. }: &Arrangement,
    ) -> Result<Self, Error> {
        let (capacities, steps) = (scene.capacities(is_open), scene.period.len());
        let background = |(host, is_open): (&Host, &bool)| {
            (*is_open && host.is_available()).then(|| scene.background(host, &capacities, steps))
        };
        let (mut loads, mut places) =
            (scene.hosts.iter().zip(is_open).map(background).collect::<Vec<_>>(), Vec::new());
        // The replicas of the peak that have no place leave their work to the others.
        for Tenant { track, pool, .. } in arrangement.homeless_spares(scene) {
            for (host, load) in
                scene.hosts.iter().zip(&mut loads).filter(|(host, _)| Some(host.pool) == *pool)
            {
                if let Some(load) = load {
                    load.add(track, pair(host.capacity.of(capacities[host.pool])));
                }
            }
        }
        for ((tenant, pod), seat) in scene.tenants.iter().zip(pods).zip(seats) {
            let place = match seat {
                Seat::On(host) if let Some(load) = &mut loads[*host] => {
                    load.add(&tenant.track, [1.0; 2]);
                    PodPlace::new(tenant, pod, Some(&scene.hosts[*host]), None)
                }
                Seat::Waits(reason) => PodPlace::new(tenant, pod, None, Some(reason.clone())),
                Seat::On(_) | Seat::Absent => continue,
            };
            places.extend((tenant.origin != Origin::Spare).then_some(place));
        }
        let (hosts, loads): (Vec<_>, Vec<_>) = (scene.hosts.iter().zip(loads))
            .filter_map(|(host, load)| {
                let mut fractions = Track::filled(steps, 0.0);
                fractions.add(&load?, pair(host.capacity).map(f32::recip));
                Some((host, (&host.node.name, fractions)))
            })
            .unzip();
        let outcome = Self::new(scene, &hosts, &loads, places, scene.period.later())?;
        // Unless the question has changed the cluster, they would find no place today either.
        let is_changed = !scene.changes.is_empty() || !scene.question.additions.is_empty();
        let lacking_replicas = if is_changed { arrangement.homeless_spares(scene).count() } else { 0 };
        Ok(Self { fits: outcome.fits && lacking_replicas == 0, lacking_replicas, ..outcome })
    }

    fn new(
        scene: &Scene,
        hosts: &[&Host],
        loads: &[(&Name, Track)],
        mut pods: Vec<PodPlace>,
        judged: Range<usize>,
    ) -> Result<Self, Error> {
        let period = &scene.period;
        let hot_hours = |steps: Range<usize>| {
            let hot = |(_, load): &(_, Track)| {
                steps.clone().filter(|step| load.at(*step).iter().any(|it| *it > HOT)).count()
            };
            period.hours(loads.iter().map(hot).sum())
        };
        let peaks = loads.iter().map(|(name, load)| {
            let [cpu, memory] =
                load.0.each_ref().map(|all| all[judged.clone()].iter().copied().fold(0.0, f32::max));
            Hottest { name: name.to_string(), cpu: rounded(cpu.into()), memory: rounded(memory.into()) }
        });
        pods.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        let requests = pods.iter().filter(|pod| pod.node.is_some()).map(|pod| pod.requests.pair());
        let prices = scene.question.prices.as_ref();
        Ok(Self {
            nodes: hosts.len(),
            hot_node_hours: rounded(hot_hours(judged.clone()) * period.len() as f64 / judged.len() as f64),
            later_hot_node_hours: rounded(hot_hours(period.later())),
            fits: pods.iter().all(|pod| pod.node.is_some() || pod.origin == Origin::Waiting),
            hottest_node: peaks.max_by(|a, b| a.cpu.max(a.memory).total_cmp(&b.cpu.max(b.memory))),
            monthly_cost: prices
                .map(|prices| prices.monthly(hosts.iter().map(|host| &host.node)))
                .transpose()?,
            allocatable: hosts.iter().map(|host| host.allocatable).sum::<Usage>().into(),
            requested: requests.map(|[cpu, memory]| Usage { cpu, memory }).sum::<Usage>().into(),
            node_names: hosts.iter().map(|host| host.node.name.to_string()).collect(),
            lacking_replicas: 0,
            heat_map: HeatMap::new(loads, period),
            pods,
        })
    }

    pub(super) fn waiting(&self) -> impl Iterator<Item = &PodPlace> {
        self.pods.iter().filter(|pod| pod.node.is_none())
    }
}
