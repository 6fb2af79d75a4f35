//! The `plimsoll-collector` command.

use std::process::ExitCode;

use clap::Parser;
use plimsoll_collector::{Settings, run};

fn main() -> ExitCode {
    let settings = Settings::parse();
    plimsoll_runtime::main("plimsoll-collector", &settings.common, async |service| {
        run(&settings, service).await
    })
}
