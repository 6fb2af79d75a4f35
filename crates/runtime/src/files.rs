use std::path::Path;

/// Reads a file of settings or credentials, which may hold up to 1 MiB.
pub fn read_small(path: &Path) -> anyhow::Result<Vec<u8>> {
    plimsoll_client::settings::read_small(path)
}
