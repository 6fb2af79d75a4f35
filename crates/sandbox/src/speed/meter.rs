//! What a process has used, from `/proc`.

use std::fs::read_to_string;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// The CPU time of all of its threads, past and present.
pub(super) fn cpu(process: u32) -> Result<Duration> {
    let stat = read_to_string(format!("/proc/{process}/stat"))?;
    let fields = stat.rsplit_once(')').context("no name")?.1.split_whitespace();
    // Linux reports these in hundredths of a second on every platform that the sandbox runs on.
    Ok(Duration::from_millis(10 * fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<u64, _>>()?))
}

/// The most MiB that have been resident.
pub(super) fn peak_memory(process: u32) -> Result<f64> {
    mebibytes(process, "VmHWM:")
}

/// The MiB that are resident, and are no file's.
pub(crate) fn own_memory(process: u32) -> Result<f64> {
    mebibytes(process, "RssAnon:")
}

fn mebibytes(process: u32, key: &str) -> Result<f64> {
    let status = read_to_string(format!("/proc/{process}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(key)).with_context(|| format!("no {key}"))?;
    Ok(line.trim().trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

/// The share of one core that it uses while `work` runs.
pub(super) async fn cores<T>(process: u32, work: impl Future<Output = T>) -> Result<(f64, T)> {
    let (before, started) = (cpu(process)?, Instant::now());
    let result = work.await;
    Ok((cpu(process)?.saturating_sub(before).div_duration_f64(started.elapsed()), result))
}
