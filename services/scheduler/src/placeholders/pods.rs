//! Markers and placeholders as Pods.

use k8s_openapi::api::core::v1::{Pod, PodTemplate};
use kube::{Resource, ResourceExt};
use plimsoll_engine::model::{HOSTNAME, Name, Operator, Requirement};
use plimsoll_engine::{Holding, Marker, PoolPlan};
use serde_json::{Value, json};

/// Its value is `waiting` on a placeholder, and `added` or `kept` on a marker.
const ROLE: &str = "plimsoll.dev/placeholder";
/// Its value is the name of the scheduler that has made the pod.
const MADE_BY: &str = "plimsoll.dev/placeholder-of";
/// An annotation, since a pool's name need not be fit for a label.
const POOL: &str = "plimsoll.dev/pool";

pub(super) struct Ours {
    pub(super) name: String,
    pub(super) role: Role,
    pub(super) has_ended: bool,
}

pub(super) enum Role {
    Marker(Name, Marker),
    Placeholder { pool: Name, is_bound: bool },
}

pub(super) fn selector(scheduler: &str) -> String {
    format!("{MADE_BY}={scheduler}")
}

impl Ours {
    /// `None` if it is on its way out.
    pub(super) fn read(pod: &Pod) -> Option<Self> {
        let node = pod.spec.as_ref()?.node_name.as_ref();
        let role =
            match pod.labels().get(ROLE).filter(|_| pod.metadata.deletion_timestamp.is_none())?.as_str() {
                "added" => Role::Marker(node?.into(), Marker::Added),
                "kept" => Role::Marker(node?.into(), Marker::Kept),
                _ => Role::Placeholder {
                    pool: pod.annotations().get(POOL).map(Name::from).unwrap_or_default(),
                    is_bound: node.is_some(),
                },
            };
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        Some(Self { name: pod.name_any(), role, has_ended: matches!(phase, Some("Succeeded" | "Failed")) })
    }
}

pub(super) fn holding(pods: &[Ours]) -> Holding {
    let mut holding = Holding::default();
    for pod in pods.iter().filter(|pod| !pod.has_ended) {
        match &pod.role {
            Role::Marker(node, marker) => drop(holding.markers.insert(node.clone(), *marker)),
            Role::Placeholder { pool, .. } => *holding.placeholders.entry(pool.clone()).or_default() += 1,
        }
    }
    holding
}

/// What all our pods have. The PodTemplate owns them, so that they go with it, and `kubectl drain` accepts them.
pub(super) struct Template(Value);

impl Template {
    pub(super) fn new(object: PodTemplate, scheduler: &str) -> Self {
        let (owner, name) = (object.controller_owner_ref(&()), object.name_any());
        let mut pod = json!(object.template.unwrap_or_default());
        let metadata = json!({"generateName": format!("{name}-"), "labels": {MADE_BY: scheduler}, "ownerReferences": Vec::from_iter(owner)});
        json_patch::merge(&mut pod, &json!({"metadata": metadata, "spec": {"schedulerName": scheduler}}));
        // To block the owner's deletion would take a further right.
        if let Some(owner) = pod.pointer_mut("/metadata/ownerReferences/0") {
            owner["blockOwnerDeletion"] = false.into();
        }
        Self(pod)
    }

    fn with(&self, patch: &Value) -> Pod {
        let mut pod = self.0.clone();
        json_patch::merge(&mut pod, patch);
        serde_json::from_value(pod).unwrap_or_default()
    }

    pub(super) fn marker(&self, node: &Name, marker: Marker) -> Pod {
        self.with(&json!({
            "metadata": {
                "labels": {ROLE: if marker == Marker::Added { "added" } else { "kept" }},
                "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"},
            },
            "spec": {"nodeName": node.as_str(), "tolerations": [{"operator": "Exists"}]},
        }))
    }

    pub(super) fn placeholder(&self, plan: &PoolPlan) -> Pod {
        let ours = json!({"matchExpressions": [{"key": ROLE, "operator": "Exists"}]});
        let mut affinity =
            json!({"podAntiAffinity": {REQUIRED: [{"labelSelector": ours, "topologyKey": HOSTNAME}]}});
        if !plan.selector.0.is_empty() {
            let terms = json!([{"matchExpressions": plan.selector.0.iter().filter_map(expression).collect::<Value>()}]);
            affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] = terms;
        }
        let tolerations =
            plan.taints.iter().map(|taint| json!({"key": taint.key.as_str(), "value": taint.value.as_str()}));
        let mut containers = self.0["spec"]["containers"].clone();
        if let Some(first) = containers.get_mut(0) {
            let mebibytes = plan.requests.memory / f64::from(1 << 20);
            let requests = json!({"cpu": format!("{:.0}m", plan.requests.cpu.ceil()), "memory": format!("{:.0}Mi", mebibytes.ceil())});
            first["resources"] = json!({"requests": requests});
        }
        self.with(&json!({
            "metadata": {"labels": {ROLE: "waiting"}, "annotations": {POOL: plan.pool.as_str()}},
            "spec": {"affinity": affinity, "tolerations": tolerations.collect::<Value>(), "containers": containers},
        }))
    }
}

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn expression(Requirement { key, operator }: &Requirement) -> Option<Value> {
    let (operator, values) = match operator {
        Operator::In(values) => ("In", values),
        Operator::NotIn(values) => ("NotIn", values),
        _ => return None,
    };
    Some(
        json!({"key": key.as_str(), "operator": operator, "values": values.iter().map(Name::as_str).collect::<Value>()}),
    )
}
