//! Everything that is printed goes through here, so that no name or message can steer the terminal.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;
use comfy_table::Table;
use comfy_table::presets::NOTHING;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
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
        Ok(writeln!(io::stdout(), "{}", lines(text.trim_end()))?)
    }
}

/// One line of text, in which each character that would steer a terminal or reorder text is spelt out. The
/// spelling is that of JSON and YAML.
pub(crate) fn plain(text: &str) -> String {
    let steers =
        |it: char| it.is_control() || matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|it| if steers(it) { format!("\\u{:04x}", u32::from(it)) } else { it.into() }).collect()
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

pub(crate) fn fail(error: &anyhow::Error) -> ExitCode {
    // The reader, such as `head`, has seen enough.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {}", lines(&format!("{error:#}")));
    ExitCode::FAILURE
}
