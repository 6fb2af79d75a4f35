//! The files that users name.

pub(crate) mod destination;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use plimsoll_load::Policy;

/// Reads a file of up to so many MiB. `-` is the standard input.
pub(crate) fn read(path: &Path, mebibytes: u64) -> Result<Vec<u8>> {
    let (limit, mut bytes) = (mebibytes << 20, Vec::new());
    let too_large = || format!("{} is larger than {mebibytes} MiB", path.display());
    ensure!(!path.metadata().is_ok_and(|file| file.len() > limit), too_large());
    let read = match path.to_str() {
        Some("-") => io::stdin().take(limit + 1).read_to_end(&mut bytes),
        _ => File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)),
    };
    read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= limit, too_large());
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

pub(crate) fn policy(path: &Path) -> Result<Policy> {
    Policy::parse(&read(path, 1)?).with_context(|| format!("policy {}", path.display()))
}
