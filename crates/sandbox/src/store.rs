//! Short ways to work with a cluster's objects as JSON.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::Config;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, PostParams,
};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::objects::{With, named, pod};
use crate::until;

/// The kinds in use here that are in no namespace.
const CLUSTER_WIDE: [&str; 20] = [
    "CSIDriver",
    "CSINode",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "DeviceClass",
    "DeviceTaintRule",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "ResourceSlice",
    "RuntimeClass",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeAttachment",
];

/// A cluster's objects, as its admin sees them.
#[derive(Clone)]
pub struct Objects(pub(crate) Client);

impl Objects {
    /// Those of the cluster that a kubeconfig names.
    pub async fn at(kubeconfig: &str) -> Result<Self> {
        client(kubeconfig).await.map(Self)
    }

    /// For calls that have no method here.
    pub fn client(&self) -> Client {
        self.0.clone()
    }

    /// The API of an object's kind and namespace, which is `default` unless it says, and the object's name.
    fn api<'a>(&self, object: &'a Value) -> Result<(Api<DynamicObject>, &'a str)> {
        let text = |value: &'a Value| value.as_str().with_context(|| format!("not an object: {object}"));
        let (api_version, kind) = (text(&object["apiVersion"])?, text(&object["kind"])?);
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let api = if CLUSTER_WIDE.contains(&kind) {
            Api::all_with(self.client(), &resource)
        } else {
            Api::namespaced_with(
                self.client(),
                object["metadata"]["namespace"].as_str().unwrap_or("default"),
                &resource,
            )
        };
        Ok((api, text(&object["metadata"]["name"])?))
    }

    /// Creates an object, with its status if it has one, and returns it as stored.
    pub async fn create(&self, object: &Value) -> Result<Value> {
        let (api, name) = self.api(object)?;
        let created = api.create(&PostParams::default(), &serde_json::from_value(object.clone())?).await;
        let mut created = created.with_context(|| format!("cannot create {} {name}", object["kind"]))?;
        if object["status"].is_object() && object["kind"] != "Node" {
            created = api
                .patch_status(
                    name,
                    &PatchParams::default(),
                    &Patch::Merge(json!({"status": object["status"]})),
                )
                .await?;
        }
        if object["kind"] == "PriorityClass" {
            until(async || self.admits(object).await).await?;
        }
        Ok(serde_json::to_value(created)?)
    }

    /// Admission reads classes from a cache, which is a moment behind.
    async fn admits(&self, class: &Value) -> Result<()> {
        let name = if class["globalDefault"] == true { &Value::Null } else { &class["metadata"]["name"] };
        let probe = serde_json::from_value(pod("probe", "0").spec(json!({"priorityClassName": name})))?;
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        let admitted = Api::<Pod>::namespaced(self.client(), "default").create(&dry_run, &probe).await?;
        let priority = admitted.spec.and_then(|spec| spec.priority);
        ensure!(json!(priority) == class["value"], "admission gives the priority {priority:?}");
        Ok(())
    }

    /// The scheduler that admission gives a pod, which is not created.
    pub async fn scheduler_for(&self, pod: &Value) -> Result<String> {
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        let admitted = self.api(pod)?.0.create(&dry_run, &serde_json::from_value(pod.clone())?).await?;
        admitted.data["spec"]["schedulerName"].as_str().map(String::from).context("it has no scheduler")
    }

    /// Sends the API server's calls of a configuration's webhooks to a port of loopback, as no Service can be reached here.
    pub async fn reach_webhook_at(&self, namespace: &str, name: &str, port: u16) -> Result<()> {
        let service = named("v1", "Service", name).with(json!({"metadata": {"namespace": namespace}}));
        self.delete(&service).await?;
        self.create(&service.spec(json!({"type": "ExternalName", "externalName": "localhost"}))).await?;
        let mut stored =
            self.get(&named("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", name)).await?;
        for webhook in stored["webhooks"].as_array_mut().into_iter().flatten() {
            webhook["clientConfig"]["service"]["port"] = port.into();
        }
        self.patch(&stored, json!({"webhooks": stored["webhooks"]})).await
    }

    /// Adds a CRD for PodGroups, which takes any fields.
    pub async fn install_pod_groups(&self, group: &str, version: &str) -> Result<()> {
        let schema =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let crd = named("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("podgroups.{group}"))
            .with(json!({"metadata": {"annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}}}))
            .spec(json!({
                "group": group, "scope": "Namespaced", "names": {"kind": "PodGroup", "plural": "podgroups"},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
            }));
        self.create(&crd).await?;
        until(async || {
            let request = http::Request::get(format!("/apis/{group}/{version}/podgroups")).body(Vec::new())?;
            Ok(self.client().request_text(request).await.map(drop)?)
        })
        .await
    }

    /// Creates objects, in order.
    pub async fn create_all(&self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        for object in objects {
            self.create(&object).await?;
        }
        Ok(())
    }

    /// The stored object of the same kind and name.
    pub async fn get(&self, object: &Value) -> Result<Value> {
        let (api, name) = self.api(object)?;
        Ok(serde_json::to_value(api.get(name).await?)?)
    }

    /// Merges `patch` into the stored object, or into its status if that is what it names.
    pub async fn patch(&self, object: &Value, patch: Value) -> Result<()> {
        let ((api, name), params) = (self.api(object)?, PatchParams::default());
        if patch["status"].is_object() {
            api.patch_status(name, &params, &Patch::Merge(patch)).await?;
        } else {
            api.patch(name, &params, &Patch::Merge(patch)).await?;
        }
        Ok(())
    }

    /// Deletes an object without a grace period. Its finalizers still hold it.
    pub async fn delete(&self, object: &Value) -> Result<()> {
        let (api, name) = self.api(object)?;
        api.delete(name, &DeleteParams::background().grace_period(0)).await?;
        Ok(())
    }

    /// Deletes an object, and takes off its finalizers.
    pub(crate) async fn remove(&self, object: &Value) -> Result<()> {
        self.delete(object).await?;
        if self.get(object).await.is_ok() {
            self.patch(object, json!({"metadata": {"finalizers": null}})).await?;
        }
        Ok(())
    }

    /// Every pod, in every namespace.
    pub async fn pods(&self) -> Result<Vec<Pod>> {
        Ok(Api::all(self.client()).list(&ListParams::default()).await?.items)
    }

    /// Waits until the pod has a node, and returns its name.
    pub async fn node_of(&self, pod: &Value) -> Result<String> {
        until(async || {
            let pod = self.get(pod).await?;
            let node = pod["spec"]["nodeName"].as_str().map(String::from);
            node.with_context(|| {
                format!("{} has no node: {}", pod["metadata"]["name"], pod["status"]["conditions"])
            })
        })
        .await
    }

    /// Creates a pod, and waits until it has a node.
    pub async fn place(&self, pod: &Value) -> Result<String> {
        self.create(pod).await?;
        self.node_of(pod).await
    }

    /// Waits until the pod is unscheduled with a message that holds `text`, and returns that condition.
    pub async fn waits_with(&self, pod: &Value, text: &str) -> Result<Value> {
        until(async || {
            let pod = self.get(pod).await?;
            let condition = crate::objects::condition(&pod, "PodScheduled");
            let says_so = condition["message"].as_str().is_some_and(|message| message.contains(text));
            ensure!(
                condition["status"] == "False" && says_so,
                "{} is on {} with {condition}",
                pod["metadata"]["name"],
                pod["spec"]["nodeName"]
            );
            Ok(condition.clone())
        })
        .await
    }
}

pub(crate) async fn client(kubeconfig: &str) -> Result<Client> {
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &KubeConfigOptions::default())
            .await?;
    (config.proxy_url, config.default_retry) = (None, false);
    Ok(config.try_into()?)
}
