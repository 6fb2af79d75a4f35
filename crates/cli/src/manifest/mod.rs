//! The pods that a manifest would make.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::PostParams;
use kube::core::Request;
use serde_json::{Value, json};

use crate::cluster::{self, code};
use crate::output::{describe, remark};
use crate::services::Access;

/// Stands for the hash of a template that no controller has seen yet.
const REVISION: &str = "rehearsal";
/// Kubernetes supports no more.
const MAX_PODS: u64 = 150_000;
const NO_PODS: &str = "it holds no Pod, and no workload with a pod's template";

/// One pod of a manifest's object.
pub(crate) struct Draft {
    /// The object's kind and name.
    pub(crate) what: String,
    name: String,
    namespace: String,
    pod: Value,
    owner: Option<Value>,
    /// The `spec` of the object that would make its pods.
    spec: Value,
    notes: Vec<String>,
}

/// A draft as the API server and the controllers would complete it.
pub(crate) struct Admitted {
    pub(crate) pod: Value,
    /// What the reader should know.
    pub(crate) notes: Vec<String>,
}

fn objects(bytes: &[u8]) -> Result<Vec<Value>> {
    let text = plimsoll_load::text::decode(bytes).context("the file is neither UTF-8 nor UTF-16 text")?;
    let documents: Vec<Value> = serde_saphyr::from_multiple(&text).context("not YAML or JSON")?;
    Ok(documents
        .into_iter()
        .flat_map(|it| it["items"].as_array().cloned().unwrap_or_else(|| vec![it]))
        .collect())
}

/// Objects that make no pods are passed over.
pub(crate) fn parse(bytes: &[u8], namespace: &str) -> Result<Vec<Draft>> {
    let drafts = objects(bytes)?.into_iter().filter_map(|object| Draft::of(&object, namespace).transpose());
    let drafts = drafts.collect::<Result<Vec<_>>>()?;
    ensure!(!drafts.is_empty(), NO_PODS);
    Ok(drafts)
}

/// Every pod that would come of it, with its controller and its claims. The API server is not asked.
pub(crate) fn expand(bytes: &[u8], namespace: &str) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for object in objects(bytes)? {
        let (kind, metadata) = (&object["kind"], &object["metadata"]);
        match Draft::of(&object, namespace)? {
            Some(draft) => draft.expand(&mut all)?,
            None if kind == "PersistentVolumeClaim" => {
                let namespace = metadata["namespace"].as_str().unwrap_or(namespace);
                all.push(claim(namespace, metadata["name"].as_str().unwrap_or_default(), &object));
            }
            None if kind == "PriorityClass" || kind == "StorageClass" => all.push(object),
            // To pass it over would be to say that its pods fit.
            None => ensure!(
                object.pointer("/spec/template/spec/containers").is_none(),
                "{} has the kind {kind}, whose pods are not known: expected one such as Deployment",
                metadata["name"]
            ),
        }
    }
    ensure!(all.iter().any(|object| object["kind"] == "Pod"), NO_PODS);
    Ok(all)
}

fn claim(namespace: &str, name: &str, template: &Value) -> Value {
    let metadata = json!({"namespace": namespace, "name": name, "uid": format!("{namespace}/{name}")});
    let mut claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": template["spec"]});
    quote_quantities(&mut claim["spec"], false);
    claim
}

