//! What the API server adds to a pod's `spec`, for when it cannot be asked or does not have the object yet.

use serde_json::Value;

/// Adds to a list, which may be absent.
pub(super) fn append(list: &mut Value, more: impl IntoIterator<Item = Value>) {
    let mut items = list.as_array_mut().map(std::mem::take).unwrap_or_default();
    items.extend(more);
    *list = items.into();
}

/// Gives a map, which may be absent, those of `defaults` that it lacks.
pub(super) fn fill(map: &mut Value, defaults: &Value) {
    for (key, value) in defaults.as_object().into_iter().flatten() {
        if map[key].is_null() {
            map[key] = value.clone();
        }
    }
}

fn containers(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = spec.as_object_mut().into_iter().flatten();
    let lists = fields.filter(|(key, _)| ["containers", "initContainers"].contains(&key.as_str()));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}

/// A limit is taken for the request that is not stated.
pub(super) fn request_the_limits(spec: &mut Value) {
    for container in containers(spec) {
        let limits = container["resources"]["limits"].clone();
        fill(&mut container["resources"]["requests"], &limits);
    }
}

/// On the host's network, each port is one of the node's.
pub(super) fn take_host_ports(spec: &mut Value) {
    if spec["hostNetwork"] == true {
        for port in containers(spec).filter_map(|it| it.get_mut("ports")?.as_array_mut()).flatten() {
            port["hostPort"] = port["containerPort"].clone();
        }
    }
}

pub(super) fn apply_limit_range(spec: &mut Value, range: &Value) {
    let limits = range["spec"]["limits"].as_array().into_iter().flatten();
    for limit in limits.filter(|limit| limit["type"] == "Container") {
        for container in containers(spec) {
            // A range's own defaults fall back on each other in this order.
            for source in ["defaultRequest", "default", "max", "min"] {
                fill(&mut container["resources"]["requests"], &limit[source]);
            }
            for source in ["default", "max"] {
                fill(&mut container["resources"]["limits"], &limit[source]);
            }
        }
    }
}

pub(super) fn apply_priority_class(spec: &mut Value, class: &Value) {
    spec["priorityClassName"] = class["metadata"]["name"].clone();
    spec["priority"] = class["value"].clone();
    spec["preemptionPolicy"] = class["preemptionPolicy"].clone();
}

pub(super) fn apply_runtime_class(spec: &mut Value, class: &Value) {
    let scheduling = &class["scheduling"];
    spec["runtimeClassName"] = class["metadata"]["name"].clone();
    spec["overhead"] = class["overhead"]["podFixed"].clone();
    fill(&mut spec["nodeSelector"], &scheduling["nodeSelector"]);
    append(&mut spec["tolerations"], scheduling["tolerations"].as_array().into_iter().flatten().cloned());
}
