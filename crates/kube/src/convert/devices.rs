//! Slices, classes, taint rules and claims into the engine's.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::resource::v1 as api;
use kube_core::ResourceExt;
use plimsoll_engine::model::{
    AllocatedDevice, Allocation, Attribute, Consumer, Device, DeviceClaim, DeviceClass, DeviceConfig,
    DeviceConstraint, DeviceId, DeviceRequest, DeviceTaintRule, Effect, Name, NodeSelector, Reach,
    ResourceClaim, ResourceSlice, Taint,
};
use serde::Serialize;

use super::common::{annotation, controller, effect, name, stated};
use super::{node_selector, tolerations};
use crate::newer_kinds::TaintRuleSpec;
use crate::slim::Slim;

/// Keeps a claim that has been allocated from being deleted, and tells its controller to clear the allocation.
pub const CLAIM_FINALIZER: &str = "resource.kubernetes.io/delete-protection";
/// Marks a claim that a scheduler has made for a pod's extended resources.
pub(super) const EXTENDED: &str = "resource.kubernetes.io/extended-resource-claim";

pub(crate) fn slice(Slim { object, newer }: &Slim<api::ResourceSlice>) -> ResourceSlice {
    let (spec, mut slice) = (&object.spec, ResourceSlice::default());
    (slice.driver, slice.pool) = ((&spec.driver).into(), (&spec.pool.name).into());
    (slice.generation, slice.slice_count) = (spec.pool.generation, spec.pool.resource_slice_count);
    slice.reach = match (stated(spec.node_name.as_ref()), &spec.node_selector) {
        (Some(node), _) => Reach::Node(node),
        (None, Some(selector)) => Reach::Selected(node_selector(selector)),
        (None, None) if spec.all_nodes == Some(true) => Reach::AllNodes,
        // Each device says where it is, as partitions do.
        (None, None) => Reach::Selected(NodeSelector::default()),
    };
    let devices = spec.devices.iter().flatten().enumerate();
    slice.devices =
        devices.map(|(index, it)| device(&spec.driver, it, newer.unknown_devices.contains(&index))).collect();
    slice
}

fn device(driver: &str, stated: &api::Device, has_unknown_field: bool) -> Device {
    let qualified =
        |name: &String| if name.contains('/') { name.into() } else { Name::from(format!("{driver}/{name}")) };
    let attribute = |value: &api::DeviceAttribute| {
        let (text, version) = (value.string.as_ref().map(Name::from), value.version.as_ref().map(Name::from));
        let plain = value.bool.map(Attribute::Bool).or(value.int.map(Attribute::Int));
        plain.or(text.map(Attribute::String)).or(version.map(Attribute::Version))
    };
    let mut device = Device::default();
    device.name = (&stated.name).into();
    device.attributes = stated
        .attributes
        .iter()
        .flatten()
        .filter_map(|(key, it)| Some((qualified(key), attribute(it)?)))
        .collect();
    device.capacity =
        stated.capacity.iter().flatten().map(|(key, it)| (qualified(key), (&it.value.0).into())).collect();
    device.taints = stated.taints.iter().flatten().filter_map(taint).collect();
    device.is_unsupported = has_unknown_field
        || stated.allow_multiple_allocations == Some(true)
        || stated.binds_to_node == Some(true)
        || stated.consumes_counters.iter().flatten().next().is_some()
        || stated.binding_conditions.iter().flatten().next().is_some();
    device
}

/// The API says to take an effect that is not known as `None`.
fn taint(taint: &api::DeviceTaint) -> Option<Taint> {
    let effect = effect(&taint.effect).filter(|effect| *effect != Effect::PreferNoSchedule)?;
    Some(Taint { value: name(taint.value.as_ref()), ..Taint::new((&taint.key).into(), effect) })
}

/// A rule without a selector is for no device.
pub(crate) fn taint_rule(spec: &TaintRuleSpec) -> Option<DeviceTaintRule> {
    let (mut rule, wanted) = (DeviceTaintRule::new(taint(&spec.taint)?), spec.device_selector.as_ref()?);
    rule.devices =
        DeviceId::new(name(wanted.driver.as_ref()), name(wanted.pool.as_ref()), name(wanted.device.as_ref()));
    (rule.class, rule.selectors) =
        (stated(wanted.device_class_name.as_ref()), selectors(wanted.selectors.as_ref()));
    Some(rule)
}

pub(crate) fn class(stated: &api::DeviceClass) -> DeviceClass {
    let mut class = DeviceClass::default();
    class.selectors = selectors(stated.spec.selectors.as_ref());
    class.config =
        stated.spec.config.iter().flatten().filter_map(|config| json(config.opaque.as_ref()?)).collect();
    class.created_at = stated.creation_timestamp().map(|time| time.0.into()).unwrap_or_default();
    class
}

/// A selector of a kind that is not known selects nothing.
fn selectors(all: Option<&Vec<api::DeviceSelector>>) -> Vec<Name> {
    all.into_iter()
        .flatten()
        .map(|it| it.cel.as_ref().map_or("false", |cel| &cel.expression).into())
        .collect()
}

fn json(value: &impl Serialize) -> Option<Name> {
    serde_json::to_string(value).ok().map(Name::from)
}

