//! A stand-in's made-up hardware, and what node-exporter, cAdvisor and the kubelet would say of it.

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Instant;

use plimsoll_load::Time;
use plimsoll_load::estimate::Usage;
use plimsoll_runtime::kubernetes::Key;
use plimsoll_runtime::now;
use serde_json::{Value, json};

/// Something that is wrong with a stand-in's exporter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// It accepts requests, and never answers.
    Hangs,
    /// It answers with a web page.
    Garbage,
    /// It has no series for the CPU.
    NoCpu,
    /// Its counter of busy CPU time has this value.
    BusyTimeIs(f64),
}

/// A running pod.
pub(super) struct Tenant {
    pub(super) key: Key,
    /// Millicores and bytes.
    pub(super) usage: Usage,
    pub(super) started_at: Time,
}

pub(super) struct Machine {
    /// Millicores and bytes.
    pub(super) capacity: Usage,
    /// The busy share of its disk's time.
    pub(super) disk_io: f64,
    disk_seconds: f64,
    /// The fractions in use apart from pods.
    pub(super) base: Usage,
    /// By UID.
    pub(super) pods: HashMap<String, Tenant>,
    pub(super) fault: Option<Fault>,
    pub(super) busy_seconds: f64,
    pub(super) scrapes: usize,
    idle_seconds: f64,
    seconds: f64,
    counted_until: Instant,
}

impl Machine {
    pub(super) fn new(base: Usage) -> Self {
        Self {
            base,
            capacity: Usage { cpu: 8000.0, memory: 32.0 * 1024.0 * 1024.0 * 1024.0 },
            disk_io: 0.2,
            disk_seconds: 2e4,
            pods: HashMap::new(),
            fault: None,
            busy_seconds: 1e5,
            scrapes: 0,
            idle_seconds: 1e5,
            seconds: 1e5,
            counted_until: Instant::now(),
        }
    }

    pub(super) fn load(&self) -> Usage {
        let mut load = self.base;
        self.pods.values().for_each(|pod| load.add(pod.usage.of(self.capacity), 1.0));
        Usage { cpu: load.cpu.min(1.0), memory: load.memory.min(1.0) }
    }

    /// Brings the counters up to the present. Call it before any change of load.
    pub(super) fn count(&mut self) {
        let elapsed = std::mem::replace(&mut self.counted_until, Instant::now()).elapsed().as_secs_f64();
        let cores = self.capacity.cpu / 1000.0;
        self.disk_seconds += elapsed * self.disk_io;
        self.busy_seconds += elapsed * cores * self.load().cpu;
        self.idle_seconds += elapsed * cores * (1.0 - self.load().cpu);
        self.seconds += elapsed;
    }

    /// The CPU and memory follow the load. The other signals stand at figures of their own.
    pub(super) fn exposition(&self) -> String {
        let busy = match self.fault {
            Some(Fault::Garbage) => return "<html>\n<h1>It works!</h1>\n</html>\n".into(),
            Some(Fault::BusyTimeIs(value)) => value,
            _ => self.busy_seconds,
        };
        let cpu = [
            (r#"cpu_seconds_total{cpu="0",mode="user"}"#, busy),
            (r#"cpu_seconds_total{cpu="0",mode="system"}"#, 1000.0),
            (r#"cpu_seconds_total{cpu="0",mode="idle"}"#, self.idle_seconds),
        ];
        let others = [
            ("memory_MemTotal_bytes", self.capacity.memory),
            ("memory_MemAvailable_bytes", self.capacity.memory * (1.0 - self.load().memory)),
            (r#"filesystem_size_bytes{device="/dev/sda1",fstype="ext4",mountpoint="/"}"#, 100e9),
            (r#"filesystem_avail_bytes{device="/dev/sda1",fstype="ext4",mountpoint="/"}"#, 70e9),
            (r#"disk_io_time_seconds_total{device="sda"}"#, self.disk_seconds),
            (r#"network_speed_bytes{device="eth0"}"#, 125e6),
            (r#"network_receive_bytes_total{device="eth0"}"#, 0.1 * 125e6 * self.seconds),
            (r#"network_transmit_bytes_total{device="eth0"}"#, 0.4 * 125e6 * self.seconds),
            ("pressure_cpu_waiting_seconds_total", 0.15 * self.seconds),
            (r#"rapl_package_joules_total{index="0"}"#, 40.0 * self.seconds),
            ("pressure_memory_waiting_seconds_total", 0.0),
            ("pressure_io_waiting_seconds_total", 0.05 * self.seconds),
        ];
        let series = cpu.into_iter().filter(|_| self.fault != Some(Fault::NoCpu)).chain(others);
        let series = series.map(|(series, value)| (format!("node_{series}"), value));
        series.chain(self.pods.values().flat_map(Tenant::series)).fold(
            String::new(),
            |mut text, (series, value)| {
                let _ = writeln!(text, "{series} {value}");
                text
            },
        )
    }

    /// The kubelet's `/stats/summary`.
    pub(super) fn summary(&self) -> Value {
        let cpu = |millicores: f64, seconds: f64| json!({"time": now().to_string(), "usageNanoCores": millicores * 1e6, "usageCoreNanoSeconds": seconds * 1e9});
        let pods = self.pods.iter().map(|(uid, pod)| {
            let container = json!({
                "name": "main",
                "startTime": pod.started_at.to_string(),
                "cpu": cpu(pod.usage.cpu, pod.cpu_seconds()),
                "memory": {"workingSetBytes": pod.usage.memory},
            });
            json!({"podRef": {"namespace": pod.key.0, "name": pod.key.1, "uid": uid}, "containers": [container]})
        });
        let (load, bytes) = (self.load(), self.capacity.memory);
        let node = json!({
            "cpu": cpu(load.cpu * self.capacity.cpu, self.busy_seconds),
            "memory": {"workingSetBytes": load.memory * bytes, "availableBytes": (1.0 - load.memory) * bytes},
        });
        json!({"node": node, "pods": pods.collect::<Value>()})
    }
}

impl Tenant {
    fn cpu_seconds(&self) -> f64 {
        self.usage.cpu / 1000.0 * now().since(self.started_at).as_secs_f64()
    }

    /// As in cAdvisor, the pod's total has series of its own beside its container's.
    fn series(&self) -> impl Iterator<Item = (String, f64)> {
        let ((namespace, pod), started_at) = (&self.key, (self.started_at.millis() / 1000) as f64);
        let values = [
            ("cpu_usage_seconds_total", self.cpu_seconds()),
            ("memory_working_set_bytes", self.usage.memory),
            ("start_time_seconds", started_at),
        ];
        values.into_iter().flat_map(move |(name, value)| {
            ["main", ""].map(|it| {
                (
                    format!(r#"container_{name}{{namespace="{namespace}",pod="{pod}",container="{it}"}}"#),
                    value,
                )
            })
        })
    }
}
