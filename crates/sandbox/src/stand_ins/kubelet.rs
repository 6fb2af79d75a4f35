//! Plays the kubelet for every Node: renews its Lease, starts its pods, and removes them when their time is up.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use plimsoll_engine::model::Quantity;
use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
use plimsoll_runtime::kubernetes::{Key, Watched, call, watch};
use plimsoll_runtime::{Status, now, ticker};
use serde_json::json;
use tokio::task::JoinSet;

use super::Machines;
use super::machine::Tenant;
use crate::objects::{USES_CPU, USES_MEMORY, With, named};

pub(super) async fn renew_leases(client: Client) {
    let (mut ticker, leases) =
        (ticker(Duration::from_secs(10)), Api::<Lease>::namespaced(client.clone(), "kube-node-lease"));
    loop {
        ticker.tick().await;
        let Ok(nodes) = call(Api::<Node>::all(client.clone()).list_metadata(&ListParams::default())).await
        else {
            continue;
        };
        for name in nodes.iter().map(ResourceExt::name_any) {
            let spec = json!({"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": MicroTime(now().into())});
            let lease = named("coordination.k8s.io/v1", "Lease", &name).spec(spec);
            // The next round makes up for a failure.
            let _ =
                call(leases.patch(&name, &PatchParams::apply("kubelet").force(), &Patch::Apply(lease))).await;
        }
    }
}

pub(super) async fn run_pods(client: Client, machines: Machines) {
    let mut events =
        pin!(watch(Api::<Pod>::all(client.clone()), "spec.nodeName!=", Status::default().optional("pods")));
    let (mut running, mut chores) = (HashMap::<Key, (String, String)>::new(), JoinSet::new());
    while let Some(event) = events.next().await {
        while chores.try_join_next().is_some() {}
        let (key, pod) = match event {
            Watched::Applied(pod) => ((pod.namespace().unwrap_or_default(), pod.name_any()), Some(pod)),
            Watched::Deleted(key) => (key, None),
            Watched::Listed | Watched::Absent => continue,
        };
        if let Some((node, uid)) = running.remove(&key) {
            machines.edit(&node, |machine| machine.pods.remove(&uid));
        }
        let Some(pod) = pod else { continue };
        if phase(&pod) == "Running" {
            let (node, uid) = (
                pod.spec.iter().filter_map(|it| it.node_name.clone()).collect::<String>(),
                pod.uid().unwrap_or_default(),
            );
            let started_at =
                pod.status.as_ref().and_then(|it| it.start_time.as_ref()).map_or_else(now, |it| it.0.into());
            let tenant = Tenant { key: key.clone(), usage: usage(&pod), started_at };
            machines.edit(&node, |machine| machine.pods.insert(uid.clone(), tenant));
            running.insert(key.clone(), (node, uid));
        }
        chores.spawn(tend(Api::namespaced(client.clone(), &key.0), pod));
    }
}

fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
}

fn usage(pod: &Pod) -> Usage {
    let parse = |text: &str| text.parse::<Quantity>().ok();
    let requested = |resource: &str| -> Vec<Quantity> {
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        containers
            .filter_map(|it| parse(&it.resources.as_ref()?.requests.as_ref()?.get(resource)?.0))
            .collect()
    };
    let used = |annotation, resource| {
        pod.annotations()
            .get(annotation)
            .and_then(|text| parse(text))
            .map_or_else(|| requested(resource), |it| vec![it])
    };
    Usage {
        cpu: used(USES_CPU, "cpu").iter().map(|it| it.millis() as f64).sum(),
        memory: used(USES_MEMORY, "memory").iter().map(|it| it.units() as f64).sum(),
    }
}

/// Takes a pod one step on. If it has changed meanwhile the step fails, and the change brings it here again.
async fn tend(pods: Api<Pod>, pod: Pod) {
    if let Some(deadline) = &pod.metadata.deletion_timestamp {
        tokio::time::sleep(Time::from(deadline.0).since(now())).await;
        let preconditions = Preconditions { uid: pod.uid(), resource_version: None };
        let _ =
            call(pods.delete(
                &pod.name_any(),
                &DeleteParams::default().grace_period(0).preconditions(preconditions),
            ))
            .await;
        return;
    }
    let condition = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": now().to_string()});
    let runs_to_an_end =
        pod.spec.as_ref().is_some_and(|spec| spec.restart_policy.as_deref() != Some("Always"));
    let status = match phase(&pod) {
        "Pending" => {
            json!({"phase": "Running", "startTime": now().to_string(), "conditions": (["ContainersReady", "Ready"].map(condition))})
        }
        "Running" if runs_to_an_end => json!({"phase": "Succeeded"}),
        "Running" if let Some(status) = super::resizing::status(&pod) => status,
        _ => return,
    };
    let patch = json!({"metadata": {"resourceVersion": pod.resource_version()}, "status": status});
    let _ = call(pods.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Strategic(patch))).await;
}
