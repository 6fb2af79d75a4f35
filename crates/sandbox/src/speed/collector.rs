//! The host collector on this machine, with default settings.

use std::time::Duration;

use anyhow::Result;

use super::meter;
use crate::{Nats, Sandbox, Service};

/// Prints what it uses in a minute.
pub async fn run() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let nats = Nats::start(&sandbox).await?;
    let collector =
        Service::start(&sandbox, "collector", &["--nats-url", &nats.url, "--node-name=real"]).await?;
    let (cores, ()) =
        meter::cores(collector.process.id(), tokio::time::sleep(Duration::from_mins(1))).await?;
    let (peak, samples) = (
        meter::peak_memory(collector.process.id())?,
        collector.metric("plimsoll_collector_samples_published_total", &[]).await?,
    );
    println!(
        "For {samples} samples, the collector used {:.2}% of a core, and {peak:.1} MiB at most",
        100.0 * cores
    );
    Ok(())
}
