//! What the API server shows of a pending pod, and what it should show.

use std::sync::Arc;

use plimsoll_engine::Nomination;
use plimsoll_engine::model::{Name, Pod};

/// The annotation on a nominee that records whom it evicts.
pub(crate) const VICTIMS: &str = "plimsoll.dev/victims";
const MAX_MESSAGE_BYTES: usize = 4 << 10;

/// Cuts a message that names each of a pod's hundreds of resources.
pub(crate) fn bounded(mut message: String) -> String {
    if message.len() > MAX_MESSAGE_BYTES {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        message.push('…');
    }
    message
}

/// A pending pod, as the API server last showed it.
#[derive(Clone, Debug)]
pub(crate) struct ObservedPod {
    pub(crate) pod: Arc<Pod>,
    pub(crate) version: Name,
    pub(crate) generation: Option<i64>,
    pub(crate) nominated: Option<Name>,
    /// The UIDs of the pods that are evicted for it.
    pub(crate) victims: Vec<Name>,
    /// Its `PodScheduled` condition, if that is false.
    pub(crate) report: Option<Report>,
}

/// Why a pod is not scheduled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Report {
    pub(crate) reason: Name,
    pub(crate) message: String,
    pub(crate) nominated: Option<Name>,
    /// The UIDs of the pods that are evicted for it.
    pub(crate) victims: Vec<Name>,
}

impl Report {
    pub(crate) fn unschedulable(message: String, nomination: Option<&Nomination>) -> Self {
        let (nominated, victims) = nomination.map(|plan| (plan.node.clone(), plan.record.clone())).unzip();
        Self {
            reason: "Unschedulable".into(),
            message: bounded(message),
            nominated,
            victims: victims.unwrap_or_default(),
        }
    }

    /// Autoscalers add nodes only for pods that are `Unschedulable`, and no node would help this one.
    pub(crate) fn awaiting_gang(message: String) -> Self {
        Self { reason: "WaitingForGang".into(), ..Self::error(message) }
    }

    pub(crate) fn error(message: String) -> Self {
        Self {
            reason: "SchedulerError".into(),
            message: bounded(message),
            nominated: None,
            victims: Vec::new(),
        }
    }

    /// The value of the annotation that records the plan: the format's version, then the UIDs.
    pub(crate) fn plan(&self) -> Option<String> {
        (!self.victims.is_empty()).then(|| format!("v1 {}", self.victims.join(" ")))
    }
}
