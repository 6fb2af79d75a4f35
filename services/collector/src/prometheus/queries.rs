//! The queries of one round. They need no recording rules, and their number is fixed.
//!
//! Each sums over CPUs or devices and keeps the target's own labels, whatever those are. A faulty series
//! must not pass for a quiet one, so it is made huge, which spreads through sums and maxima. NaN would not
//! do: VictoriaMetrics leaves it out.

use std::collections::BTreeSet;
use std::path::PathBuf;

use plimsoll_client::prometheus::Selector;
use plimsoll_load::Signal;

use crate::devices::{Fill, LINKS, NOT_DISKS};
use crate::snapshot::STEP_BACK_SECONDS;

const FAULT: f64 = 1e24;
/// No true value is as large, and a fault is still larger once it has been divided by a link's speed.
const CREDIBLE: f64 = 1e9;
/// What is added to the used share of a filesystem that is read-only.
const READ_ONLY: f64 = 10.0;

/// What a query's values are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Part {
    CpuBusy,
    CpuIdle,
    /// The used share of each filesystem, by `mountpoint`: see [`fill`].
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
        let cpu = |modes: &str| series("cpu_seconds_total", &format!("mode{modes},"));
        let [busy, idle] = [r#"!~"idle|iowait""#, r#"=~"idle|iowait""#]
            .map(|modes| format!("sum without(cpu, mode) ({})", rate(&cpu(modes))));
        let [with_user, with_idle] =
            [r#"="user""#, r#"="idle""#].map(|mode| format!("count without(cpu, mode) ({})", cpu(mode)));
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
        let read_only = format!("{READ_ONLY} * ({} == 1)", filesystem("readonly"));
        let fill = format!("({inodes} > {space} or {space})");

        let disks =
            series("disk_io_time_seconds_total", &format!(r#"device!~"({}).*","#, NOT_DISKS.join("|")));
        let links = format!(r#"device=~"({}).*","#, LINKS.join("|"));
        let link = |way: &str| {
            let bytes = rate(&series(&format!("network_{way}_bytes_total"), &links));
            let share = format!("{bytes} / ({} > 0)", series("network_speed_bytes", &links));
            format!(r#"label_replace({share}, "way", "{way}", "", "")"#)
        };
        let [packages, dram] = ["package", "dram"].map(|zone| {
            format!("sum without(index, path) ({})", rate(&series(&format!("rapl_{zone}_joules_total"), "")))
        });
        Self {
            scraped_at: format!(
                "timestamp({}) or max without(cpu, mode) (timestamp({}))",
                series("memory_MemTotal_bytes", ""),
                cpu(r#"="idle""#)
            ),
            parts: vec![
                // Many keep only the idle time, to save series. The rest of each CPU's second is then busy.
                (Part::CpuBusy, format!("({busy} and {with_user}) or ({with_idle} - {idle})")),
                (Part::CpuIdle, format!("{idle} and {with_idle}")),
                (Part::Whole(Signal::Memory), memory(|name| series(name, ""))),
                (Part::Filesystems, format!("({fill} + {read_only}) or {fill}")),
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

/// A query's value, or NaN if it comes of a fault.
pub(super) fn checked(value: f64) -> f64 {
    if value.abs() < CREDIBLE { value } else { f64::NAN }
}

/// A checked value of [`Part::Filesystems`].
pub(super) fn fill(value: f64) -> Fill {
    let read_only = value >= READ_ONLY;
    Fill { used: if read_only { value - READ_ONLY } else { value }, read_only }
}

/// A counter's rate between its last two scrapes. `irate` alone would take any step back for growth from zero.
/// The bare series drops one that has gone stale.
fn rate(counter: &str) -> String {
    let step = format!("idelta({counter}[5m])");
    let faults = format!("({step} < bool -{STEP_BACK_SECONDS}) + ({counter} < bool 0)");
    format!("(irate({counter}[5m]) * ({step} >= bool 0) + {FAULT:e} * ({faults}))")
}

fn used(free: &str, total: &str) -> String {
    format!("(1 - {free} / ({total} != 0) + {FAULT:e} * (({free} < bool 0) + ({free} > bool {total})))")
}

/// As in [`crate::memory`].
fn memory(series: impl Fn(&str) -> String) -> String {
    let [total, available, free, buffers, cached, hugetlb, page] =
        ["MemTotal", "MemAvailable", "MemFree", "Buffers", "Cached", "Hugetlb", "Hugepagesize"]
            .map(|name| series(&format!("memory_{name}_bytes")));
    let [pages, arc, least_arc] = ["memory_HugePages_Total", "zfs_arc_size", "zfs_arc_c_min"].map(series);
    let available = format!("({available} or ({free} + {buffers} + {cached}))");
    let ordinary = format!("(({total} - {hugetlb}) or ({total} - {pages} * {page}) or {total})");
    let cache = format!("clamp_min(({arc} - {least_arc}) or {arc} or (0 * {total}), 0)");
    format!("clamp_min({} - {cache} / {ordinary}, 0)", used(&available, &ordinary))
}

/// `max` alone would pass over NaN.
fn worst(shares: &str) -> String {
    format!("max without(device, way) ({shares}) + 0 * sum without(device, way) ({shares})")
}
