//! The objects of dynamic resource allocation. No driver runs: its slices are written as any other object.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::objects::{With, named};
use crate::{Cluster, Process};

/// The group and version of these objects.
pub const API: &str = "resource.k8s.io/v1";
/// The driver of every [`slice()`].
pub const DRIVER: &str = "gpu.example.com";

/// The class `gpu`, of all that driver's devices.
pub fn class() -> Value {
    named(API, "DeviceClass", "gpu")
        .spec(json!({"selectors": selectors(&format!("device.driver == '{DRIVER}'"))}))
}

/// A list of one selector.
pub fn selectors(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

/// A node's own pool, of so many devices with the attribute `index`.
pub fn slice(node: &str, devices: usize) -> Value {
    let device = |index| json!({"name": format!("gpu-{index}"), "attributes": {"index": {"int": index}}});
    named(API, "ResourceSlice", node).spec(json!({
        "driver": DRIVER, "nodeName": node, "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
        "devices": (0..devices).map(device).collect::<Value>(),
    }))
}

/// The request `gpus`, for so many of that class.
pub fn request(count: usize) -> Value {
    json!({"name": "gpus", "exactly": {"deviceClassName": "gpu", "count": count}})
}

/// A claim with these requests.
pub fn claim(name: &str, requests: impl IntoIterator<Item = Value>) -> Value {
    named(API, "ResourceClaim", name).spec(json!({"devices": {"requests": Value::from_iter(requests)}}))
}

/// A template for claims of so many devices.
pub fn template(name: &str, count: usize) -> Value {
    named(API, "ResourceClaimTemplate", name)
        .spec(json!({"spec": {"devices": {"requests": [request(count)]}}}))
}

/// Has a pod use these claims.
pub fn claiming(pod: Value, claims: &[&str]) -> Value {
    let claims = claims
        .iter()
        .enumerate()
        .map(|(index, name)| json!({"name": format!("c{index}"), "resourceClaimName": name}));
    pod.spec(json!({"resourceClaims": claims.collect::<Value>()}))
}

/// Has a pod get a claim from this template.
pub fn from_template(pod: Value, template: &str) -> Value {
    pod.spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}]}))
}

/// The items of a list that may be absent.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl Cluster {
    /// Starts the controllers that make, release and delete claims, and the one that counts budgets.
    pub fn claim_controller(&self) -> Result<Process> {
        self.controller_manager(&[
            "--controllers=resourceclaim-controller,garbage-collector-controller,disruption-controller",
        ])
    }

    /// How many devices are allocated. It fails if one is given twice.
    pub async fn allocated_devices(&self) -> Result<usize> {
        let request = http::Request::get(format!("/apis/{API}/resourceclaims")).body(Vec::new())?;
        let (claims, mut seen) = (self.client().request::<Value>(request).await?, BTreeSet::new());
        for result in items(&claims["items"])
            .iter()
            .flat_map(|it| items(&it["status"]["allocation"]["devices"]["results"]))
        {
            ensure!(
                seen.insert(["driver", "pool", "device"].map(|part| result[part].as_str())),
                "{result} is given twice"
            );
        }
        Ok(seen.len())
    }
}
