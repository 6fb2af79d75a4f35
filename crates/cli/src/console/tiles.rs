//! The cluster as tiles, by pool and zone.

use std::collections::BTreeMap;

use crate::spell::percent;
use crate::top::nodes::Row;
use crate::top::{Report, Totals};

/// With more nodes than this, each is a small square. A search that narrows them down brings the cards back.
const CARDS: usize = 120;
/// A square is filled in so many steps, each of which has a class: the page's policy allows no inline style.
const STEPS: f64 = 10.0;

pub(super) struct Map<'a> {
    pub(super) pools: Vec<Pool<'a>>,
    pub(super) shown: usize,
    pub(super) is_dense: bool,
    /// Which resource the squares show.
    pub(super) by_memory: bool,
}

pub(super) struct Pool<'a> {
    pub(super) name: &'a str,
    pub(super) total: Totals,
    pub(super) zones: Vec<(Option<&'a str>, Vec<Tile<'a>>)>,
}

pub(super) struct Tile<'a> {
    pub(super) row: &'a Row,
    by_memory: bool,
}

impl<'a> Map<'a> {
    pub(super) fn new(report: &'a Report, search: &str, by_memory: bool) -> Self {
        let search = search.to_lowercase();
        let matches = |row: &&Row| {
            [&row.name, &row.pool]
                .into_iter()
                .chain(&row.zone)
                .any(|name| name.to_lowercase().contains(&search))
        };
        let (mut pools, mut shown) = (Vec::<Pool>::new(), 0);
        for (name, mut rows) in report.grouped(|row| &row.pool) {
            rows.retain(matches);
            let mut zones = BTreeMap::<_, Vec<_>>::new();
            for row in &rows {
                zones.entry(row.zone.as_deref()).or_default().push(Tile { row, by_memory });
            }
            shown += rows.len();
            pools.extend((!rows.is_empty()).then(|| Pool {
                name,
                total: Totals::of(&rows),
                zones: zones.into_iter().collect(),
            }));
        }
        pools.sort_by_key(|pool| std::cmp::Reverse(pool.total.nodes));
        Self { pools, shown, is_dense: shown > CARDS, by_memory }
    }
}

impl Tile<'_> {
    /// Its class, and the sign that says the same without colour.
    pub(super) fn mood(&self) -> (&'static str, &'static str) {
        match self.row {
            Row { over_limit: Some(_), .. } => ("hot", "!"),
            row if row.age_seconds.is_none() || row.staleness().is_some() => ("silent", "?"),
            _ => ("well", ""),
        }
    }

    /// The classes that fill a square up to its use, and rule it at its requests.
    pub(super) fn levels(&self) -> String {
        let Row { used, requested, .. } = self.row;
        let (used, requested) =
            if self.by_memory { (used.memory, requested.memory) } else { (used.cpu, requested.cpu) };
        let step = |share: f64| (share.clamp(0.0, 1.0) * STEPS).round();
        format!("u{} r{}", step(used.unwrap_or(0.0)), step(requested))
    }

    /// All that a card says.
    pub(super) fn label(&self) -> String {
        let Row { name, used, requested, .. } = self.row;
        let [cpu, memory] = [(used.cpu, requested.cpu), (used.memory, requested.memory)]
            .map(|(used, requested)| format!("{} used, {} requested", percent(used), percent(requested)));
        format!("{name}: {}. CPU {cpu}. Memory {memory}", self.row.state())
    }
}

/// Where a bar ends, out of 100.
pub(super) fn meter(part: impl Into<Option<f64>>, whole: f64) -> String {
    let share = part.into().filter(|_| whole > 0.0).map_or(0.0, |part| part / whole);
    format!("{:.1}", 100.0 * share.clamp(0.0, 1.0))
}
