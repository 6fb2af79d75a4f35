//! Text as editors save it, and as people read it.

/// Reads UTF-8, or UTF-16 with its byte-order mark: Windows PowerShell redirects output as the latter, and
/// Notepad may add a mark to the former.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.into_owned())
}

/// Such as `1 pod` or `2 pods`.
pub fn count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
