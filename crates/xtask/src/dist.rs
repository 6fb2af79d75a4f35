//! The archive of binaries, and the proof that each way to install works.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use plimsoll_tools::run;

use crate::workspace::{built, cargo, root};

const COMMANDS: [&str; 2] = ["plimsoll", "kubectl-plimsoll"];
const SERVICES: [&str; 4] =
    ["plimsoll-collector", "plimsoll-aggregator", "plimsoll-annotator", "plimsoll-scheduler"];
pub(crate) const UNPUBLISHED: [&str; 4] = ["plimsoll-sandbox", "plimsoll-tests", "plimsoll-tools", "xtask"];

fn name() -> String {
    format!("plimsoll-{}-{}-{}", env!("CARGO_PKG_VERSION"), env::consts::ARCH, env::consts::OS)
}

/// Builds the archive, and returns its path. Off Linux it holds only the command.
pub(crate) fn archive() -> Result<PathBuf> {
    let has_services = cfg!(target_os = "linux");
    let binaries: Vec<_> = COMMANDS.iter().chain(SERVICES.iter().filter(|_| has_services)).collect();
    let scope = (!has_services).then_some("--package=plimsoll-cli");
    run(cargo()?.args(["build", "--locked", "--release"]).args(scope))?;

    let (folder, archive) = (built("dist", &name())?, built("dist", &format!("{}.tar.gz", name()))?);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(folder.join("bin"))?;
    for binary in binaries.iter().map(|name| format!("{name}{}", env::consts::EXE_SUFFIX)) {
        fs::copy(built("release", &binary)?, folder.join("bin").join(binary))?;
    }
    for path in ["LICENSE", "README.md", "docs", "k8s"] {
        copy(&root().join(path), &folder.join(path))?;
    }
    run(Command::new("tar").arg("-czf").arg(&archive).arg("-C").arg(built("dist", "")?).arg(name()))?;
    Ok(archive)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if from.is_file() {
        return Ok(fs::copy(from, to).map(drop)?);
    }
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        entry.map_err(Into::into).and_then(|entry| copy(&entry.path(), &to.join(entry.file_name())))
    })
}

/// Packages the crates, and runs the demo outside the checkout on the archive and on what `cargo install` gives.
pub(crate) fn check() -> Result<()> {
    let outside = tempfile::tempdir()?;
    let demo_on = |binaries: PathBuf| {
        // It runs the binaries that are beside it.
        fs::copy(built("debug", "plimsoll-demo")?, binaries.join("plimsoll-demo"))?;
        run(Command::new(binaries.join("plimsoll-demo")).arg("--exit").current_dir(outside.path()))
    };
    run(Command::new("tar").arg("-xzf").arg(archive()?).arg("-C").arg(outside.path()))?;
    demo_on(outside.path().join(name()).join("bin"))?;

    // A debug build shows the same, in a third of the time.
    let (url, scratch) = (format!("file://{}", root().canonicalize()?.display()), built("install", "")?);
    let mut install = cargo()?;
    install.args(["install", "--locked", "--debug", "--git", &url, "--root"]).arg(outside.path());
    run(install.arg("--target-dir").arg(&scratch).arg("plimsoll-cli").args(SERVICES))?;
    demo_on(outside.path().join("bin"))?;

    let excluded = UNPUBLISHED.map(|name| format!("--exclude={name}"));
    // A package loses the workspace's profile, and would build every dependency again with debug information.
    let mut package = cargo()?;
    package.env("CARGO_PROFILE_DEV_DEBUG", "false");
    run(package
        .args(["package", "--workspace", "--locked", "--allow-dirty", "--target-dir"])
        .arg(scratch)
        .args(excluded))
}
