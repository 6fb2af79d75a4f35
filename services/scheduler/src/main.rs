//! The `plimsoll-scheduler` command.

use std::process::ExitCode;

use clap::Parser;
use plimsoll_scheduler::{Settings, run};

fn main() -> ExitCode {
    let settings = Settings::parse();
    plimsoll_runtime::main("plimsoll-scheduler", &settings.common, async |service| {
        run(&settings, service).await
    })
}
