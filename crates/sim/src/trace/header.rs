//! Where a table's header is, and what its cells name.

use super::amount::{Measure, PERCENT};

pub(super) const MAX_COLUMNS: usize = 1000;
const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many lines of titles and comments may come first.
const MAX_PREAMBLE: usize = 100;
/// How much of a line is read to see whether it is the header.
const GLANCE: usize = 16 << 10;

/// A column that a file may have.
#[derive(Clone, Copy)]
pub(super) struct Field {
    /// The first is the one that messages use, and the earlier is taken if a file has two.
    pub(super) names: &'static [&'static str],
    pub(super) measure: Measure,
}

/// What a cell of the header says of its column's unit.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Unit {
    #[default]
    Unstated,
    Percent,
    Of(f64),
    Unknown,
}

/// A cell of the header, in [`plain`] text.
struct Heading {
    whole: String,
    before_brackets: String,
}

impl Heading {
    fn new(cell: &str) -> Self {
        Self { whole: plain(cell), before_brackets: plain(cell.split(['(', '[']).next().unwrap_or(cell)) }
    }
}

/// What follows a field's name in plain text.
fn after<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    name.split('_').try_fold(text, |rest, word| rest.strip_prefix(word))
}

impl Field {
    pub(super) const fn new(names: &'static [&'static str], measure: Measure) -> Self {
        Self { names, measure }
    }

    pub(super) fn name(self) -> &'static str {
        self.names[0]
    }

    /// If it heads this field's column, as `CPU`, `cpu_milli` or `CPU (cores)` do: by which of its names,
    /// and in what unit.
    fn read(self, heading: &Heading) -> Option<(usize, Unit)> {
        self.names.iter().enumerate().find_map(|(rank, name)| {
            let rest = after(&heading.whole, name)?;
            let unit = match rest.strip_prefix("in").unwrap_or(rest) {
                "" => Unit::Unstated,
                unit if let Some(size) = self.measure.unit(unit) => Unit::Of(size),
                unit if PERCENT.contains(&unit) => Unit::Percent,
                _ if after(&heading.before_brackets, name) != Some("") => return None,
                _ if self.measure == Measure::Text => Unit::Unstated,
                _ => Unit::Unknown,
            };
            Some((rank, unit))
        })
    }

    /// The index and the unit of its column.
    pub(super) fn find(self, header: &csv::StringRecord) -> Result<Option<(usize, Unit)>, String> {
        let candidates = header.iter().enumerate().filter_map(|(index, cell)| {
            let heading = Heading::new(cell);
            let (rank, unit) = self.read(&heading)?;
            // `cpu` comes before `cpu (%)`, which a file may have as well.
            Some((
                (unit == Unit::Unknown, rank, after(&heading.whole, self.names[rank]) != Some("")),
                index,
                unit,
            ))
        });
        let mut candidates: Vec<_> = candidates.collect();
        candidates.sort_by_key(|(order, ..)| *order);
        match candidates[..] {
            [] => Ok(None),
            [(_, index, Unit::Unknown), ..] => {
                let example = match self.measure {
                    Measure::Cpu => "one such as (cores) or (m)",
                    Measure::Bytes => "one such as (MiB) or (bytes)",
                    _ => "none",
                };
                Err(format!("the unit of {:.80?} is not known: expected {example}", &header[index]))
            }
            [(first, ..), (second, ..), ..] if first == second => {
                Err(format!("the header has `{}` twice", self.name()))
            }
            [(_, index, unit), ..] => Ok(Some((index, unit))),
        }
    }
}

/// In lower case, with letters, digits and `%` alone.
pub(super) fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric() || *c == '%').flat_map(char::to_lowercase).collect()
}

pub(super) fn reader(text: &[u8], delimiter: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text)
}

/// The offset and the delimiter of the first line that names the most fields.
pub(super) fn locate(text: &str, fields: &[Field]) -> Option<(usize, u8)> {
    let lines = text
        .split_inclusive('\n')
        .scan(0, |end, line| Some((std::mem::replace(end, *end + line.len()), line)));
    let lines = lines.filter(|(_, line)| line.contains(char::is_alphanumeric)).take(MAX_PREAMBLE);
    let readings = lines.flat_map(|(start, line)| DELIMITERS.map(|delimiter| (start, line, delimiter)));
    let best = readings.min_by_key(|&(start, line, delimiter)| {
        let glance = &text.as_bytes()[start..text.len().min(start + GLANCE)];
        let cells = reader(glance, delimiter).into_records().next().and_then(Result::ok).unwrap_or_default();
        let headings: Vec<_> = cells.iter().take(MAX_COLUMNS).map(Heading::new).collect();
        let lacking = fields.iter().filter(|field| !headings.iter().any(|it| field.read(it).is_some()));
        (lacking.count(), line.starts_with('#'), start, usize::MAX - cells.len())
    });
    best.map(|(start, _, delimiter)| (start, delimiter))
}
