//! The little that is read of a custom resource which many clusters lack.

use k8s_openapi::api::autoscaling::v2::CrossVersionObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::{Metadata, NamespaceResourceScope, Resource};
use serde::Deserialize;

/// It can stand in an `Api`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct VerticalPodAutoscaler {
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    target_ref: Option<CrossVersionObjectReference>,
    update_policy: Option<UpdatePolicy>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct UpdatePolicy {
    update_mode: Option<String>,
}

impl VerticalPodAutoscaler {
    /// What it sets the requests of. `None` if it only advises.
    pub(super) fn target(&self) -> Option<&CrossVersionObjectReference> {
        let mode = self.spec.update_policy.as_ref().and_then(|policy| policy.update_mode.as_deref());
        self.spec.target_ref.as_ref().filter(|_| mode != Some("Off"))
    }
}

impl Resource for VerticalPodAutoscaler {
    const API_VERSION: &str = "autoscaling.k8s.io/v1";
    const GROUP: &str = "autoscaling.k8s.io";
    const KIND: &str = "VerticalPodAutoscaler";
    const VERSION: &str = "v1";
    const URL_PATH_SEGMENT: &str = "verticalpodautoscalers";
    type Scope = NamespaceResourceScope;
}

impl Metadata for VerticalPodAutoscaler {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
