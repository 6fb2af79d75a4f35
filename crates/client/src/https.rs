//! What the clients that speak HTTP share.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use reqwest::{Certificate, Response};

use crate::settings::read_small;

/// How much of a server's own words an error quotes.
pub(crate) const QUOTED: usize = 300;

/// The certificates in the PEM file that `flag` names.
pub fn authorities(flag: &'static str, path: &Path) -> Result<Vec<Certificate>> {
    let authorities = Certificate::from_pem_bundle(&read_small(path).context(flag)?).unwrap_or_default();
    ensure!(!authorities.is_empty(), "{flag}: {} holds no PEM certificate", path.display());
    Ok(authorities)
}

/// The token or password in a file.
pub fn secret(path: &Path) -> Result<String> {
    Ok(String::from_utf8(read_small(path)?)?.trim().to_owned())
}

/// The beginning of what a server has said, on one line.
pub(crate) fn quote(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(&body[..body.len().min(8 * QUOTED)]);
    format!("{:.QUOTED$}", text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The beginning of an answer that is of no other use, on one line.
pub async fn complaint(mut response: Response) -> String {
    quote(&response.chunk().await.ok().flatten().unwrap_or_default())
}
