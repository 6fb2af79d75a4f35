//! The `plimsoll-scheduler` command.

use std::process::ExitCode;

use mimalloc::MiMalloc;
use plimsoll_scheduler::{Settings, run};

/// With the C library's, a seventh of the scheduler's time goes to allocation, and it holds more memory after a burst.
#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

fn main() -> ExitCode {
    let settings = Settings::from_command_line();
    plimsoll_runtime::main("plimsoll-scheduler", &settings.common, async |service| {
        run(&settings, service).await
    })
}
