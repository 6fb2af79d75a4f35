//! What flags and the files that they name may hold.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use url::Url;

/// Reads a file of settings or credentials, which may hold up to 1 MiB.
pub fn read_small(path: &Path) -> Result<Vec<u8>> {
    const LIMIT: u64 = 1 << 20;
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LIMIT + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= LIMIT, "{} is larger than 1 MiB", path.display());
    Ok(bytes)
}

/// Parses a flag that holds an HTTP or HTTPS address.
pub fn http_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()) && url.has_host());
    url.ok_or_else(|| "expected http://HOST:PORT or https://HOST:PORT".into())
}
