//! A cluster's objects in a file.

use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{
    Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, ReplicationController, Service,
};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceSlice};
use k8s_openapi::api::storage::v1::{CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment};
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use kube_core::TypeMeta;
use plimsoll_client::from_slice;
use plimsoll_engine::Update;
use plimsoll_engine::model::Placement;
use plimsoll_load::Time;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::newer_kinds::{
    AlphaDeviceTaintRule, BetaDeviceTaintRule, DeviceTaintRule, KubernetesPodGroup, PluginsPodGroup,
    VolcanoPodGroup,
};
use crate::{Convert, Slim, convert};

const VERSION: u32 = 1;

/// A cluster at one moment.
///
/// Its format is JSON with `version`, `takenAt` and `items`. Each item is an object as the API server gives it,
/// with its `apiVersion` and `kind`. Kinds that scheduling does not read are skipped. It may also have
/// `serverVersion`, such as `v1.37.3`, on which some scores depend.
#[derive(Debug)]
pub struct Snapshot {
    taken_at: Time,
    updates: Vec<Update>,
}

/// Why a snapshot cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SnapshotError {
    /// It is not JSON of the snapshot's shape.
    #[error("not a snapshot: {0}")]
    Malformed(#[from] serde_json::Error),
    /// A later release has written it.
    #[error("the snapshot has version {0}, and this release reads version {VERSION}")]
    Version(u32),
    /// Its `serverVersion` is not one of Kubernetes.
    #[error("serverVersion: {0:?} is not a version such as v1.37.3")]
    ServerVersion(String),
    /// The item at this index is not what its kind says.
    #[error("items[{0}]: {1}")]
    Item(usize, serde_json::Error),
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File<'a> {
    taken_at: meta::Time,
    server_version: Option<String>,
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

impl Snapshot {
    /// Reads a whole file, or says what is wrong with it.
    pub fn read(json: &[u8]) -> Result<Self, SnapshotError> {
        let Versioned { version } = serde_json::from_slice(json)?;
        if version != VERSION {
            return Err(SnapshotError::Version(version));
        }
        let file: File = serde_json::from_slice(json)?;
        let (taken_at, mut updates) = (Time::from(file.taken_at.0), Vec::new());
        if let Some(version) = file.server_version {
            let minor = convert::minor_version(&version).ok_or(SnapshotError::ServerVersion(version))?;
            updates.push(Update::MinorVersion(minor));
        }
        for (index, item) in file.items.iter().enumerate() {
            let converted = object_updates(item.get().as_bytes(), taken_at);
            updates.extend(converted.map_err(|error| SnapshotError::Item(index, error))?);
        }
        Ok(Self { taken_at, updates })
    }

    /// The moment, by the API server's clock.
    pub fn taken_at(&self) -> Time {
        self.taken_at
    }

    /// What makes an engine know the cluster. Every pod that waits is pending, whichever scheduler it names.
    pub fn updates(self) -> impl Iterator<Item = Update> {
        self.updates.into_iter()
    }
}

/// What the engine is told of one object, which states its `apiVersion` and `kind`. `now` is by the API server's clock.
pub fn object_updates(json: &[u8], now: Time) -> serde_json::Result<Vec<Update>> {
    fn of<K: Convert>(json: &[u8]) -> serde_json::Result<Vec<Update>> {
        from_slice(json).map(|object: K| K::updates(convert::key(object.meta()), Some(object)))
    }
    let TypeMeta { api_version, kind } = serde_json::from_slice(json)?;
    match (api_version.as_str(), kind.as_str()) {
        ("v1", "Pod") => Ok(pod_updates(&from_slice(json)?, now)),
        ("v1", "Node") => of::<Slim<Node>>(json),
        ("v1", "Namespace") => of::<Namespace>(json),
        ("v1", "Service") => of::<Service>(json),
        ("v1", "ReplicationController") => of::<ReplicationController>(json),
        ("v1", "PersistentVolume") => of::<PersistentVolume>(json),
        ("v1", "PersistentVolumeClaim") => of::<PersistentVolumeClaim>(json),
        ("apps/v1", "ReplicaSet") => of::<Slim<ReplicaSet>>(json),
        ("apps/v1", "StatefulSet") => of::<Slim<StatefulSet>>(json),
        ("policy/v1", "PodDisruptionBudget") => of::<PodDisruptionBudget>(json),
        ("storage.k8s.io/v1", "StorageClass") => of::<StorageClass>(json),
        ("storage.k8s.io/v1", "CSINode") => of::<CSINode>(json),
        ("storage.k8s.io/v1", "CSIDriver") => of::<Slim<CSIDriver>>(json),
        ("storage.k8s.io/v1", "CSIStorageCapacity") => of::<CSIStorageCapacity>(json),
        ("storage.k8s.io/v1", "VolumeAttachment") => of::<VolumeAttachment>(json),
        ("resource.k8s.io/v1", "DeviceClass") => of::<DeviceClass>(json),
        ("resource.k8s.io/v1", "ResourceSlice") => of::<Slim<ResourceSlice>>(json),
        ("resource.k8s.io/v1", "ResourceClaim") => of::<Slim<ResourceClaim>>(json),
        ("resource.k8s.io/v1", "DeviceTaintRule") => of::<DeviceTaintRule>(json),
        ("resource.k8s.io/v1beta2", "DeviceTaintRule") => of::<BetaDeviceTaintRule>(json),
        ("resource.k8s.io/v1alpha3", "DeviceTaintRule") => of::<AlphaDeviceTaintRule>(json),
        ("scheduling.x-k8s.io/v1alpha1", "PodGroup") => of::<PluginsPodGroup>(json),
        ("scheduling.volcano.sh/v1beta1", "PodGroup") => of::<VolcanoPodGroup>(json),
        ("scheduling.k8s.io/v1beta1", "PodGroup") => of::<KubernetesPodGroup>(json),
        _ => Ok(Vec::new()),
    }
}

fn pod_updates(object: &Slim<Pod>, now: Time) -> Vec<Update> {
    let phase = object.status.as_ref().and_then(|status| status.phase.as_deref());
    let Some(spec) = object.spec.as_ref().filter(|_| !matches!(phase, Some("Succeeded" | "Failed"))) else {
        return (phase == Some("Succeeded"))
            .then(|| convert::succeeded(object, now))
            .flatten()
            .into_iter()
            .collect();
    };
    let mut pod = convert::pod(object, now);
    pod.may_move = convert::may_move(object);
    let extras = Update::PodExtras(pod.key.clone(), Some(convert::extras(object)));
    let is_gated = spec.scheduling_gates.iter().flatten().next().is_some();
    match spec.node_name.as_deref().filter(|node| !node.is_empty()) {
        Some(node) => vec![extras, Update::Placed(Placement { pod: pod.into(), node: node.into() })],
        None if is_gated || pod.life.ends_at.is_some() => Vec::new(),
        None => vec![extras, Update::Pending(pod.into())],
    }
}
