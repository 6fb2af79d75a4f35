//! Installs and finds the programs that the demo, the tests and the benchmarks run.
//!
//! Everything goes into one folder, without root: `PLIMSOLL_TOOLS`, or else the user's cache.
//!
//! ```no_run
//! use plimsoll_tools::{Tool, install, run};
//!
//! install(&[Tool::HELM])?;
//! run(Tool::HELM.command()?.arg("version"))?;
//! # anyhow::Ok(())
//! ```

mod cargo;
mod conda;
mod debian;

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

/// A program, and where it comes from.
#[derive(Clone, Copy, Debug)]
pub struct Tool {
    program: &'static str,
    origin: Origin,
}

#[derive(Clone, Copy, Debug)]
enum Origin {
    Conda {
        package: &'static str,
        version: &'static str,
    },
    /// From the machine's own distribution, or from another suite of Debian.
    Debian {
        package: &'static str,
        suite: Option<&'static str>,
    },
    /// From the machine's own distribution, with the packages that it needs and the machine lacks.
    DebianWithLibraries {
        package: &'static str,
    },
    Cargo {
        version: &'static str,
    },
}

const KUBERNETES: &str = "1.34.3";

#[expect(missing_docs, reason = "each is named for its program")]
impl Tool {
    pub const ETCD: Self = Self::conda("etcd", "etcd", "3.4.16");
    pub const KUBE_APISERVER: Self = Self::conda("kube-apiserver", "kubernetes-server", KUBERNETES);
    pub const OLDEST_KUBE_APISERVER: Self = Self::conda("kube-apiserver", "kubernetes-server", "1.23.5");
    pub const OLDER_KUBE_APISERVER: Self = Self::conda("kube-apiserver", "kubernetes-server", "1.30.3");
    pub const KUBE_CONTROLLER_MANAGER: Self =
        Self::conda("kube-controller-manager", "kubernetes-server", KUBERNETES);
    pub const KUBE_SCHEDULER: Self = Self::conda("kube-scheduler", "kubernetes-server", KUBERNETES);
    pub const NATS_SERVER: Self = Self::debian("nats-server", "nats-server").of("sid");
    pub const OLDEST_NATS_SERVER: Self = Self::debian("nats-server", "nats-server").of("bookworm");
    pub const PROMETHEUS: Self = Self::debian("prometheus", "prometheus").of("sid");
    pub const VICTORIA_METRICS: Self = Self::debian("victoria-metrics", "victoria-metrics").of("sid");
    pub const NODE_EXPORTER: Self =
        Self::debian("prometheus-node-exporter", "prometheus-node-exporter").of("trixie");
    pub const COMPOSE: Self = Self::conda("docker-compose", "docker-compose", "5.5.1");
    pub const KUBELET: Self = Self::conda("kubelet", "kubernetes-server", KUBERNETES);
    pub const KUBECTL: Self = Self::conda("kubectl", "kubernetes-client", KUBERNETES);
    pub const HELM: Self = Self::conda("helm", "kubernetes-helm", "4.2.0");
    pub const JAEGER: Self = Self::conda("jaeger-all-in-one", "jaeger-all-in-one", "1.31.0");
    pub const PROMTOOL: Self = Self::debian("promtool", "promtool").of("sid");
    pub const BUSYBOX: Self = Self::debian("busybox", "busybox-static");
    pub const FAKETIME: Self = Self::debian("libfaketimeMT.so.1", "libfaketime");
    pub const CHROMIUM: Self = Self {
        program: "chromium-headless-shell",
        origin: Origin::DebianWithLibraries { package: "chromium-headless-shell" },
    };
    pub const BUF: Self = Self::conda("buf", "buf", "1.66.0");
    pub const RUFF: Self = Self::conda("ruff", "ruff", "0.16.9");
    pub const MYPY: Self = Self::conda("mypy", "mypy", "2.3.0");
    pub const BIOME: Self = Self::conda("biome", "biome", "2.4.10");
    pub const TSC: Self = Self::conda("tsc", "typescript", "5.9.3");
    pub const SHELLCHECK: Self = Self::conda("shellcheck", "shellcheck", "0.11.0");
    pub const CARGO_DENY: Self = Self::conda("cargo-deny", "cargo-deny", "0.19.0");
    pub const ACTIONLINT: Self = Self::conda("actionlint", "actionlint", "1.7.12");
    pub const CARGO_SEMVER_CHECKS: Self = Self::cargo("cargo-semver-checks", "0.51.0");
    pub const CARGO_FUZZ: Self = Self::cargo("cargo-fuzz", "0.13.2");
}

impl Tool {
    const fn conda(program: &'static str, package: &'static str, version: &'static str) -> Self {
        Self { program, origin: Origin::Conda { package, version } }
    }

    const fn debian(program: &'static str, package: &'static str) -> Self {
        Self { program, origin: Origin::Debian { package, suite: None } }
    }

    const fn of(mut self, other: &'static str) -> Self {
        if let Origin::Debian { suite, .. } = &mut self.origin {
            *suite = Some(other);
        }
        self
    }

    const fn cargo(program: &'static str, version: &'static str) -> Self {
        Self { program, origin: Origin::Cargo { version } }
    }

    /// The same program, from the package and version that `other` is from.
    pub fn beside(self, other: Self) -> Self {
        Self { origin: other.origin, ..self }
    }

