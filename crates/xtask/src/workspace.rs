//! Cargo, and the folders that it works in.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use plimsoll_tools::run;

/// Builds the services. The whole workspace is named so that every command resolves the same features.
pub(crate) fn build(targets: &str) -> Result<()> {
    run(cargo()?.args(["build", "--workspace", "--locked", targets]))
}

pub(crate) fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub(crate) fn cargo() -> Result<Command> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root()).envs([plimsoll_tools::environment()?]);
    // `cargo run` describes this package in variables that build scripts watch. Passing them on would
    // make cargo rebuild those crates whenever it is next run by hand.
    for (name, _) in env::vars_os() {
        if name
            .to_str()
            .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
    }
    Ok(cargo)
}

/// A path in a part of the build folder.
pub(crate) fn built(part: &str, name: &str) -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).context("cannot find the build folder")?.join(part).join(name))
}
