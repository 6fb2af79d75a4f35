//! A real control plane, and short ways to work with its objects as JSON.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, PostParams,
};
use kube::{Api, Client};
use plimsoll_tools::Tool;
use serde_json::{Value, json};

use crate::control_plane::{self, ControlPlane};
use crate::{Process, Sandbox, User, until};

/// The kinds in use here that are in no namespace.
const CLUSTER_WIDE: [&str; 13] = [
    "CSIDriver",
    "CSINode",
    "ClusterRole",
    "ClusterRoleBinding",
    "IngressClass",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "ValidatingWebhookConfiguration",
    "VolumeAttachment",
];

/// etcd and an API server, and perhaps the controller manager.
pub struct Cluster {
    /// Where it runs.
    pub sandbox: Sandbox,
    control_plane: ControlPlane,
    _controller_manager: Option<Process>,
}

impl Cluster {
    /// Starts one without the controller manager.
    pub async fn start() -> Result<Self> {
        Self::start_with(Tool::KUBE_APISERVER, false).await
    }

    /// Starts one with it.
    pub async fn start_with_controllers() -> Result<Self> {
        Self::start_with(Tool::KUBE_APISERVER, true).await
    }

    /// Starts one on this API server.
    pub async fn start_with(api_server: Tool, has_controllers: bool) -> Result<Self> {
        let sandbox = Sandbox::new()?;
        let control_plane = ControlPlane::start(&sandbox, api_server, has_controllers).await?;
        let cluster = Self { sandbox, control_plane, _controller_manager: None };
        cluster.create_all(control_plane::roles()).await?;
        if !has_controllers {
            return Ok(cluster);
        }
        let mut process = cluster.controller_manager(&[])?;
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
        process.ready(async || cluster.get(&account).await.map(drop)).await?;
        Ok(Self { _controller_manager: Some(process), ..cluster })
    }

    /// Starts a controller manager.
    pub fn controller_manager(&self, args: &[&str]) -> Result<Process> {
        let mut command = Tool::KUBE_CONTROLLER_MANAGER.command()?;
        command.arg("--flex-volume-plugin-dir=flex");
        self.spawn_client(command, User::Admin, args)
    }

    /// Starts kube-scheduler, without its limit on requests.
    pub fn kube_scheduler(&self, user: User, args: &[&str]) -> Result<Process> {
        self.spawn_client(Tool::KUBE_SCHEDULER.command()?, user, args)
    }

    fn spawn_client(&self, mut command: Command, user: User, args: &[&str]) -> Result<Process> {
        command.args(["--kubeconfig", &self.kubeconfig(user), "--leader-elect=false", "--secure-port=0"]);
        command.args(["--kube-api-qps=100000", "--kube-api-burst=100000"]).args(args);
        self.sandbox.spawn(command)
    }

    /// The API server's process.
    pub fn api_server(&mut self) -> &mut Process {
        &mut self.control_plane.api_server
    }

    /// Starts the API server again, and waits until it is ready.
    pub async fn restart_api_server(&mut self) -> Result<()> {
        let client = self.client();
        self.api_server().restart()?;
        self.api_server().ready(async || control_plane::is_ready(&client).await).await
    }

    /// The admin's client.
    pub fn client(&self) -> Client {
        self.control_plane.admin.clone()
    }

    /// The path of a user's kubeconfig.
    pub fn kubeconfig(&self, user: User) -> String {
        control_plane::kubeconfig_path(&self.sandbox, user)
    }

    /// A user's client.
    pub async fn client_of(&self, user: User) -> Result<Client> {
        control_plane::client(&self.kubeconfig(user)).await
    }

    /// Writes a kubeconfig for a proxy on this port of loopback, and returns its path.
    pub fn kubeconfig_via(&self, port: u16) -> Result<String> {
        let cluster = json!({"server": format!("http://127.0.0.1:{port}")});
        self.sandbox.write(&format!("{port}.kubeconfig"), control_plane::kubeconfig(&cluster, "none"))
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
        Ok(serde_json::to_value(created)?)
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
