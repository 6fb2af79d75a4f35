//! Parses lines of Prometheus's text format and of OpenMetrics.

#[cfg(test)]
mod tests;

use std::borrow::Cow;

/// One sample. Its timestamp and exemplar, if it has them, are not kept.
#[derive(Debug, PartialEq)]
pub struct Line<'a> {
    /// The metric's name.
    pub name: &'a str,
    /// The labels, unescaped, in the order written.
    pub labels: Vec<(&'a str, Cow<'a, str>)>,
    /// It may be NaN or infinite.
    pub value: f64,
}

/// A line that is not a sample, a comment or blank.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {0}")]
pub struct Malformed(&'static str);

const BLANK: [char; 3] = [' ', '\t', '\r'];

impl<'a> Line<'a> {
    /// Parses one line, without its line feed. A comment or a blank line gives `None`.
    pub fn parse(text: &'a str) -> Result<Option<Self>, Malformed> {
        let mut cursor = Cursor(text.trim_matches(BLANK));
        if cursor.0.is_empty() || cursor.eat('#') {
            return Ok(None);
        }
        let name = cursor.name().ok_or(Malformed("a metric's name"))?;
        // Or `load1.5 2` would pass for a value of `load1`, with a timestamp.
        if !cursor.0.starts_with(BLANK) && !cursor.0.starts_with('{') {
            return Err(Malformed("a blank or `{` after a metric's name"));
        }
        let labels = if cursor.eat('{') { cursor.labels()? } else { Vec::new() };
        let sample = cursor.0.split_once(" # ").map_or(cursor.0, |(sample, _exemplar)| sample);
        let mut numbers = sample.split(BLANK).filter(|word| !word.is_empty()).map(str::parse::<f64>);
        match (numbers.next(), numbers.next(), numbers.next()) {
            (Some(Ok(value)), None | Some(Ok(_)), None) => Ok(Some(Self { name, labels, value })),
            _ => Err(Malformed("a value, and perhaps a timestamp")),
        }
    }

    /// A label's value. An absent label is the same as an empty one.
    pub fn label(&self, name: &str) -> &str {
        self.labels.iter().find(|(label, _)| *label == name).map_or("", |(_, value)| value)
    }
}

/// The name that a line begins with. This is much cheaper than parsing it.
pub(crate) fn metric_name(text: &str) -> Option<&str> {
    Cursor(text).name()
}

/// What is left of a line.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn eat(&mut self, token: char) -> bool {
        let rest = self.0.trim_start_matches(BLANK).strip_prefix(token);
        rest.map(|rest| self.0 = rest).is_some()
    }

    fn name(&mut self) -> Option<&'a str> {
        let text = self.0.trim_start_matches(BLANK);
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':');
        let (name, rest) = text.split_at(end.unwrap_or(text.len()));
        self.0 = rest;
        name.starts_with(|first: char| !first.is_ascii_digit()).then_some(name)
    }

    fn labels(&mut self) -> Result<Vec<(&'a str, Cow<'a, str>)>, Malformed> {
        let mut labels = Vec::new();
        while !self.eat('}') {
            let name = self.name().ok_or(Malformed("a label's name"))?;
            if !(self.eat('=') && self.eat('"')) {
                return Err(Malformed("`=\"` after a label's name"));
            }
            labels.push((name, self.quoted()?));
            if !self.eat(',') && !self.0.trim_start_matches(BLANK).starts_with('}') {
                return Err(Malformed("`,` or `}` after a label"));
            }
        }
        Ok(labels)
    }

    fn quoted(&mut self) -> Result<Cow<'a, str>, Malformed> {
        let mut escaped = false;
        let end = self.0.bytes().position(|byte| {
            let closes = byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            closes
        });
        let (text, rest) = self.0.split_at(end.ok_or(Malformed("a closing quote"))?);
        self.0 = &rest[1..];
        Ok(if text.contains('\\') { unescape(text).into() } else { text.into() })
    }
}

/// An escape that the format does not define stays as it is.
fn unescape(text: &str) -> String {
    let (mut plain, mut chars) = (String::with_capacity(text.len()), text.chars().peekable());
    while let Some(char) = chars.next() {
        let escaped = chars.next_if(|next| char == '\\' && matches!(next, 'n' | '"' | '\\'));
        plain.push(escaped.map_or(char, |escaped| if escaped == 'n' { '\n' } else { escaped }));
    }
    plain
}
