//! Generates pods.

use serde_json::{Value, json};

use super::dice::Dice;
use super::storage;
use super::vocabulary::{EFFECTS, HOST, NAMESPACES, NODE_LABELS, POD_LABELS, TAINTS, ZONE};
use crate::objects::{With, named};

pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(super) const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
pub(super) const TOPOLOGY_KEYS: &[&str] = &[HOST, ZONE, "rack"];

pub(super) fn pod(dice: &mut Dice, name: &str, nodes: &[String]) -> Value {
    let (namespace, labels) = (dice.pick(&["blue", "blue", "green"]), dice.map(5, POD_LABELS));
    let owner = dice.maybe(2, |dice| {
        let kind = dice.pick(&["ReplicaSet", "StatefulSet"]);
        json!([{"apiVersion": "apps/v1", "kind": kind, "name": labels["app"].as_str().unwrap_or("none"), "uid": "1", "controller": true}])
    });
    let mut ports = 0;
    let mut containers = |dice: &mut Dice, prefix: &str, most| {
        let mut list = dice.some(most, |dice| container(dice, &mut ports));
        for (index, container) in list.as_array_mut().into_iter().flatten().enumerate() {
            container["name"] = format!("{prefix}-{index}").into();
            container["restartPolicy"] = (prefix == "init" && dice.one_in(2)).then_some("Always").into();
        }
        list
    };
    let spec = json!({
        "containers": containers(dice, "app", 2),
        "initContainers": dice.maybe(4, |dice| containers(dice, "init", 3)),
        "runtimeClassName": dice.maybe(10, |_| "heavy".into()),
        "resources": dice.maybe(25, |_| json!({"requests": {"cpu": "12"}})),
        "tolerations": dice.maybe(2, |dice| dice.some(3, toleration)),
        "nodeSelector": dice.maybe(8, |dice| dice.map(2, &NODE_LABELS[..2])),
        "affinity": {
            "nodeAffinity": {
                REQUIRED: dice.maybe(5, |dice| json!({"nodeSelectorTerms": dice.some(2, |dice| node_term(dice, nodes))})),
                PREFERRED: dice.maybe(3, |dice| dice.some(3, |dice| json!({"weight": dice.0.u8(1..=100), "preference": node_term(dice, nodes)}))),
            },
            "podAffinity": pod_terms(dice, 10),
            "podAntiAffinity": pod_terms(dice, 12),
        },
        "topologySpreadConstraints": dice.maybe(3, spread),
        "volumes": dice.maybe(3, storage::pod_volumes),
    });
    named("v1", "Pod", name)
        .with(json!({"metadata": {"namespace": namespace, "labels": labels, "ownerReferences": owner}}))
        .spec(spec)
}

/// The status of a pod whose first container has other resources than its spec says.
pub(super) fn resizing(dice: &mut Dice) -> Value {
    let cpu = |dice: &mut Dice| json!({"cpu": dice.pick(&["50m", "1", "2"])});
    json!({
        "containerStatuses": [{"name": "app-0", "resources": {"requests": cpu(dice)}, "allocatedResources": cpu(dice)}],
        "conditions": dice.maybe(2, |dice| json!([{"type": "PodResizePending", "status": "True", "reason": dice.pick(&["Infeasible", "Deferred"])}])),
    })
}

/// A pod may not ask for one port twice, so it gets at most one.
fn container(dice: &mut Dice, ports: &mut u32) -> Value {
    let mut requests = dice.map(
        4,
        &[
            ("cpu", &["0", "10m", "100m", "250m", "333m", "1", "2"]),
            ("memory", &["0", "64Mi", "100M", "1Gi", "2500Mi"]),
        ],
    );
    let mut limits = json!({});
    if dice.one_in(8) {
        limits = dice.map(
            2,
            &[("example.com/gpu", &["1"]), ("hugepages-2Mi", &["128Mi"]), ("ephemeral-storage", &["6Gi"])],
        );
        requests = requests.with(json!({"memory": "64Mi"}));
    }
    let port = (*ports == 0 && dice.one_in(7)).then(|| {
        *ports += 1;
        let (ip, protocol) =
            (dice.pick(&["", "0.0.0.0", "10.0.0.1", "10.0.0.2"]), dice.pick(&["TCP", "TCP", "UDP"]));
        json!([{"containerPort": 1, "hostPort": dice.pick(&[80, 443]), "hostIP": ip, "protocol": protocol}])
    });
    let image = dice.pick(&[
        "example.invalid/a:1",
        "example.invalid/b",
        "example.invalid:5000/c",
        "example.invalid/a",
    ]);
    json!({"image": image, "resources": {"requests": requests, "limits": limits}, "ports": port})
}

