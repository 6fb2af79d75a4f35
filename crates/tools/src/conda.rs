//! Installs from conda-forge through py-rattler, so that no conda client is needed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::{COMPLETE, debian, remove, run};

const RATTLER: &str = "0.30.0";

pub(crate) fn install(folder: &Path, package: &str, version: &str, prefix: &Path) -> Result<()> {
    run(Command::new("python3")
        .env("PYTHONPATH", rattler(folder)?)
        .env("RATTLER_CACHE_DIR", folder.join("rattler-cache"))
        .args(["-c", include_str!("conda_install.py"), &format!("{package}=={version}")])
        .arg(prefix)
        .arg(folder.join("rattler-cache/packages")))
}

fn rattler(folder: &Path) -> Result<PathBuf> {
    let target = folder.join(format!("py-rattler-{RATTLER}"));
    if !target.join(COMPLETE).exists() {
        remove(&target)?;
        run(pip(folder)?
            .args(["install", "--quiet", "--disable-pip-version-check", "--target"])
            .arg(&target)
            .arg(format!("py-rattler=={RATTLER}"))
            .env("PIP_ROOT_USER_ACTION", "ignore"))?;
        fs::write(target.join(COMPLETE), "")?;
    }
    Ok(target)
}

/// Debian's Python comes without pip, so there it is unpacked beside the tools.
fn pip(folder: &Path) -> Result<Command> {
    let command = || {
        let mut command = Command::new("python3");
        command.args(["-m", "pip"]);
        command
    };
    let found = command().arg("--version").stdout(Stdio::null()).stderr(Stdio::null()).status();
    let mut pip = command();
    if !found.context("python3 is needed, and is not on PATH")?.success() {
        let prefix = folder.join("python3-pip-deb");
        debian::unpack(folder, "python3-pip", None, false, &prefix).context("python3 has no pip")?;
        pip.env("PYTHONPATH", prefix.join("usr/lib/python3/dist-packages"));
    }
    Ok(pip)
}
