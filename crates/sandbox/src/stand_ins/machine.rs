//! A stand-in's made-up hardware, and what node-exporter would say of it.

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Instant;

use plimsoll_load::estimate::Usage;

const CORES: f64 = 8.0;
const MEMORY: f64 = 32.0 * 1024.0 * 1024.0 * 1024.0;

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

pub(super) struct Machine {
    /// The fractions in use apart from pods.
    pub(super) base: Usage,
    /// Each running pod's millicores and bytes, by UID.
    pub(super) pods: HashMap<String, Usage>,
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
        self.pods
            .values()
            .for_each(|pod| load.add(pod.of(Usage { cpu: CORES * 1000.0, memory: MEMORY }), 1.0));
        Usage { cpu: load.cpu.min(1.0), memory: load.memory.min(1.0) }
    }

    /// Brings the counters up to the present. Call it before any change of load.
    pub(super) fn count(&mut self) {
        let elapsed = std::mem::replace(&mut self.counted_until, Instant::now()).elapsed().as_secs_f64();
        self.busy_seconds += elapsed * CORES * self.load().cpu;
        self.idle_seconds += elapsed * CORES * (1.0 - self.load().cpu);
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
            ("memory_MemTotal_bytes", MEMORY),
            ("memory_MemAvailable_bytes", MEMORY * (1.0 - self.load().memory)),
            (r#"filesystem_size_bytes{device="/dev/sda1",fstype="ext4",mountpoint="/"}"#, 100e9),
            (r#"filesystem_avail_bytes{device="/dev/sda1",fstype="ext4",mountpoint="/"}"#, 70e9),
            (r#"disk_io_time_seconds_total{device="sda"}"#, 0.2 * self.seconds),
            (r#"network_speed_bytes{device="eth0"}"#, 125e6),
            (r#"network_receive_bytes_total{device="eth0"}"#, 0.1 * 125e6 * self.seconds),
            (r#"network_transmit_bytes_total{device="eth0"}"#, 0.4 * 125e6 * self.seconds),
            ("pressure_cpu_waiting_seconds_total", 0.15 * self.seconds),
            ("pressure_memory_waiting_seconds_total", 0.0),
            ("pressure_io_waiting_seconds_total", 0.05 * self.seconds),
        ];
        let series = cpu.into_iter().filter(|_| self.fault != Some(Fault::NoCpu)).chain(others);
        series.fold(String::new(), |mut text, (series, value)| {
            let _ = writeln!(text, "node_{series} {value}");
            text
        })
    }
}
