//! CSV as people save it.

use std::borrow::Cow;
use std::io::Read;

use flate2::read::MultiGzDecoder;
use plimsoll_engine::model::Quantity;

/// Why a file was refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It is not CSV.
    #[error("{0}")]
    Unreadable(String),
    /// It has no rows.
    #[error("it has no rows")]
    Empty,
    /// A line is wrong.
    #[error("line {line}: {problem}")]
    Line {
        /// The line's number, from 1.
        line: usize,
        /// What was found, and what is allowed.
        problem: String,
    },
}

const MAX_BYTES: u64 = 1 << 30;

/// A file with a header.
pub(super) struct Table {
    text: String,
    delimiter: u8,
    /// In lower case, with letters and digits alone.
    columns: Vec<String>,
}

/// A row that is not blank.
pub(super) struct Row<'a> {
    table: &'a Table,
    cells: csv::StringRecord,
}

impl Table {
    /// Reads a file, plain or gzipped, that must have these columns.
    pub(super) fn new(bytes: &[u8], required: &[&str]) -> Result<Self, Error> {
        let mut text = decode(&unzip(bytes)?)?.replace("\r\n", "\n").replace('\r', "\n");
        // Excel's hint is blanked rather than cut, so that lines keep their numbers.
        if text.starts_with("sep=") {
            text.replace_range(..text.find('\n').unwrap_or(text.len()), "");
        }
        let header = text.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or_default();
        let count = |delimiter: &u8| header.matches(char::from(*delimiter)).count();
        let delimiter = [b'|', b'\t', b';', b','].into_iter().max_by_key(count).unwrap_or(b',');
        let mut table = Self { text, delimiter, columns: Vec::new() };

        let header = table.records().next().ok_or(Error::Empty)??;
        let (line, columns) = (header.line(), header.cells.iter().map(plain).collect::<Vec<_>>());
        let problem = if let Some(absent) = required.iter().find(|wanted| !columns.contains(&plain(wanted))) {
            let found = header.cells.iter().collect::<Vec<_>>().join(", ");
            format!("there is no column `{absent}`: the header has {found:.200?}")
        } else if let Some(twice) = columns
            .iter()
            .find(|column| !column.is_empty() && columns.iter().filter(|other| other == column).count() > 1)
        {
            format!("the header has `{twice}` twice")
        } else {
            table.columns = columns;
            return Ok(table);
        };
        Err(Error::Line { line, problem })
    }

    fn records(&self) -> impl Iterator<Item = Result<Row<'_>, Error>> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(self.delimiter).has_headers(false).flexible(true);
        let rows = builder.from_reader(self.text.as_bytes()).into_records().map(|cells| {
            Ok(Row { table: self, cells: cells.map_err(|error| Error::Unreadable(error.to_string()))? })
        });
        rows.filter(
            |row| !matches!(row, Ok(Row { cells, .. }) if cells.iter().all(|cell| cell.trim().is_empty())),
        )
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Result<Row<'_>, Error>> {
        self.records().skip(1).map(|row| {
            let row = row?;
            let (cells, columns) = (row.cells.len(), self.columns.len());
            if row.cells.iter().skip(columns).any(|cell| !cell.trim().is_empty()) {
                return Err(row.error(format!(
                    "it has {cells} cells, and the header {columns}; quote a cell that holds the separator"
                )));
            }
            let first = row.cells.get(0).map(plain).unwrap_or_default();
            if ["total", "totals", "grandtotal", "subtotal"].contains(&first.as_str()) {
                return Err(
                    row.error("it is a row of totals, which would count everything twice: remove it".into())
                );
            }
            Ok(row)
        })
    }

    /// The column that has the first of these names. The first name is the one that errors use.
    pub(super) fn column(&self, names: &[&'static str]) -> Column {
        let index =
            names.iter().find_map(|name| self.columns.iter().position(|column| *column == plain(name)));
        Column { name: names.first().unwrap_or(&""), index }
    }
}

