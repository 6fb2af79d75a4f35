//! Which of a manifest's objects bear on where pods go.

use anyhow::{Result, bail};
use k8s_openapi::Resource;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{
    LimitRange, PersistentVolumeClaim, Pod, PodTemplateSpec, ReplicationController,
};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::resource::v1::{ResourceClaim, ResourceClaimTemplate};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::StorageClass;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::spelling::nearest;
use super::{fields, stream};

/// What an object is to us.
#[derive(Clone, Copy)]
pub(super) enum Role {
    /// A pod, or what makes pods.
    Workload,
    /// Something that pods name, or that gives them defaults.
    Companion,
    /// A custom resource whose pods only its operator knows.
    Opaque,
    Unrelated,
}

struct Kind {
    name: &'static str,
    api_version: &'static str,
    role: Role,
    check: fn(&mut Value) -> Result<Vec<String>>,
}

impl Kind {
    const fn of<K: Resource + DeserializeOwned>(role: Role) -> Self {
        Self { name: K::KIND, api_version: K::API_VERSION, role, check: fields::check::<K> }
    }
}

const KINDS: [Kind; 15] = [
    Kind::of::<Pod>(Role::Workload),
    Kind::of::<Deployment>(Role::Workload),
    Kind::of::<StatefulSet>(Role::Workload),
    Kind::of::<DaemonSet>(Role::Workload),
    Kind::of::<ReplicaSet>(Role::Workload),
    Kind::of::<ReplicationController>(Role::Workload),
    Kind::of::<Job>(Role::Workload),
    Kind::of::<CronJob>(Role::Workload),
    Kind::of::<PersistentVolumeClaim>(Role::Companion),
    Kind::of::<StorageClass>(Role::Companion),
    Kind::of::<PriorityClass>(Role::Companion),
    Kind::of::<RuntimeClass>(Role::Companion),
    Kind::of::<LimitRange>(Role::Companion),
    Kind::of::<ResourceClaim>(Role::Companion),
    Kind::of::<ResourceClaimTemplate>(Role::Companion),
];

/// Only their spelling is checked.
const OTHER_KINDS: [&str; 10] = [
    "ConfigMap",
    "DeviceClass",
    "HorizontalPodAutoscaler",
    "Ingress",
    "Namespace",
    "PersistentVolume",
    "PodDisruptionBudget",
    "Secret",
    "Service",
    "ServiceAccount",
];

/// Checks an object that matters, and adds to `notes` what is only doubtful in it.
pub(super) fn examine(object: &mut Value, notes: &mut Vec<String>) -> Result<Role> {
    let (name, api_version) = (stream::kind(object), object["apiVersion"].as_str().unwrap_or_default());
    if name == "PodGroup" {
        return Ok(Role::Companion);
    }
    if is_custom(api_version) {
        return Ok(examine_custom(object, notes));
    }
    if let Some(kind) = KINDS.iter().find(|kind| kind.name == name) {
        if api_version != kind.api_version {
            notes.push(format!("Its apiVersion is {api_version:?}, and should be {}.", kind.api_version));
            object["apiVersion"] = kind.api_version.into();
        }
        notes.extend((kind.check)(object)?);
        return Ok(kind.role);
    }
    match nearest(name, KINDS.iter().map(|kind| kind.name).chain(OTHER_KINDS)) {
        Some(meant) if meant != name => bail!("there is no kind `{name}`: did you mean `{meant}`?"),
        // To pass it over would be to say that its pods fit.
        _ if object.get("spec").is_some_and(has_containers) => {
            bail!("it has the kind {name:?}, whose pods are not known: expected one such as Deployment")
        }
        _ if name == "Namespace" => Ok(Role::Companion),
        _ => Ok(Role::Unrelated),
    }
}

/// A custom resource's group has a dot in it, and so have a few of Kubernetes's own.
fn is_custom(api_version: &str) -> bool {
    let group = |api_version| str::split_once(api_version, '/').map(|(group, _)| group);
    group(api_version).is_some_and(|name| name.contains('.'))
        && KINDS.iter().all(|kind| group(kind.api_version) != group(api_version))
}

/// One with a selector and a template, as Argo's Rollout and Kruise's sets have, makes its pods as a built-in one does.
fn examine_custom(object: &mut Value, notes: &mut Vec<String>) -> Role {
    if !object.get("spec").is_some_and(has_containers) {
        return Role::Unrelated;
    }
    let is_usual = !["Pod", "CronJob"].contains(&stream::kind(object))
        && object["spec"]["selector"].is_object()
        && object["spec"]["template"]["spec"]["containers"].is_array()
        && fields::check::<PodTemplateSpec>(&mut object["spec"]["template"]).is_ok();
    if !is_usual {
        return Role::Opaque;
    }
    notes.push("It is a custom resource, and is taken to make its pods from its template.".into());
    Role::Workload
}

fn has_containers(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            fields.get("containers").is_some_and(Value::is_array) || fields.values().any(has_containers)
        }
        Value::Array(items) => items.iter().any(has_containers),
        _ => false,
    }
}
