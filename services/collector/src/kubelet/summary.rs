//! The kubelet's `/stats/summary`, and the readings that two of them give.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use plimsoll_load::{Signal, Time};
use plimsoll_runtime::kubernetes::Key;
use serde::Deserialize;

use crate::Readings;
use crate::devices::{Filesystem, fullest};
use crate::nodes::Addresses;
use crate::snapshot::{Measurement, sound};
use crate::usage::{Cgroup, PodCgroups};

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
    io: Option<Io>,
    fs: Option<Fs>,
    runtime: Option<Runtime>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Runtime {
    image_fs: Option<Fs>,
    container_fs: Option<Fs>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodStats {
    pod_ref: PodRef,
    start_time: Option<meta::Time>,
    cpu: Option<Cpu>,
    memory: Option<Memory>,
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
    psi: Option<Psi>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Memory {
    available_bytes: Option<f64>,
    working_set_bytes: Option<f64>,
    psi: Option<Psi>,
}

#[derive(Deserialize)]
struct Io {
    psi: Option<Psi>,
}

#[derive(Clone, Copy, Deserialize)]
struct Psi {
    some: Option<Stalls>,
}

/// Its counter is not used: that is documented as nanoseconds, and is the kernel's microseconds.
#[derive(Clone, Copy, Deserialize)]
struct Stalls {
    /// In percent of the last 10 s.
    avg10: Option<f64>,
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

impl Memory {
    /// By its version, a kubelet counts huge pages as available, in the working set, or as neither.
    fn used(&self, node: &Addresses) -> Option<f64> {
        let (available, in_use) = (sound(self.available_bytes?), sound(self.working_set_bytes?));
        let are_left_out = node.memory - (available + in_use) > node.huge_pages / 2.0;
        let huge_pages = if are_left_out { 0.0 } else { node.huge_pages };
        let ordinary = sound(available + in_use - huge_pages);
        Some(if available < huge_pages { in_use - huge_pages } else { in_use } / ordinary)
    }
}

/// Moves a time of the kubelet's by the error that its newest one shows.
fn on_our_clock(time: Time, newest: Time, now: Time) -> Time {
    newest.clamp(now - OLDEST, now) - newest.since(time)
}

impl Summary {
    /// What is known of the node since `last`, and the end of that time.
    pub(super) fn node(
        &self,
        last: &mut Option<Counter>,
        node: &Addresses,
        now: Time,
    ) -> Option<(Time, Measurement)> {
        let NodeStats { cpu, memory, io, fs, runtime } = &self.node;
        let cpu = cpu.as_ref()?;
        let counter = cpu.counter()?;
        let (period, busy) = cpu.since(last.replace(counter)?)?;
        let of_runtime =
            runtime.iter().flat_map(|runtime| runtime.image_fs.iter().chain(&runtime.container_fs));
        let disks = fs.iter().chain(of_runtime).filter_map(|disk| {
            let (size, available, inodes, free_inodes) =
                (disk.capacity_bytes, disk.available_bytes, disk.inodes, disk.inodes_free);
            Filesystem { size, available, inodes, free_inodes, read_only: false }.fill()
        });
        let pressure = |psi: Option<Psi>| Some(psi?.some?.avg10? / 100.0);
        let mut readings = Readings::default();
        readings[Signal::Cpu] = node.millicores.map(|all| busy / all as f64);
        readings[Signal::Memory] = memory.as_ref().and_then(|memory| memory.used(node));
        readings[Signal::Disk] = fullest(disks);
        readings[Signal::CpuPressure] = pressure(cpu.psi);
        readings[Signal::MemoryPressure] = pressure(memory.as_ref().and_then(|memory| memory.psi));
        readings[Signal::IoPressure] = pressure(io.as_ref().and_then(|io| io.psi));
        Some((on_our_clock(counter.1, counter.1, now), Measurement { period, readings, watts: None }))
    }

    /// Each pod with its UID. `last` holds the counters by UID and container, and a pod's own under an empty name.
    pub(super) fn pods(&self, last: &mut HashMap<Key, Counter>, now: Time) -> Vec<(Key, String, PodCgroups)> {
        let earlier = std::mem::take(last);
        let read = |pod: &PodStats| {
            let PodRef { namespace, name, uid } = &pod.pod_ref;
            let containers = || pod.containers.iter().flatten();
            let counters = containers().map(|container| &container.cpu).chain([&pod.cpu]).flatten();
            let newest = counters.filter_map(|cpu| Some(cpu.counter()?.1)).max()?;
            let mut cgroup =
                |name: &str, start: Option<&meta::Time>, cpu: Option<&Cpu>, memory: Option<&Memory>| {
                    let (key, counter) = ((uid.clone(), name.to_owned()), cpu.and_then(Cpu::counter));
                    let rate = cpu.zip(earlier.get(&key)).and_then(|(cpu, earlier)| cpu.since(*earlier));
                    last.extend(counter.map(|counter| (key, counter)));
                    Cgroup {
                        at: counter.map(|counter| on_our_clock(counter.1, newest, now)),
                        started_at: start.map(|start| on_our_clock(start.0.into(), newest, now)),
                        period: rate.map(|(period, _)| period).unwrap_or_default(),
                        cpu: rate.map(|(_, millicores)| millicores),
                        memory: memory.and_then(|memory| memory.working_set_bytes),
                    }
                };
            let total = cgroup("", pod.start_time.as_ref(), pod.cpu.as_ref(), pod.memory.as_ref());
            let containers = containers().map(|Container { name, start_time, cpu, memory }| {
                (name.clone(), cgroup(name, start_time.as_ref(), cpu.as_ref(), memory.as_ref()))
            });
            let cgroups = PodCgroups { total, containers: containers.collect() };
            Some(((namespace.clone(), name.clone()), uid.clone(), cgroups))
        };
        self.pods.iter().flatten().filter_map(read).collect()
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_load::estimate::Usage;
    use plimsoll_load::profile::Reading;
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
            "io": {"psi": {"some": {"total": 1, "avg10": 12.5}, "full": {"avg10": 1}}},
            "fs": {"capacityBytes": 8, "availableBytes": 7}, "runtime": {"imageFs": {"capacityBytes": 8, "availableBytes": 2}}});
        serde_json::from_value(json!({"node": node, "pods": pods})).unwrap()
    }

    /// Each summary is read eight hours after the kubelet's clock says.
    fn readings(summaries: &[Summary]) -> (Option<Vec<f64>>, Vec<Reading>) {
        let (mut node, mut pods, now) = (None, HashMap::new(), "2026-12-25T16:00:30Z".parse().unwrap());
        let read = |it: &Summary| {
            let node = it.node(&mut node, &Addresses { millicores: Some(4000), ..Addresses::default() }, now);
            let pods = it
                .pods(&mut pods, now)
                .into_iter()
                .filter_map(|(.., cgroups)| Some(cgroups.reading()?.reading));
            (node.map(|(_, found)| found.readings.known().map(|(_, it)| *it).collect()), pods.collect())
        };
        summaries.iter().map(read).collect::<Vec<_>>().pop().unwrap()
    }

    #[test]
    fn two_summaries_give_the_node_and_the_sum_of_each_pods_containers() {
        let (node, pods) = readings(&[summary(0, 100.0, [10.0, 10.0]), summary(30, 160.0, [40.0, 25.0])]);
        assert_eq!(node, Some(vec![0.5, 0.25, 0.75, 0.125]));
        let [reading] = &pods[..] else { panic!("{pods:?}") };
        assert_eq!(reading.usage, Usage { cpu: 1500.0, memory: 200.0 });
        assert_eq!(
            (reading.at.to_string(), reading.at.since(reading.started_at).as_secs()),
            ("2026-12-25T16:00:00Z".into(), 570)
        );
    }

    #[test]
    fn huge_pages_are_set_apart_wherever_the_kubelet_has_counted_them() {
        let node = Addresses { memory: 64.0, huge_pages: 56.0, ..Addresses::default() };
        let used = |available, in_use| {
            Memory { available_bytes: Some(available), working_set_bytes: Some(in_use), psi: None }
                .used(&node)
        };
        assert_eq!([used(62.0, 2.0), used(6.0, 58.0), used(6.0, 2.0)], [Some(0.25); 3]);
    }

    #[test]
    fn a_cached_summary_says_nothing_and_a_restart_is_not_idleness() {
        let (node, pods) = readings(&[summary(0, 100.0, [10.0, 10.0]), summary(0, 100.0, [10.0, 10.0])]);
        assert!(node.is_none() && pods.is_empty());
        let (node, pods) = readings(&[summary(0, 100.0, [10.0, 10.0]), summary(30, 1.0, [1.0, 25.0])]);
        assert!(node.unwrap()[0].is_nan() && pods.is_empty());
    }
}
