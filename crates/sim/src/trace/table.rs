//! CSV as people save it.

use std::cell::OnceCell;

use super::amount::{self, Mark, Measure, Notation};
use super::error::Error;
use super::header::{self, Field, MAX_COLUMNS, Unit, plain};
use super::text;

/// A note names no more columns.
const MOST_NAMED: usize = 10;

/// A file with a header.
pub(super) struct Table {
    text: String,
    /// The offset of the header. Titles and comments may come before it.
    start: usize,
    delimiter: u8,
    header: csv::StringRecord,
    columns: Vec<Column>,
    /// Whether any number has a point, and whether any has a comma, that can only be its decimal mark.
    marks: OnceCell<(bool, bool)>,
}

/// A column that a table may lack.
#[derive(Clone, Copy)]
pub(super) struct Column {
    pub(super) name: &'static str,
    measure: Measure,
    index: Option<usize>,
    unit: Unit,
}

/// A row that is not blank.
pub(super) struct Row<'a> {
    table: &'a Table,
    cells: csv::StringRecord,
}

impl Table {
    /// Reads a file, plain or gzipped. `note` is told of the columns that are none of these.
    pub(super) fn new(
        bytes: &[u8],
        required: &[Field],
        optional: &[Field],
        note: impl FnOnce(String),
    ) -> Result<Self, Error> {
        let (text, fields) = (text::read(bytes)?, [required, optional].concat());
        let (start, delimiter) = header::locate(&text, &fields).ok_or(Error::Empty)?;
        let (header, columns, marks) = Default::default();
        let mut table = Self { text, start, delimiter, header, columns, marks };
        let row = table.records().next().ok_or(Error::Empty)??;
        let columns =
            columns_of(&row.cells, &fields, required.len()).map_err(|problem| row.error(problem))?;
        (table.header, table.columns) = (row.cells, columns);
        table.unread().map(note);
        Ok(table)
    }

    fn unread(&self) -> Option<String> {
        let is_read = |index| self.columns.iter().any(|column| column.index == Some(index));
        let unread = self
            .header
            .iter()
            .enumerate()
            .filter(|(index, cell)| !is_read(*index) && !plain(cell).is_empty());
        let unread: Vec<_> = unread.map(|(_, cell)| format!("`{:.40}`", cell.trim())).collect();
        let known = self.columns.iter().map(|column| column.name).collect::<Vec<_>>().join(", ");
        let which = match &unread[..] {
            [] => return None,
            [one] => format!("the column {one} is"),
            all if all.len() <= MOST_NAMED => format!("the columns {} are", all.join(", ")),
            all => format!(
                "the columns {} and {} more are",
                all[..MOST_NAMED].join(", "),
                all.len() - MOST_NAMED
            ),
        };
        Some(format!("{which} not read. The known ones are {known}"))
    }

    /// From the header on. A row without a letter or a digit is blank, or a rule.
    fn records(&self) -> impl Iterator<Item = Result<Row<'_>, Error>> {
        let records = header::reader(&self.text.as_bytes()[self.start..], self.delimiter).into_records();
        let is_blank = |cells: &csv::StringRecord| !cells.as_slice().contains(char::is_alphanumeric);
        records.filter(move |cells| !cells.as_ref().is_ok_and(is_blank)).map(|cells| {
            Ok(Row { table: self, cells: cells.map_err(|error| Error::Unreadable(error.to_string()))? })
        })
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Result<Row<'_>, Error>> {
        self.records().skip(1).filter(|row| !row.as_ref().is_ok_and(Row::is_aside)).map(|row| {
            let row = row?;
            let (cells, columns) = (row.cells.len(), self.header.len());
            if row.cells.iter().skip(columns).any(|cell| !cell.trim().is_empty()) {
                return Err(row.error(format!(
                    "it has {cells} cells, and the header {columns}; quote a cell that holds the separator"
                )));
            }
            let first = row.cells.iter().find(|cell| !cell.trim().is_empty()).map(plain).unwrap_or_default();
            if ["total", "totals", "grandtotal", "subtotal"].contains(&first.as_str()) {
                return Err(
                    row.error("it is a row of totals, which would count everything twice: remove it".into())
                );
            }
            Ok(row)
        })
    }

    /// A field that the table was not made with has no cells.
    pub(super) fn column(&self, field: Field) -> Column {
        let absent = Column { name: field.name(), measure: field.measure, index: None, unit: Unit::Unstated };
        self.columns.iter().copied().find(|column| column.name == field.name()).unwrap_or(absent)
    }

    /// The decimal mark of a number such as `1,200`, which has this `sign`. The file's other numbers may tell it.
    fn mark(&self, sign: Mark) -> Option<Mark> {
        if self.delimiter == b',' {
            return (sign == Mark::Point).then_some(sign);
        }
        // Spreadsheets write semicolons where the comma is the decimal mark.
        let usual = if self.delimiter == b';' { Mark::Comma } else { Mark::Point };
        match self.marks.get_or_init(|| self.clear_marks()) {
            (true, false) => Some(Mark::Point),
            (false, true) => Some(Mark::Comma),
            (false, false) => (sign == usual).then_some(sign),
            (true, true) => None,
        }
    }

    fn clear_marks(&self) -> (bool, bool) {
        let (mut point, mut comma) = (false, false);
        for row in self.rows().flatten() {
            let columns = self.columns.iter().filter(|column| column.measure != Measure::Text);
            for cell in columns.filter_map(|column| row.text(*column)) {
                match Notation::of(amount::split(cell).0) {
                    Notation::Clear(Mark::Point) => point = true,
                    Notation::Clear(Mark::Comma) => comma = true,
                    _ => {}
                }
            }
        }
        (point, comma)
    }
}

