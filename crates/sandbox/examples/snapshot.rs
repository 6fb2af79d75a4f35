//! Prints the snapshot that `examples/cluster.json.gz` holds.

use std::io::{BufWriter, stdout};
use std::time::Duration;

use plimsoll_sandbox::planning::Estate;

fn main() -> anyhow::Result<()> {
    let (estate, end) = (Estate::generate(30, 210, 1)?, "2026-06-15T00:00:00Z".parse()?);
    let snapshot = estate.snapshot(end, Duration::from_hours(7 * 24), Duration::from_mins(15))?;
    Ok(serde_json::to_writer(BufWriter::new(stdout()), &snapshot)?)
}
