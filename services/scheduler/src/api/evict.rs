//! Evicts a pod, and reads what a refusal says.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::core::PartialObjectMeta;
use plimsoll_engine::Victim;
use plimsoll_engine::model;
use plimsoll_kube::Lenient;
use plimsoll_runtime::kubernetes::CallError;
use plimsoll_runtime::rights;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{EVICT, Writer};

/// How a pod was made to go.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Removal {
    Evicted,
    Deleted,
}

/// Why it was not, with the server's words.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("the pod is gone")]
    Gone,
    #[error("{0}")]
    Budget(String),
    /// Authorization or admission has said no, and will again.
    #[error("{0}")]
    Denied(String),
    /// The server, or a webhook that it calls, has failed for now.
    #[error("{0}")]
    Failed(String),
    /// The pod may or may not be terminating.
    #[error("{0}")]
    Unanswered(String),
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        match error.code() {
            Some(404 | 409) => Self::Gone,
            Some(429 | 500) => Self::Failed(error.to_string()),
            Some(400..=407 | 410..=499) => Self::Denied(error.to_string()),
            _ => Self::Unanswered(error.to_string()),
        }
    }
}

impl Writer {
    /// Evicts this very pod. It is deleted instead if its budget is to be broken, or eviction is not to be had.
    pub(crate) async fn preempt(&self, victim: &Victim) -> Result<Removal, Failure> {
        let pod = &victim.pod;
        if !victim.breaks_budget {
            // An eviction writes a reason of its own, and a pod without a grace period would be gone before ours.
            let is_sudden = pod.life.grace_period.is_zero();
            match self.evict(victim, is_sudden.then_some(1)).await {
                Ok(()) => {
                    self.mark_preempted(pod).await;
                    if is_sudden {
                        // Its kubelet will do the same in a second.
                        let _ = self.delete(pod, Some(0)).await;
                    }
                    return Ok(Removal::Evicted);
                }
                Err(failure) if !self.may_delete(victim, &failure).await => return Err(failure),
                Err(failure) => {
                    tracing::warn!(victim = %pod.key, %failure, "not evicted, so it will be deleted")
                }
            }
        }
        // A deletion sets no condition, and the pod may be gone at once.
        self.mark_preempted(pod).await;
        self.delete(pod, None).await?;
        Ok(Removal::Deleted)
    }

    async fn may_delete(&self, victim: &Victim, failure: &Failure) -> bool {
        match failure {
            Failure::Gone | Failure::Budget(_) => false,
            _ if victim.may_be_deleted => true,
            // kube-scheduler's own role has no right to evict. The engine's ledger then keeps to budgets alone.
            Failure::Denied(_) => {
                let namespace = Some(victim.pod.key.namespace.as_str());
                matches!(rights::allows(self.reports.client.clone(), EVICT, namespace).await, Ok(false))
            }
            Failure::Failed(_) | Failure::Unanswered(_) => false,
        }
    }

    /// Evicts this very pod, if its budget allows. Without `grace_seconds` it has its own grace period.
    pub(crate) async fn evict(&self, victim: &Victim, grace_seconds: Option<u32>) -> Result<(), Failure> {
        let model::Pod { key, uid, .. } = &*victim.pod;
        // An eviction with the wrong UID is refused, but spends the budget all the same.
        if victim.budget.is_some() {
            let pods =
                Api::<Lenient<PartialObjectMeta<Pod>>>::namespaced(self.binds.client.clone(), &key.namespace);
            if self.mandate.call(pods.get(&key.name)).await?.into_inner().metadata.uid.as_deref() != Some(uid)
            {
                return Err(Failure::Gone);
            }
        }
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": *key.name},
            "deleteOptions": {"preconditions": {"uid": **uid}, "gracePeriodSeconds": grace_seconds},
        });
        let request = async {
            match self
                .binds
                .pods(key)
                .create_subresource("eviction", &key.name, &PostParams::default(), &eviction)
                .await
            {
                Ok(IgnoredAny) => Ok(Ok(())),
                Err(kube::Error::Api(status)) if names_a_budget(&status) => {
                    Ok(Err(Failure::Budget(status.message)))
                }
                Err(error) => Err(error),
            }
        };
        self.mandate.call(request).await?
    }

    async fn delete(&self, pod: &model::Pod, grace_period_seconds: Option<u32>) -> Result<(), CallError> {
        let preconditions = Some(Preconditions { uid: Some(pod.uid.to_string()), resource_version: None });
        let params = DeleteParams { grace_period_seconds, preconditions, ..DeleteParams::default() };
        self.mandate.call(self.binds.pods(&pod.key).delete(&pod.key.name, &params)).await.map(drop)
    }

    async fn mark_preempted(&self, pod: &model::Pod) {
        let condition = json!({
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": format!("{}: preempting to accommodate a higher priority pod", self.scheduler),
            "lastTransitionTime": self.clock.now().to_string(),
        });
        self.tidy(pod, json!({"conditions": [condition]})).await;
    }
}

/// Its code proves nothing: 429 is also the answer of a busy server, and 500 that of a webhook which is down.
fn names_a_budget(status: &kube::core::Status) -> bool {
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == "DisruptionBudget")
}
