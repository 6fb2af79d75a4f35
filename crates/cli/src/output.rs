//! Everything that is printed goes through here, so that no name or message can steer the terminal.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;
use comfy_table::Table;
use comfy_table::presets::NOTHING;
use serde::Serialize;

/// What `-o` takes.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Output {
    Table,
    Wide,
    Json,
    Yaml,
}

impl From<Output> for Format {
    fn from(output: Output) -> Self {
        match output {
            Output::Table | Output::Wide => Self::Table,
            Output::Json => Self::Json,
            Output::Yaml => Self::Yaml,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Table,
    Json,
    Yaml,
}

impl Format {
    /// Prints `value`, or for people what `text` makes of it.
    pub(crate) fn print<T: Serialize>(self, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        let text = match self {
            Self::Table => text(value),
            Self::Json => serde_json::to_string_pretty(value)?,
            Self::Yaml => serde_saphyr::to_string(&serde_json::to_value(value)?)?,
        };
        let text = lines(text.trim_end());
        let has_colour =
            io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Ok(writeln!(io::stdout(), "{}", if has_colour && self == Self::Table { paint(&text) } else { text })?)
    }
}

/// Colours the mark that a line begins with.
fn paint(text: &str) -> String {
    let line = |line: &str| {
        let mut marks = [("[ok]", 32), ("[problem]", 31), ("[unknown]", 33)].into_iter();
        let painted = marks.find_map(|(mark, colour)| {
            Some(format!("\x1b[{colour}m{mark}\x1b[0m{}", line.strip_prefix(mark)?))
        });
        painted.unwrap_or_else(|| line.into())
    };
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// One line of text, in which each character that would steer a terminal or reorder text is spelt out. The
/// spelling is that of JSON and YAML.
pub(crate) fn plain(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if steers(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

fn lines(text: &str) -> String {
    text.split('\n').map(plain).collect::<Vec<_>>().join("\n")
}

/// Columns without rules, as kubectl prints them. The first row is the header.
pub(crate) fn table<R: IntoIterator<Item: AsRef<str>>>(rows: impl IntoIterator<Item = R>) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING);
    table.add_rows(
        rows.into_iter().map(|row| row.into_iter().map(|cell| plain(cell.as_ref())).collect::<Vec<_>>()),
    );
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    table.trim_fmt()
}

/// The columns that a table should fit in.
pub(crate) const WIDTH: usize = 100;

/// That of its longest line.
pub(crate) fn width(text: &str) -> usize {
    text.lines().map(|line| line.chars().count()).max().unwrap_or(0)
}

/// Leaves out the middle, since generated names differ at their ends.
pub(crate) fn shorten(name: &str, most: usize) -> String {
    let length = name.chars().count();
    if length <= most {
        return name.into();
    }
    let (head, tail) = (most / 2, most.saturating_sub(most / 2 + 1));
    name.chars().take(head).chain(['…']).chain(name.chars().skip(length - tail)).collect()
}

/// A table under a title, after a blank line; nothing if it has no rows.
pub(crate) fn section<const N: usize>(
    title: &str,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    if rows.len() > 1 { format!("\n\n{title}\n{}", table(rows)) } else { String::new() }
}

/// Named values, one to a line.
pub(crate) fn facts(facts: &[(&str, String)]) -> String {
    table(facts.iter().map(|(name, value)| [format!("{name}:"), value.clone()]))
}

/// Tells the user of something beside the output.
pub(crate) fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{}", plain(text));
}

pub(crate) fn fail(error: &anyhow::Error) -> ExitCode {
    // The reader, such as `head`, has seen enough.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {}", lines(&describe(error)));
    ExitCode::FAILURE
}

/// An error and its causes, without those that an outer one has repeated.
pub(crate) fn describe(error: &anyhow::Error) -> String {
    plimsoll_client::describe(error.as_ref())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_cannot_steer_the_terminal_or_add_a_row() {
        assert_eq!(table([["a\x1b[2J\nb\u{9b}\u{202e}"]]), r"a\u001b[2J\u000ab\u009b\u202e");
    }
}
