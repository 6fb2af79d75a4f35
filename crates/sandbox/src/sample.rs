//! The nodes and the workload of the demo and of the compose file.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::objects::{USES_MEMORY, With, controller, hoarder, node, pod};
use crate::{Objects, until};

/// The Node that has this machine's real load.
pub const THIS_MACHINE: &str = "this-machine";
/// Each stand-in, the share of its CPU that is in use, and the cores that a pod on it requests but never uses.
pub const STAND_INS: [(&str, f64, u32); 4] =
    [("idle", 0.05, 4), ("light", 0.2, 1), ("busy", 0.4, 1), ("hot", 0.8, 0)];
/// Each Deployment, its replicas, and the CPU of each.
const DEPLOYMENTS: [(&str, usize, &str); 2] = [("web", 8, "250m"), ("worker", 4, "500m")];

/// This machine's Node, and the pods that hoard the stand-ins' CPU.
pub fn scenery() -> Result<Vec<Value>> {
    let memory = std::fs::read_to_string("/proc/meminfo")?;
    let kibibytes = memory.split_whitespace().nth(1).context("/proc/meminfo is empty")?;
    let real =
        json!({"cpu": std::thread::available_parallelism()?.to_string(), "memory": format!("{kibibytes}Ki")});
    let machine = node(THIS_MACHINE).with(json!({"status": {"capacity": real, "allocatable": real}}));
    Ok(STAND_INS
        .iter()
        .map(|(name, _, unused)| alive(hoarder(name, &unused.to_string())))
        .chain([machine])
        .collect())
}

/// The two Deployments that the demo places.
pub fn workload() -> [Value; 2] {
    DEPLOYMENTS.map(|(name, replicas, cpu)| {
        controller("Deployment", &pod(name, cpu)).spec(json!({"replicas": replicas}))
    })
}

/// Waits until a Node has lost the taint that new ones get and has an annotation, and returns its CPU's.
pub async fn measured(objects: &Objects, name: &str) -> Result<String> {
    until(async || {
        let node = objects.get(&node(name)).await?;
        ensure!(node["spec"]["taints"].is_null(), "{name} is still tainted");
        let mut annotations = node["metadata"]["annotations"].as_object().into_iter().flatten();
        let cpu = annotations
            .find(|(key, _)| key.starts_with("load.plimsoll.dev/cpu-avg"))
            .and_then(|(_, value)| value.as_str());
        cpu.map(String::from).with_context(|| format!("{name} has no annotation"))
    })
    .await
}

/// Waits until the workload runs, checks that it has followed the load and is kept apart, and returns each pod's node.
pub async fn outcome(objects: &Objects) -> Result<BTreeMap<String, String>> {
    let placed = until(async || {
        let pods = objects
            .pods()
            .await?
            .into_iter()
            .filter(|pod| DEPLOYMENTS.iter().any(|(app, ..)| pod.name_any().starts_with(app)));
        let running =
            pods.filter(|pod| pod.status.iter().any(|status| status.phase.as_deref() == Some("Running")));
        let placed: BTreeMap<_, _> =
            running.filter_map(|pod| Some((pod.name_any(), pod.spec?.node_name?))).collect();
        ensure!(
            placed.len() == DEPLOYMENTS.iter().map(|it| it.1).sum::<usize>(),
            "only {} pods run",
            placed.len()
        );
        Ok(placed)
    })
    .await?;
    let on = |node| placed.values().filter(|it| *it == node).count();
    ensure!(
        on("hot") == 0 && on("idle") >= on("busy").max(1),
        "the pods did not follow the load: {placed:?}"
    );
    for (app, ..) in DEPLOYMENTS {
        let counts = ["idle", "light", "busy"].map(|node| replicas_on(&placed, app, node));
        ensure!(
            counts.iter().max().zip(counts.iter().min()).is_some_and(|(most, least)| most - least <= 1),
            "the replicas of {app} were not kept apart: {placed:?}"
        );
    }
    Ok(placed)
}

fn replicas_on(placed: &BTreeMap<String, String>, app: &str, node: &str) -> usize {
    placed.iter().filter(|(pod, on)| pod.starts_with(app) && *on == node).count()
}

/// How many replicas of each Deployment each node has.
pub fn table(placed: &BTreeMap<String, String>) -> String {
    let row = |node: &str, cells: [String; 2]| format!("{node:<15}{:<6}{}\n", cells[0], cells[1]);
    let nodes = STAND_INS.iter().map(|it| it.0).chain([THIS_MACHINE]);
    let rows =
        nodes.map(|node| row(node, DEPLOYMENTS.map(|(app, ..)| replicas_on(placed, app, node).to_string())));
    row("NODE", DEPLOYMENTS.map(|(app, ..)| app.to_uppercase())) + &rows.collect::<String>()
}

/// A pod that used no memory at all would not be measured.
fn alive(pod: Value) -> Value {
    pod.with(json!({"metadata": {"annotations": {USES_MEMORY: "32Mi"}}}))
}