    /// The program's name.
    pub fn name(self) -> &'static str {
        self.program
    }

    /// Where the program is. Never installs it, so that a test fails when it is missing.
    pub fn path(self) -> Result<PathBuf> {
        let folder = folder()?;
        self.find(&folder).with_context(|| {
            format!("{} is not in {}: run `cargo xtask tools`", self.program, folder.display())
        })
    }

    /// A command that runs the program.
    pub fn command(self) -> Result<Command> {
        let (mut command, prefix) = (Command::new(self.path()?), self.prefix(&folder()?));
        if matches!(self.origin, Origin::DebianWithLibraries { .. }) && prefix.exists() {
            command.envs(debian::environment(&prefix)?);
        }
        Ok(command)
    }

    fn prefix(self, folder: &Path) -> PathBuf {
        match self.origin {
            Origin::Conda { package, version } => folder.join(format!("{package}-{version}")),
            Origin::Debian { package, suite } => folder.join(format!("{package}-{}", suite.unwrap_or("deb"))),
            Origin::DebianWithLibraries { package } => folder.join(format!("{package}-deb")),
            Origin::Cargo { version } => folder.join(format!("{}-{version}", self.program)),
        }
    }

    fn find(self, folder: &Path) -> Option<PathBuf> {
        let prefix = self.prefix(folder);
        let mut places = Vec::new();
        if prefix.join(COMPLETE).exists() {
            let library = format!("usr/lib/{}-linux-gnu/faketime", env::consts::ARCH);
            places.extend(
                ["bin", "usr/lib/chromium", "usr/bin", "usr/sbin", "lib/docker/cli-plugins", &library]
                    .map(|bin| prefix.join(bin)),
            );
        }
        // Programs that the user supplies have no version in their path, so none can stand for an old one.
        let is_old = match self.origin {
            Origin::Conda { package, version } => package == "kubernetes-server" && version != KUBERNETES,
            Origin::Debian { suite, .. } => suite == Some("bookworm"),
            Origin::DebianWithLibraries { .. } | Origin::Cargo { .. } => false,
        };
        if !is_old {
            places.extend([folder.to_owned(), folder.join("bin")]);
        }
        places.into_iter().map(|place| place.join(self.program)).find(|path| path.is_file())
    }
}

/// Marks a prefix whose installation ran to its end.
const COMPLETE: &str = ".complete";

/// Installs those of `tools` that are missing, showing progress on standard error.
pub fn install(tools: &[Tool]) -> Result<()> {
    check_platform(env::consts::OS, env::consts::ARCH)?;
    let folder = folder()?;
    if tools.iter().all(|tool| tool.find(&folder).is_some()) {
        return Ok(());
    }
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let lock = File::create(folder.join(".lock"))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    lock.lock().context("cannot lock the tools folder")?;

    for tool in tools {
        if tool.find(&folder).is_some() {
            continue;
        }
        let prefix = tool.prefix(&folder);
        eprintln!("  Installing {} into {}", tool.program, prefix.display());
        remove(&prefix)?;
        match tool.origin {
            Origin::Conda { package, version } => conda::install(&folder, package, version, &prefix),
            Origin::Debian { package, suite } => debian::unpack(&folder, package, suite, false, &prefix),
            Origin::DebianWithLibraries { package } => debian::unpack(&folder, package, None, true, &prefix),
            Origin::Cargo { version } => cargo::install(tool.program, version, &prefix),
        }
        .with_context(|| {
            format!("cannot install {}; put your own copy in {} instead", tool.program, folder.display())
        })?;
        fs::write(prefix.join(COMPLETE), "")?;
        ensure!(tool.find(&folder).is_some(), "{} holds no {}", prefix.display(), tool.program);
    }
    Ok(())
}

fn check_platform(os: &str, arch: &str) -> Result<()> {
    ensure!(
        os == "linux" && matches!(arch, "x86_64" | "aarch64"),
        "the local cluster needs Linux on x86_64 or aarch64, and this is {os} on {arch}: \
         use a Linux container or virtual machine"
    );
    Ok(())
}

fn folder() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = variable("PLIMSOLL_TOOLS")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("plimsoll/tools")))
        .or_else(|| Some(variable("HOME")?.join(".cache/plimsoll/tools")))
        .context("set PLIMSOLL_TOOLS or HOME, so that the tools have a folder")?;
    Ok(std::path::absolute(folder)?)
}

/// The folder that the user named for the tools, made absolute for processes that run elsewhere.
pub fn environment() -> Result<(&'static str, PathBuf)> {
    Ok(("PLIMSOLL_TOOLS", folder()?))
}

/// Where the public data is that some tests read, if it is anywhere: `PLIMSOLL_DATA`, or else beside the checkout.
pub fn public_data() -> PathBuf {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data");
    env::var_os("PLIMSOLL_DATA").map_or_else(beside, PathBuf::from)
}

/// Runs `command` to its end, and names it if it fails.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.stdin(Stdio::null()).status().with_context(|| format!("cannot run {program}"))?;
    if !status.success() {
        bail!("{program} failed ({status})");
    }
    Ok(())
}

fn remove(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unsupported_platform_is_named() {
        assert!(check_platform("linux", "aarch64").is_ok());
        let error = check_platform("macos", "aarch64").unwrap_err().to_string();
        assert!(error.contains("needs Linux") && error.contains("macos"), "{error}");
    }
}
