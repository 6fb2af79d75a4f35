use k8s_openapi::api::core::v1 as api;
use plimsoll_engine::model::{Name, Node, Taint};

use super::{effect, labels, name, offered};

/// What scheduling reads of a Node.
pub fn node(node: &api::Node) -> Node {
    let (spec, status) = (node.spec.as_ref(), node.status.as_ref());
    let taints = spec.into_iter().flat_map(|spec| spec.taints.iter().flatten()).filter_map(|taint| {
        Some(Taint {
            key: (&taint.key).into(),
            value: name(taint.value.as_ref()),
            effect: effect(&taint.effect)?,
        })
    });
    let images = status.into_iter().flat_map(|status| status.images.iter().flatten());
    let mut images: Vec<(Name, i64)> = images
        .flat_map(|image| {
            image.names.iter().flatten().map(|name| (name.into(), image.size_bytes.unwrap_or(0).max(0)))
        })
        .collect();
    images.sort_unstable();
    images.dedup_by(|a, b| a.0 == b.0);
    Node {
        name: name(node.metadata.name.as_ref()),
        labels: labels(&node.metadata),
        taints: taints.collect(),
        unschedulable: spec.is_some_and(|spec| spec.unschedulable == Some(true)),
        allocatable: offered(status.and_then(|status| status.allocatable.as_ref())),
        capacity: offered(status.and_then(|status| status.capacity.as_ref())),
        images,
    }
}
