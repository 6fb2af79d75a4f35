//! Generates classes, volumes, claims and the objects that describe a CSI driver.

use serde_json::{Value, json};

use super::dice::Dice;
use super::vocabulary::{NODE_LABELS, ZONE, ZONES};
use crate::objects::{With, named};

const STORAGE: &str = "storage.k8s.io/v1";
const DRIVER: &str = "csi.example.com";
const CLAIMS: usize = 16;
const SIZES: &[&str] = &["1Gi", "5Gi", "20Gi"];

pub(super) fn objects(dice: &mut Dice, nodes: &[String]) -> Vec<Value> {
    let class = |name, provisioner, mode| {
        named(STORAGE, "StorageClass", name)
            .with(json!({"provisioner": provisioner, "volumeBindingMode": mode}))
    };
    let topologies = dice.maybe(
        2,
        |dice| json!([{"matchLabelExpressions": [{"key": ZONE, "values": ["z1", dice.pick(&ZONES[1..])]}]}]),
    );
    let mut objects = vec![
        class("local", "kubernetes.io/no-provisioner", "WaitForFirstConsumer"),
        class("made", DRIVER, "WaitForFirstConsumer").with(json!({"allowedTopologies": topologies})),
        class("immediate", DRIVER, "Immediate"),
        named(STORAGE, "CSIDriver", DRIVER).spec(json!({"storageCapacity": !dice.one_in(4)})),
    ];
    for zone in ZONES {
        objects.push(named(STORAGE, "CSIStorageCapacity", zone).with(json!({
            "storageClassName": "made",
            "nodeTopology": (!dice.one_in(6)).then(|| json!({"matchLabels": {ZONE: zone}})),
            "capacity": dice.pick(SIZES),
            "maximumVolumeSize": dice.maybe(3, |dice| dice.pick(SIZES).into()),
        })));
    }
    for node in nodes {
        let allocatable = (!dice.one_in(4)).then(|| json!({"count": dice.0.u8(..4)}));
        objects.push(
            named(STORAGE, "CSINode", node)
                .spec(json!({"drivers": [{"name": DRIVER, "nodeID": node, "allocatable": allocatable}]})),
        );
    }
    for index in 0..6 {
        let phase = if dice.one_in(8) { "Released" } else { "Available" };
        let free = volume(dice, &format!("free-{index}")).with(json!({"status": {"phase": phase}}));
        let reserved = dice.maybe(8, |dice| json!({"namespace": "blue", "name": any_claim(dice)}));
        objects.push(
            free.spec(
                json!({"storageClassName": dice.pick(&["local", "local", "made"]), "claimRef": reserved}),
            ),
        );
    }
    objects.push(volume(dice, "lingering"));
    let attachment = json!({"attacher": DRIVER, "nodeName": dice.pick(nodes), "source": {"persistentVolumeName": "lingering"}});
    objects.push(named(STORAGE, "VolumeAttachment", "lingering").spec(attachment));
    objects.extend((0..CLAIMS).flat_map(|index| claim(dice, index)));
    objects
}

fn volume(dice: &mut Dice, name: &str) -> Value {
    let affinity = (!dice.one_in(3)).then(|| json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [dice.requirement(NODE_LABELS)]}]}}));
    named("v1", "PersistentVolume", name).labels(dice.map(2, &[("speed", &["fast", "slow"])])).spec(json!({
        "capacity": {"storage": dice.pick(SIZES)},
        "accessModes": dice.pick(&[&["ReadWriteOnce"][..], &["ReadWriteOnce", "ReadWriteMany"]]),
        "volumeMode": dice.maybe(8, |_| "Block".into()),
        "csi": {"driver": DRIVER, "volumeHandle": name},
        "nodeAffinity": affinity,
    }))
}

/// A claim in both namespaces, and the volumes that they are bound to if they are.
fn claim(dice: &mut Dice, index: usize) -> Vec<Value> {
    let mut objects = Vec::new();
    for namespace in ["blue", "green"] {
        let claim = named("v1", "PersistentVolumeClaim", &format!("claim-{index}")).with(json!({"metadata": {"namespace": namespace}})).spec(json!({
            "resources": {"requests": {"storage": dice.pick(SIZES)}},
            "accessModes": [dice.pick(&["ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"])],
            "storageClassName": dice.pick(&["local", "local", "local", "made", "made", "made", "made", "immediate"]),
            "selector": dice.maybe(6, |_| json!({"matchLabels": {"speed": "fast"}})),
        }));
        let name = format!("{namespace}-{index}");
        let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
        let bound = annotated("pv.kubernetes.io/bind-completed", "yes").spec(json!({"volumeName": name}));
        let claim = match dice.0.u8(..40) {
            0 => claim.with(annotated("volume.kubernetes.io/selected-node", "gone")),
            1 => claim.with(bound).with(json!({"status": {"phase": "Lost"}})),
            2 => claim.with(bound),
            3..=20 => {
                let key = dice.pick(&[ZONE, "failure-domain.beta.kubernetes.io/zone"]);
                let zones = if dice.one_in(2) {
                    json!({key: dice.pick(&["z1", "z1__z2", "z2__z3"])})
                } else {
                    json!({})
                };
                objects.push(volume(dice, &name).labels(zones));
                claim.with(bound)
            }
            _ => claim,
        };
        objects.push(claim);
    }
    objects
}

/// One name in so many is of no claim.
fn any_claim(dice: &mut Dice) -> String {
    if dice.one_in(30) { "absent".into() } else { format!("claim-{}", dice.0.usize(..CLAIMS)) }
}

pub(super) fn pod_volumes(dice: &mut Dice) -> Value {
    let first = match dice.0.u8(..24) {
        0 => {
            let spec =
                json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
            json!({"ephemeral": {"volumeClaimTemplate": {"spec": spec}}})
        }
        1..=4 => {
            json!({"iscsi": {"targetPortal": "10.0.0.1", "iqn": "iqn.2001-04.com.example:disk", "lun": 0, "readOnly": dice.one_in(2)}})
        }
        _ => json!({"persistentVolumeClaim": {"claimName": any_claim(dice)}}),
    };
    let second = json!({"persistentVolumeClaim": {"claimName": any_claim(dice)}});
    let volumes = if dice.one_in(4) && second != first { vec![first, second] } else { vec![first] };
    volumes
        .into_iter()
        .zip(["first", "second"])
        .map(|(volume, name)| volume.with(json!({"name": name})))
        .collect()
}
