use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use plimsoll_kube::{Slim, convert};
use plimsoll_load::profile::Workload;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::fields;
use crate::Error;

/// The objects of a snapshot that is being taken.
#[derive(Debug, Default)]
pub struct Objects {
    pub(super) items: Vec<Box<RawValue>>,
    /// By each pod's namespace and name.
    pub(super) workloads: BTreeMap<(String, String), Workload>,
    pub(super) unseen: Vec<String>,
    containers: usize,
}

impl Objects {
    /// Keeps what a plan reads of an object, which must state its `apiVersion` and `kind`.
    pub fn add(&mut self, object: &Value) -> Result<(), Error> {
        let Some(kept) = fields::keep(object) else { return Ok(()) };
        let unreadable =
            |error| Error::Object(format!("{} {}", object["kind"], object["metadata"]["name"]), error);
        let item = to_raw_value(&kept).map_err(unreadable)?;
        if kept["kind"] == "Pod" {
            let pod: Slim<Pod> = plimsoll_client::from_slice(item.get().as_bytes()).map_err(unreadable)?;
            let identity = convert::identity(&pod.metadata);
            let key = (identity.key.namespace.to_string(), identity.key.name.to_string());
            self.workloads.insert(key, identity.workload());
            // Of a pod that has ended, only the workload is of use.
            if matches!(kept["status"]["phase"].as_str(), Some("Succeeded" | "Failed")) {
                return Ok(());
            }
            self.containers += pod.spec.as_ref().map_or(0, |spec| spec.containers.len());
        }
        self.items.push(item);
        Ok(())
    }

    /// Notes that the objects of a kind, named in the plural, could not be listed.
    pub fn miss(&mut self, kinds: &str) {
        self.unseen.push(kinds.into());
    }

    /// How many containers the pods have.
    pub fn containers(&self) -> usize {
        self.containers
    }
}
