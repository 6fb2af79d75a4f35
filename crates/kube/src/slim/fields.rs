//! The fields that scheduling reads. Any other reads as absent.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1 as api;
use k8s_openapi::api::resource::v1 as resource;
use k8s_openapi::api::storage::v1 as storage;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

/// Declares the fields to read of a type. Those after the bar hold slim types themselves, and those after the
/// plus are only for [`Newer`](super::Newer).
macro_rules! slim {
    ($($name:ident for $full:path { $($field:ident: $type:ty,)* $(| $($nested:ident: $inner:ty,)*)? $(+ $($new:ident: $newer:ty,)*)? })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(super) struct $name {
            $(pub(super) $field: $type,)*
            $($(pub(super) $nested: $inner,)*)?
            $($(pub(super) $new: $newer,)*)?
        }

        impl Widen for $name {
            type Full = $full;

            fn widen(self) -> $full {
                let mut full = <$full>::default();
                $(full.$field = self.$field;)*
                $($(full.$nested = self.$nested.widen();)*)?
                full
            }
        }
    )*};
}

pub(super) trait Widen {
    type Full;

    fn widen(self) -> Self::Full;
}

impl<T: Widen> Widen for Option<T> {
    type Full = Option<T::Full>;

    fn widen(self) -> Self::Full {
        self.map(T::widen)
    }
}

impl<T: Widen> Widen for Vec<T> {
    type Full = Vec<T::Full>;

    fn widen(self) -> Self::Full {
        self.into_iter().map(T::widen).collect()
    }
}

/// A part of an object that is all about placement, with the first of its fields that is not known.
#[derive(Default)]
pub(super) struct Whole<T> {
    value: T,
    pub(super) unknown_field: Option<String>,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Whole<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut unknown = None;
        let value = serde_ignored::deserialize(deserializer, |path| {
            let path = path.to_string().replace("?.", "");
            // A device's attribute of a new type restricts nothing.
            if !path.starts_with("attributes.") {
                unknown.get_or_insert_with(|| format!("{path:.200}"));
            }
        })?;
        Ok(Self { value, unknown_field: unknown })
    }
}

impl<T> Widen for Whole<T> {
    type Full = T;

    fn widen(self) -> T {
        self.value
    }
}

#[derive(Deserialize)]
pub(super) struct RestartRule {
    pub(super) action: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct VolumeMount {
    pub(super) bind_mount_options: List<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SchedulingGroup {
    pub(super) pod_group_name: Option<String>,
}

type Text = Option<String>;
type List<T> = Option<Vec<T>>;
type Map<T> = Option<BTreeMap<String, T>>;

slim! {
    Metadata for meta::ObjectMeta {
        name: Text, namespace: Text, uid: Text, resource_version: Text, generation: Option<i64>,
        labels: Map<String>, annotations: Map<String>, owner_references: List<meta::OwnerReference>,
        creation_timestamp: Option<meta::Time>, deletion_timestamp: Option<meta::Time>,
    }

    Pod for api::Pod { | metadata: Metadata, spec: Option<PodSpec>, status: Option<PodStatus>, }
    PodSpec for api::PodSpec {
        node_name: Text, scheduler_name: Text, priority: Option<i32>, preemption_policy: Text,
        node_selector: Map<String>, tolerations: List<api::Toleration>,
        volumes: List<api::Volume>,
        resources: Option<api::ResourceRequirements>, overhead: Map<Quantity>,
        resource_claims: List<api::PodResourceClaim>, scheduling_gates: List<api::PodSchedulingGate>,
        termination_grace_period_seconds: Option<i64>,
        | containers: Vec<Container>, init_containers: List<Container>, affinity: Whole<Option<api::Affinity>>,
        topology_spread_constraints: Whole<List<api::TopologySpreadConstraint>>,
        + workload_ref: Option<IgnoredAny>, scheduling_group: Option<SchedulingGroup>,
        host_network: Option<bool>, host_users: Option<bool>,
    }
    Container for api::Container {
        name: String, image: Text, restart_policy: Text, ports: List<api::ContainerPort>,
        resources: Option<api::ResourceRequirements>,
        + restart_policy_rules: List<RestartRule>, volume_mounts: List<VolumeMount>,
    }
    PodStatus for api::PodStatus {
        phase: Text, qos_class: Text, nominated_node_name: Text, start_time: Option<meta::Time>,
        conditions: List<api::PodCondition>, resource_claim_statuses: List<api::PodResourceClaimStatus>,
        | container_statuses: List<ContainerStatus>, init_container_statuses: List<ContainerStatus>,
        + allocated_resources: Map<Quantity>, resources: Option<api::ResourceRequirements>,
    }
    ContainerStatus for api::ContainerStatus {
        name: String, state: Option<api::ContainerState>, resources: Option<api::ResourceRequirements>,
        allocated_resources: Map<Quantity>,
    }

    Node for api::Node { spec: Option<api::NodeSpec>, | metadata: Metadata, status: Option<NodeStatus>, }
    NodeStatus for api::NodeStatus {
        allocatable: Map<Quantity>, capacity: Map<Quantity>, images: List<api::ContainerImage>,
        conditions: List<api::NodeCondition>,
        + declared_features: List<String>,
    }

    ReplicaSet for apps::ReplicaSet { | metadata: Metadata, spec: Option<ReplicaSetSpec>, }
    ReplicaSetSpec for apps::ReplicaSetSpec { selector: meta::LabelSelector, }
    StatefulSet for apps::StatefulSet { | metadata: Metadata, spec: Option<StatefulSetSpec>, }
    StatefulSetSpec for apps::StatefulSetSpec { selector: meta::LabelSelector, }

    ResourceClaim for resource::ResourceClaim {
        status: Option<resource::ResourceClaimStatus>,
        | metadata: ClaimMetadata, spec: Whole<resource::ResourceClaimSpec>,
    }
    ClaimMetadata for meta::ObjectMeta {
        name: Text, namespace: Text, uid: Text, resource_version: Text, annotations: Map<String>,
        owner_references: List<meta::OwnerReference>, deletion_timestamp: Option<meta::Time>, finalizers: List<String>,
    }
    ResourceSlice for resource::ResourceSlice { | metadata: Metadata, spec: ResourceSliceSpec, }
    ResourceSliceSpec for resource::ResourceSliceSpec {
        driver: String, pool: resource::ResourcePool, node_name: Text, node_selector: Option<api::NodeSelector>,
        all_nodes: Option<bool>,
        | devices: List<Whole<resource::Device>>,
    }
    CsiDriver for storage::CSIDriver { | metadata: Metadata, spec: CsiDriverSpec, }
    CsiDriverSpec for storage::CSIDriverSpec {
        storage_capacity: Option<bool>,
        + prevent_pod_scheduling_if_missing: Option<bool>,
    }
}
