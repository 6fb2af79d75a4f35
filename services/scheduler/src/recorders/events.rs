//! Kubernetes Events, written off the scheduler's path. An Event costs the API server over half of what a bind
//! does, so binds go first. When too many wait, new ones are dropped and counted.

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::{Event, EventSeries};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::api::{Patch, PatchParams, PostParams};
use kube::core::Request;
use plimsoll_engine::Victim;
use plimsoll_engine::model::{Key, Name, Pod};
use plimsoll_load::{Time, sizing};
use plimsoll_runtime::kubernetes::{CallError, call};
use plimsoll_runtime::metrics::{Counter, Labelled, register};
use plimsoll_runtime::throttle::Throttle;
use plimsoll_runtime::{Service, now};
use rustc_hash::FxBuildHasher;
use serde_json::json;
use tokio::sync::{mpsc, watch};

use crate::throttled::Throttled;

const QUEUE: usize = 10_000;
const CONCURRENCY: usize = 8;
const MAX_NOTE_BYTES: usize = 1024;
/// How long an Event waits for a backlog of binds, so that a few are written even if that never ends.
const PATIENCE: Duration = Duration::from_secs(1);
/// How often the Event of a pod that goes on failing is written again. The API server keeps one for an hour.
const REFRESH: Duration = Duration::from_mins(10);

/// A pod's failures for one reason, which share an Event.
#[derive(Debug)]
pub(crate) struct Series {
    message_hash: u64,
    id: u64,
    first_at: Time,
    count: i32,
    refreshed_at: Option<Instant>,
}

/// The words by which an Event is searched for.
#[derive(Clone, Copy)]
struct Kind {
    type_: &'static str,
    reason: &'static str,
    action: &'static str,
}

/// An Event that waits, in a fraction of the room.
struct Note {
    kind: Kind,
    /// The `schedulerName` that reports it.
    by: &'static str,
    text: String,
    /// The end of its name.
    id: u64,
    at: Time,
    /// How often it has happened, and when last, if more than once.
    repeated: Option<(i32, Time)>,
    /// Each with its UID. One without a namespace is a Node.
    regarding: (Key, Name),
    related: Option<Box<(Key, Name)>>,
}

pub(crate) struct Events {
    queue: mpsc::Sender<Note>,
    is_yielding: watch::Sender<bool>,
    results: Labelled<Counter>,
}

/// For tasks beside the scheduler's. It does not keep the queue open at shutdown.
#[derive(Clone)]
pub(crate) struct SideEvents {
    queue: mpsc::WeakSender<Note>,
    by: &'static str,
    results: Labelled<Counter>,
}

struct Writer {
    api: Throttled,
    binds: Throttle,
    is_yielding: watch::Receiver<bool>,
    instance: String,
    results: Labelled<Counter>,
}

impl Events {
    /// The future writes what is queued, and ends once this is dropped and the queue is empty.
    pub(crate) fn new(
        api: Throttled,
        binds: Throttle,
        service: &mut Service,
    ) -> (Self, impl Future<Output = ()> + use<>) {
        let ((queue, mut queued), (sender, is_yielding)) = (mpsc::channel(QUEUE), watch::channel(false));
        let results: Labelled<Counter> =
            register(&mut service.registry, "plimsoll_scheduler_events", "Events, by what became of them");
        let events = Self { queue, is_yielding: sender, results: results.clone() };
        let writer = Writer { api, binds, is_yielding, instance: service.identity.clone(), results };
        let notes = stream::poll_fn(move |context| queued.poll_recv(context));
        (events, async move { notes.for_each_concurrent(CONCURRENCY, |note| writer.write(note)).await })
    }

    pub(crate) fn yield_to_binds(&self, should: bool) {
        self.is_yielding.send_if_modified(|is| std::mem::replace(is, should) != should);
    }

    pub(crate) fn scheduled(&self, by: &'static str, pod: &Pod, node: &str) {
        let text = format!("Successfully assigned {} to {node}", pod.key);
        self.send(note(by, pod, Kind { type_: "Normal", reason: "Scheduled", action: "Binding" }, text));
    }

