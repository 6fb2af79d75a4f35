//! Unpacks a package of the machine's distribution, without root and without starting its service.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};

use crate::{remove, run};

pub(crate) fn unpack(folder: &Path, package: &str, prefix: &Path) -> Result<()> {
    static UPDATED: AtomicBool = AtomicBool::new(false);

    let state = folder.join("apt");
    let downloads = state.join("downloads");
    remove(&downloads)?;
    for inner in ["lists/partial", "cache/archives/partial", "downloads"] {
        fs::create_dir_all(state.join(inner))?;
    }
    let apt = || {
        let mut apt = Command::new("apt-get");
        apt.current_dir(&downloads).arg("-qq").args(["-o", "APT::Sandbox::User=root"]);
        apt.arg("-o").arg(format!("Dir::State::Lists={}", state.join("lists").display()));
        apt.arg("-o").arg(format!("Dir::Cache={}", state.join("cache").display()));
        apt
    };
    if !UPDATED.swap(true, Ordering::Relaxed) {
        run(apt().arg("update")).context("this program is taken from Debian's or Ubuntu's packages")?;
    }
    run(apt().args(["download", package]))?;
    let archive = fs::read_dir(&downloads)?.next().context("apt-get downloaded nothing")??;
    run(Command::new("dpkg").arg("-x").arg(archive.path()).arg(prefix))?;
    remove(&downloads)
}
