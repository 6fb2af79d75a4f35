use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use plimsoll_engine::model::{DisruptionBudget, Name};

use super::common::selector;

pub(crate) fn budget(budget: PodDisruptionBudget) -> DisruptionBudget {
    let (spec, status) = (budget.spec.unwrap_or_default(), budget.status.unwrap_or_default());
    let is_current = status.observed_generation >= budget.metadata.generation;
    let is_healthy = status.desired_healthy > 0 && status.current_healthy >= status.desired_healthy;
    DisruptionBudget {
        selector: selector(spec.selector.as_ref()),
        allowed: if is_current { status.disruptions_allowed } else { 0 },
        disrupted: status.disrupted_pods.into_iter().flatten().map(|(pod, _)| Name::from(pod)).collect(),
        frees_unready: is_healthy || spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
    }
}
