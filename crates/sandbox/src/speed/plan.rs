//! `plimsoll plan` on generated snapshots of two sizes.

use std::fs::File;
use std::io::BufWriter;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use plimsoll_load::Time;

use super::{median, meter};
use crate::planning::Estate;
use crate::{Cli, Sandbox};

/// Prints the time and the memory for 50 nodes and for 500, each with 30 pods a node and a week in steps of five minutes.
pub fn run(runs: usize) -> Result<()> {
    let (sandbox, mut costs) = (Sandbox::new()?, Vec::new());
    for nodes in [50, 500] {
        let (estate, path) =
            (Estate::generate(nodes, 30 * nodes, 1)?, sandbox.folder().join("snapshot.json"));
        let snapshot = estate.snapshot(
            Time::from_millis(1_800_057_600_000),
            Duration::from_hours(7 * 24),
            Duration::from_mins(5),
        )?;
        serde_json::to_writer(BufWriter::new(File::create(&path)?), &snapshot)?;
        drop(snapshot);
        let (args, output) = (
            format!("plan --snapshot {0} --html {0}.html", path.display()),
            sandbox.folder().join("plan.txt"),
        );
        let once = |_| {
            let (started, mut memory) = (Instant::now(), 0.0);
            let mut child = Cli::new("").command(&args)?.stdout(File::create(&output)?).spawn()?;
            loop {
                if let Some(status) = child.try_wait()? {
                    ensure!(status.success(), "the plan has failed");
                    return Ok([started.elapsed().as_secs_f64(), memory]);
                }
                // It can be read only while the process lives.
                memory = meter::peak_memory(child.id()).unwrap_or(memory);
                std::thread::sleep(Duration::from_millis(5));
            }
        };
        let all = (0..runs).map(once).collect::<Result<Vec<_>>>()?;
        let [seconds, memory] = [0, 1].map(|figure| median(all.iter().map(|run| run[figure])));
        let (pods, file) = (estate.residents.len(), path.metadata()?.len() >> 20);
        println!("{nodes} nodes, {pods} pods, a file of {file} MiB: {seconds:.1} s, {memory:.0} MiB");
        std::fs::read_to_string(output)?.lines().take(3).for_each(|line| println!("    {line}"));
        costs.push([seconds, memory]);
    }
    let [time, memory] = [0, 1].map(|figure| costs[1][figure] / costs[0][figure]);
    println!("Ten times the cluster takes {time:.1} times as long, and {memory:.1} times the memory");
    Ok(())
}
