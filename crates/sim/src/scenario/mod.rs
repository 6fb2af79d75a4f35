//! The nodes and pods of one run, drawn by a seed.

mod arrivals;
mod correlated;
mod four_node;
mod generated;
mod replay;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_engine::model::{HOSTNAME, Taint, Toleration, ZONE};
use plimsoll_load::Policy;
use plimsoll_load::estimate::Usage;

use crate::autoscaler::Rules;

pub(crate) const MIB: f64 = 1024.0 * 1024.0;
pub(crate) const GIB: f64 = 1024.0 * MIB;
/// The label that the column `pool` stands for.
pub(crate) const POOL: &str = "pool";

/// An amount of each resource.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Use {
    /// Millicores.
    pub cpu: f64,
    /// Bytes.
    pub memory: f64,
    /// Bytes.
    pub disk: f64,
    /// The share of a disk's time.
    pub io: f64,
}

impl Use {
    pub(crate) fn add(&mut self, other: Self, share: f64) {
        self.cpu += other.cpu * share;
        self.memory += other.memory * share;
        self.disk += other.disk * share;
        self.io += other.io * share;
    }

    /// Its CPU and memory.
    pub fn usage(self) -> Usage {
        Usage { cpu: self.cpu, memory: self.memory }
    }
}

/// A simulated node.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Machine {
    /// Unique within the scenario.
    pub name: String,
    /// Its zone, if the cluster has any.
    pub zone: Option<String>,
    /// What it has.
    pub capacity: Use,
    /// What it uses apart from pods.
    pub system: Use,
    /// Whether it has the control plane's taint. No scheduler can change its load, so no figure counts it.
    pub is_control_plane: bool,
    /// Besides those of its name and its zone.
    pub labels: Vec<(String, String)>,
    /// Besides that of the control plane.
    pub taints: Vec<Taint>,
}

impl Machine {
    pub(crate) fn new(name: String, cpu: f64, memory: f64) -> Self {
        let capacity = Use { cpu, memory, disk: 100.0 * GIB, io: 1.0 };
        Self {
            name,
            zone: None,
            capacity,
            system: Use::default(),
            is_control_plane: false,
            labels: Vec::new(),
            taints: Vec::new(),
        }
    }

    pub(crate) fn all_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let own = self.zone.iter().map(|zone| (ZONE, zone.as_str())).chain([(HOSTNAME, self.name.as_str())]);
        own.chain(self.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())))
    }

    /// The value of one of its labels, among which are those of its name and its zone.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.all_labels().find(|(own, _)| *own == key).map(|(_, value)| value)
    }

    /// If its label `pool` names one of the policy's pools, gives it the labels by which that selects nodes.
    pub fn join_pool(&mut self, policy: &Policy) {
        let Some(pool) = policy.pools.iter().find(|pool| self.label(POOL) == Some(&pool.name)) else {
            return;
        };
        for (key, value) in &pool.node_selector {
            if self.label(key).is_none() {
                self.labels.push((key.clone(), value.clone()));
            }
        }
    }

    /// 30 nodes of 8 cores and 32 GiB, and 10 of twice that, dealt in turn into three zones.
    pub fn standard() -> Vec<Self> {
        let machine = |index| {
            let size = if index < 30 { 1.0 } else { 2.0 };
            let zone = Some(format!("zone-{}", index % 3));
            Self { zone, ..Self::new(format!("node-{index}"), 8000.0 * size, 32.0 * GIB * size) }
        };
        (0..40).map(machine).collect()
    }
}

/// Which nodes a pod may have.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Constraints {
    pub(crate) node_selector: Vec<(String, String)>,
    pub(crate) tolerations: Vec<Toleration>,
}

/// A simulated pod, with what it will really use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Replica {
    /// Unique within the scenario.
    pub name: String,
    /// The Deployment that it belongs to, if any.
    pub application: Option<String>,
    /// Which revision of that it is.
    pub revision: u32,
    /// What it requests.
    pub requests: Usage,
    /// When it is created and deleted.
    pub life: Range<Duration>,
    pub(crate) constraints: Constraints,
    /// The step of the scenario at which `steps` begins.
    pub(crate) first_step: usize,
    pub(crate) steps: Arc<[Use]>,
}

impl Replica {
    /// What it uses in a step of the scenario.
    pub fn used_in(&self, step: usize) -> Use {
        self.steps
            .get(step.saturating_sub(self.first_step))
            .or(self.steps.last())
            .copied()
            .unwrap_or_default()
    }
}

/// When a scenario's figures are taken.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Measured {
    /// From this time to the end.
    From(Duration),
    /// At each of these times.
    At(Vec<Duration>),
}

/// Everything that happens in one run, apart from placement.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scenario {
    /// The seed that it was drawn by.
    pub seed: u64,
    /// All exist from the start, and without an autoscaler to the end.
    pub nodes: Vec<Machine>,
    /// The pods, in the order of their creation.
    pub pods: Vec<Replica>,
    /// The length of a step.
    pub step: Duration,
    /// The length of the run.
    pub duration: Duration,
    /// When figures are taken.
    pub measured: Measured,
    pub(crate) has_io: bool,
    pub(crate) autoscaler: Option<Rules>,
}

impl Scenario {
    /// Lets nodes of the kinds that it has come and go.
    pub fn with_autoscaler(self, rules: Rules) -> Self {
        Self { autoscaler: Some(rules), ..self }
    }
}
