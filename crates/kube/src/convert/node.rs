use k8s_openapi::api::core::v1 as api;
use plimsoll_engine::model::{Effect, Name, Node, NodeExtras, Taint};
use plimsoll_load::taints::OVERLOADED;

use super::common::{effect, labels, name, offered};
use crate::slim::Slim;

/// What scheduling reads of a Node.
pub(crate) fn node(node: &api::Node) -> Node {
    let (spec, status) = (node.spec.as_ref(), node.status.as_ref());
    // Our taint for load is for other schedulers. We have the figures themselves.
    let taints = spec
        .into_iter()
        .flat_map(|spec| spec.taints.iter().flatten())
        .filter(|taint| taint.key != OVERLOADED);
    let taints = taints.map(|taint| Taint {
        value: name(taint.value.as_ref()),
        // An effect that is not known may well keep pods off.
        ..Taint::new((&taint.key).into(), effect(&taint.effect).unwrap_or(Effect::NoSchedule))
    });
    let conditions = status.into_iter().flat_map(|status| status.conditions.iter().flatten());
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
        taints: taints.chain(conditions.flat_map(as_taints)).collect(),
        unschedulable: spec.is_some_and(|spec| spec.unschedulable == Some(true)),
        allocatable: offered(status.and_then(|status| status.allocatable.as_ref())),
        capacity: offered(status.and_then(|status| status.capacity.as_ref())),
        images,
    }
}

/// What else it reads of one, if there is anything.
pub(crate) fn node_extras(node: &Slim<api::Node>) -> Option<NodeExtras> {
    let mut extras = NodeExtras::default();
    extras.declared_features.clone_from(&node.newer.features);
    (extras != NodeExtras::default()).then_some(extras)
}

/// The taints that the controller manager will add for a condition, which can take it seconds.
fn as_taints(condition: &api::NodeCondition) -> impl Iterator<Item = Taint> {
    use Effect::{NoExecute, NoSchedule};
    let (name, effects) = match (condition.type_.as_str(), condition.status.as_str()) {
        ("Ready", "False") => ("not-ready", &[NoSchedule, NoExecute][..]),
        ("Ready", "Unknown") => ("unreachable", &[NoSchedule, NoExecute][..]),
        ("MemoryPressure", "True") => ("memory-pressure", &[NoSchedule][..]),
        ("DiskPressure", "True") => ("disk-pressure", &[NoSchedule][..]),
        ("PIDPressure", "True") => ("pid-pressure", &[NoSchedule][..]),
        ("NetworkUnavailable", "True") => ("network-unavailable", &[NoSchedule][..]),
        _ => ("", &[][..]),
    };
    effects.iter().map(move |effect| Taint {
        // Under memory pressure the kubelet still admits every other pod.
        is_for_best_effort: name == "memory-pressure",
        ..Taint::new(format!("node.kubernetes.io/{name}").into(), *effect)
    })
}
