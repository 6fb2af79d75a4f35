//! The `plimsoll-credentials` command.

use clap::Parser;
use plimsoll_credentials::{Settings, run};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    plimsoll_runtime::install_crypto();
    run(&Settings::parse()).await
}
