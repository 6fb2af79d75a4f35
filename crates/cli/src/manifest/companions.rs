//! The objects that a pod names, or takes defaults from.

use serde_json::Value;

const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

/// Objects of the manifest, or of the cluster. Those that are in a namespace state it.
#[derive(Default)]
pub(super) struct Companions(pub(super) Vec<Value>);

impl Companions {
    fn all(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |object| object["kind"] == kind)
    }

    pub(super) fn within(&self, namespace: &str, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.all(kind).filter(move |object| object["metadata"]["namespace"] == namespace)
    }

    pub(super) fn named(&self, kind: &'static str, name: &Value) -> Option<&Value> {
        self.all(kind).find(|object| name.is_string() && object["metadata"]["name"] == *name)
    }

    /// The class that a pod's `spec` names, or else the default one.
    pub(super) fn priority_class(&self, spec: &Value) -> Option<&Value> {
        match spec["priorityClassName"].as_str() {
            None | Some("") => self.all("PriorityClass").find(|class| class["globalDefault"] == true),
            Some(_) => self.named("PriorityClass", &spec["priorityClassName"]),
        }
    }

    pub(super) fn runtime_class(&self, spec: &Value) -> Option<&Value> {
        self.named("RuntimeClass", &spec["runtimeClassName"])
    }

    pub(super) fn default_storage_class(&self) -> Option<&Value> {
        let defaults =
            self.all("StorageClass").filter(|it| it["metadata"]["annotations"][DEFAULT_CLASS] == "true");
        defaults.max_by_key(|class| class["metadata"]["creationTimestamp"].as_str())
    }
}
