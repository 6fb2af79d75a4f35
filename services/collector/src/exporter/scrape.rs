//! Folds node-exporter's answer into a snapshot as it arrives, keeping only the lines that matter.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use plimsoll_load::Signal;

use crate::devices::{Filesystem, fullest, is_disk, is_link};
use crate::exposition::{Line, metric_name};
use crate::memory::{Gauge, Memory};
use crate::snapshot::{CpuTime, Snapshot, sound};

const MAX_BYTES: usize = 16 << 20;
const MAX_LINE: usize = 64 << 10;
/// How many filesystems and counters of devices are kept. A signal that has more is spoilt.
const MAX_DEVICES: usize = 8192;

/// A scrape that is over the limits.
#[derive(Debug, thiserror::Error)]
#[error("the scrape is larger than 16 MiB, or has a line longer than 64 KiB")]
pub struct TooLarge;

/// A scrape that is being read.
#[derive(Debug, Default)]
pub struct Scrape {
    bytes: usize,
    partial_line: Vec<u8>,
    cpu: CpuTime,
    has_idle: bool,
    has_user: bool,
    memory: Memory,
    filesystems: BTreeMap<PathBuf, Filesystem>,
    speeds: BTreeMap<String, f64>,
    traffic: BTreeMap<(String, &'static str), f64>,
    busy: BTreeMap<(Signal, String), f64>,
    energy: BTreeMap<String, f64>,
    /// The signals that had a malformed line. What is left of them could pass for idle.
    spoilt: BTreeSet<Signal>,
}

#[derive(Clone, Copy)]
enum Metric {
    Cpu,
    Memory(Gauge),
    Filesystem(fn(&mut Filesystem, f64)),
    DiskTime { per_second: f64 },
    LinkSpeed,
    LinkBytes(&'static str),
    Pressure(Signal),
    Energy,
}

impl Metric {
    /// Where there are two names, the second is from before node-exporter 0.16.
    fn named(name: &str) -> Option<Self> {
        Some(match name.strip_prefix("node_")? {
            "cpu_seconds_total" | "cpu" => Self::Cpu,
            "filesystem_size_bytes" | "filesystem_size" => {
                Self::Filesystem(|fs, value| fs.size = Some(value))
            }
            "filesystem_avail_bytes" | "filesystem_avail" => {
                Self::Filesystem(|fs, value| fs.available = Some(value))
            }
            "filesystem_files" => Self::Filesystem(|fs, value| fs.inodes = Some(value)),
            "filesystem_files_free" => Self::Filesystem(|fs, value| fs.free_inodes = Some(value)),
            "filesystem_readonly" => Self::Filesystem(|fs, value| fs.read_only = value > 0.0),
            "disk_io_time_seconds_total" => Self::DiskTime { per_second: 1.0 },
            "disk_io_time_ms" => Self::DiskTime { per_second: 1000.0 },
            "network_speed_bytes" => Self::LinkSpeed,
            "network_receive_bytes_total" => Self::LinkBytes("in"),
            "network_transmit_bytes_total" => Self::LinkBytes("out"),
            "pressure_cpu_waiting_seconds_total" => Self::Pressure(Signal::CpuPressure),
            "pressure_memory_waiting_seconds_total" => Self::Pressure(Signal::MemoryPressure),
            "pressure_io_waiting_seconds_total" => Self::Pressure(Signal::IoPressure),
            "rapl_package_joules_total" | "rapl_dram_joules_total" => Self::Energy,
            other => Self::Memory(match other.strip_prefix("memory_") {
                Some(gauge) => Gauge::of_meminfo(gauge.strip_suffix("_bytes").unwrap_or(gauge))?,
                None => Gauge::of_arcstats(other.strip_prefix("zfs_arc_")?)?,
            }),
        })
    }

