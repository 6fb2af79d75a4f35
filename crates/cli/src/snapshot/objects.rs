//! Lists every kind of object that a plan reads.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use kube::api::ListParams;
use kube::core::Request;
use plimsoll_engine::model::Quantity;
use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
use plimsoll_plan::Objects;
use serde_json::Value;

use crate::cluster::{Cluster, code};
use crate::spell::now;

/// By their groups and versions. No plan can do without the first two.
const KINDS: [(&str, &[&str]); 12] = [
    (
        "v1",
        &[
            "Node",
            "Pod",
            "Namespace",
            "Service",
            "ReplicationController",
            "PersistentVolume",
            "PersistentVolumeClaim",
            "LimitRange",
            "ResourceQuota",
        ],
    ),
    ("apps/v1", &["ReplicaSet", "StatefulSet"]),
    ("scheduling.k8s.io/v1", &["PriorityClass"]),
    (
        "storage.k8s.io/v1",
        &["StorageClass", "CSINode", "CSIDriver", "CSIStorageCapacity", "VolumeAttachment"],
    ),
    (
        "resource.k8s.io/v1",
        &["DeviceClass", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate", "DeviceTaintRule"],
    ),
    ("resource.k8s.io/v1beta2", &["DeviceTaintRule"]),
    ("resource.k8s.io/v1alpha3", &["DeviceTaintRule"]),
    ("scheduling.x-k8s.io/v1alpha1", &["PodGroup"]),
    ("scheduling.volcano.sh/v1beta1", &["PodGroup"]),
    ("scheduling.k8s.io/v1beta1", &["PodGroup"]),
    ("autoscaling/v2", &["HorizontalPodAutoscaler"]),
    ("autoscaling.k8s.io/v1", &["VerticalPodAutoscaler"]),
];

/// The objects, and what it takes to read their history.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) objects: Objects,
    pub(super) taken_at: Time,
    pub(super) server_version: String,
    /// Of each node, by its name.
    pub(super) addresses: BTreeMap<String, Vec<String>>,
    pub(super) capacities: BTreeMap<String, Usage>,
    /// Those that have pods.
    pub(super) namespaces: BTreeSet<String>,
}

pub(super) async fn list(cluster: &Cluster) -> Result<Listing> {
    let server_version = cluster.call(cluster.client.apiserver_version()).await?.git_version;
    let groups = cluster.call(cluster.client.list_api_groups()).await?.groups;
    // Rights are checked before it is known whether there is such a kind.
    let is_served = |version: &str| {
        version == "v1" || groups.iter().flat_map(|it| &it.versions).any(|it| it.group_version == version)
    };
    let mut listing = Listing { server_version, taken_at: now(), ..Listing::default() };
    for (version, kinds) in KINDS.into_iter().filter(|(version, _)| is_served(version)) {
        for kind in kinds {
            let plural =
                kube::core::ApiResource::from_gvk(&kube::core::GroupVersionKind::gvk("", "", kind)).plural;
            match listing.add_all(cluster, version, kind, &plural).await {
                Err(error) if code(&error) == Some(404) => {}
                // Its version may be served without it, and then no role names it.
                Err(error) if code(&error) == Some(403) && *kind == "DeviceTaintRule" => {}
                Err(error) if code(&error) == Some(403) && !["Node", "Pod"].contains(kind) => {
                    listing.objects.miss(&plural)
                }
                listed => listed.with_context(|| format!("cannot list the cluster's {plural}"))?,
            }
        }
    }
    Ok(listing)
}

impl Listing {
    /// Objects are read as JSON, so that the fields of a newer Kubernetes are not lost.
    async fn add_all(&mut self, cluster: &Cluster, version: &str, kind: &str, plural: &str) -> Result<()> {
        let path = format!("/{}/{version}/{plural}", if version == "v1" { "api" } else { "apis" });
        let mut params = ListParams::default().limit(500);
        loop {
            let mut page: Value =
                cluster.call(cluster.client.request(Request::new(&path).list(&params)?)).await?;
            let items = page.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten();
            for object in items.filter(|object| object.is_object()) {
                (object["apiVersion"], object["kind"]) = (version.into(), kind.into());
                self.note(object);
                self.objects.add(object)?;
            }
            params.continue_token =
                page["metadata"]["continue"].as_str().filter(|it| !it.is_empty()).map(String::from);
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    fn note(&mut self, object: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        if object["kind"] == "Pod" {
            self.namespaces.insert(text(&object["metadata"]["namespace"]));
        } else if object["kind"] == "Node" {
            let (name, status) = (text(&object["metadata"]["name"]), &object["status"]);
            let addresses =
                status["addresses"].as_array().into_iter().flatten().map(|it| text(&it["address"]));
            self.addresses.insert(name.clone(), addresses.collect());
            if let [Ok(cpu), Ok(memory)] =
                ["cpu", "memory"].map(|it| text(&status["capacity"][it]).parse::<Quantity>())
            {
                self.capacities
                    .insert(name, Usage { cpu: cpu.millis() as f64, memory: memory.units() as f64 });
            }
        }
    }
}
