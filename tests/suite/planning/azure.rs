//! Plans from a real trace, judged on the day after their history.

use std::collections::BTreeMap;
use std::fs::{self, File};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use plimsoll_load::Time;
use plimsoll_load::sizing::Resource;
use plimsoll_plan::{Objects, Plan, Question, Recorder, Timeline};
use plimsoll_sandbox::objects::{With, container, named, node};
use serde_json::{Value, json};

use super::STEP;
use crate::support::public_data;

const STEPS_OF_A_DAY: usize = 288;
const CAPACITY: [f64; 2] = [8000.0, 32_768.0];

/// Each application's millicores and MiB, in each step. It has one pod at a time.
type Trace = BTreeMap<String, Vec<[f64; 2]>>;

fn rows(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().skip(1).map(|line| line.split(',').collect())
}

fn trace(text: &str) -> Result<Trace> {
    let mut trace = Trace::new();
    for row in rows(text) {
        let application = row[0].rsplit_once('-').context("no ordinal")?.0;
        let steps = trace.entry(application.into()).or_insert_with(|| vec![[0.0; 2]; 10 * STEPS_OF_A_DAY]);
        steps[row[1].parse::<usize>()?] = [row[2].parse()?, row[3].parse()?];
    }
    Ok(trace)
}

/// Each pod is on the node that had least requested of it.
fn plan(trace: &Trace, workloads: &str, nodes: usize, [first, last]: [usize; 2]) -> Result<Value> {
    let (mut objects, mut requested) = (Objects::default(), vec![0; nodes]);
    (0..nodes).try_for_each(|index| objects.add(&node(&format!("n{index}"))))?;
    for row in rows(workloads).filter(|row| row[0].ends_with("-0")) {
        let home = (0..nodes).min_by_key(|index| requested[*index]).unwrap_or(0);
        requested[home] += row[2].parse::<u64>()?;
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": row[1], "controller": true});
        let requests = json!({"cpu": format!("{}m", row[2]), "memory": format!("{}Mi", row[3])});
        let pod = named("v1", "Pod", row[1])
            .with(json!({"metadata": {"namespace": "azure", "ownerReferences": [owner]}}));
        objects
            .add(&pod.spec(json!({"nodeName": format!("n{home}"), "containers": [container(requests)]})))?;
    }
    let (steps, end) = (first * STEPS_OF_A_DAY..last * STEPS_OF_A_DAY, Time::from_millis(1_800_057_600_000));
    let timeline = Timeline::until(end, STEP * u32::try_from(steps.len())?, STEP);
    let mut recorder = Recorder::new(objects, timeline.clone());
    for (name, uses) in trace {
        for (index, (resource, unit)) in Resource::ALL.into_iter().zip([1.0, 1024.0 * 1024.0]).enumerate() {
            let running = uses[steps.clone()].iter().enumerate().filter(|(_, used)| used[1] > 0.0);
            recorder.container(
                ["azure", name, "main"],
                None,
                resource,
                running.map(|(step, used)| (timeline.end_of(step), unit * used[index])),
            );
        }
    }
    Ok(json!(Plan::make(&recorder.finish(end, None)?, &Question::default())?))
}

/// The share of an outcome's node-time above 90% on this day.
fn hot_share(trace: &Trace, outcome: &Value, day: usize) -> Result<f64> {
    let mut loads = BTreeMap::new();
    for pod in outcome["pods"].as_array().context("no pods")? {
        let load =
            loads.entry(pod["node"].as_str().context("a pod waits")?).or_insert([[0.0; 2]; STEPS_OF_A_DAY]);
        for (sum, used) in
            load.iter_mut().zip(&trace[pod["name"].as_str().context("no name")?][day * STEPS_OF_A_DAY..])
        {
            *sum = [sum[0] + used[0], sum[1] + used[1]];
        }
    }
    let hot =
        loads.values().flatten().filter(|load| load[0] > 0.9 * CAPACITY[0] || load[1] > 0.9 * CAPACITY[1]);
    Ok(hot.count() as f64 / (loads.len() * STEPS_OF_A_DAY) as f64)
}

#[test]
#[ignore = "it needs public data"]
fn plans_of_azures_trace_need_few_nodes_and_stay_cool_on_the_next_day() -> Result<()> {
    let folder = public_data("azure-2017")?;
    let trace = trace(&std::io::read_to_string(GzDecoder::new(File::open(folder.join("usage.csv.gz"))?))?)?;
    for (requests, nodes) in [("sized", 112), ("tight", 20)] {
        let workloads = fs::read_to_string(folder.join(format!("workloads-{requests}.csv")))?;
        for days in [[0, 3], [3, 6], [6, 9], [0, 7], [1, 8], [2, 9]] {
            let plan = plan(&trace, &workloads, nodes, days)?;
            for name in ["placed", "sized"] {
                let (nodes, hot) = (&plan[name]["nodes"], hot_share(&trace, &plan[name], days[1])?);
                println!(
                    "{requests} requests, days {days:?}, {name}: {nodes} nodes, {:.2}% hot",
                    100.0 * hot
                );
                ensure!(hot < 0.005 && (name == "placed" || nodes.as_u64() <= Some(112 / 4)));
            }
        }
    }
    Ok(())
}
