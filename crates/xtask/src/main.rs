//! Plimsoll's development commands: `cargo xtask --help`.

mod compat;
mod dist;
mod fuzz;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::Parser;
use plimsoll_tools::{Tool, install, run};

const DEMO: &[Tool] = &[
    Tool::ETCD,
    Tool::KUBE_APISERVER,
    Tool::KUBE_CONTROLLER_MANAGER,
    Tool::NATS_SERVER,
    Tool::KUBECTL,
    Tool::HELM,
    Tool::JAEGER,
];
const PEERS: &[Tool] = &[
    Tool::KUBE_SCHEDULER,
    Tool::OLDEST_KUBE_APISERVER,
    Tool::PROMETHEUS,
    Tool::NODE_EXPORTER,
    Tool::BUSYBOX,
    Tool::FAKETIME,
];
const LINTERS: &[Tool] = &[Tool::BUF, Tool::HELM, Tool::RUFF, Tool::MYPY, Tool::SHELLCHECK];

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
    /// Run every linter, then every test
    Test {
        /// Skip the linters, and run only the tests whose names hold one of these
        filters: Vec<String>,
    },
    /// Run every linter
    Lint,
    /// Compare Plimsoll with kube-scheduler: `parity`, `preemption`, `balance`, `rollout`, `reaction`, `beside` or `speed`
    #[command(disable_help_flag = true)]
    Bench {
        /// The benchmark, and its flags
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Run Plimsoll for real: `compose`, `kubelet` or `faults`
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
        /// Also see that the archive, `cargo install --git` and `cargo package` work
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
        Task::Test { filters } => {
            if filters.is_empty() {
                lint()?;
            }
            install(&[DEMO, PEERS].concat())?;
            build("--all-targets")?;
            // Most tests start an API server, and each of those takes several hundred MiB.
            let threads = format!("--test-threads={}", std::thread::available_parallelism()?.get().min(6));
            run(cargo()?
                .args(["test", "--workspace", "--locked", "--no-fail-fast", "--", &threads])
                .args(filters))
        }
        Task::Lint => lint(),
        Task::Bench { args } => {
            install(&[DEMO, &[Tool::KUBE_SCHEDULER]].concat())?;
            let binaries = ["bench", "collector", "aggregator", "annotator", "scheduler"]
                .map(|it| format!("--bin=plimsoll-{it}"));
            run(cargo()?.args(["build", "--workspace", "--locked", "--release"]).args(binaries))?;
            replace_process(Command::new(built("release", "plimsoll-bench")?).args(args))
        }
        Task::E2e { args } => {
            install(&[DEMO, PEERS].concat())?;
            build("--bins")?;
            replace_process(Command::new(built("debug", "plimsoll-e2e")?).args(args))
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

fn lint() -> Result<()> {
    const SCRIPT: &str = "crates/tools/src/conda_install.py";
    install(LINTERS)?;
    let tool = |tool: Tool, args: &[&str]| run(tool.command()?.current_dir(root()).args(args));
    run(cargo()?.args(["fmt", "--all", "--check"]))?;
    tool(Tool::BUF, &["lint", "protos"])?;
    tool(Tool::BUF, &["format", "--diff", "--exit-code", "protos"])?;
    tool(Tool::RUFF, &["check", "--no-cache", SCRIPT])?;
    tool(Tool::RUFF, &["format", "--no-cache", "--check", SCRIPT])?;
    tool(Tool::MYPY, &["--strict", "--cache-dir=/dev/null", SCRIPT])?;
    tool(Tool::HELM, &["lint", "--strict", "--quiet", "k8s/plimsoll"])?;
    tool(Tool::SHELLCHECK, &[".ci/run", compat::RUSTDOC])?;
    fuzz::lint()?;
    run(cargo()?.args(["clippy", "--workspace", "--all-targets", "--locked", "--", "--deny", "warnings"]))
}

/// Builds the services. The whole workspace is named so that every command resolves the same features.
fn build(targets: &str) -> Result<()> {
    run(cargo()?.args(["build", "--workspace", "--locked", targets]))
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn cargo() -> Result<Command> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root()).envs([plimsoll_tools::environment()?]);
    // `cargo run` describes this package in variables that build scripts watch. Passing them on would
    // make cargo rebuild those crates whenever it is next run by hand.
    for (name, _) in env::vars_os() {
        if name
            .to_str()
            .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
    }
    Ok(cargo)
}

/// A path in a part of the build folder.
fn built(part: &str, name: &str) -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).context("cannot find the build folder")?.join(part).join(name))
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
