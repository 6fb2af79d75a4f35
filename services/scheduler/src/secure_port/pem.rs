//! PEM files.

use std::path::Path;

use anyhow::Result;
use plimsoll_runtime::settings::read_small;

/// The file without the byte-order mark that an editor may have put before its first line.
pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = read_small(path)?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}
