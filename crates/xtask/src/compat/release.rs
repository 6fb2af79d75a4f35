//! The release's source, and what is built from it. Each is made once, in `target/compat/<commit>`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use plimsoll_tools::run;

use crate::workspace::{built, root};

/// The commit of the last release.
pub(super) const RELEASE: &str = "f320699";

const PROGRAMS: [&str; 7] = [
    "plimsoll",
    "plimsoll-aggregator",
    "plimsoll-annotator",
    "plimsoll-collector",
    "plimsoll-credentials",
    "plimsoll-probe",
    "plimsoll-scheduler",
];

/// What git prints.
pub(super) fn git(args: &[&str]) -> Result<String> {
    let output = Command::new("git").current_dir(root()).args(args).output().context("cannot run git")?;
    ensure!(output.status.success(), "git {}: {}", args.join(" "), String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// The folder of this name, which `fill` makes unless an earlier run has done so to its end.
pub(super) fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let parent = built("compat", RELEASE)?;
    let folder = parent.join(name);
    if !folder.exists() {
        fs::create_dir_all(&parent)?;
        let partial = tempfile::tempdir_in(parent)?;
        fill(partial.path())?;
        fs::rename(partial.keep(), &folder)?;
    }
    Ok(folder)
}

pub(super) fn source() -> Result<PathBuf> {
    cached("source", |folder| {
        let archive = tempfile::NamedTempFile::new()?;
        git(&["archive", &format!("--output={}", archive.path().display()), RELEASE])
            .context("the release is not in this clone: if that is shallow, run `git fetch --unshallow`")?;
        // With the commit's own times, cargo could take the build of an earlier release for this one's.
        run(Command::new("tar").args(["--touch", "-xf"]).arg(archive.path()).arg("-C").arg(folder))
    })
}

/// The folder of its programs.
pub(crate) fn binaries() -> Result<PathBuf> {
    let target = cached("programs", |target| {
        let programs = PROGRAMS.map(|name| format!("--bin={name}"));
        run(cargo()?.args(["build", "--workspace", "--locked", "--target-dir"]).arg(target).args(programs))
    })?;
    Ok(target.join("debug"))
}

/// Cargo in the release's source. It shares today's built dependencies, whatever its `--target-dir`.
pub(super) fn cargo() -> Result<Command> {
    let mut cargo = crate::workspace::cargo()?;
    cargo.current_dir(source()?).env("CARGO_BUILD_BUILD_DIR", built("", "")?).env("CARGO_INCREMENTAL", "0");
    // The release's crates have the names and versions of today's, and would be built over them. A wrapper,
    // even one that does nothing, gives the workspace's own crates other hashes.
    cargo.env("RUSTC_WORKSPACE_WRAPPER", "env");
    Ok(cargo)
}
