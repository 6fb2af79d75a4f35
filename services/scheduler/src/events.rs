//! Kubernetes Events, written off the scheduler's path. An Event costs the API server over half of what a bind
//! does, so binds go first. When too many wait, new ones are dropped and counted.

use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::Client;
use kube::api::PostParams;
use kube::core::Request;
use plimsoll_engine::Victim;
use plimsoll_engine::model::{Key, Name, Pod};
use plimsoll_load::Time;
use plimsoll_runtime::kubernetes::call;
use plimsoll_runtime::metrics::{Counter, Labelled, register};
use plimsoll_runtime::throttle::Throttle;
use plimsoll_runtime::{Service, now};
use tokio::sync::{mpsc, watch};

const QUEUE: usize = 10_000;
const CONCURRENCY: usize = 8;
const MAX_NOTE_BYTES: usize = 1024;
/// How long an Event waits for a backlog of binds, so that a few are written even if that never ends.
const PATIENCE: Duration = Duration::from_secs(1);

/// An Event that waits, in a fraction of the room.
struct Note {
    /// The type, the reason and the action.
    kind: [&'static str; 3],
    text: String,
    at: Time,
    /// Each with its UID.
    regarding: (Key, Name),
    related: Option<Box<(Key, Name)>>,
}

pub(crate) struct Events {
    queue: mpsc::Sender<Note>,
    is_yielding: watch::Sender<bool>,
    results: Labelled<Counter>,
}

struct Writer {
    client: Client,
    throttle: Throttle,
    is_yielding: watch::Receiver<bool>,
    controller: String,
    instance: String,
    results: Labelled<Counter>,
}

impl Events {
    /// The future writes what is queued, and ends once this is dropped and the queue is empty.
    pub(crate) fn new(
        client: Client,
        throttle: Throttle,
        scheduler: &str,
        service: &mut Service,
    ) -> (Self, impl Future<Output = ()> + use<>) {
        let ((queue, mut queued), (sender, is_yielding)) = (mpsc::channel(QUEUE), watch::channel(false));
        let results: Labelled<Counter> =
            register(&mut service.registry, "plimsoll_scheduler_events", "Events, by what became of them");
        let events = Self { queue, is_yielding: sender, results: results.clone() };
        let (controller, instance) = (scheduler.into(), service.identity.clone());
        let writer = Writer { client, throttle, is_yielding, controller, instance, results };
        let notes = stream::poll_fn(move |context| queued.poll_recv(context));
        (events, async move { notes.for_each_concurrent(CONCURRENCY, |note| writer.write(note)).await })
    }

    pub(crate) fn yield_to_binds(&self, should: bool) {
        self.is_yielding.send_if_modified(|is| std::mem::replace(is, should) != should);
    }

    pub(crate) fn scheduled(&self, pod: &Pod, node: &str) {
        let text = format!("Successfully assigned {} to {node}", pod.key);
        self.send(note(pod, ["Normal", "Scheduled", "Binding"], text));
    }

    pub(crate) fn failed(&self, pod: &Pod, message: &str) {
        self.send(note(pod, ["Warning", "FailedScheduling", "Scheduling"], message.into()));
    }

    pub(crate) fn preempted(&self, victim: &Victim, preemptor: &Pod) {
        let text = format!("Preempted by pod {} on node {}", preemptor.uid, victim.node);
        let note = match victim.budget.as_ref().filter(|_| victim.breaks_budget) {
            Some(budget) => {
                let text = format!("{text}, breaking PodDisruptionBudget {budget} as the last resort");
                tracing::warn!(victim = %victim.pod.key, "{text}");
                note(&victim.pod, ["Warning", "Preempted", "Preempting"], text)
            }
            None => note(&victim.pod, ["Normal", "Preempted", "Preempting"], text),
        };
        self.send(Note { related: Some((preemptor.key.clone(), preemptor.uid.clone()).into()), ..note });
    }

    pub(crate) fn rebalanced(&self, pod: &Pod, reason: &'static str, text: String) {
        self.send(note(pod, ["Normal", reason, "Rebalancing"], text));
    }

    fn send(&self, note: Note) {
        if self.queue.try_send(note).is_err() {
            self.results.get_or_create(&[("result", "dropped")]).inc();
        }
    }
}

fn note(pod: &Pod, kind: [&'static str; 3], mut text: String) -> Note {
    text.truncate(text.floor_char_boundary(MAX_NOTE_BYTES));
    Note { kind, text, at: now(), regarding: (pod.key.clone(), pod.uid.clone()), related: None }
}

impl Writer {
    async fn write(&self, note: Note) {
        let _ = tokio::time::timeout(PATIENCE, self.is_yielding.clone().wait_for(|is| !is)).await;
        self.throttle.pass().await;
        let events =
            Request::new(format!("/apis/events.k8s.io/v1/namespaces/{}/events", note.regarding.0.namespace));
        let result = call(async {
            let body = serde_json::to_vec(&self.event(note)).map_err(kube::Error::SerdeError)?;
            let request = events.create(&PostParams::default(), body).map_err(kube::Error::BuildRequest)?;
            // The answer is not worth decoding.
            self.client.request_text(request).await
        });
        let result = result.await.inspect_err(|error| tracing::debug!(%error, "an Event was not written"));
        self.results.get_or_create(&[("result", if result.is_ok() { "written" } else { "failed" })]).inc();
    }

    fn event(&self, Note { kind: [kind, reason, action], text, at, regarding, related }: Note) -> Event {
        let name = format!("{:.236}", regarding.0.name.as_str());
        Event {
            metadata: ObjectMeta {
                name: Some(format!("{}.{:016x}", name.trim_end_matches(['.', '-']), fastrand::u64(..))),
                ..ObjectMeta::default()
            },
            event_time: Some(MicroTime(at.into())),
            type_: Some(kind.into()),
            reason: Some(reason.into()),
            action: Some(action.into()),
            note: Some(text),
            regarding: Some(reference(&regarding)),
            related: related.as_deref().map(reference),
            reporting_controller: Some(self.controller.clone()),
            reporting_instance: Some(self.instance.clone()),
            ..Event::default()
        }
    }
}

fn reference((pod, uid): &(Key, Name)) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Pod".into()),
        namespace: Some(pod.namespace.to_string()),
        name: Some(pod.name.to_string()),
        uid: Some(uid.to_string()),
        ..ObjectReference::default()
    }
}
