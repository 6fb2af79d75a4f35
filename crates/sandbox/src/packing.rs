//! Fills the nodes of Alibaba's GPU trace with its pods, in the simulator.

use std::path::Path;

use anyhow::{Context, Result, bail};
use plimsoll_engine::Engine;
use plimsoll_kube::config::Rules;
use plimsoll_load::Policy;
use plimsoll_sim::gpus::{Shape, allocated_before_refusal};
use serde_json::{Value, json};

/// The GPUs that each scheduler has given out before its first refusal.
#[derive(Debug)]
pub struct Packing {
    /// How many the cluster has.
    pub gpus: u64,
    /// Each scheduler's name, and its figure for each seed. Plimsoll is the first.
    pub allocated: Vec<(&'static str, Vec<u64>)>,
}

/// What a node of the trace offers, or a pod requests.
#[non_exhaustive]
pub struct Row {
    /// The node's or the pod's.
    pub name: String,
    /// Of CPU.
    pub millicores: u32,
    /// Of memory.
    pub mebibytes: u32,
    /// How many whole GPUs.
    pub gpus: u32,
}

/// A pod that asks for part of a GPU takes a whole one.
pub fn compare(openb: &Path, seeds: u64) -> Result<Packing> {
    let shape =
        |row: Row| Shape::new(row.millicores.into(), f64::from(row.mebibytes) * 1_048_576.0, row.gpus);
    let [nodes, pods] = read(openb)?.map(|rows| rows.into_iter().map(shape).collect::<Vec<_>>());
    let most_allocated = |resources: Value| {
        let strategy = json!({"scoringStrategy": {"type": "MostAllocated", "resources": resources}});
        json!({"pluginConfig": [{"name": "NodeResourcesFit", "args": strategy}]})
    };
    let by_gpus = json!([{"name": "cpu", "weight": 1}, {"name": "memory", "weight": 1}, {"name": "nvidia.com/gpu", "weight": 5}]);
    // With this and without load data, the engine scores exactly as kube-scheduler does.
    let peer = "scores: {gpuPacking: 0}";
    let contenders = [
        ("Plimsoll", json!({}), ""),
        ("kube-scheduler", json!({}), peer),
        ("MostAllocated", most_allocated(Value::Null), peer),
        ("MostAllocated, GPUs weighing 5", most_allocated(by_gpus), peer),
    ];
    let mut allocated = Vec::new();
    for (name, profile, policy) in contenders {
        let file = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": [profile]});
        let (rules, policy) =
            (Rules::read_for("plimsoll", &file.to_string())?, Policy::parse(policy.as_bytes())?);
        let engine = |seed| Engine::configured(rules.configuration.clone(), policy.clone(), seed);
        allocated.push((
            name,
            (1..=seeds).map(|seed| allocated_before_refusal(engine(seed), &nodes, &pods, seed)).collect(),
        ));
    }
    Ok(Packing { gpus: nodes.iter().map(|node| u64::from(node.gpus)).sum(), allocated })
}

/// The trace's nodes, and its pods.
pub fn read(openb: &Path) -> Result<[Vec<Row>; 2]> {
    Ok([rows(&openb.join("openb_node_list_all_node.csv"))?, rows(&openb.join("openb_pod_list_default.csv"))?])
}

fn rows(path: &Path) -> Result<Vec<Row>> {
    let row = |line: &str| match line.split(',').collect::<Vec<_>>()[..] {
        [name, cpu, memory, gpus, ..] => Ok(Row {
            name: name.into(),
            millicores: cpu.parse()?,
            mebibytes: memory.parse()?,
            gpus: gpus.parse()?,
        }),
        _ => bail!("a short row: {line}"),
    };
    let text = std::fs::read_to_string(path)
        .with_context(|| format!("cannot read {}: set PLIMSOLL_DATA", path.display()))?;
    text.lines().skip(1).map(row).collect()
}
