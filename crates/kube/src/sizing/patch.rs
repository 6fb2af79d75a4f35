//! Patches that change requests and nothing else.

use plimsoll_load::sizing::{Pod, Request};
use serde_json::{Value, json};

/// The `spec` of a strategic merge patch that gives each of these requests its amount.
pub fn requests_patch<'a>(amounts: impl IntoIterator<Item = (&'a Request, i64)>) -> Value {
    let mut lists = [Vec::<Value>::new(), Vec::new()];
    for (Request { container, resource, is_sidecar, .. }, amount) in amounts {
        let list = &mut lists[usize::from(*is_sidecar)];
        let index = list.iter().position(|it| it["name"] == *container).unwrap_or_else(|| {
            list.push(json!({"name": container}));
            list.len() - 1
        });
        list[index]["resources"]["requests"][resource.name()] = resource.quantity(amount).into();
    }
    let named = ["containers", "initContainers"].into_iter().zip(lists);
    Value::Object(
        named.filter(|(_, list)| !list.is_empty()).map(|(key, list)| (key.into(), list.into())).collect(),
    )
}

/// The same for what the pod's owner has declared. `None` if it requests that.
pub fn restored(pod: &Pod) -> Option<Value> {
    pod.sized().next().map(|_| requests_patch(pod.sized()))
}
