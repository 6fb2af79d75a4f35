//! The `host` source: this machine's own `/proc`, `/sys` and filesystems.

mod disks;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use plimsoll_load::{Signal, is_node_name};
use plimsoll_runtime::{Service, now, ticker};
use procfs_core::{DiskStats, ExplicitSystemInfo, FromRead, FromReadSI, KernelStats, MountEntry};

use crate::Settings;
use crate::devices::{fullest, is_disk, is_link};
use crate::flags::Roots;
use crate::memory::{Gauge, Memory};
use crate::sink::Sink;
use crate::snapshot::{CpuTime, Meter, Snapshot};

/// How long a read may take before it is reported as hung.
const DEADLINE: Duration = Duration::from_secs(5);

pub(crate) fn start(
    settings: &Settings,
    service: &Service,
    sink: Sink,
) -> Result<impl Future<Output = ()> + use<>> {
    let node = settings.host(service);
    ensure!(is_node_name(&node), "this machine's name, {node:?}, cannot be a Node's: give --node-name");
    let host = Arc::new(Host { roots: settings.roots.clone(), disk_paths: settings.disk_path.clone() });
    host.cpu().context("--proc-root: expected the folder where a Linux /proc is mounted")?;
    for (flag, root) in [("--sys-root", &host.roots.sys_root), ("--fs-root", &host.roots.fs_root)] {
        ensure!(root.is_dir(), "{flag}: {} is not a folder", root.display());
    }

    let (check, mut ticker) = (service.status.required("host"), ticker(settings.interval(2)));
    Ok(async move {
        let mut meter = Meter::default();
        loop {
            ticker.tick().await;
            let (host, started, at) = (host.clone(), Instant::now(), now());
            let mut read =
                tokio::task::spawn_blocking(move || anyhow::Ok((host.snapshot()?, host.boot_id())));
            // A hung read cannot be cancelled, so it is awaited: another would only hang beside it.
            let result = if let Ok(result) = tokio::time::timeout(DEADLINE, &mut read).await {
                result
            } else {
                check.fail(format!("a read of the node's files has hung for over {DEADLINE:?}"));
                read.await
            };
            match result.map_err(anyhow::Error::from).flatten() {
                Ok((snapshot, boot_id)) => {
                    check.pass(format!("measuring {node}"));
                    if let Some(measurement) = meter.advance(snapshot, started) {
                        sink.publish(&node, boot_id.trim(), at, &measurement);
                    }
                }
                Err(error) => {
                    sink.count_failure();
                    check.fail(format!("{error:#}"));
                }
            }
        }
    })
}

struct Host {
    roots: Roots,
    disk_paths: Vec<PathBuf>,
}

