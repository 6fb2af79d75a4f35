//! The demo: a local cluster, the four services, workloads that are placed by load, and the console.

use anyhow::Result;
use clap::Parser;
use plimsoll_sandbox::demo::{Stage, tell};

/// Starts a local cluster with Plimsoll, and places a workload on it.
#[derive(Parser)]
struct Args {
    /// Check the outcome and end, rather than stay up until Ctrl-C
    #[arg(long)]
    exit: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let mut stage = Stage::start().await?;
    tell(&mut stage).await?;
    let console = stage.start_console().await?;
    if args.exit {
        println!("The console was at\n{console}\nThe demo has passed.");
        return Ok(());
    }
    stage.invite()?;
    println!("\nOpen the console:\n\n{console}\n\nPress Ctrl-C to stop.");
    Ok(tokio::signal::ctrl_c().await?)
}
