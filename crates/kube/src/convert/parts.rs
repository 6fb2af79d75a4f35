//! The parts of a Pod that several conversions read.

use k8s_openapi::api::core::v1 as api;
use plimsoll_engine::model::{ContainerKind, Name};

/// The init containers first, in their order.
pub(crate) fn containers(spec: &api::PodSpec) -> impl Iterator<Item = (ContainerKind, &api::Container)> {
    let init = spec.init_containers.iter().flatten().map(|container| {
        let is_sidecar = container.restart_policy.as_deref() == Some("Always");
        (if is_sidecar { ContainerKind::Sidecar } else { ContainerKind::Init }, container)
    });
    init.chain(spec.containers.iter().map(|container| (ContainerKind::App, container)))
}

pub(crate) fn statuses(status: &api::PodStatus) -> impl Iterator<Item = &api::ContainerStatus> {
    status.container_statuses.iter().chain(&status.init_container_statuses).flatten()
}

pub(crate) fn condition<'a>(status: &'a api::PodStatus, kind: &str) -> Option<&'a api::PodCondition> {
    status.conditions.iter().flatten().find(|condition| condition.type_ == kind)
}

/// An image's name as a node lists it.
pub(super) fn tagged(image: &str) -> Name {
    if image.rfind(':') > image.rfind('/') { image.into() } else { format!("{image}:latest").into() }
}
