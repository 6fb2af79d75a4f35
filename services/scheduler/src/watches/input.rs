//! What the watches and the load stream tell the scheduler's task.

use std::time::Instant;

use k8s_openapi::api::core::v1 as api;
use plimsoll_engine::Update;
use plimsoll_engine::model::{Key, Name, Placement, Pod, Requests};
use plimsoll_kube::{Slim, convert};
use plimsoll_load::Time;
use serde::Deserialize;

use crate::binding::{ObservedPod, Report, VICTIMS};
use crate::settings::SchedulerNames;

#[derive(Debug)]
pub(crate) enum Input {
    Update(Update),
    /// A pod of ours that has a node. That of another scheduler is an [`Update::Placed`].
    Own(Placement),
    /// A pod that is ours to place.
    Pending(Box<ObservedPod>),
    /// A pod that waits for the scheduler of this name, with what the engine should know of it.
    Foreign(Key, Name, Update),
    /// A pod that is ours, but has scheduling gates.
    Gated(Key),
    /// What this source has reported may be out of date, until it is synced.
    Behind(Name),
    /// This source has reported everything that it had at this moment.
    Synced(Name, Instant),
}

impl Input {
    /// Sorts a pod by what a scheduler of these names has to do with it. One in shadow has none.
    pub(crate) fn of_pod(object: &Slim<api::Pod>, names: Option<SchedulerNames>, now: Time) -> Self {
        let (spec, status) = (object.spec.as_ref(), object.status.as_ref());
        let stated = |name: Option<&String>| name.filter(|name| !name.is_empty()).map(Name::from);
        let scheduler = spec.and_then(|spec| spec.scheduler_name.as_deref());
        let is_ours = names.is_some_and(|names| names.iter().any(|name| Some(name) == scheduler));
        let mut pod = Pod { may_move: is_ours && convert::may_move(object), ..convert::pod(object, now) };
        if let Some(node) = stated(spec.and_then(|spec| spec.node_name.as_ref())) {
            let placement = Placement { pod: pod.into(), node };
            return if is_ours { Self::Own(placement) } else { Self::Update(Update::Placed(placement)) };
        }
        let nominated = stated(status.and_then(|status| status.nominated_node_name.as_ref()));
        let is_gated =
            spec.and_then(|spec| spec.scheduling_gates.as_ref()).is_some_and(|gates| !gates.is_empty());
        let mut conditions = status.iter().flat_map(|status| status.conditions.iter().flatten());
        let condition =
            conditions.find(|condition| condition.type_ == "PodScheduled" && condition.status == "False");
        if pod.life.ends_at.is_some() {
            return Self::Update(Update::PodGone(pod.key));
        } else if !is_ours {
            let key = pod.key.clone();
            let has_failed =
                condition.is_some_and(|condition| condition.reason.as_deref() != Some("SchedulingGated"));
            let update = match nominated {
                Some(node) => Update::Nominated(Placement { pod: pod.into(), node }, Vec::new()),
                None if is_gated => Update::PodGone(pod.key),
                None if has_failed => Update::Unschedulable(pod.into()),
                None => Update::Rival(pod.into()),
            };
            return Self::Foreign(key, scheduler.unwrap_or_default().into(), update);
        } else if is_gated {
            return Self::Gated(pod.key);
        }
        let plan = object
            .metadata
            .annotations
            .as_ref()
            .and_then(|annotations| annotations.get(VICTIMS)?.strip_prefix("v1 "));
        let victims: Vec<_> = plan.into_iter().flat_map(|uids| uids.split(' ')).map(Name::from).collect();
        let report = condition.map(|condition| Report {
            reason: condition.reason.as_deref().unwrap_or_default().into(),
            message: condition.message.clone().unwrap_or_default(),
            nominated: nominated.clone(),
            victims: victims.clone(),
        });
        if report.as_ref().is_some_and(|report| report.reason == "SchedulingGated") {
            pod.life.waiting_since = now;
        }
        Self::Pending(Box::new(ObservedPod {
            pod: pod.into(),
            version: object.metadata.resource_version.as_deref().unwrap_or_default().into(),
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
