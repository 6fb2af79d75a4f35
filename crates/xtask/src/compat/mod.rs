//! Checks that programs written against the last release, and what it has stored, still work.

mod crates;
mod lists;
mod release;

use std::process::Command;

use anyhow::{Result, ensure};
use clap::ValueEnum;
pub(crate) use crates::RUSTDOC;
use plimsoll_tools::{Tool, install, run};
use release::RELEASE;
pub(crate) use release::binaries as released_binaries;

use crate::workspace::{build, built, root};

/// The quickest come first.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Part {
    /// No line has gone from the lists of released names
    Lists,
    /// The protos pass `buf breaking`
    Protos,
    /// The release's chart upgrades to today's, and rolls back
    Chart,
    /// Today's programs take every command, flag and variable that the release's do
    Flags,
    /// The published crates pass cargo-semver-checks
    Crates,
    /// Each build reads what the other has stored, and they run side by side
    Upgrade,
}

/// Runs these parts, or else all, and goes on after one that fails.
pub(crate) fn check(parts: &[Part]) -> Result<()> {
    let mut failed = Vec::new();
    for part in if parts.is_empty() { Part::value_variants() } else { parts } {
        eprintln!("    Checking {part:?} against {RELEASE}");
        if let Err(error) = part.check() {
            eprintln!("error: {error:#}");
            failed.push(part);
        }
    }
    ensure!(failed.is_empty(), "these have failed against {RELEASE}: {failed:?}");
    Ok(())
}

impl Part {
    fn check(self) -> Result<()> {
        match self {
            Self::Lists => lists::check(),
            Self::Protos => {
                install(&[Tool::BUF])?;
                // By the release's rules, so that loosening today's hides nothing.
                let released = release::source()?.join("protos");
                let mut buf = Tool::BUF.command()?;
                buf.current_dir(root().join("protos")).args(["breaking", "--config"]);
                run(buf.arg(released.join("buf.yaml")).arg("--against").arg(released))
            }
            Self::Chart => {
                install(&[Tool::ETCD, Tool::KUBE_APISERVER, Tool::HELM])?;
                build("--bins")?;
                run(Command::new(built("debug", "plimsoll-e2e")?)
                    .arg("chart")
                    .arg(release::source()?.join("k8s/plimsoll")))
            }
            Self::Flags => run(&mut beside_release("flags")?),
            Self::Crates => crates::check(),
            Self::Upgrade => {
                install(&[Tool::ETCD, Tool::KUBE_APISERVER, Tool::NATS_SERVER, Tool::HELM, Tool::BUF])?;
                run(beside_release("upgrade")?.arg(release::source()?.join("protos")))
            }
        }
    }
}

/// Builds both sets of binaries, and gives the sandbox's command that compares them.
fn beside_release(name: &str) -> Result<Command> {
    build("--bins")?;
    let mut command = Command::new(built("debug", "plimsoll-e2e")?);
    command.arg(name).arg(release::binaries()?);
    Ok(command)
}