/// A column that a table may lack.
#[derive(Clone, Copy)]
pub(super) struct Column {
    pub(super) name: &'static str,
    index: Option<usize>,
}

/// How a cell may state an amount.
#[derive(Clone, Copy)]
pub(super) enum Amount {
    /// As a number alone.
    Plain,
    /// As a quantity of cores, or as a number of so many millicores.
    Cpu(f64),
    /// As a quantity of bytes, or as a number of so many.
    Bytes(f64),
}

impl Row<'_> {
    pub(super) fn line(&self) -> usize {
        // The reader's position is before any empty lines that it has skipped.
        let Some(position) = self.cells.position() else { return 0 };
        let rest = self.table.text.bytes().skip(position.byte() as usize);
        position.line() as usize + rest.take_while(|byte| *byte == b'\n').count()
    }

    pub(super) fn error(&self, problem: String) -> Error {
        Error::Line { line: self.line(), problem }
    }

    pub(super) fn text(&self, column: Column) -> Option<&str> {
        Some(self.cells.get(column.index?)?.trim()).filter(|text| !text.is_empty())
    }

    pub(super) fn required<T>(&self, column: Column, value: Option<T>) -> Result<T, Error> {
        value.ok_or_else(|| self.error(format!("`{}` is empty", column.name)))
    }

    pub(super) fn amount(&self, column: Column, amount: Amount) -> Result<Option<f64>, Error> {
        let Some(text) = self.text(column) else { return Ok(None) };
        let refuse = |expected| self.error(format!("`{}` is {text:.40?}: expected {expected}", column.name));
        // Between commas, `1,234` in quotes is a thousand in one country and about one in another.
        if self.table.delimiter == b',' && is_grouped(text) {
            return Err(refuse("a decimal point, and no separator of thousands"));
        }
        let text = if text.contains(',') { Cow::Owned(text.replacen(',', ".", 1)) } else { text.into() };
        let quantity = || text.parse::<Quantity>().ok();
        let value = match (text.parse::<f64>().ok(), amount) {
            (number, Amount::Plain) => number,
            (Some(number), Amount::Cpu(unit) | Amount::Bytes(unit)) => Some(number * unit),
            (None, Amount::Cpu(_)) => quantity().map(|amount| amount.millis() as f64),
            (None, Amount::Bytes(_)) => quantity().map(|amount| amount.units() as f64),
        };
        value.filter(|value| (0.0..1e18).contains(value)).map(Some).ok_or_else(|| {
            refuse(match amount {
                Amount::Plain => "a number that is not negative",
                Amount::Cpu(_) => "a number that is not negative, or a quantity such as 250m",
                Amount::Bytes(_) => "a number that is not negative, or a quantity such as 512Mi",
            })
        })
    }

    pub(super) fn whole(&self, column: Column, most: usize) -> Result<Option<usize>, Error> {
        match self.amount(column, Amount::Plain)? {
            Some(value) if value.fract() != 0.0 || value > most as f64 => {
                Err(self.error(format!("`{}` is {value}: expected a whole number up to {most}", column.name)))
            }
            value => Ok(value.map(|value| value as usize)),
        }
    }
}

fn is_grouped(text: &str) -> bool {
    text.split_once(',').is_some_and(|(before, after)| before.len() <= 3 && before != "0" && after.len() == 3)
}

fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn unzip(bytes: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes.into());
    }
    let mut plain = Vec::new();
    match MultiGzDecoder::new(bytes).take(MAX_BYTES + 1).read_to_end(&mut plain) {
        Ok(length) if length as u64 <= MAX_BYTES => Ok(plain.into()),
        Ok(_) => Err(Error::Unreadable("it unpacks to more than 1 GiB".into())),
        Err(error) => Err(Error::Unreadable(format!("its gzip is damaged or cut short: {error}"))),
    }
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
