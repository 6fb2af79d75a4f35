//! The public API of the published crates.
//!
//! Left to itself, cargo-semver-checks would build every crate's dependencies anew, twice and without the
//! lock file. So it is handed rustdoc's JSON.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use plimsoll_tools::{Tool, install, run};

use super::release;
use crate::dist::UNPUBLISHED;
use crate::workspace::{built, cargo, root};

/// The script that writes that JSON.
pub(crate) const RUSTDOC: &str = "crates/xtask/src/compat/rustdoc-json";

pub(super) fn check() -> Result<()> {
    install(&[Tool::CARGO_SEMVER_CHECKS])?;
    let released = release::cached("api", |target| describe(release::cargo()?, target))?;
    let today = tempfile::tempdir_in(built("compat", "")?)?;
    describe(cargo()?, today.path())?;

    let (mut checked, mut broken) = (0, Vec::new());
    for entry in fs::read_dir(released.join("doc"))? {
        let baseline = entry?.path();
        let Some(name) = baseline.file_name().and_then(|file| file.to_str()?.strip_suffix(".json")) else {
            continue;
        };
        checked += 1;
        eprintln!("   Comparing {name}");
        if let Err(error) = compare(&baseline, &today.path().join(format!("doc/{name}.json"))) {
            broken.push(format!("{name}: {error:#}"));
        }
    }
    ensure!(checked > 0, "{} describes no crate", released.display());
    ensure!(broken.is_empty(), "{}", broken.join("\n"));
    Ok(())
}

/// Writes `doc/<crate>.json` in `target` for each published library.
fn describe(mut cargo: Command, target: &Path) -> Result<()> {
    cargo.env("RUSTDOC", root().join(RUSTDOC)).env("CARGO_BUILD_BUILD_DIR", built("", "")?);
    cargo.args(["doc", "--workspace", "--locked", "--lib", "--no-deps", "--target-dir"]).arg(target);
    run(cargo.args(UNPUBLISHED.map(|name| format!("--exclude={name}"))))
}

fn compare(baseline: &Path, current: &Path) -> Result<()> {
    ensure!(current.exists(), "the crate is gone");
    let mut tool = Tool::CARGO_SEMVER_CHECKS.command()?;
    // Stated, so that no version number can excuse a break.
    tool.args(["semver-checks", "--release-type=minor"]);
    run(tool.arg("--baseline-rustdoc").arg(baseline).arg("--current-rustdoc").arg(current))
}
