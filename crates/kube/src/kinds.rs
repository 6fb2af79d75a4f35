//! Each kind of object that scheduling reads, but for Pods.

use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{
    Namespace, Node, PersistentVolume, PersistentVolumeClaim, ReplicationController, Service,
};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceSlice};
use k8s_openapi::api::storage::v1::{CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment};
use kube_core::Resource;
use plimsoll_engine::model::{GangApi, GangKey, Key, OwnerKind};
use plimsoll_engine::{DeviceUpdate, GangUpdate, StorageUpdate, Update};
use serde::de::DeserializeOwned;

use crate::Slim;
use crate::convert::{self, devices, storage};
use crate::newer_kinds::{
    AlphaDeviceTaintRule, BetaDeviceTaintRule, DeviceTaintRule, KubernetesPodGroup, PluginsPodGroup,
    VolcanoPodGroup,
};

/// A kind of object that means the same to every scheduler. A Pod does not: see [`convert::pod`].
pub trait Convert: Resource<DynamicType = ()> + DeserializeOwned + Send + 'static {
    /// What to tell the engine of the object with this key, which is `None` once it is gone.
    ///
    /// The updates replace those of the object's earlier states, and applying them twice changes nothing.
    fn updates(key: Key, object: Option<Self>) -> Vec<Update>;
}

impl Convert for Slim<Node> {
    fn updates(key: Key, node: Option<Self>) -> Vec<Update> {
        vec![
            Update::NodeExtras(key.name.clone(), node.as_ref().and_then(convert::node_extras)),
            Update::Node(key.name, node.as_deref().map(convert::node)),
        ]
    }
}

impl Convert for Namespace {
    fn updates(key: Key, namespace: Option<Self>) -> Vec<Update> {
        vec![Update::Namespace(key.name, namespace.map(|namespace| convert::labels(&namespace.metadata)))]
    }
}

impl Convert for Service {
    fn updates(key: Key, service: Option<Self>) -> Vec<Update> {
        let labels = service.and_then(|service| service.spec?.selector);
        vec![Update::Service(key, labels.map(FromIterator::from_iter))]
    }
}

impl Convert for ReplicationController {
    fn updates(key: Key, controller: Option<Self>) -> Vec<Update> {
        let labels = controller.and_then(|controller| controller.spec?.selector);
        vec![Update::Controller(OwnerKind::ReplicationController, key, labels.map(FromIterator::from_iter))]
    }
}

impl Convert for Slim<ReplicaSet> {
    fn updates(key: Key, set: Option<Self>) -> Vec<Update> {
        let selector = set.and_then(|set| Some(convert::selector(Some(&set.spec.as_ref()?.selector))));
        vec![Update::Controller(OwnerKind::ReplicaSet, key, selector)]
    }
}

impl Convert for Slim<StatefulSet> {
    fn updates(key: Key, set: Option<Self>) -> Vec<Update> {
        let selector = set.and_then(|set| Some(convert::selector(Some(&set.spec.as_ref()?.selector))));
        vec![Update::Controller(OwnerKind::StatefulSet, key, selector)]
    }
}

impl Convert for PodDisruptionBudget {
    fn updates(key: Key, budget: Option<Self>) -> Vec<Update> {
        vec![Update::Budget(key, budget.map(convert::budget))]
    }
}

impl Convert for PersistentVolumeClaim {
    fn updates(key: Key, claim: Option<Self>) -> Vec<Update> {
        vec![Update::Storage(StorageUpdate::Claim(key, claim.map(storage::claim)))]
    }
}

impl Convert for PersistentVolume {
    fn updates(key: Key, volume: Option<Self>) -> Vec<Update> {
        vec![Update::Storage(StorageUpdate::Volume(key.name, volume.map(storage::volume)))]
    }
}