impl Host {
    /// Every kernel has the CPU's counters. Any of the other files may be absent.
    fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot {
            cpu: Some(self.cpu()?),
            memory: self.memory(),
            disk: self.disk(),
            busy: self.disks().chain(self.links()).chain(self.pressure()).collect(),
            energy: self.energy().collect(),
        })
    }

    fn proc<T: FromRead>(&self, file: &str) -> Option<T> {
        T::from_file(self.roots.proc_root.join(file)).ok()
    }

    fn cpu(&self) -> Result<CpuTime> {
        // Only the ticks are used, so none of this matters.
        let system = ExplicitSystemInfo {
            boot_time_secs: 0,
            ticks_per_second: 100,
            page_size: 4096,
            is_little_endian: true,
        };
        let path = self.roots.proc_root.join("stat");
        let stats = KernelStats::from_file(&path, &system)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let (time, sum) = (stats.total, |ticks: &[Option<u64>]| {
            ticks.iter().flatten().map(|count| *count as f64 / 100.0).sum()
        });
        Ok(CpuTime {
            busy: sum(&[
                Some(time.user),
                Some(time.nice),
                Some(time.system),
                time.irq,
                time.softirq,
                time.steal,
            ]),
            idle: sum(&[Some(time.idle), time.iowait]),
            counters: stats.cpu_time.len(),
        })
    }

    /// Empty if the file is absent.
    fn text(&self, file: &str) -> String {
        fs::read_to_string(self.roots.proc_root.join(file)).unwrap_or_default()
    }

    fn boot_id(&self) -> String {
        self.text("sys/kernel/random/boot_id")
    }

    fn memory(&self) -> Option<f64> {
        let mut memory = Memory::default();
        for line in self.text("meminfo").lines().chain(self.text("spl/kstat/zfs/arcstats").lines()) {
            let words: Vec<_> = line.split_whitespace().collect();
            let (gauge, number, unit) = match words[..] {
                [name, number, "kB"] => (name.strip_suffix(':').and_then(Gauge::of_meminfo), number, 1024.0),
                [name, number] => (name.strip_suffix(':').and_then(Gauge::of_meminfo), number, 1.0),
                [name, _type, number] => (Gauge::of_arcstats(name), number, 1.0),
                _ => continue,
            };
            gauge.inspect(|gauge| memory.set(*gauge, number.parse().unwrap_or(f64::NAN) * unit));
        }
        memory.used()
    }

    fn disk(&self) -> Option<f64> {
        // Our own view of the node's filesystems may be read-only, so ask how its first process sees them.
        let mounts: Vec<MountEntry> = self.proc("1/mounts").unwrap_or_default();
        fullest(self.disk_paths.iter().filter_map(|path| disks::fill(&self.roots.fs_root, path, &mounts)))
    }

    fn disks(&self) -> impl Iterator<Item = ((Signal, String), f64)> {
        let disks = self.proc::<DiskStats>("diskstats").into_iter().flat_map(|disks| disks.0);
        disks
            .filter(|disk| is_disk(&disk.name))
            .map(|disk| ((Signal::DiskIo, disk.name), disk.time_in_progress as f64 / 1e3))
    }

    /// From `/sys`, because `/proc/net` shows the reader's network namespace and not the node's.
    fn links(&self) -> impl Iterator<Item = ((Signal, String), f64)> {
        let links = fs::read_dir(self.roots.sys_root.join("class/net")).into_iter().flatten().flatten();
        let links = links.filter(|link| link.file_name().to_str().is_some_and(is_link));
        links.flat_map(|link| ["rx_bytes", "tx_bytes"].map(|counter| (link.path(), counter))).filter_map(
            |(link, counter)| {
                let number = |path| fs::read_to_string(path).ok()?.trim().parse::<f64>().ok();
                let megabits = number(link.join("speed")).filter(|speed| *speed > 0.0)?;
                let bytes = number(link.join("statistics").join(counter))?;
                Some((
                    (Signal::Network, format!("{}/{counter}", link.file_name()?.display())),
                    bytes * 8.0 / (megabits * 1e6),
                ))
            },
        )
    }

    /// Most kernels let only root read these counters.
    fn energy(&self) -> impl Iterator<Item = (String, f64)> {
        let zones = fs::read_dir(self.roots.sys_root.join("class/powercap")).into_iter().flatten().flatten();
        zones.filter_map(|zone| {
            let id = zone.file_name().into_string().ok().filter(|id| id.starts_with("intel-rapl:"))?;
            let read = |file| fs::read_to_string(zone.path().join(file)).ok();
            // The other zones are parts or sums of these.
            read("name").filter(|name| name.starts_with("package") || name.starts_with("dram"))?;
            Some((id, read("energy_uj")?.trim().parse::<f64>().ok()? / 1e6))
        })
    }

    fn pressure(&self) -> impl Iterator<Item = ((Signal, String), f64)> {
        let files = [
            (Signal::CpuPressure, "pressure/cpu"),
            (Signal::MemoryPressure, "pressure/memory"),
            (Signal::IoPressure, "pressure/io"),
        ];
        files.into_iter().filter_map(|(signal, file)| {
            let text = fs::read_to_string(self.roots.proc_root.join(file)).ok()?;
            let some = procfs_core::parse_pressure_record(text.lines().next()?).ok()?;
            Some(((signal, String::new()), some.total as f64 / 1e6))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A node whose counters have run for so many seconds at steady rates.
    fn snapshot_after(seconds: u64) -> Snapshot {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: String| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        // user, nice, system, idle, iowait, irq, softirq, steal, guest (which is part of user), guest_nice
        let ticks = [20, 5, 10, 40, 10, 0, 5, 10, 15, 0].map(|rate| (rate * seconds).to_string()).join(" ");
        write("proc/stat", format!("cpu  {ticks}\ncpu0 {ticks}\nctxt 1\nbtime 1\nprocesses 1\n"));
        let huge_pages = "HugePages_Total:       2\nHugepagesize:       2048 kB\n";
        write("proc/meminfo", format!("MemTotal:       5096 kB\nMemAvailable:    125 kB\n{huge_pages}"));
        write("proc/spl/kstat/zfs/arcstats", "name  type data\nc_min  4  1000\nsize  4  129000\n".into());
        let disk = |name, rate| format!("8 0 {name} 0 0 0 0 0 0 0 0 0 {} 0\n", rate * seconds);
        write("proc/diskstats", disk("sda", 250) + &disk("sdb", 125) + &disk("loop0", 1000));
        for (file, rate) in [("cpu", 500_000), ("memory", 0), ("io", 250_000)] {
            write(
                &format!("proc/pressure/{file}"),
                format!("some avg10=0 avg60=0 avg300=0 total={}\n", rate * seconds),
            );
        }
        for (link, speed, rate) in [("eth0", 8, 125_000), ("eth1", -1, 900_000), ("veth1", 8, 900_000)] {
            write(&format!("sys/class/net/{link}/speed"), format!("{speed}\n"));
            write(&format!("sys/class/net/{link}/statistics/tx_bytes"), format!("{}\n", rate * seconds));
        }
        for (zone, name) in [("0", "package-0"), ("0:0", "core"), ("0:1", "dram")] {
            write(&format!("sys/class/powercap/intel-rapl:{zone}/name"), format!("{name}\n"));
            write(&format!("sys/class/powercap/intel-rapl:{zone}/energy_uj"), format!("{seconds}000000\n"));
        }
        let [proc_root, sys_root, fs_root] = ["proc", "sys", ""].map(|folder| root.path().join(folder));
        Host { roots: Roots { proc_root, sys_root, fs_root }, disk_paths: vec!["/".into()] }
            .snapshot()
            .unwrap()
    }

    #[test]
    fn every_signal_is_read_from_the_given_roots() {
        let readings = snapshot_after(12).since(&snapshot_after(10), Duration::from_secs(2));
        let known: Vec<_> = readings
            .known()
            .filter(|(it, _)| *it != Signal::Disk)
            .map(|(_, it)| (it * 1e6).round() / 1e6)
            .collect();
        assert_eq!(known, [0.5, 0.75, 0.25, 0.125, 0.5, 0.0, 0.25]);
        assert_eq!(snapshot_after(12).energy.into_values().collect::<Vec<_>>(), [12.0, 12.0]);
        assert!((0.0..=1.0).contains(&readings[Signal::Disk].unwrap()));
    }
}
