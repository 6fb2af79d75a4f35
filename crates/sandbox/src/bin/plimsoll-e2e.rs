//! Runs Plimsoll for real. Run it with `cargo xtask e2e`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use plimsoll_sandbox::e2e::{compose, kubelet};
use plimsoll_sandbox::{compat, faults};

/// Runs Plimsoll for real.
#[derive(Parser)]
#[command(bin_name = "cargo xtask e2e")]
enum Run {
    /// Run the compose file on stand-in images. Needs Docker
    Compose,
    /// Install the chart on a real kubelet. Needs root, Docker and containerd
    Kubelet {
        /// Given by the run to itself, once it is isolated
        #[arg(long, hide = true)]
        images: Option<PathBuf>,
    },
    /// Suffer a seeded series of faults under a steady flow of pods
    Faults {
        /// How many
        #[arg(long, default_value_t = 208)]
        count: usize,
        /// The seed of the series and the pods
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
    /// For `cargo xtask compat`: compare flags with those of the release's binaries
    #[command(hide = true)]
    Flags { binaries: PathBuf },
    /// For `cargo xtask compat`: upgrade from the release's chart, and roll back
    #[command(hide = true)]
    Chart { released: PathBuf },
    /// For `cargo xtask compat`: upgrade from the release's binaries, and roll back
    #[command(hide = true)]
    Upgrade { binaries: PathBuf, protos: PathBuf },
}

#[tokio::main]
async fn main() -> Result<()> {
    match Run::parse() {
        Run::Compose => compose::run().await,
        Run::Kubelet { images: None } => kubelet::run(),
        Run::Kubelet { images: Some(images) } => kubelet::run_isolated(&images).await,
        Run::Faults { count, seed } => suffer(count, seed).await,
        Run::Flags { binaries } => compat::flags::check(&binaries),
        Run::Chart { released } => compat::chart::check(&released).await,
        Run::Upgrade { binaries, protos } => compat::upgrade(&binaries, &protos).await,
    }
}

async fn suffer(count: usize, seed: u64) -> Result<()> {
    let report =
        faults::run(count, seed, |number, fault| eprintln!("{number} of {count}: {fault:?}")).await?;
    for (fault, times) in &report.faults {
        let slowest = report.takeovers.get(fault).into_iter().flatten().max();
        println!(
            "{times:>4} × {fault:?}{}",
            slowest.map(|it| format!(", slowest takeover {it:.1?}")).unwrap_or_default()
        );
    }
    println!("{count} faults, {} pods placed, no violation", report.placed);
    Ok(())
}
