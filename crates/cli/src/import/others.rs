//! The objects that hold no settings. Some of them show that Koordinator has to stay.

use std::collections::BTreeMap;

use serde_json::Value;

use super::field::Field;
use super::objects::Object;
use super::report::Report;
use super::{crane, prometheus};
use crate::spell::some;

const GANGS: &str = "gangs without a PodGroup";

pub(super) fn examine(objects: &[&Object], report: &mut Report) {
    let (mut needs, mut dropped) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for object in objects {
        for need in needs_of(object) {
            needs.entry(need).or_default().push(object.title());
        }
        let mut lose = |what: &str, reason| {
            dropped.entry((&object.file, what.to_owned(), reason)).or_default().push(object.name());
        };
        let metadata = &object.pod().unwrap_or(&object.value)["metadata"];
        if keys(&metadata["annotations"]).any(crane::is_annotation) {
            lose("crane's annotations", "they are never read as load");
        }
        if keys(&metadata["annotations"])
            .any(|key| key.starts_with("scheduling.koordinator.sh/load-estimated-"))
        {
            lose("scheduling.koordinator.sh/load-estimated-*", "workloads' profiles give the estimates");
        }
        if let Some(address) = object.pod().and_then(prometheus_address) {
            prometheus::carry_over(
                &Field { path: "--prometheus-address".into(), ..object.field() },
                address,
                report,
            );
        } else if object.kind != "Node" {
            lose(&format!("kind {}", object.kind), "nothing in it becomes part of a policy");
        }
        if let ("ClusterColocationProfile", Some(name)) =
            (object.kind.as_str(), object.value["spec"]["schedulerName"].as_str())
        {
            report.warn(format!(
                "{} gives pods the schedulerName {name}, so the webhook passes over them.",
                object.title()
            ));
        }
    }
    for ((file, path, reason), names) in dropped {
        let names = some(names.into_iter().filter(|name| !name.is_empty()));
        let reason = if names.is_empty() { reason.into() } else { format!("{names}: {reason}") };
        report.dropped(&Field { path, ..Field::root(file, &Value::Bool(true)) }, reason);
    }
    for (need, titles) in needs {
        let titles = some(titles.iter().map(String::as_str));
        report.warn(format!("Plimsoll does not provide {need}. Koordinator MUST STAY for {titles}."));
    }
}

fn keys(map: &Value) -> impl Iterator<Item = &str> {
    map.as_object().into_iter().flat_map(|map| map.keys().map(String::as_str))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// That of crane's controller, if this is its pod.
fn prometheus_address(pod: &Value) -> Option<&str> {
    let words =
        items(&pod["spec"]["containers"]).flat_map(|it| items(&it["command"]).chain(items(&it["args"])));
    let mut words = words.filter_map(Value::as_str);
    let rest = words.find_map(|word| word.strip_prefix("--prometheus-address"))?;
    if rest.is_empty() { words.next() } else { rest.strip_prefix('=') }
}

/// What the object relies on Koordinator for.
fn needs_of(object: &Object) -> Vec<&'static str> {
    let pod = object.pod().unwrap_or(&object.value);
    let (labels, annotations) = (&pod["metadata"]["labels"], &pod["metadata"]["annotations"]);
    let containers = items(&pod["spec"]["containers"]).chain(items(&pod["spec"]["initContainers"]));
    let resources = containers.flat_map(|it| ["requests", "limits"].map(|key| &it["resources"][key]));
    let names = resources.flat_map(keys).chain(keys(labels)).chain(keys(annotations));
    let mut needs: Vec<_> = names.filter_map(need_behind).collect();
    needs.extend(match object.kind.as_str() {
        "Reservation" => Some("Reservations"),
        "ElasticQuota" => Some("ElasticQuotas"),

        _ => {
            matches!(labels["koordinator.sh/qosClass"].as_str(), Some("LSE" | "LSR")).then_some("CPU binding")
        }
    });
    needs.sort_unstable();
    needs.dedup();
    needs
}

/// What a resource, a label or an annotation of this name asks for.
fn need_behind(name: &str) -> Option<&'static str> {
    const PREFIXES: [(&str, &str); 12] = [
        ("kubernetes.io/batch-", "kubernetes.io/batch-cpu and batch-memory"),
        ("kubernetes.io/mid-", "kubernetes.io/mid-cpu and mid-memory"),
        (
            "node.koordinator.sh/resource-amplification-ratio",
            "node.koordinator.sh/resource-amplification-ratio",
        ),
        ("scheduling.koordinator.sh/reservation-", "Reservations"),
        ("quota.scheduling.koordinator.sh/", "ElasticQuotas"),
        ("gang.scheduling.koordinator.sh/", GANGS),
        ("pod-group.scheduling.sigs.k8s.io", GANGS),
        ("scheduling.koordinator.sh/resource-spec", "CPU binding"),
        ("node.koordinator.sh/cpu-bind-policy", "CPU binding"),
        ("koordinator.sh/gpu", "shared GPUs"),
        ("kubernetes.io/gpu-core", "shared GPUs"),
        ("kubernetes.io/gpu-memory", "shared GPUs"),
    ];
    PREFIXES.into_iter().find(|(prefix, _)| name.starts_with(prefix)).map(|(_, need)| need)
}
