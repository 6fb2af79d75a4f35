//! Fields of a Kubernetes that is newer than our types. One that restricts placement must not go unnoticed.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::fields::{Container, CsiDriver, Pod, PodSpec};

/// What an object says in such fields.
#[derive(Clone, Debug, Default)]
pub(crate) struct Newer {
    /// The first field of a pod that restricts its placement.
    pub(crate) restriction: Option<String>,
    pub(crate) is_in_group: bool,
    /// What a pod still holds as a whole, during a resize.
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
            restriction: pod.spec.as_ref().and_then(PodSpec::restriction),
            is_in_group: pod.spec.as_ref().and_then(PodSpec::group).is_some(),
            ..Self::default()
        }
    }

    pub(super) fn of_driver(driver: &mut CsiDriver) -> Self {
        Self {
            requires_installation: driver.spec.prevent_pod_scheduling_if_missing == Some(true),
            ..Self::default()
        }
    }
}

impl PodSpec {
    fn group(&self) -> Option<&'static str> {
        let fields =
            [(self.workload_ref, "spec.workloadRef"), (self.scheduling_group, "spec.schedulingGroup")];
        fields.into_iter().find_map(|(value, name)| value.map(|_| name))
    }

    fn restriction(&self) -> Option<String> {
        let mut containers = self.containers.iter().chain(self.init_containers.iter().flatten());
        let needs_a_node_feature = (self.host_network == Some(true) && self.host_users == Some(false))
            .then_some("spec.hostUsers: false with spec.hostNetwork")
            .or_else(|| containers.find_map(Container::restriction));
        let unknown = |name, field: &Option<String>| field.as_ref().map(|path| format!("spec.{name}.{path}"));
        (self.group().or(needs_a_node_feature).map(String::from))
            .or_else(|| unknown("affinity", &self.affinity.unknown_field))
            .or_else(|| unknown("topologySpreadConstraints", &self.topology_spread_constraints.unknown_field))
    }
}

impl Container {
    /// Each of these needs a node that declares a feature.
    fn restriction(&self) -> Option<&'static str> {
        let mut actions = self.restart_policy_rules.iter().flatten().map(|rule| rule.action.as_deref());
        if actions.any(|action| action == Some("RestartAllContainers")) {
            return Some("restartPolicyRules with the action RestartAllContainers");
        }
        let mut mounts = self.volume_mounts.iter().flatten();
        mounts.any(|mount| mount.bind_mount_options.is_some()).then_some("volumeMounts with bindMountOptions")
    }
}
