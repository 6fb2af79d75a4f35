//! Decodes only the fields that scheduling reads. Most of a real object is managed fields, environment and probes.

mod newer;

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1 as api;
use k8s_openapi::api::storage::v1 as storage;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use kube::Resource;
pub(crate) use newer::Newer;
use newer::{RestartRule, VolumeMount, Whole};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

/// An object in which only the fields that are listed here have been filled in. A Pod is large, and a
/// watch moves it many times, so it is boxed.
#[derive(Clone, Debug)]
pub(crate) struct Slim<K>(pub(crate) Box<K>, pub(crate) Newer);

/// Declares the fields to read of a type. Those after the bar hold slim types themselves, and those after the
/// plus are only for [`Newer`].
macro_rules! slim {
    ($($name:ident for $full:path { $($field:ident: $type:ty,)* $(| $($nested:ident: $inner:ty,)*)? $(+ $($new:ident: $newer:ty,)*)? })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct $name {
            $($field: $type,)*
            $($($nested: $inner,)*)?
            $($($new: $newer,)*)?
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

trait Widen {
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
        + workload_ref: Option<IgnoredAny>, scheduling_group: Option<IgnoredAny>,
        host_network: Option<bool>, host_users: Option<bool>,
    }
    Container for api::Container {
        name: String, image: Text, restart_policy: Text, ports: List<api::ContainerPort>,
        resources: Option<api::ResourceRequirements>,
        + restart_policy_rules: List<RestartRule>, volume_mounts: List<VolumeMount>,
    }
    PodStatus for api::PodStatus {
        phase: Text, qos_class: Text, nominated_node_name: Text, start_time: Option<meta::Time>,
        conditions: List<api::PodCondition>,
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
    }

    ReplicaSet for apps::ReplicaSet { | metadata: Metadata, spec: Option<ReplicaSetSpec>, }
    ReplicaSetSpec for apps::ReplicaSetSpec { selector: meta::LabelSelector, }
    StatefulSet for apps::StatefulSet { | metadata: Metadata, spec: Option<StatefulSetSpec>, }
    StatefulSetSpec for apps::StatefulSetSpec { selector: meta::LabelSelector, }

    CsiDriver for storage::CSIDriver { | metadata: Metadata, spec: CsiDriverSpec, }
    CsiDriverSpec for storage::CSIDriverSpec {
        storage_capacity: Option<bool>,
        + prevent_pod_scheduling_if_missing: Option<bool>,
    }
}

macro_rules! objects {
    ($($name:ident for $full:path => $newer:expr,)*) => {$(
        impl<'de> Deserialize<'de> for Slim<$full> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let mut slim = $name::deserialize(deserializer)?;
                let newer = $newer(&mut slim);
                Ok(Self(slim.widen().into(), newer))
            }
        }
    )*};
}

objects! {
    Pod for api::Pod => Newer::of_pod,
    CsiDriver for storage::CSIDriver => Newer::of_driver,
    Node for api::Node => |_| Newer::default(),
    ReplicaSet for apps::ReplicaSet => |_| Newer::default(),
    StatefulSet for apps::StatefulSet => |_| Newer::default(),
}

impl<K: Resource<DynamicType = ()>> Resource for Slim<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind((): &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group((): &()) -> Cow<'_, str> {
        K::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        K::plural(&())
    }

    fn meta(&self) -> &meta::ObjectMeta {
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut meta::ObjectMeta {
        self.0.meta_mut()
    }
}