impl Convert for StorageClass {
    fn updates(key: Key, class: Option<Self>) -> Vec<Update> {
        vec![Update::Storage(StorageUpdate::Class(key.name, class.map(storage::class)))]
    }
}

impl Convert for CSINode {
    fn updates(Key { name, .. }: Key, node: Option<Self>) -> Vec<Update> {
        vec![
            Update::Storage(StorageUpdate::InstalledDrivers(
                name.clone(),
                node.as_ref().map(storage::drivers),
            )),
            Update::Storage(StorageUpdate::AttachLimits(name, node.map(storage::attach_limits))),
        ]
    }
}

impl Convert for Slim<CSIDriver> {
    fn updates(Key { name, .. }: Key, driver: Option<Self>) -> Vec<Update> {
        let is_required = driver.as_ref().is_some_and(|driver| driver.newer.requires_installation);
        let reports_capacity = driver.map(|driver| driver.spec.storage_capacity == Some(true));
        vec![
            Update::Storage(StorageUpdate::RequiresInstallation(name.clone(), is_required)),
            Update::Storage(StorageUpdate::ReportsCapacity(name, reports_capacity)),
        ]
    }
}

impl Convert for CSIStorageCapacity {
    fn updates(key: Key, capacity: Option<Self>) -> Vec<Update> {
        vec![
            Update::Storage(StorageUpdate::FreeSpace(
                key.clone(),
                capacity.as_ref().and_then(storage::free_space),
            )),
            Update::Storage(StorageUpdate::Capacity(key, capacity.and_then(storage::capacity))),
        ]
    }
}

impl Convert for VolumeAttachment {
    fn updates(key: Key, attachment: Option<Self>) -> Vec<Update> {
        vec![Update::Storage(StorageUpdate::Attachment(key.name, attachment.and_then(storage::attachment)))]
    }
}

impl Convert for DeviceClass {
    fn updates(Key { name, .. }: Key, class: Option<Self>) -> Vec<Update> {
        vec![
            Update::Devices(DeviceUpdate::Class(name.clone(), class.as_ref().map(devices::class))),
            Update::DeviceClass(
                name,
                class.and_then(|class| class.spec.extended_resource_name).map(Into::into),
            ),
        ]
    }
}

impl Convert for Slim<ResourceSlice> {
    fn updates(key: Key, slice: Option<Self>) -> Vec<Update> {
        vec![Update::Devices(DeviceUpdate::Slice(key.name, slice.as_ref().map(devices::slice)))]
    }
}

impl Convert for Slim<ResourceClaim> {
    fn updates(key: Key, claim: Option<Self>) -> Vec<Update> {
        vec![Update::Devices(DeviceUpdate::Claim(
            key,
            claim.map(|claim| devices::resource_claim(&claim).into()),
        ))]
    }
}

macro_rules! taint_rules {
    ($($kind:ty),*) => {$(
        impl Convert for $kind {
            /// A server may serve one rule in several versions, and cease to serve one of them.
            fn updates(key: Key, rule: Option<Self>) -> Vec<Update> {
                let name = format!("{}/{}", Self::version(&()), key.name).into();
                vec![Update::Devices(DeviceUpdate::TaintRule(name, rule.and_then(|it| devices::taint_rule(&it.spec))))]
            }
        }
    )*};
}

taint_rules!(AlphaDeviceTaintRule, BetaDeviceTaintRule, DeviceTaintRule);

macro_rules! pod_groups {
    ($($kind:ty: $api:ident),*) => {$(
        impl Convert for $kind {
            fn updates(key: Key, group: Option<Self>) -> Vec<Update> {
                let group = group.map(|group| convert::pod_group(&group.metadata, &group.spec));
                vec![Update::Gangs(GangUpdate::Group(GangKey::new(GangApi::$api, key), group))]
            }
        }
    )*};
}

pod_groups!(PluginsPodGroup: SchedulerPlugins, VolcanoPodGroup: Volcano, KubernetesPodGroup: Kubernetes);