    /// Begins a series, or goes on with the pod's if that has the same message.
    pub(crate) fn failed(&self, by: &'static str, pod: &Pod, message: &str, series: &mut Option<Series>) {
        let note = || {
            note(
                by,
                pod,
                Kind { type_: "Warning", reason: "FailedScheduling", action: "Scheduling" },
                message.into(),
            )
        };
        let message_hash = FxBuildHasher.hash_one(message);
        let Some(series) = series.as_mut().filter(|series| series.message_hash == message_hash) else {
            let first = note();
            *series =
                Some(Series { message_hash, id: first.id, first_at: first.at, count: 1, refreshed_at: None });
            return self.send(first);
        };
        series.count = series.count.saturating_add(1);
        if series.refreshed_at.is_none_or(|at| at.elapsed() >= REFRESH) {
            series.refreshed_at = Some(Instant::now());
            self.send(Note {
                id: series.id,
                at: series.first_at,
                repeated: Some((series.count, now())),
                ..note()
            });
        }
    }

    pub(crate) fn not_evicted(&self, by: &'static str, victim: &Victim, preemptor: &Pod, cause: &str) {
        let text = format!("The eviction of {} will be tried again: {cause}", victim.pod.key);
        self.send(note(
            by,
            preemptor,
            Kind { type_: "Warning", reason: "FailedPreemption", action: "Preempting" },
            text,
        ));
    }

    pub(crate) fn not_moved(&self, by: &'static str, victim: &Victim, cause: &str) {
        let text = format!("Not evicted from {}: {cause}", victim.node);
        self.send(note(
            by,
            &victim.pod,
            Kind { type_: "Warning", reason: "FailedRebalance", action: "Rebalancing" },
            text,
        ));
    }

    pub(crate) fn preempted(&self, by: &'static str, victim: &Victim, preemptor: &Pod) {
        if victim.is_stranded {
            let text = format!(
                "Evicted because the rest of its gang, with pod {}, has found no room",
                preemptor.key.name
            );
            return self.send(note(
                by,
                &victim.pod,
                Kind { type_: "Warning", reason: "GangStranded", action: "Evicting" },
                text,
            ));
        }
        let text = format!("Preempted by pod {} on node {}", preemptor.uid, victim.node);
        let note = match victim.budget.as_ref().filter(|_| victim.breaks_budget) {
            Some(budget) => {
                let text = format!("{text}, breaking PodDisruptionBudget {budget} as the last resort");
                tracing::warn!(victim = %victim.pod.key, "{text}");
                note(
                    by,
                    &victim.pod,
                    Kind { type_: "Warning", reason: "Preempted", action: "Preempting" },
                    text,
                )
            }
            None => note(
                by,
                &victim.pod,
                Kind { type_: "Normal", reason: "Preempted", action: "Preempting" },
                text,
            ),
        };
        self.send(Note { related: Some((preemptor.key.clone(), preemptor.uid.clone()).into()), ..note });
    }

    pub(crate) fn rebalanced(&self, by: &'static str, pod: &Pod, reason: &'static str, text: String) {
        self.send(note(by, pod, Kind { type_: "Normal", reason, action: "Rebalancing" }, text));
    }

    pub(crate) fn hot(&self, by: &'static str, node: &Name, text: String) {
        self.send(note_on(
            of_node(node),
            by,
            Kind { type_: "Warning", reason: "NodeHot", action: "Measuring" },
            text,
        ));
    }

    pub(crate) fn beside(&self, by: &'static str) -> SideEvents {
        SideEvents { queue: self.queue.downgrade(), by, results: self.results.clone() }
    }

    fn send(&self, note: Note) {
        if self.queue.try_send(note).is_err() {
            self.results.get_or_create(&[("result", "dropped")]).inc();
        }
    }
}

impl SideEvents {
    pub(crate) fn resizing(
        &self,
        pod: &sizing::Pod,
        type_: &'static str,
        reason: &'static str,
        text: String,
    ) {
        let (key, uid) = (Key::new(&pod.workload.namespace, &pod.name), Name::from(&pod.uid));
        self.send((key, uid), Kind { type_, reason, action: "Resizing" }, text);
    }

