//! Gives a new pod the requests of its workload. If anything is in doubt, it keeps its own.

use std::time::Duration;

use json_patch::PatchOperation;
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::core::admission::{AdmissionRequest, Operation};
use plimsoll_load::Policy;
use plimsoll_load::policy::Mode;
use plimsoll_load::sizing::{Change, Record, Resize};
use plimsoll_runtime::Clock;
use plimsoll_runtime::metrics::{Counter, Labelled, Registry, register};
use serde_json::json;
use tokio::sync::watch;

use super::set;
use crate::sizing::SharedFacts;

/// The API server waits for two seconds.
const PATIENCE: Duration = Duration::from_millis(1500);

#[derive(Clone)]
pub(crate) struct Size {
    facts: SharedFacts,
    policy: watch::Receiver<Policy>,
    clock: Clock,
    results: Labelled<Counter>,
}

impl Size {
    pub(crate) fn new(
        facts: SharedFacts,
        policy: watch::Receiver<Policy>,
        clock: Clock,
        registry: &mut Registry,
    ) -> Self {
        let results = register(
            registry,
            "plimsoll_scheduler_webhook_sized_pods",
            "New pods, by whether they were sized",
        );
        Self { facts, policy, clock, results }
    }

    pub(super) async fn patch(&self, request: &AdmissionRequest<Pod>) -> Vec<PatchOperation> {
        let Some(pod) = request.object.as_ref().filter(|_| request.operation == Operation::Create) else {
            return Vec::new();
        };
        let sized = self.size(pod, request).await;
        let result = sized
            .as_ref()
            .map_or_else(|why| *why, |it| if it.changes.is_empty() { "as_declared" } else { "sized" });
        if !request.dry_run {
            self.results.get_or_create(&[("result", result)]).inc();
        }
        let Ok(Resize { changes, record, .. }) = sized else { return Vec::new() };
        let note = match pod.metadata.annotations {
            Some(_) => set(["metadata", "annotations", Record::KEY], record.write()),
            None => set(["metadata", "annotations"], json!({Record::KEY: record.write()})),
        };
        changes.iter().filter_map(|change| operation(pod, change)).chain([note]).collect()
    }

    async fn size(&self, object: &Pod, request: &AdmissionRequest<Pod>) -> Result<Resize, &'static str> {
        if self.policy.borrow().sizing.mode != Mode::Apply {
            return Err("off");
        }
        let mut pod = plimsoll_kube::sizing::pod(object);
        pod.workload.namespace = request.namespace.clone().unwrap_or_default();
        // It has a record if we are asked again after another webhook, or if it is a copy of another pod.
        pod.record.iter_mut().for_each(|record| record.keep_if_given(&pod.requests));
        let facts =
            tokio::time::timeout(PATIENCE, self.facts.lock()).await.ok().filter(|facts| facts.is_ready());
        let mut facts = facts.ok_or("not_ready")?;
        facts.note_webhook();
        facts.sizer.size(&pod, self.clock.now()).ok_or("left_alone")
    }
}

fn operation(pod: &Pod, Change { container, resource, to, .. }: &Change) -> Option<PatchOperation> {
    let spec = pod.spec.as_ref()?;
    let find =
        |list: &[Container]| list.iter().position(|it| it.name == *container).map(|index| index.to_string());
    let (list, index) = match find(&spec.containers) {
        Some(index) => ("containers", index),
        None => ("initContainers", find(spec.init_containers.as_ref()?)?),
    };
    Some(set(["spec", list, &index, "resources", "requests", resource.name()], resource.quantity(*to)))
}