impl Draft {
    fn of(object: &Value, namespace: &str) -> Result<Option<Self>> {
        let (kind, metadata, spec) =
            (object["kind"].as_str().unwrap_or_default(), &object["metadata"], &object["spec"]);
        let template = match kind {
            "Pod" => object,
            "CronJob" => &spec["jobTemplate"]["spec"]["template"],
            "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "ReplicationController" | "Job" => {
                &spec["template"]
            }
            _ => return Ok(None),
        };
        let name = metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or("unnamed");
        let (what, namespace) =
            (format!("{kind} {name}"), metadata["namespace"].as_str().unwrap_or(namespace));
        let namespace = cluster::name(namespace)
            .map_err(anyhow::Error::msg)
            .with_context(|| format!("{what}: its namespace"))?;
        let mut pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            // Under its own name it could clash with a pod that exists.
            "metadata": {"generateName": "rehearsal-", "labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"]},
            "spec": template["spec"],
        });
        ensure!(pod["spec"]["containers"].is_array(), "{what} has no containers");
        quote_quantities(&mut pod["spec"], false);
        serde_path_to_error::deserialize::<_, Pod>(&pod).with_context(|| what.clone())?;

        // The names are those by which the scheduler finds a workload's profile.
        let owner = match kind {
            "Pod" => metadata["ownerReferences"].get(0).cloned(),
            "Deployment" => Some(owner("apps/v1", "ReplicaSet", &format!("{name}-{REVISION}"))),
            "CronJob" => Some(owner("batch/v1", "Job", &format!("{name}-00000000"))),
            _ => Some(owner(object["apiVersion"].as_str().unwrap_or_default(), kind, name)),
        };
        if kind == "Deployment" {
            pod["metadata"]["labels"]["pod-template-hash"] = REVISION.into();
        }
        let notes = [
            (kind == "DaemonSet", "Each pod of a DaemonSet is pinned to a node, and this one is not."),
            (spec["volumeClaimTemplates"].is_array(), "Its volumeClaimTemplates are left out."),
            (pod["spec"]["nodeName"].is_string(), "It names a node, so no scheduler would be asked."),
        ];
        let notes = notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.into()).collect();
        let spec = if kind == "CronJob" { &spec["jobTemplate"]["spec"] } else { spec }.clone();
        Ok(Some(Self { what, name: name.into(), namespace, pod, owner, spec, notes }))
    }

    fn expand(mut self, all: &mut Vec<Value>) -> Result<()> {
        request_the_limits(&mut self.pod["spec"]);
        take_host_ports(&mut self.pod["spec"]);
        if self.pod["spec"]["runtimeClassName"].is_string() {
            remark(&format!(
                "{}: the overhead and the node selector of its RuntimeClass are left out.",
                self.what
            ));
        }
        let Self { what, name, namespace, owner, spec, .. } = &self;
        let count = [&spec["replicas"], &spec["parallelism"]].into_iter().find(|count| !count.is_null());
        let count = count
            .map_or(Some(1), Value::as_u64)
            .filter(|count| all.len() as u64 + count.min(&MAX_PODS) <= MAX_PODS);
        let count = count.with_context(|| {
            format!(
                "{what}: expected its replicas as a number without quotes, and at most {MAX_PODS} pods in all"
            )
        })?;
        if let Some(owner) = owner.as_ref().filter(|_| spec["selector"].is_object()) {
            let metadata = json!({"namespace": namespace, "name": owner["name"]});
            all.push(json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "metadata": metadata, "spec": {"selector": spec["selector"]}}));
        }
        for index in 0..count {
            let (mut pod, name) = (
                self.pod.clone(),
                if what.starts_with("Pod ") { name.clone() } else { format!("{name}-{index}") },
            );
            let uid = format!("{namespace}/{name}");
            let mut volumes = pod["spec"]["volumes"].as_array().cloned().unwrap_or_default();
            for volume in &mut volumes {
                if let Some(template) = volume.pointer("/ephemeral/volumeClaimTemplate") {
                    let own = format!("{name}-{}", volume["name"].as_str().unwrap_or_default());
                    all.push(claim(namespace, &own, template));
                    *volume = json!({"name": volume["name"], "persistentVolumeClaim": {"claimName": own}});
                }
            }
            for template in spec["volumeClaimTemplates"].as_array().into_iter().flatten() {
                let own = format!("{}-{name}", template["metadata"]["name"].as_str().unwrap_or_default());
                all.push(claim(namespace, &own, template));
                volumes.push(json!({"name": template["metadata"]["name"], "persistentVolumeClaim": {"claimName": own}}));
            }
            pod["spec"]["volumes"] = volumes.into();
            for (key, value) in [
                ("name", json!(name)),
                ("namespace", json!(namespace)),
                ("uid", json!(uid)),
                ("ownerReferences", json!(Vec::from_iter(owner))),
            ] {
                pod["metadata"][key] = value;
            }
            all.push(pod);
        }
        Ok(())
    }

    /// The pod as the API server would store it, which a dry run tells.
    pub(crate) async fn admit(mut self, access: &Access) -> Result<Admitted> {
        let dry_run = async {
            let params = PostParams { dry_run: true, ..PostParams::default() };
            let pods = Request::new(format!("/api/v1/namespaces/{}/pods", self.namespace));
            let (cluster, request) =
                (access.cluster().await?, pods.create(&params, serde_json::to_vec(&self.pod)?)?);
            cluster.call(cluster.client.request::<Value>(request)).await
        };
        let mut pod = match dry_run.await {
            Ok(pod) => pod,
            Err(error) if matches!(code(&error), Some(400 | 422)) => return Err(error),
            Err(error) => {
                let cause = describe(&error);
                self.notes.push(format!(
                    "Its priority and its namespace's defaults are left out, as a dry run has failed: {cause}"
                ));
                request_the_limits(&mut self.pod["spec"]);
                self.pod
            }
        };
        let metadata =
            pod.get_mut("metadata").and_then(Value::as_object_mut).context("the answer is not a Pod")?;
        let own = [
            ("name", json!(self.name)),
            ("namespace", json!(self.namespace)),
            ("ownerReferences", self.owner.into_iter().collect()),
        ];
        metadata.extend(own.map(|(key, value)| (key.into(), value)));
        Ok(Admitted { pod, notes: self.notes })
    }
}

fn owner(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": REVISION, "controller": true})
}

/// A manifest may write `cpu: 2`.
fn quote_quantities(value: &mut Value, is_quantity: bool) {
    match value {
        Value::Number(number) if is_quantity => *value = number.to_string().into(),
        Value::Array(items) => items.iter_mut().for_each(|item| quote_quantities(item, false)),
        Value::Object(fields) => {
            for (key, it) in fields {
                quote_quantities(
                    it,
                    is_quantity
                        || ["requests", "limits", "overhead", "sizeLimit", "divisor"].contains(&key.as_str()),
                );
            }
        }
        _ => {}
    }
}

/// The API server takes a limit for the request that is not stated.
fn request_the_limits(spec: &mut Value) {
    for list in ["containers", "initContainers"] {
        for container in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            for (resource, limit) in
                container["resources"]["limits"].as_object().cloned().into_iter().flatten()
            {
                let request = &mut container["resources"]["requests"][resource];
                if request.is_null() {
                    *request = limit;
                }
            }
        }
    }
}

/// On the host's network, the API server takes each port for one of the node's.
fn take_host_ports(spec: &mut Value) {
    let is_on_host = spec["hostNetwork"] == true;
    let containers = spec.get_mut("containers").and_then(Value::as_array_mut).filter(|_| is_on_host);
    let ports =
        containers.into_iter().flatten().filter_map(|it| it.get_mut("ports")?.as_array_mut()).flatten();
    for port in ports.filter(|port| port.is_object()) {
        port["hostPort"] = port["containerPort"].clone();
    }
}