    pub(crate) fn heat(&self, node: &Name, reason: &'static str, text: String) {
        self.send(of_node(node), Kind { type_: "Normal", reason, action: "AddingNodes" }, text);
    }

    fn send(&self, regarding: (Key, Name), kind: Kind, text: String) {
        if self
            .queue
            .upgrade()
            .is_none_or(|queue| queue.try_send(note_on(regarding, self.by, kind, text)).is_err())
        {
            self.results.get_or_create(&[("result", "dropped")]).inc();
        }
    }
}

/// kubectl finds a Node's Events by its name in place of a UID.
fn of_node(node: &Name) -> (Key, Name) {
    (Key::new("", node.clone()), node.clone())
}

fn note(by: &'static str, pod: &Pod, kind: Kind, text: String) -> Note {
    note_on((pod.key.clone(), pod.uid.clone()), by, kind, text)
}

fn note_on(regarding: (Key, Name), by: &'static str, kind: Kind, mut text: String) -> Note {
    text.truncate(text.floor_char_boundary(MAX_NOTE_BYTES));
    Note { kind, by, text, id: fastrand::u64(..), at: now(), repeated: None, regarding, related: None }
}

impl Writer {
    async fn write(&self, note: Note) {
        let _ = tokio::time::timeout(PATIENCE, self.is_yielding.clone().wait_for(|is| !is)).await;
        self.binds.pass().await;
        self.api.throttle.pass().await;
        let namespace =
            Some(note.regarding.0.namespace.as_str()).filter(|it| !it.is_empty()).unwrap_or("default");
        let events = Request::new(format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events"));
        let result = self.store(&events, &self.event(note)).await;
        let result = result.inspect_err(|error| tracing::debug!(%error, "an Event was not written"));
        self.results.get_or_create(&[("result", if result.is_ok() { "written" } else { "failed" })]).inc();
    }

    /// An Event that has expired, or that we may not patch, is made again. No answer is worth decoding.
    async fn store(&self, events: &Request, event: &Event) -> Result<String, CallError> {
        let send = async |request: Result<_, _>| {
            self.api.client.request_text(request.map_err(kube::Error::BuildRequest)?).await
        };
        if let Some((name, series)) = event.metadata.name.as_ref().zip(event.series.as_ref()) {
            let patch = Patch::Merge(json!({"series": series}));
            match call(send(events.patch(name, &PatchParams::default(), &patch))).await {
                Err(error) if matches!(error.code(), Some(403 | 404)) => {}
                result => return result,
            }
        }
        call(async {
            let body = serde_json::to_vec(event).map_err(kube::Error::SerdeError)?;
            send(events.create(&PostParams::default(), body)).await
        })
        .await
    }

    fn event(&self, Note { kind, by, text, id, at, repeated, regarding, related }: Note) -> Event {
        let name = format!("{:.236}", regarding.0.name.as_str());
        Event {
            metadata: ObjectMeta {
                name: Some(format!("{}.{id:016x}", name.trim_end_matches(['.', '-']))),
                ..ObjectMeta::default()
            },
            event_time: Some(MicroTime(at.into())),
            series: repeated
                .map(|(count, last)| EventSeries { count, last_observed_time: MicroTime(last.into()) }),
            type_: Some(kind.type_.into()),
            reason: Some(kind.reason.into()),
            action: Some(kind.action.into()),
            note: Some(text),
            regarding: Some(reference(&regarding)),
            related: related.as_deref().map(reference),
            reporting_controller: Some(by.into()),
            reporting_instance: Some(self.instance.clone()),
            ..Event::default()
        }
    }
}

fn reference((object, uid): &(Key, Name)) -> ObjectReference {
    let namespace = Some(object.namespace.to_string()).filter(|namespace| !namespace.is_empty());
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some(if namespace.is_some() { "Pod" } else { "Node" }.into()),
        namespace,
        name: Some(object.name.to_string()),
        uid: Some(uid.to_string()),
        ..ObjectReference::default()
    }
}
