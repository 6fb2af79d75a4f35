//! Generates clusters.

use serde_json::{Value, json};

use super::dice::Dice;
use super::vocabulary::{EFFECTS, HOST, IMAGES, NODE_LABELS, POD_LABELS, TAINTS};
use super::{pods, storage};
use crate::objects::{With, controller, named, node, pod};

/// Keeps a deleted pod terminating.
pub(super) const FINALIZER: &str = "sandbox.plimsoll.dev/hold";

/// One cluster. It has at most ten nodes, so that a decision shows them all.
pub(super) struct World {
    pub(super) nodes: Vec<String>,
    pub(super) objects: Vec<Value>,
}

impl World {
    pub(super) fn new(dice: &mut Dice) -> Self {
        let nodes: Vec<_> = (0..dice.0.usize(3..=9)).map(|index| format!("n{index}")).collect();
        let mut objects: Vec<_> = nodes.iter().map(|name| any_node(dice, name)).collect();
        objects.extend(storage::objects(dice, &nodes));
        for app in POD_LABELS[0].1 {
            let blue = json!({"metadata": {"namespace": "blue"}});
            objects.push(
                controller(dice.pick(&["ReplicaSet", "StatefulSet"]), &pod(app, "0")).with(blue.clone()),
            );
            if dice.one_in(2) {
                let spec = json!({"selector": dice.map(2, POD_LABELS), "clusterIP": "None"});
                objects.push(named("v1", "Service", app).with(blue).spec(spec));
            }
        }
        for index in 0..nodes.len() * 2 {
            let mut placed = pods::pod(dice, &format!("placed-{index}"), &nodes)
                .spec(json!({"nodeName": dice.pick(&nodes)}));
            placed["metadata"]["finalizers"] = dice.maybe(8, |_| json!([FINALIZER]));
            placed["status"] = dice.maybe(4, pods::resizing);
            objects.push(placed);
        }
        Self { nodes, objects }
    }
}

fn any_node(dice: &mut Dice, name: &str) -> Value {
    let mut allocatable =
        dice.map(3, &[("example.com/gpu", &["0", "1", "4"]), ("hugepages-2Mi", &["64Mi", "1Gi"])]);
    allocatable = allocatable.with(json!({
        "cpu": dice.pick(&["2", "3900m", "8", "16", "32"]),
        "memory": dice.pick(&["4Gi", "7500M", "32Gi", "64Gi"]),
        "pods": dice.pick(&["4", "12", "110", "110"]),
        "ephemeral-storage": dice.pick(&["10Gi", "100Gi"]),
    }));
    let taints = TAINTS.iter().filter_map(|key| {
        dice.one_in(8)
            .then_some(json!({"key": key, "value": dice.pick(&["", "yes"]), "effect": dice.pick(EFFECTS)}))
    });
    let taints: Value = taints.collect();
    let images = IMAGES
        .iter()
        .filter(|_| dice.one_in(2))
        .map(|(name, size)| json!({"names": [name], "sizeBytes": size << 20}));
    let status =
        json!({"allocatable": allocatable, "capacity": allocatable, "images": images.collect::<Value>()});
    let mut node = node(name).labels(dice.map(7, NODE_LABELS)).with(json!({"status": status}));
    node["metadata"]["labels"][HOST] = if dice.one_in(15) { "shared".into() } else { name.into() };
    node.spec(json!({"taints": taints, "unschedulable": dice.one_in(18)}))
}
