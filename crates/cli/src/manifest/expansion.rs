//! Every pod that would come of a manifest, for a plan. The API server is not asked.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::companions::Companions;
use super::contents::Contents;
use super::defaults::{apply_runtime_class, take_host_ports};
use super::quantities;
use super::stream::kind;
use super::workload::{Replica, Replicas, Workload, claim, name};
use crate::output::remark;

/// Kubernetes supports no more.
const MAX_PODS: u64 = 150_000;

/// The pods, with their controllers, claims and classes. A DaemonSet has one, which the plan gives to each node.
pub(crate) fn expand(bytes: &[u8], namespace: &str) -> Result<Vec<Value>> {
    let Contents { mut workloads, companions, remarks } = Contents::read(bytes, namespace)?;
    workloads.retain(|workload| !workload.needs_no_place);
    let pods: u64 = workloads.iter().map(|workload| u64::from(count(workload))).sum();
    ensure!(pods <= MAX_PODS, "its replicas come to {pods} pods: expected at most {MAX_PODS}");
    for text in remarks {
        remark(&text);
    }
    let mut all: Vec<_> = companions.0.iter().filter_map(companion).collect();
    for object in &all {
        quantities::check("spec", &object["spec"])
            .with_context(|| format!("{} {}", kind(object), name(object)))?;
    }
    for mut workload in workloads {
        check_quantities(&workload).with_context(|| workload.what.clone())?;
        complete(&mut workload, &companions);
        for note in &workload.notes {
            remark(&format!("{}: {note}", workload.what));
        }
        all.extend(controller(&workload));
        for index in 0..count(&workload) {
            let Replica { mut pod, claims } = workload.replica(index);
            pod["metadata"]["namespace"] = workload.namespace.as_str().into();
            pod["metadata"]["ownerReferences"] = workload.owner.iter().cloned().collect();
            all.extend(claims.into_iter().chain([pod]).map(with_uid));
        }
    }
    Ok(all)
}

fn count(workload: &Workload) -> u32 {
    match workload.replicas {
        Replicas::Count(count) => count,
        Replicas::OnePerNode => 1,
    }
}

fn check_quantities(workload: &Workload) -> Result<()> {
    let Replica { pod, claims } = workload.replica(0);
    quantities::check("its pod's spec", &pod["spec"])?;
    claims.iter().try_for_each(|claim| quantities::check("its claim's spec", &claim["spec"]))
}

fn companion(object: &Value) -> Option<Value> {
    match kind(object) {
        "PersistentVolumeClaim" => {
            Some(with_uid(claim(object["metadata"]["namespace"].as_str()?, name(object), object)))
        }
        "PriorityClass" | "StorageClass" | "ResourceClaim" | "ResourceClaimTemplate" | "PodGroup" => {
            Some(object.clone())
        }
        _ => None,
    }
}

fn complete(workload: &mut Workload, companions: &Companions) {
    let spec = &mut workload.template["spec"];
    take_host_ports(spec);
    if let Some(class) = companions.runtime_class(spec) {
        apply_runtime_class(spec, class);
    } else if spec["runtimeClassName"].is_string() && spec["overhead"].is_null() {
        workload.notes.push("The overhead and the node selector of its RuntimeClass are left out.".into());
    }
}

/// What spreads the pods by default.
fn controller(workload: &Workload) -> Option<Value> {
    let owner = workload.owner.as_ref().filter(|_| workload.selector().is_object())?;
    Some(json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "metadata": {"namespace": workload.namespace, "name": owner["name"]},
        "spec": {"selector": workload.selector()},
    }))
}

fn with_uid(mut object: Value) -> Value {
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    object["metadata"]["uid"] = format!("{namespace}/{}", name(&object)).into();
    object
}
