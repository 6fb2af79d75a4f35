//! Makes sure that no binding of an earlier leader can still take effect.
//!
//! Such a binding may be delayed on its way, and would take room that this leader has given to another pod. It names
//! its pod's resourceVersion, so any write to the pod voids it.

use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use plimsoll_client::Lenient;
use plimsoll_engine::model::Key;
use serde_json::json;

use crate::binding::WriteError;
use crate::dispatcher::Writer;
use crate::settings::{Duties, SchedulerNames};

/// The annotation that is written. It holds the Lease's count of transitions.
const TERM: &str = "plimsoll.dev/leader-term";
/// No pod is placed meanwhile, so a long backlog or a failing API server is not waited for.
const MAX_PODS: u32 = 1000;
const DEADLINE: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 16;
const RETRY: Duration = Duration::from_millis(200);

pub(crate) struct Fence {
    writer: Writer,
    leases: Api<Lenient<Lease>>,
    lease: String,
    schedulers: SchedulerNames,
}

impl Fence {
    pub(crate) fn new(duties: &Duties, writer: Writer) -> Self {
        let (client, election) = (&writer.reports.client, &duties.config.leader_election);
        let namespace = Some(election.resource_namespace.as_str()).filter(|name| !name.is_empty());
        Self {
            leases: Api::namespaced(client.clone(), namespace.unwrap_or(client.default_namespace())),
            lease: election.resource_name.clone(),
            schedulers: duties.names,
            writer,
        }
    }

    /// Once it has ended, a list of pods shows every binding of an earlier leader that will ever take effect.
    pub(crate) async fn raise(&self) {
        let cause = match tokio::time::timeout(DEADLINE, self.touch_pending_pods()).await {
            Ok(Ok(())) => return,
            Ok(Err(cause)) => cause,
            Err(_) => format!("the pods were not all written to in {DEADLINE:?}"),
        };
        tracing::warn!(cause, "a binding of the last leader may still take effect");
    }

    /// It goes on after a pod that cannot be written to, and returns the first such failure.
    async fn touch_pending_pods(&self) -> Result<(), String> {
        let lease = self.persist(|| self.leases.get(&self.lease)).await?.into_inner();
        let Some(term @ 1..) = lease.spec.and_then(|spec| spec.lease_transitions) else { return Ok(()) };
        let (pods, mut result) = (Api::<Pod>::all(self.writer.reports.client.clone()), Ok(()));
        for scheduler in self.schedulers.iter() {
            let selector = format!("spec.nodeName=,spec.schedulerName={scheduler}");
            let params = ListParams::default().fields(&selector).limit(MAX_PODS);
            let page = self.persist(|| pods.list_metadata(&params)).await?;
            if page.metadata.continue_.is_some_and(|token| !token.is_empty()) {
                result = result.and(Err(format!("more than {MAX_PODS} pods are Pending")));
            }
            let touches = stream::iter(page.items)
                .map(|pod| self.touch(Key::new(pod.namespace().unwrap_or_default(), pod.name_any()), term));
            result = touches.buffer_unordered(AT_ONCE).fold(result, async |all, one| all.and(one)).await;
        }
        result
    }

    async fn touch(&self, pod: Key, term: i32) -> Result<(), String> {
        let (pods, params) = (self.writer.reports.pods(&pod), PatchParams::default());
        let patch = Patch::Merge(json!({"metadata": {"annotations": {TERM: term.to_string()}}}));
        let touch = async || match pods.patch_status(&pod.name, &params, &patch).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            written => written.map(drop),
        };
        self.persist(touch).await
    }

    /// Makes a call again until it succeeds, or is refused for good.
    async fn persist<T, F>(&self, request: impl Fn() -> F) -> Result<T, String>
    where
        F: Future<Output = kube::Result<T>>,
    {
        let may_pass = |error: &WriteError| !error.is_definite() || error.code() == Some(429);
        loop {
            match self.writer.call(request()).await {
                Err(error) if may_pass(&error) => {}
                result => return result.map_err(|error| error.to_string()),
            }
            tokio::time::sleep(self.writer.reports.throttle.left().unwrap_or(RETRY)).await;
        }
    }
}
