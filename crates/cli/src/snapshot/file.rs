//! A snapshot on disk: JSON, which is compressed if the file's name says so.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use plimsoll_plan::Snapshot;

use crate::files::{self, destination};

const MAX_MIB: u64 = 2048;
/// Up to this size a file may unpack at any ratio, as the history of an idle cluster does.
const SMALL_MIB: u64 = 256;
const MAX_RATIO: u64 = 100;

fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz")
}

pub(crate) fn read(path: &Path) -> Result<Snapshot> {
    let (bytes, name) = (files::read(path, MAX_MIB)?, || path.display().to_string());
    let json = if is_compressed(path) { unpack(&bytes).with_context(name)? } else { bytes };
    // A shell may have redirected it, in an encoding of its own.
    let text = plimsoll_load::text::decode(&json);
    drop(json);
    let text = text
        .with_context(|| format!("{} is not text: if it is compressed, its name must end in .gz", name()))?;
    Snapshot::read(text.as_bytes()).with_context(name)
}

fn unpack(packed: &[u8]) -> Result<Vec<u8>> {
    let (mut json, limit) =
        (Vec::new(), (packed.len() as u64 * MAX_RATIO).clamp(SMALL_MIB << 20, MAX_MIB << 20));
    MultiGzDecoder::new(packed)
        .take(limit + 1)
        .read_to_end(&mut json)
        .context("it is not gzip, or is cut short")?;
    ensure!(
        json.len() as u64 <= limit,
        "it unpacks to more than {} MiB: if that is right, and under {MAX_MIB} MiB, unpack it first",
        limit >> 20
    );
    Ok(json)
}

pub(super) fn write(path: &Path, snapshot: &Snapshot) -> Result<()> {
    fn write_to<W: Write>(out: W, snapshot: &Snapshot) -> io::Result<W> {
        let mut out = BufWriter::new(out);
        serde_json::to_writer(&mut out, snapshot)?;
        Ok(out.into_inner()?)
    }
    let write = || match path.to_str() {
        Some("-") => write_to(io::stdout().lock(), snapshot)?.flush(),
        _ if is_compressed(path) => {
            write_to(GzEncoder::new(File::create(path)?, Compression::default()), snapshot)?.try_finish()
        }
        _ => write_to(File::create(path)?, snapshot).map(drop),
    };
    write().with_context(|| destination::cannot_write(path))
}
