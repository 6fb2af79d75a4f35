//! Cuts an object down to the fields that a plan reads, so that no command, variable or credential is stored.

use std::sync::LazyLock;

use serde_json::{Map, Value};

/// The annotations that bear on placing or sizing, by their beginnings. Others may hold a whole manifest.
const ANNOTATIONS: [&str; 17] = [
    "cluster-autoscaler.kubernetes.io/",
    "gang.scheduling.koordinator.sh/name",
    "karpenter.sh/do-not-",
    "kubernetes.io/config.mirror",
    "plimsoll.dev/do-not-",
    "plimsoll.dev/opt-out",
    "plimsoll.dev/sizes",
    "pod-group.scheduling.sigs.k8s.io",
    "pv.kubernetes.io/bind-completed",
    "resource.kubernetes.io/extended-resource-claim",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-name",
    "scheduling.x-k8s.io/pod-group",
    "storageclass.kubernetes.io/is-default-class",
    "volcano.sh/task-spec",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
];

static FIELDS: LazyLock<Value> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("fields.yaml")).unwrap_or_default());

/// `None` for a kind that a plan does not read.
pub(super) fn keep(object: &Value) -> Option<Value> {
    let mut kept = project(object, FIELDS.get(object["kind"].as_str()?)?)?;
    for key in ["apiVersion", "kind"] {
        kept.as_object_mut()?.insert(key.into(), object[key].clone());
    }
    if let Some(Value::Object(annotations)) = kept.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| ANNOTATIONS.iter().any(|known| key.starts_with(known)));
    }
    Some(kept)
}

/// `None` if nothing is left of it.
fn project(value: &Value, wanted: &Value) -> Option<Value> {
    match (value, wanted) {
        (Value::Null, _) => None,
        (Value::Array(items), Value::Object(_)) => {
            let kept: Vec<_> = items.iter().filter_map(|item| project(item, wanted)).collect();
            (!kept.is_empty()).then(|| kept.into())
        }
        (Value::Object(fields), Value::Object(wanted)) => {
            let field = |(key, wanted): (&String, _)| Some((key.clone(), project(fields.get(key)?, wanted)?));
            let kept: Map<_, _> = wanted.iter().filter_map(field).collect();
            (!kept.is_empty() || wanted.is_empty()).then(|| kept.into())
        }
        _ => Some(value.clone()),
    }
}
