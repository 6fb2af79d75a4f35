//! Unpacks a package without root, without starting its service, and without touching apt's own state.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::{remove, run};

const FONTS: &str = "fonts.conf";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Without a `suite`, the package is that of the machine's own distribution. So it is on a machine that is not
/// Debian, which has no keys to check another suite with.
pub(crate) fn unpack(
    folder: &Path,
    package: &str,
    suite: Option<&str>,
    with_libraries: bool,
    prefix: &Path,
) -> Result<()> {
    static UPDATED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

    let source = suite.and_then(|suite| Some((suite, mirror()?)));
    let name = source.as_ref().map_or_else(|| "apt".into(), |(suite, _)| format!("apt-{suite}"));
    let state = folder.join(&name);
    let (downloads, list) = (state.join("downloads"), state.join("sources.list"));
    remove(&downloads)?;
    for inner in ["lists/partial", "cache/archives/partial", "downloads"] {
        fs::create_dir_all(state.join(inner))?;
    }
    let mut options = vec![
        "APT::Sandbox::User=root".into(),
        "Acquire::Languages=none".into(),
        format!("Dir::State::Lists={}", state.join("lists").display()),
        format!("Dir::Cache={}", state.join("cache").display()),
    ];
    if let Some((suite, mirror)) = source {
        fs::write(&list, format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n"))?;
        options
            .extend([format!("Dir::Etc::sourcelist={}", list.display()), "Dir::Etc::sourceparts=-".into()]);
    }
    let apt = || {
        let mut apt = Command::new("apt-get");
        apt.current_dir(&downloads).arg("-qq").args(options.iter().flat_map(|option| ["-o", option]));
        apt
    };
    if UPDATED.lock().unwrap_or_else(PoisonError::into_inner).insert(name) {
        run(apt().arg("update")).context("this program is taken from Debian's or Ubuntu's packages")?;
    }
    let mut packages = BTreeSet::from([package.to_owned()]);
    if with_libraries {
        let plan = apt().args(["--simulate", "--no-install-recommends", "install", package]).output()?.stdout;
        let plan = String::from_utf8(plan)?;
        packages.extend(
            plan.lines().filter_map(|line| Some(line.strip_prefix("Inst ")?.split(' ').next()?.to_owned())),
        );
    }
    run(apt().arg("download").args(packages))?;
    for archive in fs::read_dir(&downloads)? {
        run(Command::new("dpkg").arg("-x").arg(archive?.path()).arg(prefix))?;
    }
    if with_libraries {
        let fonts = format!(
            "<dir>/usr/share/fonts</dir><dir>{0}/usr/share/fonts</dir><cachedir>{0}/fonts</cachedir>",
            prefix.display()
        );
        fs::write(prefix.join(FONTS), format!("<fontconfig>{fonts}</fontconfig>"))?;
    }
    remove(&downloads)
}

/// The variables by which a program finds the libraries and the fonts that were unpacked with it.
pub(crate) fn environment(prefix: &Path) -> Result<[(&'static str, OsString); 2]> {
    let folders = ["usr/lib", "lib"].map(|lib| prefix.join(format!("{lib}/{}-linux-gnu", env::consts::ARCH)));
    let folders = folders.into_iter().flat_map(|folder| [folder.join("pulseaudio"), folder]);
    Ok([("LD_LIBRARY_PATH", env::join_paths(folders)?), ("FONTCONFIG_FILE", prefix.join(FONTS).into())])
}

/// The archive of Debian that the machine itself uses.
fn mirror() -> Option<String> {
    let mut apt = Command::new("apt-get");
    let targets = apt.args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)"]).output().ok()?;
    let targets = String::from_utf8(targets.stdout).ok()?;
    let mirror = targets.lines().find(|uri| uri.trim_end_matches('/').ends_with("/debian"))?;
    Path::new(KEYRING).exists().then(|| mirror.into())
}
