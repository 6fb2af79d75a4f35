//! What the watches and the load stream tell the scheduler's task.

use std::sync::Arc;

use k8s_openapi::api::core::v1 as api;
use plimsoll_engine::Update;
use plimsoll_engine::model::{Key, Name, Placement, Pod};
use plimsoll_runtime::now;

use crate::convert;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every input is an update")]
pub(crate) enum Input {
    Update(Update),
    /// A pod that is ours to place.
    Pending(Box<Seen>),
    /// A pod that is ours, but has scheduling gates.
    Gated(Key),
    /// This source has reported everything that it had at its start.
    Synced(&'static str),
}

/// A pending pod, as the API server last showed it.
#[derive(Clone, Debug)]
pub(crate) struct Seen {
    pub(crate) pod: Arc<Pod>,
    pub(crate) version: Name,
    pub(crate) generation: Option<i64>,
    /// Its `PodScheduled` condition, if that is false.
    pub(crate) report: Option<Report>,
}

/// Why a pod is not scheduled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Report {
    pub(crate) reason: Name,
    pub(crate) message: String,
}

impl Report {
    pub(crate) fn unschedulable(message: String) -> Self {
        Self { reason: "Unschedulable".into(), message }
    }

    pub(crate) fn error(message: String) -> Self {
        Self { reason: "SchedulerError".into(), message }
    }
}

impl Input {
    /// Sorts a pod by what a scheduler of this name has to do with it.
    pub(crate) fn of_pod(object: api::Pod, scheduler: &str) -> Self {
        let mut pod = convert::pod(&object);
        let (spec, status) = (object.spec.unwrap_or_default(), object.status.unwrap_or_default());
        if let Some(node) = spec.node_name.filter(|node| !node.is_empty()) {
            return Self::Update(Update::Placed(Placement { pod: pod.into(), node: node.into() }));
        }
        if spec.scheduler_name.as_deref() != Some(scheduler) || pod.life.ends_at.is_some() {
            return Self::Update(Update::PodGone(pod.key));
        }
        if spec.scheduling_gates.is_some_and(|gates| !gates.is_empty()) {
            return Self::Gated(pod.key);
        }
        let condition = status
            .conditions
            .into_iter()
            .flatten()
            .find(|it| it.type_ == "PodScheduled" && it.status == "False");
        let report = condition.map(|it| Report {
            reason: it.reason.unwrap_or_default().into(),
            message: it.message.unwrap_or_default(),
        });
        if report.as_ref().is_some_and(|report| report.reason == "SchedulingGated") {
            pod.life.waiting_since = now();
        }
        Self::Pending(Box::new(Seen {
            pod: pod.into(),
            version: object.metadata.resource_version.unwrap_or_default().into(),
            generation: object.metadata.generation,
            report,
        }))
    }
}
