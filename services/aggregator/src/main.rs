//! The `plimsoll-aggregator` command.

use std::process::ExitCode;

use clap::Parser;
use plimsoll_aggregator::{Settings, run};

fn main() -> ExitCode {
    let settings = Settings::parse();
    plimsoll_runtime::main("plimsoll-aggregator", &settings.common, async |service| {
        run(&settings, service).await
    })
}
