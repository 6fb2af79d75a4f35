//! The queries of one round. They need no recording rules, and their number is fixed.
//!
//! Each sums over CPUs or devices and keeps the target's own labels, whatever those are. A faulty series
//! must not pass for a quiet one, so faults are made NaN (the square root of a negative number), which
//! spreads through sums.

use std::collections::BTreeSet;
use std::path::PathBuf;

use plimsoll_load::Signal;

use super::selector::Selector;
use crate::devices::{LINKS, NOT_DISKS};

/// What a query's values are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Part {
    CpuBusy,
    CpuIdle,
    /// The used share of each filesystem, by `mountpoint`; -1 for one that is read-only.
    Filesystems,
    Whole(Signal),
    /// In watts.
    Power,
}

pub(super) struct Queries {
    /// When each target was last scraped.
    pub(super) scraped_at: String,
    pub(super) parts: Vec<(Part, String)>,
}

impl Queries {
    pub(super) fn new(selector: &Selector, disk_paths: &[PathBuf]) -> Self {
        let series = |name: &str, matcher: &str| format!("node_{name}{{{matcher}{selector}}}");
        let cpu =
            |modes: &str| format!("sum without(cpu, mode) ({})", step(&series("cpu_seconds_total", modes)));
        let pressure = |of: &str| rate(&series(&format!("pressure_{of}_waiting_seconds_total"), ""));

        let mountpoints: BTreeSet<_> = disk_paths
            .iter()
            .flat_map(|path| path.ancestors())
            .map(|path| format!(r"\Q{}\E", path.display()))
            .collect();
        let mountpoints = format!("mountpoint=~{:?},", Vec::from_iter(mountpoints).join("|"));
        let filesystem = |name: &str| series(&format!("filesystem_{name}"), &mountpoints);
        let space = used(&filesystem("avail_bytes"), &filesystem("size_bytes"));
        let inodes = used(&filesystem("files_free"), &filesystem("files"));
        let read_only = format!("-({} == 1)", filesystem("readonly"));

        let disks =
            series("disk_io_time_seconds_total", &format!(r#"device!~"({}).*","#, NOT_DISKS.join("|")));
        let links = format!(r#"device=~"({}).*","#, LINKS.join("|"));
        let link = |way: &str| {
            let bytes = rate(&series(&format!("network_{way}_bytes_total"), &links));
            let share = format!("{bytes} / ({} > 0)", series("network_speed_bytes", &links));
            format!(r#"label_replace({share}, "way", "{way}", "", "")"#)
        };
        let memory = |part: &str| series(&format!("memory_Mem{part}_bytes"), "");
        let [packages, dram] = ["package", "dram"].map(|zone| {
            format!("sum without(index, path) ({})", rate(&series(&format!("rapl_{zone}_joules_total"), "")))
        });
        Self {
            scraped_at: format!(
                "timestamp({}) or max without(cpu, mode) (timestamp({}))",
                memory("Total"),
                series("cpu_seconds_total", r#"mode="idle","#)
            ),
            parts: vec![
                (Part::CpuBusy, cpu(r#"mode!~"idle|iowait","#)),
                (Part::CpuIdle, cpu(r#"mode=~"idle|iowait","#)),
                (Part::Whole(Signal::Memory), used(&memory("Available"), &memory("Total"))),
                (Part::Filesystems, format!("{read_only} or {inodes} > {space} or {space}")),
                (Part::Whole(Signal::DiskIo), worst(&rate(&disks))),
                (
                    Part::Whole(Signal::Network),
                    worst(&format!("{} or {}", link("receive"), link("transmit"))),
                ),
                (Part::Whole(Signal::CpuPressure), pressure("cpu")),
                (Part::Whole(Signal::MemoryPressure), pressure("memory")),
                (Part::Whole(Signal::IoPressure), pressure("io")),
                (Part::Power, format!("{packages} + {dram} or {packages}")),
            ],
        }
    }
}

/// A counter's growth between its last two scrapes. The bare series drops one that has gone stale.
fn step(counter: &str) -> String {
    format!("(sqrt(idelta({counter}[5m])) ^ 2 + 0 * sqrt({counter}))")
}

/// `irate` alone would take a reset for slow growth from zero.
fn rate(counter: &str) -> String {
    format!("(irate({counter}[5m]) + 0 * {})", step(counter))
}

fn used(free: &str, total: &str) -> String {
    format!("(sqrt(1 - {free} / ({total} != 0)) ^ 2 + 0 * sqrt({free}))")
}

/// `max` alone would pass over NaN.
fn worst(shares: &str) -> String {
    format!("max without(device, way) ({shares}) + 0 * sum without(device, way) ({shares})")
}
