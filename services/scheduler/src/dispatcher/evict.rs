//! Evicts a pod, and reads what a refusal says.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Api;
use kube::api::{DeleteParams, EvictParams, ListParams, Preconditions};
use kube::core::PartialObjectMeta;
use plimsoll_client::Lenient;
use plimsoll_engine::Victim;
use plimsoll_engine::model::{self, Key};
use plimsoll_runtime::rights;
use serde_json::json;

use super::writer::{EVICT, Writer};
use crate::binding::{EvictionError, Removal, WriteError};

impl Writer {
    /// Evicts this very pod. It is deleted instead if its budget is to be broken, or eviction is not to be had.
    pub(crate) async fn preempt(&self, victim: &Victim) -> Result<Removal, EvictionError> {
        let pod = &victim.pod;
        if victim.breaks_budget {
            return self.mark_and_delete(pod).await;
        }
        if victim.is_stranded {
            return self.evict(victim, None).await.map(|()| Removal::Evicted);
        }
        // An eviction writes a reason of its own, and a pod without a grace period would be gone before ours.
        let is_sudden = pod.life.grace_period.is_zero();
        match self.evict(victim, is_sudden.then_some(1)).await {
            Ok(()) => {
                self.mark_preempted(pod).await;
                if is_sudden {
                    // Its kubelet will do the same in a second.
                    let _ = self.delete(pod, Some(0)).await;
                }
                Ok(Removal::Evicted)
            }
            Err(failure @ (EvictionError::NotLeader | EvictionError::Gone | EvictionError::Budget(_))) => {
                Err(failure)
            }
            Err(EvictionError::Denied(_)) if self.may_not_evict(pod).await => match &victim.budget {
                Some(budget) => self.delete_within(budget, pod).await,
                None => self.mark_and_delete(pod).await,
            },
            Err(failure) if victim.may_be_deleted => {
                tracing::warn!(victim = %pod.key, %failure, "not evicted, so it will be deleted");
                self.mark_and_delete(pod).await
            }
            Err(failure) => Err(failure),
        }
    }

    /// kube-scheduler's own role has no such right.
    async fn may_not_evict(&self, pod: &model::Pod) -> bool {
        matches!(
            rights::allows(self.reports.client.clone(), EVICT, Some(&pod.key.namespace)).await,
            Ok(false)
        )
    }

    /// Deletes the pod if its budget allows that now.
    async fn delete_within(&self, key: &Key, pod: &model::Pod) -> Result<Removal, EvictionError> {
        // Held to the end, so that two preemptors cannot spend the same disruption.
        let mut deletions = self.deletions.lock().await;
        let budgets =
            Api::<Lenient<PodDisruptionBudget>>::namespaced(self.binds.client.clone(), &key.namespace);
        // The chart's role may list budgets, and may not get one.
        let named = ListParams::default().fields(&format!("metadata.name={}", key.name));
        let budget = match self.call(budgets.list(&named)).await {
            Ok(mut list) => list.items.pop().map(Lenient::into_inner),
            Err(WriteError::NotLeader) => return Err(EvictionError::NotLeader),
            Err(error) => {
                return Err(EvictionError::Failed(format!("cannot read PodDisruptionBudget {key}: {error}")));
            }
        };
        if budget.as_ref().is_some_and(|budget| !deletions.allows(key, budget)) {
            return Err(EvictionError::Budget(format!(
                "PodDisruptionBudget {key} allows no more disruptions"
            )));
        }
        let result = self.mark_and_delete(pod).await;
        // The loss of a pod that is not Ready changes no status, so it would stay uncounted for ever.
        let is_spent = pod.life.is_ready && matches!(result, Ok(_) | Err(EvictionError::Unanswered(_)));
        if let Some(budget) = budget.filter(|_| is_spent) {
            deletions.spend(key, &budget);
        }
        result
    }

    /// A deletion sets no condition, and the pod may be gone at once.
    async fn mark_and_delete(&self, pod: &model::Pod) -> Result<Removal, EvictionError> {
        self.mark_preempted(pod).await;
        self.delete(pod, None).await?;
        Ok(Removal::Deleted)
    }

    /// Evicts this very pod, if its budget allows. Without `grace_seconds` it has its own grace period.
    pub(crate) async fn evict(
        &self,
        victim: &Victim,
        grace_seconds: Option<u32>,
    ) -> Result<(), EvictionError> {
        let model::Pod { key, uid, .. } = &*victim.pod;
        // An eviction with the wrong UID is refused, but spends the budget all the same.
        if victim.budget.is_some() {
            let pods =
                Api::<Lenient<PartialObjectMeta<Pod>>>::namespaced(self.binds.client.clone(), &key.namespace);
            if self.call(pods.get(&key.name)).await?.into_inner().metadata.uid.as_deref() != Some(uid) {
                return Err(EvictionError::Gone);
            }
        }
        let params = EvictParams {
            delete_options: Some(deletion(&victim.pod, grace_seconds)),
            ..EvictParams::default()
        };
        let request = async {
            match Api::<Pod>::namespaced(self.binds.client.clone(), &key.namespace)
                .evict(&key.name, &params)
                .await
            {
                Ok(_) => Ok(Ok(())),
                Err(kube::Error::Api(status)) if names_a_budget(&status) => {
                    Ok(Err(EvictionError::Budget(status.message)))
                }
                Err(error) => Err(error),
            }
        };
        self.call(request).await?
    }

    async fn delete(&self, pod: &model::Pod, grace_period_seconds: Option<u32>) -> Result<(), WriteError> {
        let params = deletion(pod, grace_period_seconds);
        self.call(self.binds.pods(&pod.key).delete(&pod.key.name, &params)).await.map(drop)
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

fn deletion(pod: &model::Pod, grace_period_seconds: Option<u32>) -> DeleteParams {
    let preconditions = Some(Preconditions { uid: Some(pod.uid.to_string()), resource_version: None });
    DeleteParams { grace_period_seconds, preconditions, ..DeleteParams::default() }
}

/// Its code proves nothing: 429 is also the answer of a busy server, and 500 that of a webhook which is down.
fn names_a_budget(status: &kube::core::Status) -> bool {
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == "DisruptionBudget")
}
