//! The `plimsoll` command. It shares no I/O with the services, so that it builds where they do not.
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     plimsoll_cli::main("kubectl plimsoll")
//! }
//! ```

mod cluster;
mod console;
mod decisions;
mod doctor;
mod explain;
mod files;
mod forecast;
mod import;
mod manifest;
mod moves;
mod output;
mod plan;
mod policy;
mod release;
mod savings;
mod services;
mod shadow;
mod simulate;
mod snapshot;
mod spell;
mod top;
mod waste;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;
use output::{Format, Output};
use services::Access;

/// Shows what Plimsoll sees, and why it places pods where it does.
#[derive(Parser)]
#[command(name = "plimsoll", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The form of the output. With `wide`, `top` shows more columns
    #[arg(short, long, env = "PLIMSOLL_OUTPUT", global = true, default_value = "table")]
    output: Output,
    #[command(flatten)]
    access: Access,
}

#[derive(Subcommand)]
enum Command {
    /// Show what Plimsoll would do for this cluster, from its history. Needs nothing installed, and writes nothing
    Plan(Box<plan::Args>),
    /// Save what a plan is made from, to plan offline
    Snapshot(Box<snapshot::Args>),
    /// Show the use of nodes or of pods beside their requests
    Top(top::Args),
    /// Say why a pod went where it did, what would let it run, or what makes a node hot
    Explain(explain::Args),
    /// List the pods that wait, and then the latest that were placed
    Decisions(decisions::Args),
    /// Show what sizing has given back so far, what it still could, and the pods that were moved
    Savings,
    /// Show what containers request, use and should request, and the nodes that this saves
    Waste(waste::Args),
    /// Serve all of this as web pages, on this machine and with your own rights. It changes nothing
    Console(console::Args),
    /// Find what is broken, and say what to do. Exits with 1 unless all is known to be well
    Doctor(doctor::Args),
    /// Say whether it is worth moving other schedulers' pods to Plimsoll
    Shadow,
    /// Hand new and waiting pods back to kube-scheduler, and give sized pods their own requests. Needs only the API server
    Release(release::Args),
    /// Check, write or import a policy file
    #[command(subcommand)]
    Policy(policy::Command),
    /// Compare schedulers and policies on a workload, in virtual time and with no cluster
    Simulate(Box<simulate::Args>),
    /// Print a script that completes this command in a shell
    Completion {
        /// The shell
        shell: Shell,
    },
}

/// Runs the command as the whole of a process. `name` is what its users type.
pub fn main(name: &'static str) -> ExitCode {
    let cli = Cli::from_arg_matches(&Cli::command().bin_name(name).get_matches())
        .unwrap_or_else(|error| error.exit());
    // An error only says that the provider has been chosen already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(run(cli));
        // A lookup of a name cannot be cancelled.
        runtime.shutdown_background();
        result
    });
    result.map_or_else(|error| output::fail(&error), |()| ExitCode::SUCCESS)
}

async fn run(Cli { command, output, access }: Cli) -> Result<()> {
    let (is_wide, output) = (output == Output::Wide, Format::from(output));
    match command {
        Command::Plan(args) => plan::run(&args, &access, output).await,
        Command::Snapshot(args) => snapshot::run(&args, &access).await,
        Command::Top(args) => top::run(&args, &access, output, is_wide).await,
        Command::Explain(args) => explain::run(&args, &access, output).await,
        Command::Decisions(args) => decisions::run(&args, &access, output).await,
        Command::Savings => savings::run(&access, output).await,
        Command::Waste(args) => waste::run(&args, &access, output).await,
        Command::Console(args) => console::run(&args, &access, output).await,
        Command::Doctor(args) => doctor::run(&args, &access, output).await,
        Command::Shadow => shadow::run(&access, output).await,
        Command::Release(args) => release::run(&args, &access, output).await,
        Command::Policy(command) => policy::run(&command, output),
        Command::Simulate(args) => simulate::run(&args, output),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "plimsoll", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}
