//! The pods that an object's controller would make of it.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::defaults::{append, fill};
use super::stream::kind;

/// Stands for a hash or a UID that no controller has given yet.
const REVISION: &str = "rehearsal";
const UNNAMED: &str = "unnamed";
const MAX_LABEL_LENGTH: usize = 63;
const MIRROR: &str = "kubernetes.io/config.mirror";
const OLD_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

/// How many pods would run at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Replicas {
    Count(u32),
    OnePerNode,
}

/// A pod, or an object that makes pods.
pub(super) struct Workload {
    /// Its kind and name.
    pub(super) what: String,
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) replicas: Replicas,
    pub(super) owner: Option<Value>,
    /// The labels, annotations and `spec` that all its pods have.
    pub(super) template: Value,
    pub(super) notes: Vec<String>,
    /// It is a pod that has ended, or a kubelet's own.
    pub(super) needs_no_place: bool,
    kind: String,
    /// The `spec` of the controller that makes its pods.
    controller: Value,
}

/// One pod, and the claims that are made for it alone.
pub(super) struct Replica {
    pub(super) pod: Value,
    pub(super) claims: Vec<Value>,
}

pub(super) fn name(object: &Value) -> &str {
    let metadata = &object["metadata"];
    metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or(UNNAMED)
}

pub(super) fn controller_of(object: &Value) -> Option<&Value> {
    object["metadata"]["ownerReferences"].as_array()?.iter().find(|owner| owner["controller"] == true)
}

/// A claim as it is before any controller has seen it.
pub(super) fn claim(namespace: &str, name: &str, template: &Value) -> Value {
    let mut spec = json!({});
    if let Some(class) = template["metadata"]["annotations"].get(OLD_CLASS) {
        spec["storageClassName"] = class.clone();
    }
    fill(&mut spec, &template["spec"]);
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
}

