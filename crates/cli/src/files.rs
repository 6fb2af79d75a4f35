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

pub(crate) fn policy(path: &Path) -> Result<Policy> {
    Policy::parse(&read(path, 1)?).with_context(|| format!("policy {}", path.display()))
}
