//! Text as editors save it.

/// Reads UTF-8, or UTF-16 with its byte-order mark: Windows PowerShell redirects output as the latter, and
/// Notepad may add a mark to the former.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.into_owned())
}
