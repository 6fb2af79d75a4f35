//! Plimsoll's development commands: `cargo xtask --help`.

mod checks;
mod compat;
mod dist;
mod fuzz;
mod imports;
mod workspace;

use std::process::Command;

use anyhow::Result;
use clap::Parser;
use plimsoll_tools::{Tool, install, run};

use crate::checks::LINTERS;
use crate::workspace::{build, built, cargo};

const DEMO: &[Tool] = &[
    Tool::ETCD,
    Tool::KUBE_APISERVER,
    Tool::KUBE_CONTROLLER_MANAGER,
    Tool::KUBE_SCHEDULER,
    Tool::NATS_SERVER,
    Tool::KUBECTL,
    Tool::HELM,
    Tool::JAEGER,
];
const PEERS: &[Tool] = &[
    Tool::OLDER_KUBE_APISERVER,
    Tool::OLDEST_KUBE_APISERVER,
    Tool::OLDEST_NATS_SERVER,
    Tool::PROMETHEUS,
    Tool::PROMTOOL,
    Tool::VICTORIA_METRICS,
    Tool::NODE_EXPORTER,
    Tool::BUSYBOX,
    Tool::FAKETIME,
    Tool::CHROMIUM,
];

/// Plimsoll's development commands. Each installs the programs that it needs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Start a local cluster with the four services, and place a workload on it
    Demo {
        /// Check the outcome and end, rather than stay up until Ctrl-C
        #[arg(long)]
        exit: bool,
    },
    /// Run the quick linters, and every test that needs no server
    Check,
    /// Run every linter, then every test
    Test {
        /// Skip the linters, and run only the tests whose names hold one of these
        filters: Vec<String>,
    },
    /// Run every linter
    Lint,
    /// Compare Plimsoll with kube-scheduler: `parity`, `preemption`, `balance`, `rollout`, `reaction`, `beside`, `gpus` or `speed`
    #[command(disable_help_flag = true)]
    Bench {
        /// The benchmark, and its flags
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Run Plimsoll for real: `compose`, `kubelet`, `faults`, `planted` or `soak`
    #[command(disable_help_flag = true)]
    E2e {
        /// The run, and its flags
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// See that programs and data of the last release still work
    Compat {
        /// Run only these parts
        parts: Vec<compat::Part>,
    },
    /// Fuzz the parsers
    Fuzz(fuzz::Args),
    /// Build the archive of binaries, with the chart and the docs
    Dist {
        /// Also see that the archive, `cargo install --git` and the packages work
        #[arg(long)]
        check: bool,
    },
    /// Install every program that the other commands need, but for the two that must be compiled
    Tools,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo { exit } => {
            install(DEMO)?;
            build("--bins")?;
            replace_process(Command::new(built("debug", "plimsoll-demo")?).args(exit.then_some("--exit")))
        }
        Task::Check => checks::quick(),
        Task::Test { filters } => {
            if filters.is_empty() {
                checks::lint()?;
            }
            install(&[DEMO, PEERS].concat())?;
            checks::test(&filters)
        }
        Task::Lint => checks::lint(),
        Task::Bench { args } => {
            install(&[DEMO, &[Tool::CHROMIUM]].concat())?;
            let binaries = ["bench", "collector", "aggregator", "annotator", "scheduler"]
                .map(|name| format!("--bin=plimsoll-{name}"));
            // `speed vectors` finds the scheduler's loops by their symbols.
            let symbols = "--config=profile.release.package.plimsoll-scheduler.strip=false";
            run(cargo()?
                .args(["build", "--workspace", "--locked", "--release", "--bin=plimsoll", symbols])
                .args(binaries))?;
            replace_process(Command::new(built("release", "plimsoll-bench")?).args(args))
        }
        Task::E2e { args } => {
            install(&[DEMO, PEERS, &[Tool::COMPOSE]].concat())?;
            build("--bins")?;
            let mut command = Command::new(built("debug", "plimsoll-e2e")?);
            command.args(&args);
            if args.first().is_some_and(|run| run == "faults") && !args.iter().any(|arg| arg == "--help") {
                command.arg("--release").arg(compat::released_binaries()?);
            }
            replace_process(&mut command)
        }
        Task::Compat { parts } => compat::check(&parts),
        Task::Fuzz(args) => fuzz::run_targets(&args),
        Task::Dist { check: false } => dist::archive().map(|path| println!("{}", path.display())),
        Task::Dist { check: true } => {
            install(DEMO)?;
            build("--bins")?;
            dist::check()
        }
        Task::Tools => install(&[DEMO, PEERS, LINTERS].concat()),
    }
}

/// Becomes `command`, so that a signal to this process reaches the one that owns the cluster.
#[cfg(unix)]
fn replace_process(command: &mut Command) -> Result<()> {
    Err(std::os::unix::process::CommandExt::exec(command).into())
}

#[cfg(not(unix))]
fn replace_process(command: &mut Command) -> Result<()> {
    run(command)
}
