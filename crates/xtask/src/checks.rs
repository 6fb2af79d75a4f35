//! The linters and the tests.

use std::env;
use std::path::PathBuf;

use anyhow::Result;
use plimsoll_tools::{Tool, install, public_data, run};

use crate::compat::RUSTDOC;
use crate::workspace::{build, cargo, root};
use crate::{fuzz, imports};

pub(crate) const LINTERS: &[Tool] = &[
    Tool::BUF,
    Tool::HELM,
    Tool::RUFF,
    Tool::MYPY,
    Tool::BIOME,
    Tool::TSC,
    Tool::SHELLCHECK,
    Tool::CARGO_DENY,
    Tool::ACTIONLINT,
];
const SCRIPT: &str = "crates/tools/src/conda_install.py";
/// The console's script and style sheet.
const ASSETS: &str = "crates/cli/assets";

/// The integration tests that start no server.
const OFFLINE: &[&str] = &[
    "manual::",
    "simulate::",
    "planning::checker::",
    "planning::offline::the_example_",
    "released::declared::",
    "::it_renders_",
    "command::policy_and_completion_",
    "services::every_flag_",
];

/// What is worth running after every change.
pub(crate) fn quick() -> Result<()> {
    lint_quickly()?;
    install(&[Tool::KUBECTL])?;
    let test = |args: &[&str]| run(cargo()?.args(["test", "--workspace", "--locked", "--quiet"]).args(args));
    build("--bins")?;
    test(&["--lib", "--test=suite", "--no-run"])?;
    // Neither keeps every core busy.
    let (unit, others) = std::thread::scope(|scope| {
        let unit = scope.spawn(|| test(&["--lib"]));
        let others = test(&["--doc"]).and_then(|()| test(&[&["--test=suite", "--"], OFFLINE].concat()));
        (unit.join(), others)
    });
    unit.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(others)
}

pub(crate) fn lint() -> Result<()> {
    lint_quickly()?;
    fuzz::lint()?;
    let mut doc = cargo()?;
    doc.env("RUSTDOCFLAGS", "--deny warnings");
    run(doc.args(["doc", "--workspace", "--locked", "--lib", "--no-deps", "--document-private-items"]))
}

fn lint_quickly() -> Result<()> {
    install(LINTERS)?;
    let tool = |tool: Tool, args: &[&str]| run(tool.command()?.current_dir(root()).args(args));
    run(cargo()?.args(["fmt", "--all", "--check"]))?;
    imports::check()?;
    tool(Tool::BUF, &["lint", "protos"])?;
    tool(Tool::BUF, &["format", "--diff", "--exit-code", "protos"])?;
    tool(Tool::RUFF, &["check", "--no-cache", SCRIPT])?;
    tool(Tool::RUFF, &["format", "--no-cache", "--check", SCRIPT])?;
    tool(Tool::MYPY, &["--strict", SCRIPT])?;
    tool(Tool::BIOME, &["ci", "--error-on-warnings", ASSETS])?;
    check_types()?;
    tool(Tool::HELM, &["lint", "--strict", "--quiet", "k8s/plimsoll"])?;
    tool(Tool::SHELLCHECK, &[".ci/run", RUSTDOC])?;
    tool(Tool::ACTIONLINT, &[".github/workflows/ci.yaml"])?;
    // Advisories are left out: they need the network, and would fail a commit that has not changed.
    tool(Tool::CARGO_DENY, &["--workspace", "--locked", "check", "licenses", "bans", "sources"])?;
    run(cargo()?.args(["clippy", "--workspace", "--all-targets", "--locked", "--", "--deny", "warnings"]))
}

/// conda's tsc is a script that looks for its files and for Node.js in an environment that has been activated.
fn check_types() -> Result<()> {
    let (tsc, others) = (Tool::TSC.path()?, env::var_os("PATH").unwrap_or_default());
    let [bin, prefix] = [1, 2].map(|up| tsc.ancestors().nth(up).map(PathBuf::from).unwrap_or_default());
    let path = env::join_paths([bin].into_iter().chain(env::split_paths(&others)))?;
    run(Tool::TSC
        .command()?
        .env("PATH", path)
        .env("CONDA_PREFIX", prefix)
        .current_dir(root())
        .args(["--project", ASSETS]))
}

/// Runs the tests whose names hold one of `filters`, or else all.
pub(crate) fn test(filters: &[String]) -> Result<()> {
    build("--all-targets")?;
    // Most tests spend half of their time waiting. They also start an API server, which takes several hundred MiB.
    let threads = format!("--test-threads={}", (2 * std::thread::available_parallelism()?.get()).min(6));
    let with_data = public_data().is_dir().then_some("--include-ignored");
    // cargo stops after a target that has failed, so its messages come last, where a log that is cut keeps them.
    run(cargo()?.args(["test", "--workspace", "--locked", "--", &threads]).args(with_data).args(filters))
}
