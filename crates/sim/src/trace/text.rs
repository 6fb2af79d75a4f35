//! The text of a file, which may be gzipped.

use std::borrow::Cow;
use std::io::Read;

use flate2::read::MultiGzDecoder;

use super::error::Error;

/// Traces shrink to a fifth or so. A file that has shrunk by more than this is mostly padding.
const MAX_RATIO: usize = 100;
/// Up to this size a gzip may unpack at any ratio.
const SMALL: usize = 32 << 20;
const LARGEST: usize = 1 << 30;

/// Every line ends in `\n`.
pub(super) fn read(bytes: &[u8]) -> Result<String, Error> {
    let text = decode(&unzip(bytes)?)?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

fn unzip(bytes: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes.into());
    }
    let (mut plain, limit) = (Vec::new(), bytes.len().saturating_mul(MAX_RATIO).clamp(SMALL, LARGEST));
    let problem = match MultiGzDecoder::new(bytes).take(limit as u64 + 1).read_to_end(&mut plain) {
        Ok(length) if length <= limit => return Ok(plain.into()),
        Ok(_) if limit == LARGEST => "it unpacks to more than 1 GiB".into(),
        Ok(_) => {
            format!("it unpacks to more than {MAX_RATIO} times its size: if that is right, unpack it first")
        }
        Err(error) => format!("its gzip is damaged or cut short: {error}"),
    };
    Err(Error::Unreadable(problem))
}

fn decode(bytes: &[u8]) -> Result<String, Error> {
    plimsoll_load::text::decode(bytes).ok_or_else(|| match str::from_utf8(bytes) {
        Err(error) if !bytes.starts_with(b"PK") => Error::Line {
            line: bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count(),
            problem: "it is not UTF-8: save the file as CSV in UTF-8".into(),
        },
        _ => Error::Unreadable("it is an archive or a workbook: save it as CSV".into()),
    })
}
