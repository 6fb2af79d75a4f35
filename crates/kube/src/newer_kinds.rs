//! The kinds that our types lack: three APIs' PodGroups, and each version of DeviceTaintRule.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::api::resource::v1::{DeviceSelector, DeviceTaint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube_core::{ClusterResourceScope, NamespaceResourceScope, Resource};
use plimsoll_engine::model::GangApi;
use serde::Deserialize;
use serde::de::IgnoredAny;

macro_rules! kinds {
    ($kind:literal, $plural:literal, $scope:ty, $spec:ty: $($name:ident in $group:expr, $version:literal;)*) => {$(
        #[doc = concat!("What scheduling reads of a ", $kind, " in version `", $version, "` of its API.")]
        #[derive(Clone, Debug, Deserialize)]
        pub struct $name {
            pub(crate) metadata: ObjectMeta,
            #[serde(default)]
            pub(crate) spec: $spec,
            #[serde(default)]
            #[allow(dead_code, reason = "only Volcano's is read")]
            status: Option<Status>,
        }

        impl Resource for $name {
            type DynamicType = ();
            type Scope = $scope;

            fn kind((): &()) -> Cow<'_, str> {
                $kind.into()
            }

            fn group((): &()) -> Cow<'_, str> {
                $group.into()
            }

            fn version((): &()) -> Cow<'_, str> {
                $version.into()
            }

            fn plural((): &()) -> Cow<'_, str> {
                $plural.into()
            }

            fn meta(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn meta_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    )*};
}

kinds! {"PodGroup", "podgroups", NamespaceResourceScope, GroupSpec:
    PluginsPodGroup in GangApi::SchedulerPlugins.group(), "v1alpha1";
    VolcanoPodGroup in GangApi::Volcano.group(), "v1beta1";
    KubernetesPodGroup in GangApi::Kubernetes.group(), "v1beta1";
}

kinds! {"DeviceTaintRule", "devicetaintrules", ClusterResourceScope, TaintRuleSpec:
    AlphaDeviceTaintRule in "resource.k8s.io", "v1alpha3";
    BetaDeviceTaintRule in "resource.k8s.io", "v1beta2";
    DeviceTaintRule in "resource.k8s.io", "v1";
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Status {
    phase: Option<String>,
}

impl VolcanoPodGroup {
    /// Whether its pods are not made until a scheduler has put it in the phase `Inqueue`.
    pub fn awaits_admission(&self) -> bool {
        matches!(self.status.as_ref().and_then(|status| status.phase.as_deref()), None | Some("" | "Pending"))
    }
}

/// The fields of all three APIs, which give no name two meanings.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct GroupSpec {
    pub(crate) min_member: Option<i64>,
    pub(crate) schedule_timeout_seconds: Option<i64>,
    pub(crate) min_task_member: Option<BTreeMap<String, i64>>,
    pub(crate) network_topology: Option<NetworkTopology>,
    pub(crate) sub_group_policy: Option<Vec<IgnoredAny>>,
    pub(crate) scheduling_policy: Option<SchedulingPolicy>,
    pub(crate) disruption_mode: Option<DisruptionMode>,
    pub(crate) scheduling_constraints: Option<IgnoredAny>,
    pub(crate) resource_claims: Option<Vec<IgnoredAny>>,
    pub(crate) parent_composite_pod_group_name: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct NetworkTopology {
    pub(crate) mode: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct SchedulingPolicy {
    pub(crate) basic: Option<IgnoredAny>,
    pub(crate) gang: Option<GangPolicy>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GangPolicy {
    pub(crate) min_count: i64,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct DisruptionMode {
    pub(crate) all: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TaintRuleSpec {
    pub(crate) device_selector: Option<TaintedDevices>,
    pub(crate) taint: DeviceTaint,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TaintedDevices {
    pub(crate) driver: Option<String>,
    pub(crate) pool: Option<String>,
    pub(crate) device: Option<String>,
    pub(crate) device_class_name: Option<String>,
    pub(crate) selectors: Option<Vec<DeviceSelector>>,
}
