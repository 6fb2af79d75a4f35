use k8s_openapi::api::core::v1 as api;
use plimsoll_engine::model::{Effect, Operator};
use serde_json::{Value, json};

use super::{NOW, decode, now};
use crate::convert::{self, storage};
use crate::slim::Slim;

fn pod(metadata: &Value, spec: &Value, status: &Value) -> Slim<api::Pod> {
    decode(&json!({"metadata": metadata, "spec": spec, "status": status}))
}

#[test]
fn a_field_that_restricts_placement_and_cannot_be_honoured_is_named() {
    let container = |fields: Value| json!({"initContainers": [fields]});
    let spread =
        json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "maxDomains": 2});
    for (spec, named) in [
        (json!({"workloadRef": {"name": "job"}}), Some("spec.workloadRef")),
        (json!({"schedulingGroup": {"podGroupName": "job"}}), None),
        (json!({"tolerations": [{"key": "sla", "operator": "Like", "value": "9*"}]}), Some("operator Like")),
        (
            json!({"affinity": {"nodeAffinity": {"requiredAlways": {}}}}),
            Some("spec.affinity.nodeAffinity.requiredAlways"),
        ),
        (json!({"topologySpreadConstraints": [spread]}), Some("spec.topologySpreadConstraints.0.maxDomains")),
        (
            container(json!({"resources": {"requests": {"deviceclass.resource.kubernetes.io/gpu": "1"}}})),
            None,
        ),
        (json!({"hostNetwork": true, "hostUsers": false}), None),
        (json!({"tolerations": [{"key": "sla", "operator": "Gt", "value": "9"}]}), None),
        (json!({"hostUsers": false, "workloadRef": null, "somethingElse": 1}), None),
    ] {
        let reason = convert::extras(&pod(&json!({}), &spec, &Value::Null)).unsupported;
        assert_eq!(reason.is_some(), named.is_some(), "{spec}");
        assert!(
            reason.as_ref().zip(named).is_none_or(|(reason, named)| reason.contains(named)),
            "{reason:?}"
        );
    }
}

#[test]
fn a_taint_of_an_unknown_effect_keeps_pods_off() {
    let node = convert::node(&decode(&json!({"spec": {"taints": [{"key": "new", "effect": "NoAdmit"}]}})));
    assert_eq!(node.taints[0].effect, Effect::NoSchedule);
}

#[test]
fn a_kubelets_clock_starts_no_pod_before_its_bind_or_in_the_future() {
    const BOUND: &str = "2026-12-25T07:59:00Z";
    let started = |at: &str| {
        let scheduled = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": BOUND});
        let status = json!({"phase": "Running", "startTime": at, "conditions": [scheduled]});
        convert::pod(&pod(&json!({}), &json!({"nodeName": "a"}), &status), now())
            .life
            .started_at
            .unwrap()
            .to_string()
    };
    assert_eq!(["2026-12-25T07:00:00Z", NOW, "2026-12-25T09:00:00Z"].map(started), [BOUND, NOW, BOUND]);
}

#[test]
fn local_data_keeps_a_pod_in_place_unless_its_owner_says_otherwise() {
    const SAFE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    const VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
    let in_memory = json!([{"name": "envoy", "emptyDir": {"medium": "Memory"}}]);
    let on_disk = json!([{"name": "cache", "emptyDir": {}}, {"name": "logs", "hostPath": {"path": "/logs"}}]);
    for (annotations, volumes, may_move) in [
        (json!({}), &in_memory, true),
        (json!({}), &on_disk, false),
        (json!({SAFE: "true"}), &on_disk, true),
        (json!({VOLUMES: "logs, cache"}), &on_disk, true),
        (json!({VOLUMES: "cache"}), &on_disk, false),
        (json!({SAFE: "true", "karpenter.sh/do-not-disrupt": "true"}), &in_memory, false),
        (json!({SAFE: "False"}), &in_memory, false),
        (json!({"scheduling.k8s.io/group-name": "job"}), &in_memory, false),
    ] {
        let pod = pod(&json!({"annotations": annotations}), &json!({"volumes": volumes}), &Value::Null);
        assert_eq!(convert::may_move(&pod), may_move, "{annotations} with {volumes}");
    }
}

#[test]
fn a_migrated_volume_also_names_its_zone_in_its_drivers_words() {
    let zone = json!({"key": "failure-domain.beta.kubernetes.io/zone", "operator": "In", "values": ["east"]});
    for (source, key) in [
        (json!({"cinder": {"volumeID": "a"}}), "topology.cinder.csi.openstack.org/zone"),
        (json!({"vsphereVolume": {"volumePath": "a"}}), "topology.csi.vmware.com/zone"),
    ] {
        let mut spec = source.clone();
        spec["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}});
        let labels = json!({"labels": {"topology.kubernetes.io/zone": "east"}});
        for volume in [json!({"spec": spec}), json!({"metadata": labels, "spec": source})] {
            let terms = storage::volume(decode(&volume)).node_affinity.unwrap().0;
            let translated = terms.iter().map(|term| &term.labels.0[0]).find(|it| it.key == key).unwrap();
            assert_eq!(translated.operator, Operator::In(vec!["east".into()]));
        }
    }
}

#[test]
fn a_custom_controller_is_not_taken_for_the_built_in_one_of_its_kind() {
    let workload = |api_version: &str| {
        let owner = json!({"apiVersion": api_version, "kind": "StatefulSet", "name": "db", "uid": "1", "controller": true});
        convert::identity(&decode(&json!({"namespace": "shop", "ownerReferences": [owner]})))
            .workload()
            .to_string()
    };
    assert_eq!(
        ["apps/v1", "apps.kruise.io/v1beta1"].map(workload),
        ["shop/StatefulSet/db", "shop/Controller/db"]
    );
}
