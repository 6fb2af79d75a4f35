//! The `plimsoll-annotator` command.

use std::process::ExitCode;

use clap::Parser;
use plimsoll_annotator::{Settings, run};

fn main() -> ExitCode {
    let settings = Settings::parse();
    plimsoll_runtime::main("plimsoll-annotator", &settings.common, async |service| {
        run(&settings, service).await
    })
}
