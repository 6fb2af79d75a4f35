//! The `plimsoll` command.

mod files;
mod output;
mod simulate;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::output::Format;

/// Shows what Plimsoll sees, and why it places pods where it does.
#[derive(Parser)]
#[command(name = "plimsoll", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// The form of the output
    #[arg(short, long, env = "PLIMSOLL_OUTPUT", global = true, default_value = "table")]
    output: Format,
}

#[derive(Subcommand)]
enum Command {
    /// Compare schedulers and policies on a workload, in virtual time and with no cluster
    Simulate(simulate::Args),
}

fn main() -> ExitCode {
    let Cli { command, output } = Cli::parse();
    let result = match command {
        Command::Simulate(args) => simulate::run(&args, output),
    };
    result.map_or_else(|error| output::fail(&error), |()| ExitCode::SUCCESS)
}