    fn signal(self) -> Option<Signal> {
        Some(match self {
            Self::Cpu => Signal::Cpu,
            Self::Memory(_) => Signal::Memory,
            Self::Filesystem(_) => Signal::Disk,
            Self::DiskTime { .. } => Signal::DiskIo,
            Self::LinkSpeed | Self::LinkBytes(_) => Signal::Network,
            Self::Pressure(signal) => signal,
            Self::Energy => return None,
        })
    }
}

impl Scrape {
    /// Takes the next bytes, which may end anywhere.
    pub fn feed(&mut self, chunk: &[u8]) -> Result<(), TooLarge> {
        self.bytes += chunk.len();
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            if self.bytes > MAX_BYTES || self.partial_line.len() + piece.len() > MAX_LINE {
                return Err(TooLarge);
            }
            self.partial_line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
        Ok(())
    }

    fn end_line(&mut self) {
        let mut bytes = std::mem::take(&mut self.partial_line);
        let text = String::from_utf8_lossy(&bytes);
        if let Some(metric) = metric_name(&text).and_then(Metric::named) {
            // A line without its line feed may have lost the end of its value.
            match text.strip_suffix('\n').map(Line::parse) {
                Some(Ok(Some(line))) => self.add(metric, &line),
                _ => self.spoilt.extend(metric.signal()),
            }
        }
        bytes.clear();
        self.partial_line = bytes;
    }

    fn add(&mut self, metric: Metric, line: &Line) {
        let (value, device) = (sound(line.value), line.label("device"));
        match metric {
            Metric::Cpu => {
                let mode = line.label("mode");
                match mode {
                    // These are part of `user` and `nice` already.
                    "guest" | "guest_nice" => return,
                    "idle" | "iowait" => self.cpu.idle += value,
                    _ => self.cpu.busy += value,
                }
                self.cpu.counters += 1;
                self.has_idle |= mode == "idle";
                self.has_user |= mode == "user";
            }
            Metric::Memory(gauge) => self.memory.set(gauge, value),
            Metric::Pressure(signal) => drop(self.busy.insert((signal, String::new()), value)),
            _ if self.devices() >= MAX_DEVICES => self.spoilt.extend(metric.signal()),
            Metric::Filesystem(set) => {
                set(self.filesystems.entry(line.label("mountpoint").into()).or_default(), value);
            }
            Metric::DiskTime { per_second } if is_disk(device) => {
                self.busy.insert((Signal::DiskIo, device.into()), value / per_second);
            }
            Metric::LinkSpeed if is_link(device) && value > 0.0 => {
                self.speeds.extend([(device.into(), value)]);
            }
            Metric::LinkBytes(way) if is_link(device) => {
                self.traffic.extend([((device.into(), way), value)]);
            }
            Metric::Energy => self.energy.extend([(format!("{}/{}", line.name, line.label("index")), value)]),
            Metric::DiskTime { .. } | Metric::LinkSpeed | Metric::LinkBytes(_) => {}
        }
    }

    fn devices(&self) -> usize {
        self.filesystems.len() + self.speeds.len() + self.traffic.len() + self.busy.len() + self.energy.len()
    }

