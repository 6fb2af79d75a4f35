//! The `process_*` metrics of Prometheus's own clients.

use std::{fmt, fs};

use procfs_core::FromRead;
use procfs_core::process::{Stat, Status};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use rustix::process::{Resource, getrlimit};

/// Linux counts CPU time in hundredths of a second, whatever its own tick is.
const TICKS_PER_SECOND: f64 = 100.0;

/// Reads `/proc` at each scrape. What cannot be read is left out.
#[derive(Debug)]
pub(super) struct Process {
    started_at: f64,
}

impl Process {
    pub(super) fn starting_now() -> Self {
        Self { started_at: crate::now().millis() as f64 / 1000.0 }
    }
}

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let stat = Stat::from_file("/proc/self/stat").ok();
        if let Some(stat) = &stat {
            encoder
                .encode_descriptor(
                    "process_cpu_seconds",
                    "User and system CPU time",
                    None,
                    MetricType::Counter,
                )?
                .encode_counter::<[(&str, &str); 0], _, f64>(
                    &((stat.utime + stat.stime) as f64 / TICKS_PER_SECOND),
                    None,
                )?;
        }
        let resident = Status::from_file("/proc/self/status").ok().and_then(|status| status.vmrss);
        let open_files = fs::read_dir("/proc/self/fd").ok().map(Iterator::count);
        let max_files = getrlimit(Resource::Nofile).current;
        for (name, help, value) in [
            ("process_resident_memory_bytes", "Resident memory", resident.map(|kib| kib as f64 * 1024.0)),
            ("process_virtual_memory_bytes", "Virtual memory", stat.map(|stat| stat.vsize as f64)),
            ("process_open_fds", "Open file descriptors", open_files.map(|files| files as f64)),
            ("process_max_fds", "The limit on file descriptors", max_files.map(|files| files as f64)),
            ("process_start_time_seconds", "When it started, in Unix time", Some(self.started_at)),
        ] {
            if let Some(value) = value {
                encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)?;
            }
        }
        Ok(())
    }
}
