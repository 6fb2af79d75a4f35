//! Runs Plimsoll for real. Run it with `cargo xtask e2e`.

use anyhow::Result;
use clap::Parser;
use plimsoll_sandbox::faults;

/// Runs Plimsoll for real.
#[derive(Parser)]
#[command(bin_name = "cargo xtask e2e")]
enum Run {
    /// Suffer a seeded series of faults under a steady flow of pods
    Faults {
        /// How many
        #[arg(long, default_value_t = 208)]
        count: usize,
        /// The seed of the series and the pods
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
}

#[tokio::main]
async fn main() -> Result<()> {
    match Run::parse() {
        Run::Faults { count, seed } => suffer(count, seed).await,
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
