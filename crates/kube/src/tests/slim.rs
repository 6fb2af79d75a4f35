//! A field that conversion reads and `Slim` does not list would silently read as absent.

use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::storage::v1::CSIDriver;
use plimsoll_engine::model::Key;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{decode, now};
use crate::slim::Newer;
use crate::{Convert, Slim, convert};

/// They have every field that scheduling reads.
fn objects() -> Value {
    include_str!("../../fixtures/objects.json")
        .replace(r##""hostPort": "#""##, r#""hostPort": 80"#)
        .parse()
        .unwrap()
}

fn full<K: DeserializeOwned>(object: &Value) -> Slim<K> {
    Slim { object: decode(object), newer: Newer::default() }
}

fn converts_alike<K: DeserializeOwned>(object: &Value)
where
    Slim<K>: Convert,
{
    let updates = |object: Slim<K>| format!("{:#?}", Slim::updates(Key::default(), Some(object)));
    assert_eq!(updates(decode(object)), updates(full(object)));
}

#[test]
fn a_slim_pod_converts_as_a_full_one() {
    let waiting = objects()["pod"].take();
    let mut leaving = waiting.clone();
    leaving["metadata"]["deletionTimestamp"] = objects()["terminating"]["deletionTimestamp"].take();
    leaving["metadata"]["name"] = "web".into();
    leaving["metadata"]["uid"] = "2".into();
    leaving["spec"]["nodeName"] = "odd".into();
    leaving["spec"]["preemptionPolicy"] = "Never".into();
    leaving["spec"]["resources"] = json!({"requests": {"cpu": "7"}});
    leaving["spec"]["resourceClaims"] = json!([{"name": "gpu"}]);
    leaving["status"]["qosClass"] = "BestEffort".into();
    leaving["status"]["initContainerStatuses"] =
        json!([{"name": "sidecar-#", "resources": {"requests": {"memory": "9Gi"}}}]);
    let converted =
        |pod: Slim<Pod>| (convert::pod(&pod, now()), convert::extras(&pod), convert::may_move(&pod));
    for pod in [waiting, leaving] {
        assert_eq!(converted(decode(&pod)), converted(full(&pod)));
    }
}

#[test]
fn so_do_the_other_slim_kinds() {
    let mut node = objects()["node"].take();
    node["spec"]["unschedulable"] = true.into();
    node["status"]["conditions"][0]["type"] = "DiskPressure".into();
    converts_alike::<Node>(&node);
    let set = json!({"spec": objects()["budget"]["spec"]});
    converts_alike::<ReplicaSet>(&set);
    converts_alike::<StatefulSet>(&set);
    converts_alike::<CSIDriver>(&json!({"spec": {"storageCapacity": true}}));
}
