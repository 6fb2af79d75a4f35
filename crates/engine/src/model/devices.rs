//! What drivers offer through dynamic resource allocation.

use std::fmt;

use plimsoll_load::Time;

use super::{Name, NodeSelector, Taint};

/// What identifies a device in a cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct DeviceId {
    /// The driver that offers it.
    pub driver: Name,
    /// Its pool, among those of the driver.
    pub pool: Name,
    /// Its name in the pool.
    pub device: Name,
}

impl DeviceId {
    /// The device of this name in a driver's pool.
    pub fn new(driver: impl Into<Name>, pool: impl Into<Name>, device: impl Into<Name>) -> Self {
        Self { driver: driver.into(), pool: pool.into(), device: device.into() }
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.driver, self.pool, self.device)
    }
}

/// The extended resources under which device plugins offer whole GPUs.
pub const GPU_RESOURCES: [&str; 2] = ["nvidia.com/gpu", "amd.com/gpu"];

/// A pod can ask for devices of any class by an extended resource whose name is this and then the class's.
pub const CLASS_RESOURCE_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

/// Whether a driver's devices are GPUs. Nothing but its name says so, as in `gpu.nvidia.com`.
pub fn is_gpu_driver(driver: &str) -> bool {
    driver.contains("gpu")
}

/// Some of the devices of one pool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResourceSlice {
    /// `spec.driver`.
    pub driver: Name,
    /// `spec.pool.name`.
    pub pool: Name,
    /// Only the slices of a pool's highest generation count.
    pub generation: i64,
    /// How many slices the pool has in that generation.
    pub slice_count: i64,
    /// The nodes that can use its devices.
    pub reach: Reach,
    /// In the order in which they are tried.
    pub devices: Vec<Device>,
}

/// The nodes that can use a device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reach {
    /// The one of this name.
    Node(Name),
    /// Those that match.
    Selected(NodeSelector),
    /// Any.
    #[default]
    AllNodes,
}

/// One device. The names of its attributes and capacities have their domains, as in `gpu.example.com/model`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Device {
    /// Its name in its pool.
    pub name: Name,
    /// What selectors and constraints go by.
    pub attributes: Vec<(Name, Attribute)>,
    /// Each as the quantity is written.
    pub capacity: Vec<(Name, Name)>,
    /// The taints that keep it from requests which do not tolerate them.
    pub taints: Vec<Taint>,
    /// Whether it needs a feature that the engine lacks, and so is never allocated.
    pub is_unsupported: bool,
}

impl Device {
    pub(crate) fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }
}

/// The value of a device's attribute.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is named for its type")]
pub enum Attribute {
    Bool(bool),
    Int(i64),
    String(Name),
    Version(Name),
}

/// A kind of device that requests can name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceClass {
    /// CEL expressions that its devices all pass.
    pub selectors: Vec<Name>,
    /// Its configuration for drivers. Each entry is JSON, and is only passed on.
    pub config: Vec<Name>,
    /// Of several classes that serve one extended resource, the newest counts.
    pub created_at: Time,
}

/// Taints every device that passes all of its tests.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceTaintRule {
    /// What those devices get.
    pub taint: Taint,
    /// A part that is empty matches any.
    pub devices: DeviceId,
    /// The class that they must be of.
    pub class: Option<Name>,
    /// CEL expressions that they must pass.
    pub selectors: Vec<Name>,
}

impl DeviceTaintRule {
    /// A rule for every device.
    pub fn new(taint: Taint) -> Self {
        Self { taint, devices: DeviceId::default(), class: None, selectors: Vec::new() }
    }
}
