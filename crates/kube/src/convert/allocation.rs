//! The engine's choice of devices, as the API server takes it.

use plimsoll_engine::ExtendedClaim;
use plimsoll_engine::model::{Allocation, Key, Name, NodeSelectorTerm, Operator, Pod};
use serde_json::{Value, json};

use super::devices::{CLAIM_FINALIZER, EXTENDED};

/// A claim's `status.allocation`.
pub fn allocation_status(allocation: &Allocation) -> Value {
    let parsed = |json: &str| serde_json::from_str::<Value>(json).unwrap_or_default();
    let results = allocation.results.iter().map(|result| {
        json!({
            "request": *result.request,
            "driver": *result.device.driver,
            "pool": *result.device.pool,
            "device": *result.device.device,
            "adminAccess": result.has_admin_access.then_some(true),
            "tolerations": result.stated_tolerations.as_deref().map(parsed),
        })
    });
    let config = allocation.config.iter().map(|config| {
        let source = if config.is_from_class { "FromClass" } else { "FromClaim" };
        json!({"source": source, "requests": texts(&config.requests), "opaque": parsed(&config.opaque)})
    });
    let terms = allocation.nodes.as_ref().map(|nodes| nodes.0.iter().map(term).collect::<Value>());
    json!({
        "devices": {"results": results.collect::<Value>(), "config": config.collect::<Value>()},
        "nodeSelector": terms.map(|terms| json!({"nodeSelectorTerms": terms})),
    })
}

fn term(NodeSelectorTerm { labels, name }: &NodeSelectorTerm) -> Value {
    json!({
        "matchExpressions": labels.0.iter().map(|it| requirement(&it.key, &it.operator)).collect::<Value>(),
        "matchFields": name.iter().map(|operator| requirement("metadata.name", operator)).collect::<Value>(),
    })
}

fn requirement(key: &str, operator: &Operator) -> Value {
    let (operator, values) = match operator {
        Operator::In(values) => ("In", texts(values)),
        Operator::NotIn(values) => ("NotIn", texts(values)),
        Operator::Exists => ("Exists", json!([])),
        Operator::DoesNotExist => ("DoesNotExist", json!([])),
        Operator::Gt(bound) => ("Gt", json!([bound.to_string()])),
        Operator::Lt(bound) => ("Lt", json!([bound.to_string()])),
    };
    json!({"key": key, "operator": operator, "values": values})
}

fn texts(names: &[Name]) -> Value {
    names.iter().map(Name::as_str).collect()
}

/// The ResourceClaim that stands for a pod's extended resources, and the pod's `extendedResourceClaimStatus`.
pub fn extended_claim(key: &Key, pod: &Pod, claim: &ExtendedClaim) -> [Value; 2] {
    let requests = claim.requests.iter().map(|(request, class)| {
        json!({"name": *request.name, "exactly": {"deviceClassName": **class, "count": request.count}})
    });
    let mappings = claim.requests.iter().map(|(request, _)| {
        json!({"containerName": *request.container, "resourceName": *request.resource, "requestName": *request.name})
    });
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": *pod.key.name, "uid": *pod.uid, "controller": true});
    let metadata = json!({
        "name": *key.name, "ownerReferences": [owner], "annotations": {EXTENDED: "true"}, "finalizers": [CLAIM_FINALIZER],
    });
    [
        json!({"metadata": metadata, "spec": {"devices": {"requests": requests.collect::<Value>()}}}),
        json!({"resourceClaimName": *key.name, "requestMappings": mappings.collect::<Value>()}),
    ]
}
