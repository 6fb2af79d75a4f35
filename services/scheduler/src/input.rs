//! What the watches and the load stream tell the scheduler's task.

use std::sync::Arc;
use std::time::Instant;

use k8s_openapi::api::core::v1 as api;
use plimsoll_engine::model::{Key, Name, Placement, Pod, Requests};
use plimsoll_engine::{Nomination, Update};
use plimsoll_load::Time;
use serde::Deserialize;

use crate::convert;
use crate::inspect::Question;
use crate::record::bounded;
use crate::slim::Slim;

/// The annotation on a nominee that records whom it evicts.
pub(crate) const VICTIMS: &str = "plimsoll.dev/victims";

#[derive(Debug)]
pub(crate) enum Input {
    Update(Update),
    /// A pod that is ours to place.
    Pending(Box<Seen>),
    /// A pod that waits for another scheduler, with what the engine should know of it.
    Foreign(Key, Update),
    Question(Question),
    /// A pod that is ours, but has scheduling gates.
    Gated(Key),
    /// What this source has reported may be out of date, until it is synced.
    Behind(Name),
    /// This source has reported everything that it had at this moment.
    Synced(Name, Instant),
}

/// A pending pod, as the API server last showed it.
#[derive(Clone, Debug)]
pub(crate) struct Seen {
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
        let (nominated, victims) = nomination.map(|it| (it.node.clone(), it.record.clone())).unzip();
        Self {
            reason: "Unschedulable".into(),
            message: bounded(message),
            nominated,
            victims: victims.unwrap_or_default(),
        }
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

impl Input {
    /// Sorts a pod by what a scheduler of this name has to do with it. One in shadow has no name.
    pub(crate) fn of_pod(slim: Slim<api::Pod>, scheduler: Option<&str>, now: Time) -> Self {
        let (pod, Slim(object, _)) = (convert::pod(&slim, now), slim);
        let is_ours = scheduler.is_some()
            && object.spec.as_ref().and_then(|it| it.scheduler_name.as_deref()) == scheduler;
        let mut pod = Pod { may_move: is_ours && convert::may_move(&object), ..pod };
        let (spec, status) = (object.spec.unwrap_or_default(), object.status.unwrap_or_default());
        if let Some(node) = spec.node_name.filter(|node| !node.is_empty()) {
            return Self::Update(Update::Placed(Placement { pod: pod.into(), node: node.into() }));
        }
        let nominated = status.nominated_node_name.filter(|node| !node.is_empty()).map(Name::from);
        let is_gated = spec.scheduling_gates.is_some_and(|gates| !gates.is_empty());
        let condition = status
            .conditions
            .into_iter()
            .flatten()
            .find(|it| it.type_ == "PodScheduled" && it.status == "False");
        if pod.life.ends_at.is_some() {
            return Self::Update(Update::PodGone(pod.key));
        } else if !is_ours {
            let (key, has_failed) = (
                pod.key.clone(),
                condition.is_some_and(|it| it.reason.as_deref() != Some("SchedulingGated")),
            );
            let update = match nominated {
                Some(node) => Update::Nominated(Placement { pod: pod.into(), node }, Vec::new()),
                None if is_gated || has_failed => Update::PodGone(pod.key),
                None => Update::Rival(pod.into()),
            };
            return Self::Foreign(key, update);
        } else if is_gated {
            return Self::Gated(pod.key);
        }
        let plan = object.metadata.annotations.as_ref().and_then(|it| it.get(VICTIMS)?.strip_prefix("v1 "));
        let victims: Vec<_> = plan.into_iter().flat_map(|uids| uids.split(' ')).map(Name::from).collect();
        let report = condition.map(|it| Report {
            reason: it.reason.unwrap_or_default().into(),
            message: it.message.unwrap_or_default(),
            nominated: nominated.clone(),
            victims: victims.clone(),
        });
        if report.as_ref().is_some_and(|report| report.reason == "SchedulingGated") {
            pod.life.waiting_since = now;
        }
        Self::Pending(Box::new(Seen {
            pod: pod.into(),
            version: object.metadata.resource_version.unwrap_or_default().into(),
            generation: object.metadata.generation,
            nominated,
            victims,
            report,
        }))
    }

    /// A pod that cannot be read is never placed. If it has a node, it may take any amount of that, so it takes all.
    pub(crate) fn of_unreadable_pod(key: Key, json: &str) -> Self {
        #[derive(Deserialize)]
        struct Object {
            spec: Spec,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            node_name: String,
        }

        let Ok(Object { spec }) = serde_json::from_str(json) else {
            return Self::Update(Update::PodGone(key));
        };
        let requests = Requests { other: vec![("pods".into(), i64::MAX)], ..Requests::default() };
        let pod = Pod { key, priority: i32::MAX, requests, ..Pod::default() };
        Self::Update(Update::Placed(Placement { pod: pod.into(), node: spec.node_name.into() }))
    }
}
