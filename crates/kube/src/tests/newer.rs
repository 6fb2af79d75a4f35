//! The fields that came after 1.34, from a snapshot to a decision.

use plimsoll_engine::{Engine, Outcome};
use plimsoll_load::Policy;
use serde_json::{Value, json};

use super::{NOW, now};
use crate::Snapshot;

fn node(name: &str, spec: &Value, status: &Value) -> Value {
    let mut node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": spec, "status": status});
    node["status"]["allocatable"]["pods"] = "9".into();
    node
}

/// The node that a pod with this spec gets, or else its message.
fn answer(version: &str, objects: &[Value], spec: &Value) -> String {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec});
    let file = json!({"version": 1, "takenAt": NOW, "serverVersion": version, "items": ([objects, &[pod]].concat())});
    let mut engine = Engine::new(Policy::default(), 1);
    Snapshot::read(file.to_string().as_bytes()).unwrap().updates().for_each(|update| engine.apply(update));
    match engine.schedule_next(now(), drop).unwrap().1.outcome {
        Outcome::Place(place) => place.node.into(),
        Outcome::Wait(wait) => wait.message,
    }
}

#[test]
fn a_pods_spec_says_which_features_its_node_must_declare() {
    let restarts =
        |action: &str| json!([{"restartPolicyRules": [{"action": "Restart"}, {"action": action}]}]);
    let mounts = |options: Value| json!([{"volumeMounts": [{"name": "a"}, {"bindMountOptions": options}]}]);
    let declaring = |features: Value| [node("a", &json!({}), &json!({"declaredFeatures": features}))];
    for (spec, feature) in [
        (json!({"containers": restarts("RestartAllContainers")}), "RestartAllContainersOnContainerExits"),
        (json!({"initContainers": restarts("RestartAllContainers")}), "RestartAllContainersOnContainerExits"),
        (json!({"hostNetwork": true, "hostUsers": false}), "UserNamespacesHostNetworkSupport"),
        (json!({"initContainers": mounts(json!(["noexec"]))}), "VolumeBindMountOptions"),
    ] {
        assert_eq!(answer("v1.37.3", &declaring(json!(["Other", feature])), &spec), "a");
        let message = answer("v1.37.3", &declaring(json!(["Other"])), &spec);
        assert!(
            message.contains(&format!("1 node(s) didn't match Pod's required features ({feature})")),
            "{message}"
        );
    }
    for spec in [
        json!({"containers": restarts("Restart")}),
        json!({"containers": mounts(json!([]))}),
        json!({"hostUsers": false}),
        json!({"hostNetwork": true, "hostUsers": true}),
    ] {
        assert_eq!(answer("v1.37.3", &declaring(Value::Null), &spec), "a", "{spec}");
    }
}

#[test]
fn gt_and_lt_compare_plain_integers_and_nothing_else() {
    for (taint, operator, bound, is_tolerated) in [
        ("950", "Gt", "900", true),
        ("900", "Gt", "900", false),
        ("1000", "Gt", "999", true),
        ("950", "Lt", "900", false),
        ("0", "Lt", "1", true),
        ("0", "Gt", "-1", true),
        ("9223372036854775807", "Gt", "1", true),
        ("9223372036854775808", "Gt", "1", false),
        ("0950", "Gt", "900", false),
        ("950", "Gt", "0900", false),
        ("950", "Gt", "+900", false),
        ("95.5", "Gt", "9", false),
        ("", "Lt", "9", false),
        ("950", "Gt", "", false),
    ] {
        let nodes = [node(
            "a",
            &json!({"taints": [{"key": "sla", "value": taint, "effect": "NoExecute"}]}),
            &json!({}),
        )];
        let fits = |key: &str, effect: &str| {
            let toleration = json!({"key": key, "operator": operator, "value": bound, "effect": effect});
            answer("v1.37.3", &nodes, &json!({"tolerations": [toleration]})) == "a"
        };
        assert_eq!(
            [fits("sla", ""), fits("sla", "NoExecute")],
            [is_tolerated; 2],
            "{taint} {operator} {bound}"
        );
        assert!(!fits("other", "") && !fits("sla", "NoSchedule"));
    }
}

#[test]
fn only_a_node_without_a_device_plugin_needs_dynamic_allocation() {
    const GPU: &str = "example.com/gpu";
    let class = json!({"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": {"extendedResourceName": GPU}});
    let objects = [
        class,
        node("plugin", &json!({}), &json!({"allocatable": {GPU: "1"}})),
        node("driver", &json!({}), &json!({})),
    ];
    let asking = |gpus: &str| json!({"containers": [{"resources": {"requests": {GPU: gpus}}}]});
    assert_eq!(answer("v1.37.3", &objects, &asking("1")), "plugin");
    let message = answer("v1.37.3", &objects, &asking("2"));
    assert!(message.contains("1 Insufficient example.com/gpu, 1 cannot allocate all claims"), "{message}");
}

#[test]
fn an_image_volume_draws_its_pod_from_1_37_on() {
    let holding = |name: &str, image: &str, mib: i64| {
        node(name, &json!({}), &json!({"images": [{"names": [image], "sizeBytes": mib << 20}]}))
    };
    let nodes = [holding("has-server", "server:1", 300), holding("has-model", "model:latest", 3000)];
    let spec = json!({"containers": [{"image": "server:1"}], "volumes": [{"name": "a", "image": {"reference": "model"}}]});
    assert_eq!(["v1.36.4", "v1.37.0-eks-1"].map(|it| answer(it, &nodes, &spec)), ["has-server", "has-model"]);
}
