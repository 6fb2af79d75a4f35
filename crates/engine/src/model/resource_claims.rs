//! What pods ask for through dynamic resource allocation, and what they get.

use std::sync::Arc;

use super::{DeviceId, Name, NodeSelector, Toleration};

/// How a pod comes by one of its `resourceClaims`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodClaim {
    /// It names this claim.
    Named(Name),
    /// This claim has been made for it from a template, and must be its own.
    Generated(Name),
    /// No claim has been made yet from the template of this name.
    Awaited(Name),
    /// It is only being tried out, and would get a claim of its own for these devices.
    Imagined(Arc<DeviceClaim>),
    /// Likewise, but it would share the claim of this name.
    ImaginedShared(Name, Arc<DeviceClaim>),
    /// The controller has found that it needs none.
    Unneeded,
}

/// What one container requests of an extended resource, which a DeviceClass may serve.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExtendedRequest {
    /// The name that the request has in the claim which is made for the pod.
    pub name: Name,
    /// The container's name.
    pub container: Name,
    /// Such as `example.com/gpu`.
    pub resource: Name,
    /// How many devices.
    pub count: usize,
}

/// What scheduling reads of a ResourceClaim.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResourceClaim {
    /// Tells it from an earlier claim of the same name.
    pub uid: Name,
    /// The resourceVersion that a write to it must match.
    pub version: Name,
    /// The UID of its controller.
    pub owner_uid: Option<Name>,
    /// Whether it is being deleted.
    pub is_deleted: bool,
    /// Whether it has the finalizer that a scheduler adds before it allocates.
    pub is_protected: bool,
    /// Whether a scheduler has made it for its owner's extended resources.
    pub is_extended: bool,
    /// `spec.devices`.
    pub devices: Arc<DeviceClaim>,
    /// `status.allocation`.
    pub allocation: Option<Arc<Allocation>>,
    /// `status.reservedFor`.
    pub reserved_for: Vec<Consumer>,
}

/// Something that a claim is reserved for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Consumer {
    /// Its name, if it is a pod.
    pub pod: Option<Name>,
    /// Its UID.
    pub uid: Name,
}

impl Consumer {
    /// The consumer with this UID.
    pub fn new(pod: Option<Name>, uid: Name) -> Self {
        Self { pod, uid }
    }
}

/// The devices that a claim asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceClaim {
    /// Each has its alternatives, of which the first that can be met is taken. Most have one.
    pub requests: Vec<Vec<DeviceRequest>>,
    /// What the devices must have in common.
    pub constraints: Vec<DeviceConstraint>,
    /// Its configuration for drivers.
    pub config: Vec<DeviceConfig>,
    /// A field that restricts allocation in a way that the engine cannot honour.
    pub unsupported: Option<String>,
}

/// A request, or one of its alternatives.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceRequest {
    /// That of an alternative is `request/alternative`.
    pub name: Name,
    /// `deviceClassName`.
    pub class: Name,
    /// CEL expressions that each device must pass, after those of the class.
    pub selectors: Vec<Name>,
    /// How many devices. `None` asks for all that match.
    pub count: Option<usize>,
    /// Whether it neither needs its devices to be free, nor takes them.
    pub has_admin_access: bool,
    /// The device taints that it tolerates.
    pub tolerations: Vec<Toleration>,
    /// The same as JSON. Each result repeats them, for the controller that evicts from tainted devices.
    pub stated_tolerations: Option<Name>,
}

impl DeviceRequest {
    /// Whether a list of requests covers this one. An empty list covers all.
    pub(crate) fn is_among(&self, names: &[Name]) -> bool {
        let parent = self.name.split('/').next();
        names.is_empty() || names.iter().any(|name| *name == self.name || Some(name.as_str()) == parent)
    }
}

/// Devices must all have one attribute, with the same value or with different ones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceConstraint {
    /// The requests that it is about. Empty means all.
    pub requests: Vec<Name>,
    /// The attribute's name, with its domain.
    pub attribute: Name,
    /// Whether it is a `distinctAttribute`, and not a `matchAttribute`.
    pub is_distinct: bool,
}

/// Configuration for a driver.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceConfig {
    /// Whether it comes from a class, and not from the claim.
    pub is_from_class: bool,
    /// The requests that it is for. Empty means all.
    pub requests: Vec<Name>,
    /// JSON, which is only passed on.
    pub opaque: Name,
}

/// The devices that a claim has been given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allocation {
    /// In the order of the requests.
    pub results: Vec<AllocatedDevice>,
    /// That of the classes, and then that of the claim.
    pub config: Vec<DeviceConfig>,
    /// The nodes that can use all of them. `None` means any.
    pub nodes: Option<NodeSelector>,
}

impl Allocation {
    /// The devices that nobody else can have meanwhile.
    pub fn taken(&self) -> impl Iterator<Item = &DeviceId> + Clone {
        self.results.iter().filter(|result| !result.has_admin_access).map(|result| &result.device)
    }
}

/// One device of an allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AllocatedDevice {
    /// The [request](DeviceRequest::name) that it is for.
    pub request: Name,
    /// Which it is.
    pub device: DeviceId,
    /// As in the request.
    pub has_admin_access: bool,
    /// Whether it has only a share of the device, so that other claims may rightly have it too.
    pub is_share: bool,
    /// As in the request.
    pub stated_tolerations: Option<Name>,
}