    /// The snapshot, whose disk signal is of the filesystems that hold `disk_paths`.
    pub fn finish(mut self, disk_paths: &[PathBuf]) -> Snapshot {
        self.end_line();
        let holder = |path: &PathBuf| path.ancestors().find_map(|at| self.filesystems.get(at))?.fill();
        let mut snapshot = Snapshot {
            cpu: (self.has_idle && self.has_user).then_some(self.cpu),
            memory: self.memory.used(),
            disk: fullest(disk_paths.iter().filter_map(holder)),
            busy: self.busy,
            energy: self.energy,
        };
        snapshot.busy.extend(self.traffic.into_iter().filter_map(|((link, way), bytes)| {
            Some(((Signal::Network, format!("{link}/{way}")), bytes / self.speeds.get(&link)?))
        }));
        for signal in self.spoilt {
            match signal {
                Signal::Cpu => snapshot.cpu = Some(CpuTime { busy: f64::NAN, ..self.cpu }),
                Signal::Memory => snapshot.memory = Some(f64::NAN),
                Signal::Disk => snapshot.disk = Some(f64::NAN),
                _ => drop(snapshot.busy.insert((signal, String::new()), f64::NAN)),
            }
        }
        snapshot
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Readings;

    fn text(second: f64) -> String {
        let counters = [
            (r#"cpu_seconds_total{cpu="0",mode="idle"}"#, 0.125),
            (r#"cpu_seconds_total{cpu="0",mode="iowait"}"#, 0.125),
            (r#"cpu_seconds_total{cpu="0",mode="user"}"#, 0.5),
            (r#"cpu_seconds_total{cpu="0",mode="steal"}"#, 0.25),
            (r#"disk_io_time_seconds_total{device="sda"}"#, 0.5),
            (r#"disk_io_time_seconds_total{device="sdb"}"#, 0.0),
            (r#"network_receive_bytes_total{device="eth0"}"#, 250.0),
            ("pressure_io_waiting_seconds_total", 0.125),
        ];
        let gauges = [
            (r#"network_speed_bytes{device="eth0"}"#, 1000.0),
            (r#"filesystem_size_bytes{mountpoint="/"}"#, 8.0),
            (r#"filesystem_avail_bytes{mountpoint="/"}"#, 1.0),
            ("memory_MemTotal_bytes", 800.0),
            ("memory_MemAvailable_bytes", 500.0),
        ];
        let lines = counters.map(|(series, rate)| (series, rate * second)).into_iter().chain(gauges);
        lines.map(|(series, value)| format!("node_{series} {value}\n")).collect::<Vec<_>>().concat()
    }

    fn readings(later: &str) -> Readings {
        let snapshot = |text: &str| {
            let mut scrape = Scrape::default();
            text.as_bytes().chunks(7).try_for_each(|chunk| scrape.feed(chunk)).unwrap();
            scrape.finish(&["/var/lib/kubelet".into()])
        };
        snapshot(later).since(&snapshot(&text(8.0)), Duration::from_secs(8))
    }

    #[test]
    fn signals_are_read_from_a_scrape_that_comes_in_pieces() {
        let known: Vec<_> = readings(&text(16.0)).known().map(|(_, value)| *value).collect();
        assert_eq!(known, [0.75, 0.375, 0.875, 0.5, 0.25, 0.125]);
    }

    #[test]
    fn a_damaged_line_spoils_its_own_signal_and_no_other() {
        let text = text(16.0);
        for (damaged, signal) in [
            (text.replace(r#"mode="steal"} 4"#, r#"mode="steal} 4"#), Signal::Cpu),
            (text.replace(r#"mode="steal"} 4"#, r#"mode="steal"} -4"#), Signal::Cpu),
            (text.replace(r#"node_cpu_seconds_total{cpu="0",mode="steal"} 4"#, ""), Signal::Cpu),
            (text.replace(r#""sda"} 8"#, r#""sda"} eight"#), Signal::DiskIo),
            (text.trim_end_matches("0\n").to_owned(), Signal::Memory),
        ] {
            let readings = readings(&damaged);
            let sound: Vec<_> = readings.known().filter(|(_, it)| !it.is_nan()).map(|(it, _)| it).collect();
            assert!(sound.len() == 5 && !sound.contains(&signal), "{signal}: {readings:?}");
        }
    }

    #[test]
    fn only_the_filesystem_that_holds_a_path_counts() {
        let mount = |at| {
            format!(
                "node_filesystem_size{{mountpoint={at:?}}} 8\nnode_filesystem_avail{{mountpoint={at:?}}} 4\n"
            )
        };
        let disk = |at| readings(&(text(16.0) + &mount(at)))[Signal::Disk];
        assert_eq!([disk("/var"), disk("/var/lib/kube")], [Some(0.5), Some(0.875)]);
    }

    #[test]
    fn size_is_limited() {
        let error = |bytes: Vec<u8>| Scrape::default().feed(&bytes).unwrap_err().to_string();
        let too_large = "the scrape is larger than 16 MiB, or has a line longer than 64 KiB";
        assert_eq!(error(vec![b'a'; MAX_LINE + 1]), too_large);
        assert_eq!(error(vec![b'\n'; MAX_BYTES + 1]), too_large);
    }
}