impl Workload {
    /// The object's fields must have been checked.
    pub(super) fn new(object: &Value, namespace: String, notes: Vec<String>) -> Result<Self> {
        let (kind, name) = (kind(object), name(object));
        let controller = match kind {
            "Pod" => &Value::Null,
            "CronJob" => &object["spec"]["jobTemplate"]["spec"],
            _ => &object["spec"],
        };
        let template = if kind == "Pod" { object } else { &controller["template"] };
        ensure!(template["spec"]["containers"].get(0).is_some(), "it has no containers");
        let metadata = &template["metadata"];
        let mut workload = Self {
            what: format!("{kind} {name}"),
            name: name.into(),
            namespace,
            replicas: replicas(kind, controller)?,
            owner: owner(object),
            template: json!({
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]},
                "spec": template["spec"],
            }),
            notes,
            needs_no_place: false,
            kind: kind.into(),
            controller: controller.clone(),
        };
        match kind {
            "Pod" => workload.unbind(object),
            "DaemonSet" => workload.tolerate_as_a_daemon(),
            _ => {}
        }
        if workload.template["spec"]["nodeName"].as_str().is_some_and(|node| !node.is_empty()) {
            workload.notes.push("It names a node, so no scheduler would be asked.".into());
        }
        if name == UNNAMED && object["metadata"]["name"].is_null() {
            workload.notes.push("It has no name, so kubectl would refuse it.".into());
        }
        if object["spec"]["suspend"] == true {
            workload.notes.push("It is suspended, and makes no pods until it is resumed.".into());
        }
        Ok(workload)
    }

    pub(super) fn selector(&self) -> &Value {
        &self.controller["selector"]
    }

    /// A pod that `kubectl get` has printed has its node from a scheduler, and not from its author.
    fn unbind(&mut self, pod: &Value) {
        let (phase, is_mirror) =
            (&pod["status"]["phase"], pod["metadata"]["annotations"][MIRROR].is_string());
        self.needs_no_place = is_mirror || phase == "Succeeded" || phase == "Failed";
        let was_stored = pod["metadata"]["uid"].is_string() || phase.is_string();
        let Some(spec) = self.template["spec"].as_object_mut().filter(|_| was_stored) else { return };
        spec.remove("ephemeralContainers");
        if !is_mirror && let Some(Value::String(node)) = spec.remove("nodeName") {
            self.notes.push(format!("It was saved from the node {node}, and is taken as a new pod."));
        }
    }

    fn tolerate_as_a_daemon(&mut self) {
        let spec = &mut self.template["spec"];
        let on_the_host = (spec["hostNetwork"] == true).then_some(("network-unavailable", "NoSchedule"));
        let taints = [
            ("not-ready", "NoExecute"),
            ("unreachable", "NoExecute"),
            ("disk-pressure", "NoSchedule"),
            ("memory-pressure", "NoSchedule"),
            ("pid-pressure", "NoSchedule"),
            ("unschedulable", "NoSchedule"),
        ];
        let tolerations = taints.into_iter().chain(on_the_host).map(|(name, effect)| {
            json!({"key": format!("node.kubernetes.io/{name}"), "operator": "Exists", "effect": effect})
        });
        append(&mut spec["tolerations"], tolerations);
    }

    pub(super) fn replica(&self, index: u32) -> Replica {
        let ordinal = self.controller["ordinals"]["start"].as_u64().unwrap_or(0).saturating_add(index.into());
        let name = if self.kind == "Pod" { self.name.clone() } else { format!("{}-{ordinal}", self.name) };
        let mut pod = self.template.clone();
        fill(&mut pod["metadata"]["labels"], &self.labels(&name, ordinal));
        let claims = self.mount_claims(&name, &mut pod["spec"]["volumes"]);
        pod["metadata"]["name"] = name.into();
        Replica { pod, claims }
    }

    /// Those that the controller adds, which rules of affinity and of spread may name.
    fn labels(&self, pod: &str, ordinal: u64) -> Value {
        match self.kind.as_str() {
            "Deployment" => json!({"pod-template-hash": REVISION}),
            "Rollout" => json!({"rollouts-pod-template-hash": REVISION}),
            "DaemonSet" => json!({"controller-revision-hash": REVISION, "pod-template-generation": "1"}),
            "StatefulSet" => json!({
                "controller-revision-hash": REVISION,
                "statefulset.kubernetes.io/pod-name": label(pod),
                "apps.kubernetes.io/pod-index": ordinal.to_string(),
            }),
            "Job" | "CronJob" => {
                let job = self.owner.as_ref().and_then(|job| job["name"].as_str()).map(label);
                let mut labels = json!({});
                if self.controller["manualSelector"] != true {
                    for prefix in ["", "batch.kubernetes.io/"] {
                        labels[format!("{prefix}job-name")] = job.clone().into();
                        labels[format!("{prefix}controller-uid")] =
                            label(&format!("{REVISION}-{}", self.name)).into();
                    }
                }
                if self.controller["completionMode"] == "Indexed" {
                    labels["batch.kubernetes.io/job-completion-index"] = ordinal.to_string().into();
                }
                labels
            }
            _ => Value::Null,
        }
    }

    /// Makes the claims of this pod's own, and has it mount them as it would any other.
    fn mount_claims(&self, pod: &str, volumes: &mut Value) -> Vec<Value> {
        let mut own = Vec::new();
        for template in self.controller["volumeClaimTemplates"].as_array().into_iter().flatten() {
            own.push((name(template), format!("{}-{pod}", name(template)), template));
        }
        let mut mounted = Vec::new();
        for volume in self.template["spec"]["volumes"].as_array().into_iter().flatten() {
            let name = volume["name"].as_str().unwrap_or_default();
            match volume.pointer("/ephemeral/volumeClaimTemplate") {
                // A StatefulSet's template takes the place of the volume of its name.
                _ if own.iter().any(|(taken, ..)| *taken == name) => {}
                Some(template) => own.push((name, format!("{pod}-{name}"), template)),
                None => mounted.push(volume.clone()),
            }
        }
        let mounts = own
            .iter()
            .map(|(name, claim, _)| json!({"name": name, "persistentVolumeClaim": {"claimName": claim}}));
        *volumes = mounted.into_iter().chain(mounts).collect();
        own.iter().map(|(_, name, template)| claim(&self.namespace, name, template)).collect()
    }
}

fn replicas(kind: &str, controller: &Value) -> Result<Replicas> {
    let count = |field: &str, default: u32| match &controller[field] {
        Value::Null => Ok(default),
        count => count
            .as_u64()
            .and_then(|count| count.try_into().ok())
            .with_context(|| format!("`{field}` is {count}: expected a whole number that is not negative")),
    };
    Ok(match kind {
        "DaemonSet" => Replicas::OnePerNode,
        "Job" | "CronJob" => Replicas::Count(count("parallelism", 1)?.min(count("completions", u32::MAX)?)),
        _ => Replicas::Count(count("replicas", 1)?),
    })
}

/// The names are those by which the scheduler finds a workload's profile.
fn owner(object: &Value) -> Option<Value> {
    let name = name(object);
    let (api_version, kind, name) = match kind(object) {
        "Pod" => return controller_of(object).cloned(),
        "Deployment" | "Rollout" => ("apps/v1", "ReplicaSet", format!("{name}-{REVISION}")),
        "CronJob" => ("batch/v1", "Job", format!("{name}-00000000")),
        kind => (object["apiVersion"].as_str()?, kind, name.into()),
    };
    Some(json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": REVISION, "controller": true}))
}

/// A name as a label's value. One from `generateName` ends in a dash.
fn label(name: &str) -> String {
    name.chars().take(MAX_LABEL_LENGTH).collect::<String>().trim_end_matches(['-', '.']).into()
}
