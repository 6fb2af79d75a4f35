//! `plimsoll waste --patch`.

use anyhow::{Result, ensure};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use plimsoll_kube::sizing::requests_patch;
use plimsoll_load::profile::Workload;
use plimsoll_load::sizing::Request;
use serde_json::{Value, json};

use super::survey::Survey;
use crate::cluster::{Cluster, code};
use crate::output::{Format, remark};
use crate::spell::count;

pub(super) async fn print(survey: &Survey<'_>, cluster: &Cluster, format: Format) -> Result<()> {
    ensure!(
        survey.unseen.is_empty(),
        "no patch is safe without the right to list {}",
        survey.unseen.join(" and ")
    );
    let (mut patches, mut unripe) = (Vec::new(), 0);
    for (workload, pods) in survey.workloads() {
        let Some(pod) = pods.first() else { continue };
        let advice = pod.requests.iter().filter_map(|request| Some((request, survey.advise(pod, request)?)));
        let due = advice
            .filter(|(request, advice)| advice.exemption.is_none() && advice.size != pod.declared(request));
        let (mut ripe, early): (Vec<_>, Vec<_>) = due.partition(|(_, advice)| advice.is_ripe);
        unripe += early.len() as u64;
        if ripe.is_empty() {
            continue;
        }
        let group = if workload.kind == "ReplicationController" { "" } else { "apps" };
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", &workload.kind));
        // A patch would add a container that a webhook has injected, without its image.
        if let Some(template) = template(cluster, &kind, workload).await? {
            ripe.retain(|(request, _)| has(&template, request));
        }
        patches.extend((!ripe.is_empty()).then(|| {
            json!({
                "apiVersion": kind.api_version,
                "kind": kind.kind,
                "metadata": {"name": workload.name, "namespace": workload.namespace},
                "spec": {"template": {"spec": requests_patch(ripe.iter().map(|(request, advice)| (*request, advice.size)))}},
            })
        }));
    }
    if unripe > 0 {
        remark(&format!("Left out for want of enough recent data: {}.", count(unripe, "change")));
    }
    if format == Format::Json {
        return format.print(&patches, |_| String::new());
    }
    let documents = patches.iter().map(|patch| Ok(format!("---\n{}", serde_saphyr::to_string(patch)?)));
    let text = documents.collect::<Result<String>>()?;
    Format::Table.print(&(), |()| if text.is_empty() { "# No request should change.".into() } else { text })
}

/// The `spec` of a workload's pods, if it can be read.
async fn template(cluster: &Cluster, kind: &ApiResource, workload: &Workload) -> Result<Option<Value>> {
    let api = Api::namespaced_with(cluster.client.clone(), &workload.namespace, kind);
    match cluster.get::<DynamicObject>(&api, &workload.name).await {
        Ok(object) => Ok(object.data.pointer("/spec/template/spec").cloned()),
        Err(error) if matches!(code(&error), Some(403 | 404)) => {
            remark(&format!(
                "{workload} cannot be read, so see that it is of that kind and has these containers."
            ));
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

fn has(template: &Value, request: &Request) -> bool {
    let list = &template[if request.is_sidecar { "initContainers" } else { "containers" }];
    list.as_array().into_iter().flatten().any(|container| container["name"] == request.container)
}
