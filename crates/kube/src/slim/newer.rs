//! Fields of a Kubernetes that is newer than our types. One that restricts placement must not go unnoticed.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use plimsoll_engine::model::Name;

use super::fields::{Container, CsiDriver, Node, Pod, PodSpec, ResourceClaim, ResourceSlice};

/// Whether a pod needs a feature.
type Need = fn(&PodSpec) -> bool;

/// The features that a pod can need its node to declare.
const FEATURES: [(&str, Need); 3] = [
    ("RestartAllContainersOnContainerExits", |spec| spec.all_containers().any(Container::restarts_all)),
    ("UserNamespacesHostNetworkSupport", |spec| {
        (spec.host_network, spec.host_users) == (Some(true), Some(false))
    }),
    ("VolumeBindMountOptions", |spec| spec.all_containers().any(Container::has_bind_mount_options)),
];

/// What an object says in such fields.
#[derive(Clone, Debug, Default)]
pub(crate) struct Newer {
    /// The first field of a pod or a claim that restricts its placement in a way that cannot be honoured.
    pub(crate) restriction: Option<String>,
    pub(crate) is_in_group: bool,
    pub(crate) pod_group: Option<Name>,
    /// The indices of a slice's devices that have a field which is not known.
    pub(crate) unknown_devices: Vec<usize>,
    /// Those of [`FEATURES`] that a pod needs, or that a node declares.
    pub(crate) features: Vec<Name>,
    /// What a pod holds as a whole: what is allocated and what is in force, as far as its status says.
    pub(crate) held: Vec<BTreeMap<String, Quantity>>,
    /// Whether a CSIDriver's pods must keep off the nodes that lack it.
    pub(crate) requires_installation: bool,
}

impl Newer {
    pub(super) fn of_pod(pod: &mut Pod) -> Self {
        let held = pod.status.iter_mut().flat_map(|status| {
            [
                status.allocated_resources.take(),
                status.resources.take().and_then(|resources| resources.requests),
            ]
        });
        Self {
            held: held.flatten().collect(),
            features: features(|_, is_needed_by| pod.spec.as_ref().is_some_and(is_needed_by)),
            restriction: pod.spec.as_ref().and_then(PodSpec::restriction),
            is_in_group: pod
                .spec
                .iter()
                .any(|spec| spec.workload_ref.is_some() || spec.scheduling_group.is_some()),
            pod_group: pod.spec.as_ref().and_then(PodSpec::pod_group).map(Name::from),
            ..Self::default()
        }
    }

    pub(super) fn of_node(node: &mut Node) -> Self {
        let declared =
            node.status.as_mut().and_then(|status| status.declared_features.take()).unwrap_or_default();
        Self { features: features(|name, _| declared.iter().any(|it| it == name)), ..Self::default() }
    }

    pub(super) fn of_claim(claim: &mut ResourceClaim) -> Self {
        Self {
            restriction: claim.spec.unknown_field.as_ref().map(|path| format!("spec.{path}")),
            ..Self::default()
        }
    }

    pub(super) fn of_slice(slice: &mut ResourceSlice) -> Self {
        let devices = slice.spec.devices.iter().flatten().enumerate();
        let unknown = devices.filter(|(_, device)| device.unknown_field.is_some());
        Self { unknown_devices: unknown.map(|(index, _)| index).collect(), ..Self::default() }
    }

    pub(super) fn of_driver(driver: &mut CsiDriver) -> Self {
        Self {
            requires_installation: driver.spec.prevent_pod_scheduling_if_missing == Some(true),
            ..Self::default()
        }
    }
}

fn features(test: impl Fn(&str, Need) -> bool) -> Vec<Name> {
    FEATURES
        .into_iter()
        .filter(|(name, need)| test(name, *need))
        .map(|(name, _)| Name::new_static(name))
        .collect()
}

impl PodSpec {
    fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(self.init_containers.iter().flatten())
    }

    fn pod_group(&self) -> Option<&str> {
        self.scheduling_group.as_ref()?.pod_group_name.as_deref()
    }

    /// The field that puts it in a group of a kind that is not supported.
    fn other_group(&self) -> Option<&'static str> {
        let is_unnamed = self.scheduling_group.is_some() && self.pod_group().is_none();
        self.workload_ref.map(|_| "spec.workloadRef").or(is_unnamed.then_some("spec.schedulingGroup"))
    }

    fn restriction(&self) -> Option<String> {
        let unknown = |name, field: &Option<String>| field.as_ref().map(|path| format!("spec.{name}.{path}"));
        (self.other_group().map(String::from))
            .or_else(|| unknown("affinity", &self.affinity.unknown_field))
            .or_else(|| unknown("topologySpreadConstraints", &self.topology_spread_constraints.unknown_field))
    }
}

impl Container {
    fn restarts_all(&self) -> bool {
        self.restart_policy_rules
            .iter()
            .flatten()
            .any(|rule| rule.action.as_deref() == Some("RestartAllContainers"))
    }

    fn has_bind_mount_options(&self) -> bool {
        let mut options =
            self.volume_mounts.iter().flatten().filter_map(|mount| mount.bind_mount_options.as_ref());
        options.any(|options| !options.is_empty())
    }
}
