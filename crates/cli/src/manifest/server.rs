//! What the drafts of one manifest ask the API server.

use std::sync::OnceLock;

use anyhow::{Result, bail};
use kube::api::{GetParams, ListParams, PostParams};
use kube::core::Request;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::companions::Companions;
use crate::cluster::code;
use crate::output::describe;
use crate::services::Access;

/// Remembers what holds for every draft, so that hundreds of them ask it once.
#[derive(Default)]
pub(super) struct Server {
    /// Why it has not answered. Each further call would wait out its deadline.
    silence: OnceLock<String>,
    priority_classes: OnceCell<Option<Companions>>,
    runtime_classes: OnceCell<Option<Companions>>,
    storage_classes: OnceCell<Option<Companions>>,
}

enum Verb<'a> {
    DryRun(&'a Value),
    Get(&'a str),
    List,
}

impl Server {
    /// The object as it would be stored among these `resources`.
    pub(super) async fn dry_run(
        &self,
        access: &Access,
        namespace: &str,
        resources: &str,
        object: &Value,
    ) -> Result<Value> {
        let mut object = object.clone();
        // Under its own name it could clash with one that exists.
        object["metadata"]["name"] = Value::Null;
        object["metadata"]["generateName"] = "rehearsal-".into();
        self.call(access, &format!("/api/v1/namespaces/{namespace}/{resources}"), Verb::DryRun(&object)).await
    }

    pub(super) async fn has_claim(&self, access: &Access, namespace: &str, name: &str) -> bool {
        let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims");
        crate::cluster::name(name).is_ok() && self.call(access, &path, Verb::Get(name)).await.is_ok()
    }

    pub(super) async fn claim_template(&self, access: &Access, namespace: &str, name: &str) -> Result<Value> {
        let path = format!("/apis/resource.k8s.io/v1/namespaces/{namespace}/resourceclaimtemplates");
        self.call(access, &path, Verb::Get(&crate::cluster::name(name).map_err(anyhow::Error::msg)?)).await
    }

    pub(super) async fn priority_classes(&self, access: &Access) -> Option<&Companions> {
        let list = || self.list(access, "/apis/scheduling.k8s.io/v1/priorityclasses", "PriorityClass");
        self.priority_classes.get_or_init(list).await.as_ref()
    }

    pub(super) async fn runtime_classes(&self, access: &Access) -> Option<&Companions> {
        let list = || self.list(access, "/apis/node.k8s.io/v1/runtimeclasses", "RuntimeClass");
        self.runtime_classes.get_or_init(list).await.as_ref()
    }

    pub(super) async fn storage_classes(&self, access: &Access) -> Option<&Companions> {
        let list = || self.list(access, "/apis/storage.k8s.io/v1/storageclasses", "StorageClass");
        self.storage_classes.get_or_init(list).await.as_ref()
    }

    /// `None` if they cannot be listed.
    async fn list(&self, access: &Access, path: &str, kind: &str) -> Option<Companions> {
        let mut list = self.call(access, path, Verb::List).await.ok()?;
        let mut items = std::mem::take(list.get_mut("items")?.as_array_mut()?);
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.insert("kind".into(), kind.into());
        }
        Some(Companions(items))
    }

    async fn call(&self, access: &Access, path: &str, verb: Verb<'_>) -> Result<Value> {
        if let Some(cause) = self.silence.get() {
            bail!("{cause}");
        }
        let resources = Request::new(path);
        let request = match verb {
            Verb::Get(name) => resources.get(name, &GetParams::default())?,
            Verb::List => resources.list(&ListParams::default())?,
            Verb::DryRun(object) => {
                let params = PostParams { dry_run: true, ..PostParams::default() };
                let mut request = resources.create(&params, serde_json::to_vec(object)?)?;
                // As kubectl does. Only the server knows whether a field that we do not is a newer one.
                *request.uri_mut() = format!("{}&fieldValidation=Strict", request.uri()).parse()?;
                request
            }
        };
        let cluster = access.cluster().await?;
        let answer = cluster.call(cluster.client.request::<Value>(request)).await;
        if let Some(error) = answer.as_ref().err().filter(|error| code(error).is_none()) {
            self.silence.get_or_init(|| describe(error));
        }
        answer
    }
}
