//! Runs the compose file and the chart without an image registry, on images made from the pinned programs.

pub mod compose;
mod images;
pub mod kubelet;
mod operator;
mod sizing;
mod usage;

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Runs a command to its end, and returns what it printed. If it fails, the error has that.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}"))?;
    let [out, error] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(output.status.success(), "{command:?} failed ({}):\n{out}{error}", output.status);
    Ok(out)
}
