//! Kubernetes Events, written off the scheduler's path. When too many wait, new ones are dropped and counted.

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::api::PostParams;
use kube::{Api, Client};
use plimsoll_engine::Victim;
use plimsoll_engine::model::Pod;
use plimsoll_runtime::kubernetes::call;
use plimsoll_runtime::metrics::{Counter, Labelled, register};
use plimsoll_runtime::{Service, now};
use tokio::sync::mpsc;

const QUEUE: usize = 10_000;
const CONCURRENCY: usize = 8;
const MAX_NOTE_BYTES: usize = 1024;

pub(crate) struct Events {
    queue: mpsc::Sender<Box<Event>>,
    controller: String,
    instance: String,
    results: Labelled<Counter>,
}

impl Events {
    /// The future writes what is queued, and ends once this is dropped and the queue is empty.
    pub(crate) fn new(
        client: Client,
        scheduler: &str,
        service: &mut Service,
    ) -> (Self, impl Future<Output = ()> + use<>) {
        let (queue, mut queued) = mpsc::channel::<Box<Event>>(QUEUE);
        let results: Labelled<Counter> =
            register(&mut service.registry, "plimsoll_scheduler_events", "Events, by what became of them");
        let events = Self {
            queue,
            controller: scheduler.into(),
            instance: service.identity.clone(),
            results: results.clone(),
        };
        let write = move |event: Box<Event>| {
            let api = Api::<Event>::namespaced(
                client.clone(),
                event.metadata.namespace.as_deref().unwrap_or_default(),
            );
            let results = results.clone();
            async move {
                let result = call(api.create(&PostParams::default(), &event)).await;
                let result = result.inspect_err(|error| tracing::debug!(%error, "an Event was not written"));
                results.get_or_create(&[("result", if result.is_ok() { "written" } else { "failed" })]).inc();
            }
        };
        (
            events,
            stream::poll_fn(move |context| queued.poll_recv(context)).for_each_concurrent(CONCURRENCY, write),
        )
    }

    pub(crate) fn scheduled(&self, pod: &Pod, node: &str) {
        let note = format!("Successfully assigned {} to {node}", pod.key);
        self.send(self.event(pod, ["Normal", "Scheduled", "Binding"], &note));
    }

    pub(crate) fn failed(&self, pod: &Pod, message: &str) {
        self.send(self.event(pod, ["Warning", "FailedScheduling", "Scheduling"], message));
    }

    pub(crate) fn preempted(&self, victim: &Victim, preemptor: &Pod) {
        let note = format!("Preempted by pod {} on node {}", preemptor.uid, victim.node);
        let event = match victim.budget.as_ref().filter(|_| victim.breaks_budget) {
            Some(budget) => {
                let note = format!("{note}, breaking PodDisruptionBudget {budget} as the last resort");
                tracing::warn!(victim = %victim.pod.key, "{note}");
                self.event(&victim.pod, ["Warning", "Preempted", "Preempting"], &note)
            }
            None => self.event(&victim.pod, ["Normal", "Preempted", "Preempting"], &note),
        };
        self.send(Event { related: Some(reference(preemptor)), ..event });
    }

    fn event(&self, pod: &Pod, [kind, reason, action]: [&str; 3], note: &str) -> Event {
        let name = format!("{:.236}", pod.key.name.as_str());
        Event {
            metadata: ObjectMeta {
                name: Some(format!("{}.{:016x}", name.trim_end_matches(['.', '-']), fastrand::u64(..))),
                namespace: Some(pod.key.namespace.to_string()),
                ..ObjectMeta::default()
            },
            event_time: Some(MicroTime(now().into())),
            type_: Some(kind.into()),
            reason: Some(reason.into()),
            action: Some(action.into()),
            note: Some(note[..note.floor_char_boundary(MAX_NOTE_BYTES)].into()),
            regarding: Some(reference(pod)),
            reporting_controller: Some(self.controller.clone()),
            reporting_instance: Some(self.instance.clone()),
            ..Event::default()
        }
    }

    fn send(&self, event: Event) {
        if self.queue.try_send(event.into()).is_err() {
            self.results.get_or_create(&[("result", "dropped")]).inc();
        }
    }
}

fn reference(pod: &Pod) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Pod".into()),
        namespace: Some(pod.key.namespace.to_string()),
        name: Some(pod.key.name.to_string()),
        uid: Some(pod.uid.to_string()),
        ..ObjectReference::default()
    }
}