/// The first so many fields must be there.
fn columns_of(header: &csv::StringRecord, fields: &[Field], required: usize) -> Result<Vec<Column>, String> {
    if header.len() > MAX_COLUMNS {
        return Err(format!("it has {} columns: expected at most {MAX_COLUMNS}", header.len()));
    }
    let column = |(place, field): (usize, &Field)| {
        let (name, found) = (field.name(), field.find(header)?);
        if found.is_none() && place < required {
            let cells = header.iter().collect::<Vec<_>>().join(", ");
            return Err(format!("there is no column `{name}`: the header has {cells:.200?}"));
        }
        let (index, unit) = found.unzip();
        Ok(Column { name, measure: field.measure, index, unit: unit.unwrap_or_default() })
    };
    fields.iter().enumerate().map(column).collect()
}

impl Column {
    /// The unit that the header names.
    pub(super) fn unit(self) -> Option<f64> {
        if let Unit::Of(size) = self.unit { Some(size) } else { None }
    }
}

impl Row<'_> {
    /// A comment, or the header again where files were joined.
    fn is_aside(&self) -> bool {
        let first = self.cells.get(0).unwrap_or_default().trim_start_matches(['\u{feff}', ' ']);
        let is_failed_formula = ["#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!"].contains(&first);
        let header = &self.table.header;
        let is_numbering = header.get(0) == Some("#");
        (first.starts_with('#') && !is_failed_formula && !is_numbering)
            || (header.get(0) == Some(first) && self.cells.iter().skip(1).eq(header.iter().skip(1)))
    }

    pub(super) fn line(&self) -> usize {
        let (text, start) = (&self.table.text, self.table.start);
        let at = start + self.cells.position().map_or(0, |position| position.byte() as usize);
        // The reader's position is before any empty lines that it has skipped.
        let empty = text.bytes().skip(at).take_while(|byte| *byte == b'\n').count();
        1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count() + empty
    }

    pub(super) fn error(&self, problem: String) -> Error {
        Error::Line { line: self.line(), problem }
    }

    fn refuse(&self, column: Column, expected: &str) -> Error {
        let text = self.text(column).unwrap_or_default();
        self.error(format!("`{}` is {text:.40?}: expected {expected}", column.name))
    }

    pub(super) fn text(&self, column: Column) -> Option<&str> {
        Some(self.cells.get(column.index?)?.trim()).filter(|text| !text.is_empty())
    }

    /// A character that cannot be seen would make two names of one.
    pub(super) fn name(&self, column: Column) -> Result<Option<&str>, Error> {
        match self.text(column) {
            Some(text) if text.contains(char::is_control) => {
                Err(self.refuse(column, "a name without control characters"))
            }
            name => Ok(name),
        }
    }

    pub(super) fn required<T>(&self, column: Column, value: Option<T>) -> Result<T, Error> {
        value.ok_or_else(|| self.error(format!("`{}` is empty", column.name)))
    }

    /// A number whose unit neither its cell nor the header names is in `bare`. Without that, it is refused.
    pub(super) fn amount(&self, column: Column, bare: impl Into<Option<f64>>) -> Result<Option<f64>, Error> {
        let Some((number, suffix)) = self.text(column).map(amount::split) else { return Ok(None) };
        let (measure, refuse) = (column.measure, |expected| self.refuse(column, expected));
        let mark = match Notation::of(number) {
            Notation::Bare => Some(Mark::Point),
            Notation::Clear(mark) => Some(mark),
            Notation::Ambiguous(sign) => self.table.mark(sign),
        };
        let mark =
            mark.ok_or_else(|| refuse("a decimal point, and no separator of thousands, as in 1.2 or 1200"))?;
        let number = amount::parse(number, mark).ok_or_else(|| refuse(measure.expected()))?;
        let bare = bare.into();
        let unit = match (suffix, column.unit) {
            (_, _) if let Some(size) = measure.suffix(suffix) => Ok(size),
            ("", Unit::Of(size)) => Ok(size),
            ("", Unit::Unstated) => bare.ok_or("its unit, here or in the header, since the trace's own header names one"),
            ("" | "%", Unit::Percent) | ("%", Unit::Unstated) if matches!(measure, Measure::Cpu | Measure::Bytes) => bare
                .filter(|unit| measure.is_percent(*unit))
                .ok_or("an amount, as it is not known what this is a percentage of. In a trace, give 1% of that as --cpu-unit or --memory-unit"),
            _ => Err(measure.expected()),
        };
        let value = number * unit.map_err(refuse)?;
        if (0.0..1e18).contains(&value) { Ok(Some(value)) } else { Err(refuse(measure.expected())) }
    }

    pub(super) fn whole(&self, column: Column, most: usize) -> Result<Option<usize>, Error> {
        match self.amount(column, 1.0)? {
            Some(value) if value.fract() != 0.0 || value > most as f64 => {
                Err(self.error(format!("`{}` is {value}: expected a whole number up to {most}", column.name)))
            }
            value => Ok(value.map(|value| value as usize)),
        }
    }
}
