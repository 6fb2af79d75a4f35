//! Stand-ins for the upstream images: busybox, this machine's C library, and one program each.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use plimsoll_tools::Tool;
use tempfile::TempDir;

use super::output;
use crate::Service;
use crate::chart::repository;

const OURS: [&str; 7] =
    ["collector", "aggregator", "annotator", "scheduler", "credentials", "probe", "playground"];

/// The tag of a stand-in.
pub(super) fn tag(name: &str) -> String {
    format!("plimsoll.invalid/{name}:e2e")
}

/// An image that is being put together.
pub(super) struct Image(TempDir);

impl Image {
    pub(super) fn new() -> Result<Self> {
        let image = Self(tempfile::tempdir()?).program("busybox", &Tool::BUSYBOX.path()?)?;
        fs::set_permissions(image.0.path(), fs::Permissions::from_mode(0o755))?;
        for applet in ["sh", "wget", "sleep", "cp", "mkdir", "rm"] {
            symlink("/usr/local/bin/busybox", image.place(&format!("/bin/{applet}"))?)?;
        }
        // Some programs need the loader although they need no library, and ldd does not say so.
        image.libraries_of(Path::new("/bin/sh"))
    }

    fn place(&self, path: &str) -> Result<PathBuf> {
        let path = self.0.path().join(path.trim_start_matches('/'));
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(path)
    }

    fn libraries_of(self, program: &Path) -> Result<Self> {
        // ldd fails on a program that needs none.
        let needed = output(Command::new("ldd").arg(program)).unwrap_or_default();
        for library in needed.split_whitespace().filter(|word| word.starts_with('/')) {
            fs::copy(library, self.place(library)?)?;
        }
        Ok(self)
    }

    pub(super) fn program(self, name: &str, program: &Path) -> Result<Self> {
        fs::copy(program, self.place(&format!("/usr/local/bin/{name}"))?)?;
        self.libraries_of(program)
    }

    pub(super) fn tool(self, tool: Tool) -> Result<Self> {
        self.program(tool.name(), &tool.path()?)
    }

    /// Hands it to Docker, and returns its tag.
    pub(super) fn import(self, name: &str, entrypoint: &[&str]) -> Result<String> {
        let archive = tempfile::NamedTempFile::new()?;
        output(
            Command::new("tar")
                .args(["--owner=0", "--group=0", "-cf"])
                .arg(archive.path())
                .arg("-C")
                .arg(self.0.path())
                .arg("."),
        )?;
        let entrypoint = format!("--change=ENTRYPOINT {}", serde_json::to_string(entrypoint)?);
        output(
            Command::new("docker")
                .args(["import", "--change=ENV PATH=/usr/local/bin:/bin", &entrypoint])
                .arg(archive.path())
                .arg(tag(name)),
        )?;
        Ok(tag(name))
    }
}

/// Builds these targets of the repository's Dockerfile. The stand-in for Rust's image cannot compile, so
/// its `cargo` hands over the binaries that were built here.
pub(super) fn build(targets: &[&str]) -> Result<()> {
    let mut rust = Image::new()?;
    for name in OURS.map(|name| format!("plimsoll-{name}")) {
        rust = rust.program(&name, &Service::binary(&name)?)?;
    }
    let cargo = rust.place("/bin/cargo")?;
    fs::write(&cargo, "#!/bin/sh\nmkdir -p target/release && cp /usr/local/bin/plimsoll-* target/release\n")?;
    fs::set_permissions(cargo, fs::Permissions::from_mode(0o755))?;
    let base = Image::new()?.libraries_of(&Service::binary("plimsoll-scheduler")?)?.import("base", &[])?;
    let images = [
        format!("--build-arg=RUST_IMAGE={}", rust.import("rust", &[])?),
        format!("--build-arg=BASE_IMAGE={base}"),
    ];
    // The first stages are tagged too, so that they are cleaned up with the rest.
    for target in ["skeleton", "build", "build-playground"].iter().chain(targets) {
        output(
            Command::new("docker")
                .args(["build", "--target", target, "--tag", &tag(target)])
                .args(&images)
                .arg(repository("")),
        )?;
    }
    Ok(())
}

/// Removes the stand-ins when it is dropped.
pub(super) struct Cleanup;

impl Drop for Cleanup {
    fn drop(&mut self) {
        let tags =
            output(Command::new("docker").args(["images", "--format={{.Repository}}:{{.Tag}}", &tag("*")]))
                .unwrap_or_default();
        // One that is still in use stays.
        let _ = output(Command::new("docker").arg("rmi").args(tags.lines()));
    }
}
