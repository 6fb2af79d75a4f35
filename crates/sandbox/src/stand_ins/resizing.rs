//! What a kubelet reports of the resources of a pod that has the annotation [`RESIZES`].

use k8s_openapi::api::core::v1::{Container, Pod};
use kube::ResourceExt;
use plimsoll_runtime::now;
use serde_json::{Value, json};

use crate::objects::RESIZES;

/// The patch of its status that is due, if any is.
pub(super) fn status(pod: &Pod) -> Option<Value> {
    let (answer, spec, status) = (pod.annotations().get(RESIZES)?, pod.spec.as_ref()?, pod.status.as_ref()?);
    let sidecars: Vec<_> =
        spec.init_containers.iter().flatten().filter(|it| it.restart_policy.is_some()).cloned().collect();
    let reported: Vec<_> =
        status.container_statuses.iter().chain(&status.init_container_statuses).flatten().collect();
    let is_in_force = |container: &Container| {
        reported.iter().any(|it| it.name == container.name && it.resources == container.resources)
    };
    let is_pending =
        status.conditions.iter().flatten().any(|condition| condition.type_ == "PodResizePending");
    if spec.containers.iter().chain(&sidecars).all(is_in_force) {
        return is_pending.then(|| json!({"conditions": [{"type": "PodResizePending", "$patch": "delete"}]}));
    } else if answer != "Accepted" && !reported.is_empty() {
        let pending = json!({"type": "PodResizePending", "status": "True", "reason": answer, "lastTransitionTime": now().to_string()});
        return (!is_pending).then(|| json!({"conditions": [pending]}));
    }
    let report = |container: &Container| {
        let earlier = reported.iter().find(|it| it.name == container.name);
        json!({
            "name": container.name, "image": container.image, "imageID": "", "ready": true, "restartCount": 0,
            "state": {"running": {"startedAt": status.start_time}}, "lastState": earlier.map(|it| &it.last_state),
            "resources": container.resources,
        })
    };
    let [containers, sidecars] =
        [&spec.containers, &sidecars].map(|list| list.iter().map(report).collect::<Value>());
    Some(json!({"containerStatuses": containers, "initContainerStatuses": sidecars}))
}
