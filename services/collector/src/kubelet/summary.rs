//! The kubelet's `/stats/summary`, and the readings that two of them give.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::Reading;
use plimsoll_load::{Signal, Time};
use plimsoll_runtime::kubernetes::Key;
use serde::Deserialize;

use crate::Readings;
use crate::devices::Filesystem;
use crate::snapshot::{sound, used, worst};

/// The kubelet's figures are never older than this, so any more is the error of its clock.
const OLDEST: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
pub(super) struct Summary {
    node: NodeStats,
    pods: Option<Vec<PodStats>>,
}

#[derive(Deserialize)]
struct NodeStats {
    cpu: Option<Cpu>,
    memory: Option<Memory>,
    fs: Option<Fs>,
    runtime: Option<Runtime>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Runtime {
    image_fs: Option<Fs>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodStats {
    pod_ref: PodRef,
    containers: Option<Vec<Container>>,
}

#[derive(Deserialize)]
struct PodRef {
    namespace: String,
    name: String,
    uid: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    name: String,
    start_time: Option<meta::Time>,
    cpu: Option<Cpu>,
    memory: Option<Memory>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cpu {
    time: Option<meta::Time>,
    usage_nano_cores: Option<f64>,
    usage_core_nano_seconds: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Memory {
    available_bytes: Option<f64>,
    working_set_bytes: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fs {
    capacity_bytes: Option<f64>,
    available_bytes: Option<f64>,
    inodes: Option<f64>,
    inodes_free: Option<f64>,
}

/// CPU time in nanoseconds, and when it was read.
#[derive(Clone, Copy)]
pub(super) struct Counter(f64, Time);

impl Cpu {
    fn counter(&self) -> Option<Counter> {
        Some(Counter(self.usage_core_nano_seconds?, self.time.as_ref()?.0.into()))
    }

    /// The time since `earlier`, and the millicores in it. `None` until the kubelet has read the counter again.
    fn since(&self, earlier: Counter) -> Option<(Duration, f64)> {
        let Counter(nanoseconds, at) = self.counter()?;
        let period = Some(at.since(earlier.1)).filter(|period| !period.is_zero())?;
        // Times are cut to the second. Over a short period the kubelet's own rate is the more exact.
        let own = self.usage_nano_cores.filter(|_| period <= Duration::from_secs(20));
        let growth = sound(nanoseconds - earlier.0);
        Some((period, own.filter(|_| !growth.is_nan()).unwrap_or(growth / period.as_secs_f64()) / 1e6))
    }
}

/// Moves a time of the kubelet's by the error that its newest one shows.
fn on_our_clock(time: Time, newest: Time, now: Time) -> Time {
    newest.clamp(now - OLDEST, now) - newest.since(time)
}

impl Summary {
    /// The node's readings since `last`, with their end and their period.
    pub(super) fn node(
        &self,
        last: &mut Option<Counter>,
        millicores: Option<i64>,
        now: Time,
    ) -> Option<(Time, Duration, Readings)> {
        let NodeStats { cpu, memory, fs, runtime } = &self.node;
        let counter = cpu.as_ref()?.counter()?;
        let (period, busy) = cpu.as_ref()?.since(last.replace(counter)?)?;
        let disks =
            fs.iter().chain(runtime.iter().flat_map(|runtime| &runtime.image_fs)).filter_map(|disk| {
                let (size, available, inodes, free_inodes) =
                    (disk.capacity_bytes, disk.available_bytes, disk.inodes, disk.inodes_free);
                Filesystem { size, available, inodes, free_inodes, read_only: false }.used()
            });
        let mut readings = Readings::default();
        readings[Signal::Cpu] = millicores.map(|all| busy / all as f64);
        readings[Signal::Memory] = memory.as_ref().and_then(|memory| {
            Some(used(memory.available_bytes?, memory.available_bytes? + memory.working_set_bytes?))
        });
        readings[Signal::Disk] = worst(disks);
        Some((on_our_clock(counter.1, counter.1, now), period, readings))
    }

    /// The readings of the pods whose containers all have a counter in `last`, which is by UID and container.
    pub(super) fn pods(&self, last: &mut HashMap<Key, Counter>, now: Time) -> Vec<(Key, Reading)> {
        let (earlier, mut readings) = (std::mem::take(last), Vec::new());
        for PodStats { pod_ref: PodRef { namespace, name, uid }, containers } in self.pods.iter().flatten() {
            let containers = containers
                .iter()
                .flatten()
                .map(|container| ((uid.clone(), container.name.clone()), container));
            last.extend(
                containers
                    .clone()
                    .filter_map(|(key, container)| Some((key, container.cpu.as_ref()?.counter()?))),
            );
            let reading = containers.into_iter().try_fold(Reading::default(), |mut sum, (key, container)| {
                let (period, cpu) = container.cpu.as_ref()?.since(*earlier.get(&key)?)?;
                sum.usage.add(Usage { cpu, memory: container.memory.as_ref()?.working_set_bytes? }, 1.0);
                Some(Reading {
                    started_at: sum.started_at.max(container.start_time.as_ref()?.0.into()),
                    at: sum.at.max(last.get(&key)?.1),
                    period: sum.period.max(period),
                    ..sum
                })
            });
            readings.extend(reading.filter(|reading| !reading.period.is_zero()).map(|reading| {
                let [started_at, at] =
                    [reading.started_at, reading.at].map(|time| on_our_clock(time, reading.at, now));
                ((namespace.clone(), name.clone()), Reading { uid: uid.clone(), started_at, at, ..reading })
            }));
        }
        readings
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A node and a pod of two containers, so many seconds after 08:00, with these seconds of CPU time.
    fn summary(second: u32, node: f64, containers: [f64; 2]) -> Summary {
        let cpu = |seconds: f64| json!({"time": format!("2026-12-25T08:00:{second:02}Z"), "usageCoreNanoSeconds": seconds * 1e9});
        let containers = [0, 1].map(|index| {
            json!({"name": index.to_string(), "startTime": format!("2026-12-25T07:5{index}:00Z"),
                "cpu": cpu(containers[index]), "memory": {"workingSetBytes": 100}})
        });
        let pods = json!([
            {"podRef": {"namespace": "shop", "name": "web", "uid": "1"}, "containers": containers},
            {"podRef": {"namespace": "shop", "name": "starting", "uid": "2"}, "containers": null},
        ]);
        let node = json!({"cpu": cpu(node), "memory": {"availableBytes": 750, "workingSetBytes": 250},
            "fs": {"capacityBytes": 8, "availableBytes": 7}, "runtime": {"imageFs": {"capacityBytes": 8, "availableBytes": 2}}});
        serde_json::from_value(json!({"node": node, "pods": pods})).unwrap()
    }

    /// Each summary is read eight hours after the kubelet's clock says.
    fn readings(summaries: &[Summary]) -> (Option<Vec<f64>>, Vec<(Key, Reading)>) {
        let (mut node, mut pods, now) = (None, HashMap::new(), "2026-12-25T16:00:30Z".parse().unwrap());
        let read = |it: &Summary| {
            let node = it.node(&mut node, Some(4000), now);
            (
                node.map(|(.., readings)| readings.known().map(|(_, it)| *it).collect()),
                it.pods(&mut pods, now),
            )
        };
        summaries.iter().map(read).collect::<Vec<_>>().pop().unwrap()
    }

    #[test]
    fn two_summaries_give_the_node_and_the_sum_of_each_pods_containers() {
        let (node, pods) = readings(&[summary(0, 100.0, [10.0, 10.0]), summary(30, 160.0, [40.0, 25.0])]);
        assert_eq!(node, Some(vec![0.5, 0.25, 0.75]));
        let [(_, reading)] = &pods[..] else { panic!("{pods:?}") };
        assert_eq!(reading.usage, Usage { cpu: 1500.0, memory: 200.0 });
        assert_eq!(
            (reading.at.to_string(), reading.at.since(reading.started_at).as_secs()),
            ("2026-12-25T16:00:00Z".into(), 570)
        );
    }

    #[test]
    fn a_cached_summary_says_nothing_and_a_restart_is_not_idleness() {
        let (node, pods) = readings(&[summary(0, 100.0, [10.0, 10.0]), summary(0, 100.0, [10.0, 10.0])]);
        assert!(node.is_none() && pods.is_empty());
        let (node, pods) = readings(&[summary(0, 100.0, [10.0, 10.0]), summary(30, 1.0, [1.0, 25.0])]);
        assert!(node.unwrap()[0].is_nan() && pods[0].1.usage.cpu.is_nan());
    }
}
