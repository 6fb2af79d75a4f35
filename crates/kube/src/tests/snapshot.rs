use plimsoll_engine::Update;
use serde_json::{Value, json};

use super::NOW;
use crate::{Snapshot, SnapshotError};

fn read(version: u32, items: &Value) -> Result<Snapshot, SnapshotError> {
    Snapshot::read(json!({"version": version, "takenAt": NOW, "items": items}).to_string().as_bytes())
}

fn pod(name: &str, spec: &Value, phase: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec, "status": {"phase": phase}})
}

#[test]
fn only_pods_that_hold_room_or_wait_for_it_count() {
    let items = json!([
        pod("running", &json!({"nodeName": "a"}), "Running"),
        pod("finished", &json!({"nodeName": "a"}), "Succeeded"),
        pod("waiting", &json!({"schedulerName": "other"}), "Pending"),
        pod("gated", &json!({"schedulingGates": [{"name": "quota"}]}), "Pending"),
        {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "spec": {"selector": 1}},
    ]);
    let pods = read(1, &items).unwrap().updates().filter_map(|update| match update {
        Update::Placed(placement) => Some(format!("{} on {}", placement.pod.key.name, placement.node)),
        Update::Pending(pod) => Some(pod.key.name.to_string()),
        _ => None,
    });
    assert_eq!(pods.collect::<Vec<_>>(), ["running on a", "waiting"]);
}

#[test]
fn an_error_names_its_cause() {
    let error = |result: Result<Snapshot, SnapshotError>| result.unwrap_err().to_string();
    assert_eq!(
        error(read(2, &json!("anything"))),
        "the snapshot has version 2, and this release reads version 1"
    );
    let odd = json!({"version": 1, "takenAt": NOW, "serverVersion": "latest", "items": []});
    assert_eq!(
        error(Snapshot::read(odd.to_string().as_bytes())),
        r#"serverVersion: "latest" is not a version such as v1.37.3"#
    );
    let items =
        json!([pod("sound", &json!({}), "Pending"), pod("odd", &json!({"priority": "high"}), "Pending")]);
    assert!(error(read(1, &items)).starts_with(r#"items[1]: invalid type: string "high""#));
    assert!(
        error(Snapshot::read(br#"{"items": []}"#)).starts_with("not a snapshot: missing field `version`")
    );
}
