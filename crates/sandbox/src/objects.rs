//! Kubernetes objects as JSON, with little to say for the plain case.

use std::time::Duration;

use plimsoll_runtime::now;
use serde_json::{Value, json};

/// On a stand-in node, a pod with this annotation uses so much CPU. Any other uses what it requests.
pub(crate) const USES_CPU: &str = "sandbox.plimsoll.dev/uses-cpu";

/// Likewise for memory.
pub(crate) const USES_MEMORY: &str = "sandbox.plimsoll.dev/uses-memory";

/// A pod with this annotation has its containers' resources reported. It says what becomes of a resize: `Accepted`,
/// `Deferred` or `Infeasible`.
pub const RESIZES: &str = "sandbox.plimsoll.dev/resizes";

/// Merges one JSON value into another.
pub trait With {
    /// Objects are merged, and anything else is replaced.
    fn with(self, patch: Value) -> Value;

    /// The same, into `spec`.
    fn spec(self, patch: Value) -> Value;

    /// Adds labels.
    fn labels(self, labels: Value) -> Value;
}

impl With for Value {
    fn with(self, patch: Value) -> Value {
        match (self, patch) {
            (Value::Object(mut fields), Value::Object(patches)) => {
                for (name, patch) in patches {
                    let old = fields.remove(&name).unwrap_or_default();
                    fields.insert(name, old.with(patch));
                }
                fields.into()
            }
            (_, patch) => patch,
        }
    }

    fn spec(self, patch: Value) -> Value {
        self.with(json!({"spec": patch}))
    }

    fn labels(self, labels: Value) -> Value {
        self.with(json!({"metadata": {"labels": labels}}))
    }
}

/// An object that has nothing but a name.
pub fn named(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

/// A ready Linux Node of 8 cores and 32 GiB.
pub fn node(name: &str) -> Value {
    let resources = json!({"cpu": "8", "memory": "32Gi", "pods": "110", "ephemeral-storage": "100Gi"});
    let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": now().to_string()});
    named("v1", "Node", name)
        .labels(json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}))
        .with(json!({"status": {"capacity": resources, "allocatable": resources, "conditions": [ready]}}))
}

/// A container with these requests.
pub fn container(requests: Value) -> Value {
    let mut container = json!({"name": "main", "image": "example.invalid/app:1"});
    container["resources"]["requests"] = requests;
    container
}

/// A pod for Plimsoll that requests so much CPU. Its `app` label is its name up to any hyphen.
pub fn pod(name: &str, cpu: &str) -> Value {
    named("v1", "Pod", name).labels(json!({"app": name.split('-').next()})).spec(json!({
        "schedulerName": "plimsoll",
        "terminationGracePeriodSeconds": 1,
        "containers": [container(json!({"cpu": cpu}))],
    }))
}

/// Makes a pod use no CPU on a stand-in node, whatever it requests.
pub fn idle(pod: Value) -> Value {
    using("0", pod)
}

/// Makes it use so much.
pub fn using(cpu: &str, pod: Value) -> Value {
    pod.with(json!({"metadata": {"annotations": {USES_CPU: cpu}}}))
}

/// A pod that has been on `node` for an hour, requesting CPU that it does not use.
pub fn hoarder(node: &str, cpu: &str) -> Value {
    let status = json!({"phase": "Running", "startTime": (now() - Duration::from_hours(1)).to_string()});
    idle(pod(&format!("hoarder-{node}"), cpu)).with(json!({"spec": {"nodeName": node}, "status": status}))
}

/// A controller of this kind in `apps/v1` for pods like `pod`, named for their `app` label.
pub fn controller(kind: &str, pod: &Value) -> Value {
    let labels = &pod["metadata"]["labels"];
    let metadata = json!({"labels": labels, "annotations": pod["metadata"]["annotations"]});
    named("apps/v1", kind, labels["app"].as_str().unwrap_or_default()).spec(
        json!({"selector": {"matchLabels": labels}, "template": {"metadata": metadata, "spec": pod["spec"]}}),
    )
}

/// A term of affinity or anti-affinity about the pods of one app.
pub fn term(app: &str, topology_key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology_key})
}

/// An object's condition of this type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}
