//! The `plimsoll-scheduler` command.

use std::process::ExitCode;

use plimsoll_scheduler::{Settings, run};

fn main() -> ExitCode {
    let settings = Settings::from_command_line();
    plimsoll_runtime::main("plimsoll-scheduler", &settings.common, async |service| {
        run(&settings, service).await
    })
}
