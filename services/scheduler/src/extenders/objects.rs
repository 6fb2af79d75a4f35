//! Extenders are sent whole objects, of which the engine keeps only a part.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1 as api;
use kube::api::{GetParams, ObjectMeta};
use kube::core::Request;
use kube::{Client, Resource};
use parking_lot::Mutex;
use plimsoll_engine::model::{Name, Pod};
use plimsoll_kube::Slim;
use plimsoll_runtime::kubernetes::call;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// A pod is asked about only a few times, so it is fetched.
pub(super) async fn whole_pod(client: &Client, pod: &Pod) -> Result<Value> {
    let pods = Request::new(api::Pod::url_path(&(), Some(&pod.key.namespace)));
    let fetch = async {
        let object: Value = call(client.request(pods.get(&pod.key.name, &GetParams::default())?)).await?;
        ensure!(object["metadata"]["uid"] == *pod.uid, "it has been replaced");
        Ok(object)
    };
    fetch.await.with_context(|| format!("pod {} cannot be read for an extender", pod.key))
}

/// Every Node's JSON. It comes from the engine's own watch, so an extender never sees an older Node than that does.
#[derive(Clone, Default)]
pub(crate) struct WholeNodes(Arc<Mutex<FxHashMap<Name, Arc<RawValue>>>>);

impl WholeNodes {
    pub(crate) fn set(&self, name: &Name, node: Option<&WholeNode>) {
        match node {
            Some(node) => self.0.lock().insert(name.clone(), node.json.clone()),
            None => self.0.lock().remove(name),
        };
    }

    /// Without those that have gone.
    pub(super) fn get(&self, names: &[Name]) -> Vec<Arc<RawValue>> {
        let nodes = self.0.lock();
        names.iter().filter_map(|name| nodes.get(name).cloned()).collect()
    }
}

/// A Node as the engine reads it, and as it came.
pub(crate) struct WholeNode {
    pub(crate) slim: Slim<api::Node>,
    json: Arc<RawValue>,
}

impl<'de> Deserialize<'de> for WholeNode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = to_raw_value(&Value::deserialize(deserializer)?).map_err(de::Error::custom)?;
        let slim = plimsoll_client::from_slice(json.get().as_bytes()).map_err(de::Error::custom)?;
        Ok(Self { slim, json: json.into() })
    }
}

impl Resource for WholeNode {
    type DynamicType = ();
    type Scope = <api::Node as Resource>::Scope;

    fn kind((): &()) -> Cow<'_, str> {
        api::Node::kind(&())
    }

    fn group((): &()) -> Cow<'_, str> {
        api::Node::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        api::Node::version(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        api::Node::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        self.slim.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.slim.meta_mut()
    }
}