/// What scheduling reads of a ResourceClaim.
pub fn resource_claim(Slim { object, newer }: &Slim<api::ResourceClaim>) -> ResourceClaim {
    let (metadata, status, mut claim) = (&object.metadata, object.status.as_ref(), ResourceClaim::default());
    (claim.uid, claim.version) = (name(metadata.uid.as_ref()), name(metadata.resource_version.as_ref()));
    claim.owner_uid = controller(metadata).map(|owner| (&owner.uid).into());
    claim.is_deleted = metadata.deletion_timestamp.is_some();
    claim.is_protected = object.finalizers().iter().any(|finalizer| finalizer == CLAIM_FINALIZER);
    claim.is_extended = annotation(metadata, EXTENDED).is_some_and(|value| value == "true");
    let mut devices = device_claim(&object.spec);
    devices.unsupported = devices.unsupported.or_else(|| newer.restriction.clone());
    claim.devices = devices.into();
    claim.allocation = status.and_then(|status| status.allocation.as_ref()).map(|it| allocation(it).into());
    let consumer = |it: &api::ResourceClaimConsumerReference| {
        let is_pod = it.resource == "pods" && stated(it.api_group.as_ref()).is_none();
        Consumer::new(is_pod.then(|| (&it.name).into()), (&it.uid).into())
    };
    claim.reserved_for =
        status.into_iter().flat_map(|status| status.reserved_for.iter().flatten()).map(consumer).collect();
    claim
}

/// What a claim, or a template for claims, asks for.
pub(crate) fn device_claim(spec: &api::ResourceClaimSpec) -> DeviceClaim {
    let mut claim = DeviceClaim::default();
    let Some(devices) = &spec.devices else { return claim };
    let names = |all: &Option<Vec<String>>| all.iter().flatten().map(Name::from).collect();
    for stated in devices.requests.iter().flatten() {
        let exact = stated.exactly.iter().map(|exact| request((&stated.name).into(), exact));
        let others = stated.first_available.iter().flatten();
        let others =
            others.map(|it| request(format!("{}/{}", stated.name, it.name).into(), &as_exact(it.clone())));
        match exact.chain(others).collect() {
            Ok(alternatives) => claim.requests.push(alternatives),
            Err(field) => claim.unsupported = Some(field),
        }
    }
    for stated in devices.constraints.iter().flatten() {
        let mut constraint = DeviceConstraint::default();
        (constraint.requests, constraint.is_distinct) =
            (names(&stated.requests), stated.distinct_attribute.is_some());
        constraint.attribute = name(stated.match_attribute.as_ref().or(stated.distinct_attribute.as_ref()));
        claim.constraints.push(constraint);
    }
    for stated in devices.config.iter().flatten() {
        let mut config = DeviceConfig::default();
        (config.requests, config.opaque) =
            (names(&stated.requests), json(&stated.opaque).unwrap_or_default());
        claim.config.push(config);
    }
    claim
}

fn as_exact(alternative: api::DeviceSubRequest) -> api::ExactDeviceRequest {
    let api::DeviceSubRequest {
        allocation_mode,
        capacity,
        count,
        device_class_name,
        selectors,
        tolerations,
        ..
    } = alternative;
    api::ExactDeviceRequest {
        admin_access: None,
        allocation_mode,
        capacity,
        count,
        device_class_name,
        selectors,
        tolerations,
    }
}

/// An error names what cannot be honoured.
fn request(name: Name, stated: &api::ExactDeviceRequest) -> Result<DeviceRequest, String> {
    if stated.capacity.iter().any(|capacity| capacity.requests.iter().flatten().next().is_some()) {
        return Err(format!("a share of a device's capacity in request {name}"));
    }
    let mut request = DeviceRequest::default();
    request.count = match stated.allocation_mode.as_deref().unwrap_or_default() {
        "ExactCount" | "" => Some(stated.count.unwrap_or(1).max(1).try_into().unwrap_or(usize::MAX)),
        "All" => None,
        mode => return Err(format!("the allocationMode {mode:.20} in request {name}")),
    };
    (request.name, request.class) = (name, (&stated.device_class_name).into());
    (request.selectors, request.has_admin_access) =
        (selectors(stated.selectors.as_ref()), stated.admin_access == Some(true));
    let as_for_nodes = |api::DeviceToleration { effect, key, operator, value, .. }| core::Toleration {
        effect,
        key,
        operator,
        value,
        toleration_seconds: None,
    };
    request.tolerations = tolerations::plain(
        &stated.tolerations.iter().flatten().cloned().map(as_for_nodes).collect::<Vec<_>>(),
    );
    request.stated_tolerations = stated.tolerations.as_ref().and_then(json);
    Ok(request)
}

/// Without its configuration, which only a driver reads.
fn allocation(stated: &api::AllocationResult) -> Allocation {
    let mut allocation = Allocation::default();
    for stated in stated.devices.iter().flat_map(|devices| devices.results.iter().flatten()) {
        let mut result = AllocatedDevice::default();
        (result.request, result.device) =
            ((&stated.request).into(), DeviceId::new(&stated.driver, &stated.pool, &stated.device));
        (result.has_admin_access, result.is_share) =
            (stated.admin_access == Some(true), stated.share_id.is_some());
        allocation.results.push(result);
    }
    allocation.nodes = stated.node_selector.as_ref().map(node_selector);
    allocation
}
