use plimsoll_load::sizing::{Exemption, State};
use serde_json::{Value, json};

use super::pod;

/// A running replica, but for what `change` does.
fn read(pointer: &str, value: Value) -> plimsoll_load::sizing::Pod {
    let requests = json!({"requests": {"cpu": "1", "memory": "1Gi"}});
    let mut object = json!({
        "metadata": {"name": "web-1", "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": true}]},
        "spec": {"nodeName": "a", "containers": [{"name": "main", "resources": requests}]},
        "status": {"phase": "Running", "containerStatuses": [{"name": "main", "state": {"running": {}}, "resources": requests}]},
    });
    let (parent, field) = pointer.rsplit_once('/').unwrap();
    object.pointer_mut(parent).unwrap()[field] = value;
    pod(&serde_json::from_value(object).unwrap())
}

#[test]
fn each_kind_of_pod_that_is_never_touched_says_why() {
    let owner = |version: &str, kind: &str| json!([{"apiVersion": version, "kind": kind, "name": "a", "uid": "1", "controller": true}]);
    for (pointer, value, expected) in [
        ("/spec/priority", json!(1000), None),
        ("/metadata/annotations", json!({"plimsoll.dev/do-not-size": "false"}), None),
        ("/metadata/annotations", json!({"plimsoll.dev/do-not-size": "true"}), Some(Exemption::OptedOut)),
        ("/metadata/labels", json!({"plimsoll.dev/opt-out": ""}), Some(Exemption::OptedOut)),
        ("/metadata/annotations", json!({"plimsoll.dev/sizes": "{"}), Some(Exemption::UnreadableRecord)),
        ("/metadata/ownerReferences", json!([]), Some(Exemption::NoOwner)),
        ("/metadata/ownerReferences", owner("apps/v1", "DaemonSet"), Some(Exemption::DaemonSet)),
        ("/metadata/ownerReferences", owner("batch/v1", "Job"), Some(Exemption::Job)),
        ("/metadata/ownerReferences", owner("example.org/v1", "Cluster"), Some(Exemption::OtherController)),
        ("/spec/containers/0/resources", json!({}), Some(Exemption::BestEffort)),
        ("/spec/containers/0/resources/limits", json!({"cpu": "1000m"}), None),
        (
            "/spec/containers/0/resources/limits",
            json!({"cpu": "1000m", "memory": "1024Mi"}),
            Some(Exemption::Guaranteed),
        ),
        ("/spec/priority", json!(2_000_000_000), Some(Exemption::SystemCritical)),
        ("/spec/os", json!({"name": "windows"}), Some(Exemption::Windows)),
        ("/spec/resources", json!({"requests": {"cpu": "2"}}), Some(Exemption::PodLevel)),
    ] {
        assert_eq!(read(pointer, value.clone()).exemption, expected, "{pointer}: {value}");
    }
}

#[test]
fn a_request_that_is_read_or_restarts_its_container_is_exempt_alone() {
    let field = |container: &str| json!({"resourceFieldRef": {"containerName": container, "resource": "requests.cpu"}});
    let file = |container| json!({"items": [{"path": "cpu", "resourceFieldRef": field(container)["resourceFieldRef"]}]});
    let is_read = [Some(Exemption::ReadByContainer), None];
    for (pointer, value, expected) in [
        ("/spec/containers/0/env", json!([{"name": "A", "valueFrom": field("")}]), is_read),
        ("/spec/containers/0/env", json!([{"name": "A", "valueFrom": field("other")}]), [None, None]),
        ("/spec/volumes", json!([{"name": "a", "downwardAPI": file("main")}]), is_read),
        (
            "/spec/volumes",
            json!([{"name": "a", "projected": {"sources": [{"downwardAPI": file("main")}]}}]),
            is_read,
        ),
        (
            "/spec/containers/0/resizePolicy",
            json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]),
            [None, Some(Exemption::Restarts)],
        ),
    ] {
        assert_eq!(
            read(pointer, value.clone()).requests.iter().map(|it| it.exemption).collect::<Vec<_>>(),
            expected,
            "{value}"
        );
    }
}

#[test]
fn room_is_free_only_once_the_status_shows_it_and_an_old_kubelets_pod_is_fixed() {
    let lowered = read("/spec/containers/0/resources/requests/cpu", "200m".into());
    assert_eq!((lowered.state, lowered.total.cpu as i64), (State::Resizing, 1000));
    assert_eq!(read("/status/containerStatuses/0/resources", Value::Null).state, State::Fixed);
    let init =
        read("/spec/initContainers", json!([{"name": "init", "resources": {"requests": {"cpu": "700m"}}}]));
    assert_eq!(
        (init.state, init.requests.len(), init.total_with(|_| 25).cpu as i64),
        (State::Running, 2, 700)
    );
}
