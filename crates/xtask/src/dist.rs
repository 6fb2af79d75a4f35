//! The archive of binaries, and the proof that each way to install works.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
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
    for path in ["LICENSE", "README.md", "docs", "examples", "k8s"] {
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

/// Outside the checkout, runs the demo on the archive and on what `cargo install --git` gives, and plans the example with
/// each of those and with the command as it is installed from the packages.
pub(crate) fn check() -> Result<()> {
    let (outside, mut plans) = (tempfile::tempdir()?, Vec::new());
    let mut plan_with = |binaries: PathBuf| {
        let mut plan = Command::new(binaries.join("plimsoll"));
        plan.current_dir(outside.path().join(name())).args([
            "plan",
            "--snapshot",
            "examples/cluster.json.gz",
            "--html",
            "plan.html",
        ]);
        let output = plan.output()?;
        ensure!(output.status.success(), "plimsoll plan: {}", String::from_utf8_lossy(&output.stderr));
        eprintln!("{}", String::from_utf8_lossy(&output.stdout));
        plans.push((output.stdout, fs::read(outside.path().join(name()).join("plan.html"))?));
        Ok(binaries)
    };
    let demo_on = |binaries: PathBuf| {
        // It runs the binaries that are beside it, and makes the webhook's certificate as the chart's Job does.
        for helper in ["plimsoll-demo", "plimsoll-credentials"] {
            fs::copy(built("debug", helper)?, binaries.join(helper))?;
        }
        run(Command::new(binaries.join("plimsoll-demo")).arg("--exit").current_dir(outside.path()))
    };
    run(Command::new("tar").arg("-xzf").arg(archive()?).arg("-C").arg(outside.path()))?;
    demo_on(plan_with(outside.path().join(name()).join("bin"))?)?;

    // A debug build shows the same, in a third of the time.
    let (url, scratch) = (format!("file://{}", root().canonicalize()?.display()), built("install", "")?);
    let mut install = cargo()?;
    install.args(["install", "--locked", "--debug", "--git", &url, "--root"]).arg(outside.path());
    run(install.arg("--target-dir").arg(&scratch).arg("plimsoll-cli").args(SERVICES))?;
    demo_on(plan_with(outside.path().join("bin"))?)?;

    plan_with(install_from_packages(&outside.path().join("packages"), &scratch)?)?;
    ensure!(plans.windows(2).all(|pair| pair[0] == pair[1]), "the three commands have made different plans");
    Ok(())
}

/// Returns the folder of the command. The packages are in no registry, so each stands in for its release.
fn install_from_packages(folder: &Path, scratch: &Path) -> Result<PathBuf> {
    // A package loses the workspace's profile, and would build every dependency again with debug information.
    let lean = || {
        cargo().map(|mut cargo| {
            cargo.env("CARGO_PROFILE_DEV_DEBUG", "false");
            cargo
        })
    };
    let excluded = UNPUBLISHED.map(|name| format!("--exclude={name}"));
    run(lean()?
        .args(["package", "--workspace", "--locked", "--allow-dirty", "--target-dir"])
        .arg(scratch)
        .args(excluded))?;

    fs::create_dir_all(folder)?;
    let (mut install, version) = (lean()?, concat!("-", env!("CARGO_PKG_VERSION")));
    install
        .current_dir(folder)
        .args(["install", "--debug", "--force", "--root=."])
        .arg(format!("--path=plimsoll-cli{version}"));
    for package in fs::read_dir(scratch.join("package"))? {
        let (package, suffix) = (package?, format!("{version}.crate"));
        if let Some(name) = package.file_name().to_str().and_then(|file| file.strip_suffix(&suffix)) {
            run(Command::new("tar").args(["--touch", "-xzf"]).arg(package.path()).arg("-C").arg(folder))?;
            install.arg(format!(r#"--config=patch.crates-io.{name}.path="{name}{version}""#));
        }
    }
    run(install.arg("--target-dir").arg(scratch))?;
    Ok(folder.join("bin"))
}
