//! The objects of a namespace that bear on its pods' requests.

use std::collections::BTreeMap;

use super::{Exemption, Request, Resource};
use crate::profile::Workload;

/// What a namespace lets be sized.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// The CPU alone.
    Cpu,
    /// Both.
    CpuAndMemory,
}

impl Scope {
    /// The key of the namespace's label.
    pub const LABEL: &str = "plimsoll.dev/sizing";

    /// What a value of that label means.
    pub fn read(label: &str) -> Option<Self> {
        match label {
            "cpu" => Some(Self::Cpu),
            "cpu-memory" => Some(Self::CpuAndMemory),
            _ => None,
        }
    }

    pub(super) fn covers(self, resource: Resource) -> bool {
        self == Self::CpuAndMemory || resource == Resource::Cpu
    }
}

/// Each map is by the object's name.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Namespace {
    /// `None` unless it has opted in.
    pub scope: Option<Scope>,
    /// What each HorizontalPodAutoscaler relies on.
    pub hpas: BTreeMap<String, Scaler>,
    /// What each VerticalPodAutoscaler sets.
    pub vpas: BTreeMap<String, Scaler>,
    /// Its LimitRanges.
    pub limit_ranges: BTreeMap<String, LimitRange>,
    /// Its ResourceQuotas.
    pub quotas: BTreeMap<String, Quota>,
}

/// The requests that an autoscaler of pods has a stake in.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Scaler {
    /// The kind of its target.
    pub kind: String,
    /// The name of its target.
    pub name: String,
    /// Each resource, with its container unless it is of all.
    pub requests: Vec<(Resource, Option<String>)>,
}

/// What a LimitRange allows of each [resource](Resource::ALL).
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct LimitRange {
    /// To one container.
    pub container: [Range; 2],
    /// To a pod's containers together.
    pub pod: [Range; 2],
}

/// Bounds on a request.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Range {
    /// The least.
    pub min: Option<i64>,
    /// The most.
    pub max: Option<i64>,
    /// How many times the request the limit may be.
    pub ratio: Option<f64>,
}

/// What is left of a ResourceQuota.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Quota {
    /// For the requests of each [resource](Resource::ALL) that it bounds.
    pub room: [Option<i64>; 2],
    /// All that it allows of each.
    pub hard: [Option<i64>; 2],
}

impl Namespace {
    pub(super) fn exemption(&self, workload: &Workload, request: &Request) -> Option<Exemption> {
        let scalers = [(Exemption::Hpa, &self.hpas), (Exemption::Vpa, &self.vpas)];
        let claims = |scaler: &Scaler| scaler.targets(workload) && scaler.covers(request);
        scalers.into_iter().find(|(_, scalers)| scalers.values().any(claims)).map(|(exemption, _)| exemption)
    }

    /// Scopes are not told apart: every quota is taken to cover every pod.
    pub(super) fn room(&self, resource: Resource) -> Option<i64> {
        self.quotas.values().filter_map(|quota| quota.room[resource as usize]).min()
    }

    /// The most that pods which now request so much could request together. A quota's use can lag behind its pods, and
    /// then its room holds their requests once more.
    pub(super) fn allowance(&self, resource: Resource, requested: f64) -> Option<f64> {
        let hard = self.quotas.values().filter_map(|quota| quota.hard[resource as usize]);
        Some(hard.map(|hard| hard as f64).fold(self.room(resource)? as f64 + requested, f64::min))
    }
}

impl Scaler {
    /// Which pods a custom resource has is not known, but their workloads are mostly named after it.
    fn targets(&self, workload: &Workload) -> bool {
        match self.kind.as_str() {
            "Deployment" | "StatefulSet" | "ReplicaSet" | "ReplicationController" | "DaemonSet" => {
                self.kind == workload.kind && self.name == workload.name
            }
            _ => workload
                .name
                .strip_prefix(&self.name)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('-')),
        }
    }

    fn covers(&self, request: &Request) -> bool {
        self.requests.iter().any(|(resource, container)| {
            *resource == request.resource && container.as_ref().is_none_or(|name| *name == request.container)
        })
    }
}
