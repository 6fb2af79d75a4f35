//! The files that users name.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use plimsoll_load::Policy;

/// Reads a file of up to so many MiB. `-` is the standard input.
pub(crate) fn read(path: &Path, mebibytes: u64) -> Result<Vec<u8>> {
    let (limit, mut bytes) = (mebibytes << 20, Vec::new());
    let read = match path.to_str() {
        Some("-") => io::stdin().take(limit + 1).read_to_end(&mut bytes),
        _ => File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)),
    };
    read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= limit, "{} is larger than {mebibytes} MiB", path.display());
    Ok(bytes)
}

/// What `parse` makes of such a file. An error names it.
pub(crate) fn parse<T, E: Into<anyhow::Error>>(
    path: &Path,
    mebibytes: u64,
    parse: impl FnOnce(&[u8]) -> Result<T, E>,
) -> Result<T> {
    parse(&read(path, mebibytes)?).map_err(Into::into).with_context(|| path.display().to_string())
}

/// Sees that a file can be written, so that a wrong path does not cost a long run first. What it holds stays.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    let existed = path.exists();
    File::options().append(true).create(true).open(path).with_context(|| cannot_write(path))?;
    if existed { Ok(()) } else { std::fs::remove_file(path).with_context(|| cannot_write(path)) }
}

pub(crate) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

pub(crate) fn policy(path: &Path) -> Result<Policy> {
    Policy::parse(&read(path, 1)?).with_context(|| format!("policy {}", path.display()))
}
