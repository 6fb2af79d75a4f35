//! Workloads: what they request, where they may run, and what they use.

use std::f64::consts::TAU;

use fastrand::Rng;
use plimsoll_engine::model::{HOSTNAME, ZONE};
use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
use serde_json::{Value, json};

use crate::objects::{With, term};

pub(super) const POOL: &str = "eks.amazonaws.com/nodegroup";
const MEBIBYTE: f64 = 1024.0 * 1024.0;
const NAMESPACES: [&str; 5] = ["shop", "search", "billing", "media", "platform"];
const NAMES: [&str; 12] = [
    "web", "api", "indexer", "gateway", "worker", "store", "cache", "renderer", "queue", "auth", "ranker",
    "mailer",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trait {
    Plain,
    SpreadOverZones,
    OneOnANode,
    /// It requests far less than it uses.
    Greedy,
    /// A StatefulSet, with a volume in one zone for each pod.
    Stateful,
    /// It must be in a zone with the workload before it.
    Follower,
    InBatchPool,
    Scaled,
    Daemon,
}

#[derive(Debug)]
pub(super) struct App {
    pub(super) namespace: &'static str,
    pub(super) name: String,
    pub(super) kind: Trait,
    pub(super) replicas: usize,
    pub(super) requests: Usage,
    pub(super) mean: Usage,
    /// The share of its mean by which its CPU swings in a day, and the hour of its peak.
    pub(super) swing: (f64, f64),
    /// The `app` label of the workload before it.
    pub(super) previous: String,
}

impl App {
    pub(super) fn daemon() -> Self {
        let (requests, mean) =
            (Usage { cpu: 100.0, memory: 128.0 * MEBIBYTE }, Usage { cpu: 60.0, memory: 100.0 * MEBIBYTE });
        let (name, previous) = ("agent".into(), String::new());
        Self {
            namespace: "platform",
            name,
            kind: Trait::Daemon,
            replicas: 0,
            requests,
            mean,
            swing: (0.1, 12.0),
            previous,
        }
    }

    /// The workload of this number, whose pods request about `size`.
    pub(super) fn draw(number: usize, size: Usage, rng: &mut Rng) -> Self {
        use Trait::{Follower, Greedy, InBatchPool, OneOnANode, Plain, Scaled, SpreadOverZones, Stateful};
        let kinds = [
            SpreadOverZones,
            Plain,
            Greedy,
            OneOnANode,
            Plain,
            Stateful,
            Follower,
            InBatchPool,
            Plain,
            Scaled,
            Plain,
        ];
        let name_of =
            |number: usize| match (NAMES[number % NAMES.len()], number / (NAMES.len() * NAMESPACES.len())) {
                (name, 0) => name.to_owned(),
                (name, round) => format!("{name}{round}"),
            };
        let (kind, scale) = (kinds[number % kinds.len()], [0.25, 0.5, 1.0, 1.0, 2.0][rng.usize(..5)]);
        let mut requests = Usage {
            cpu: (scale * size.cpu / 50.0).ceil() * 50.0,
            memory: (scale * size.memory * (0.5 + rng.f64()) / (64.0 * MEBIBYTE)).ceil() * 64.0 * MEBIBYTE,
        };
        let mut mean = Usage {
            cpu: requests.cpu * (0.05 + 0.2 * rng.f64()),
            memory: requests.memory * (0.2 + 0.4 * rng.f64()),
        };
        if kind == Greedy {
            (requests.cpu, mean.cpu) = ((size.cpu / 200.0).ceil() * 50.0, size.cpu * (1.0 + 0.6 * rng.f64()));
        }
        Self {
            namespace: NAMESPACES[number / NAMES.len() % NAMESPACES.len()],
            name: name_of(number),
            kind,
            replicas: if kind == Stateful { 3 } else { rng.usize(2..=8) },
            requests,
            mean,
            swing: (0.3 + 0.4 * rng.f64(), if kind == InBatchPool { 2.0 } else { 12.0 + 5.0 * rng.f64() }),
            previous: name_of(number.saturating_sub(1)),
        }
    }

    pub(super) fn spec(&self) -> Value {
        let requests = json!({"cpu": format!("{}m", self.requests.cpu), "memory": format!("{}Mi", self.requests.memory / MEBIBYTE)});
        let required = |kind: &str, term: Value| json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
        let spec = json!({"containers": [{"name": "main", "image": "example.invalid/app:1", "resources": {"requests": requests}}]});
        spec.with(match self.kind {
            Trait::SpreadOverZones => {
                let constraint = term(&self.name, ZONE).with(json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
                json!({"topologySpreadConstraints": [constraint]})
            }
            Trait::OneOnANode => required("podAntiAffinity", term(&self.name, HOSTNAME)),
            Trait::Follower => required("podAffinity", term(&self.previous, ZONE).with(json!({"namespaces": NAMESPACES}))),
            Trait::InBatchPool => json!({"nodeSelector": {POOL: "batch"}, "tolerations": [{"key": "dedicated", "operator": "Exists"}]}),
            Trait::Daemon => json!({"tolerations": [{"operator": "Exists"}]}),
            _ => json!({}),
        })
    }

    /// What a replica uses in the five minutes that end at `time`. The same arguments always give the same.
    pub(super) fn uses(&self, seed: u64, time: Time) -> Usage {
        let (step, hour) = (time.millis() as u64 / 300_000, time.millis() as f64 / 3.6e6);
        let draw = |moment: u64| Rng::with_seed(seed ^ moment.wrapping_mul(0x9e37_79b9_7f4a_7c15)).f64();
        let day = (TAU * (hour - self.swing.1) / 24.0).cos();
        // A burst lasts half an hour, and comes about every other day.
        let burst = if draw(!(step / 6)) < 0.01 { 1.6 } else { 1.0 };
        Usage {
            cpu: self.mean.cpu
                * (1.0 + self.swing.0 * day)
                * (0.9 + 0.2 * draw(0))
                * (0.85 + 0.3 * draw(step))
                * burst,
            memory: self.mean.memory * (1.0 + 0.05 * day),
        }
    }
}