fn toleration(dice: &mut Dice) -> Value {
    let effect = dice.maybe(2, |dice| dice.pick(EFFECTS).into());
    match dice.0.u8(..6) {
        0 => json!({"operator": "Exists", "effect": effect}),
        1 => json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": effect}),
        2 | 3 => json!({"key": dice.pick(TAINTS), "operator": "Exists", "effect": effect}),
        _ => json!({"key": dice.pick(TAINTS), "value": dice.pick(&["", "yes"]), "effect": effect}),
    }
}

pub(super) fn node_term(dice: &mut Dice, nodes: &[String]) -> Value {
    let by_name = |dice: &mut Dice| json!({"key": "metadata.name", "operator": dice.pick(&["In", "In", "NotIn"]), "values": [dice.pick(nodes)]});
    match dice.0.u8(..12) {
        0 => json!({}),
        1..=3 => json!({"matchFields": dice.some(2, by_name)}),
        4 | 5 => {
            json!({"matchExpressions": [{"key": "rack", "operator": dice.pick(&["Gt", "Lt"]), "values": ["2"]}]})
        }
        _ => json!({"matchExpressions": dice.some(2, |dice| dice.requirement(NODE_LABELS))}),
    }
}

fn selector(dice: &mut Dice) -> Value {
    match dice.0.u8(..12) {
        0 => Value::Null,
        1 => json!({}),
        2..=4 => json!({"matchExpressions": [dice.requirement(&POD_LABELS[..1])]}),
        _ => json!({"matchLabels": {"app": dice.pick(POD_LABELS[0].1)}}),
    }
}

fn pod_terms(dice: &mut Dice, required_one_in: u32) -> Value {
    let term = |dice: &mut Dice| {
        let (selector, namespace) = (selector(dice), dice.pick(&NAMESPACES));
        let keys = dice.pick(&["matchLabelKeys", "mismatchLabelKeys"]);
        json!({
            keys: (!selector.is_null() && dice.one_in(5)).then_some(["tier"]),
            "labelSelector": selector,
            "topologyKey": dice.pick(TOPOLOGY_KEYS),
            "namespaces": dice.maybe(5, |_| json!([namespace.0])),
            "namespaceSelector": dice.maybe(5, |dice| dice.pick(&[json!({}), json!({"matchLabels": {"team": namespace.1}})])),
        })
    };
    json!({
        REQUIRED: dice.maybe(required_one_in, |dice| dice.some(2, term)),
        PREFERRED: dice.maybe(4, |dice| dice.some(2, |dice| json!({"weight": dice.0.u8(1..=100), "podAffinityTerm": term(dice)}))),
    })
}

fn spread(dice: &mut Dice) -> Value {
    let constraint = |key: &&str| {
        let (is_required, selector) = (dice.one_in(2), selector(dice));
        let policy = |dice: &mut Dice| dice.maybe(2, |dice| dice.pick(&["Honor", "Ignore"]).into());
        let constraint = json!({
            "topologyKey": key,
            "maxSkew": dice.pick(&[1, 1, 2, 4]),
            "whenUnsatisfiable": if is_required { "DoNotSchedule" } else { "ScheduleAnyway" },
            "minDomains": (is_required && dice.one_in(3)).then(|| dice.0.u8(1..=4)),
            "matchLabelKeys": (!selector.is_null() && dice.one_in(4)).then_some(["tier"]),
            "labelSelector": selector,
            "nodeAffinityPolicy": policy(dice),
            "nodeTaintsPolicy": policy(dice),
        });
        dice.one_in(2).then_some(constraint)
    };
    TOPOLOGY_KEYS.iter().filter_map(constraint).collect()
}
