//! Reads a query's series over a long time, in pieces that the server will answer.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Error, Result};
use indicatif::ProgressBar;
use plimsoll_client::prometheus::{Client, Labels, Selector};
use plimsoll_load::Time;
use plimsoll_plan::Timeline;
use serde::Deserialize;
use tokio::time::error::Elapsed;

use super::queries::Query;
use crate::output::describe;

/// Servers allow 11,000 points of one series, and the client 64 KiB.
const MAX_POINTS: usize = 1000;
/// About how many figures one answer should have.
const FIGURES: usize = 400_000;
/// By these words Prometheus, VictoriaMetrics, Thanos, Mimir and the client itself say that a query is too large.
const TOO_LARGE: [&str; 8] = [
    "too many",
    "too large",
    "exceed",
    "limit",
    "larger than",
    "more than",
    "not enough memory",
    "-search.max",
];
/// How many times one piece may fail in another way.
const RETRIES: u32 = 2;

#[derive(Deserialize)]
pub(super) struct Row {
    pub(super) metric: Labels,
    values: Vec<(f64, String)>,
}

impl Row {
    pub(super) fn label(&self, name: &str) -> &str {
        self.metric.get(name).map_or("", String::as_str)
    }

    pub(super) fn figures(&self) -> impl Iterator<Item = (Time, f64)> {
        self.values
            .iter()
            .filter_map(|(at, value)| Some((Time::from_millis((at * 1000.0) as i64), value.parse().ok()?)))
    }
}

pub(super) struct Reader<'a> {
    pub(super) client: &'a Client,
    pub(super) selector: &'a Selector,
    /// By which a query may be divided. Empty for series that have none.
    pub(super) namespaces: &'a [String],
    /// About how many series a query has.
    pub(super) series: usize,
    pub(super) bar: &'a ProgressBar,
}

/// Some namespaces, from some step on. The index after the last namespace stands for all others.
struct Part {
    namespaces: Range<usize>,
    from: usize,
}

impl Reader<'_> {
    /// `take` may get a series in any number of pieces, and some of them twice.
    pub(super) async fn read(
        &self,
        query: Query<'_>,
        timeline: &Timeline,
        mut take: impl FnMut(Row),
    ) -> Result<()> {
        let mut parts = vec![Part { namespaces: 0..self.namespaces.len() + 1, from: 0 }];
        let mut reached = 0;
        while let Some(Part { namespaces, mut from }) = parts.pop() {
            let query = query(&self.matchers(&namespaces));
            let (mut points, mut failures) = ((FIGURES / self.series.max(1)).clamp(1, MAX_POINTS), 0);
            while from < timeline.steps() {
                let steps = from..timeline.steps().min(from + points);
                let Err(error) = self.ask(&query, timeline, &steps, &mut take).await else {
                    (from, failures) = (steps.end, 0);
                    self.bar.inc((from.saturating_sub(reached)) as u64);
                    reached = reached.max(from);
                    continue;
                };
                match Trouble::of(&error) {
                    Trouble::TooLarge if steps.len() > 1 => points = steps.len().div_ceil(4),
                    Trouble::TooLarge if namespaces.len() > 1 => {
                        let middle = namespaces.start.midpoint(namespaces.end);
                        parts.extend(
                            [namespaces.start..middle, middle..namespaces.end]
                                .map(|namespaces| Part { namespaces, from }),
                        );
                        break;
                    }
                    Trouble::TooLarge => {
                        return Err(
                            error.context("even the smallest query is over one of the server's limits")
                        );
                    }
                    Trouble::Slow if failures < RETRIES && steps.len() > 1 => {
                        (points, failures) = (steps.len().div_ceil(8), failures + 1)
                    }
                    Trouble::Slow => return Err(error.context("it is too slow: raise --request-timeout")),
                    Trouble::Other if failures < RETRIES => {
                        failures += 1;
                        tokio::time::sleep(Duration::from_millis(300) * failures).await;
                    }
                    Trouble::Other => return Err(error),
                }
            }
        }
        Ok(())
    }

    async fn ask(
        &self,
        query: &str,
        timeline: &Timeline,
        steps: &Range<usize>,
        take: impl FnMut(Row),
    ) -> Result<()> {
        let [start, end] =
            [steps.start, steps.end - 1].map(|step| timeline.end_of(step).millis() as u64 / 1000);
        self.client
            .ask_range(query, [start, end, timeline.step().as_secs()])
            .await?
            .read(take)
            .await
            .map(drop)
    }

    /// A namespace's name has no character that means anything in a pattern.
    fn matchers(&self, part: &Range<usize>) -> String {
        let own = match self.namespaces.get(part.clone()) {
            Some(names) => format!("namespace=~{:?},", names.join("|")),
            None if part.start == 0 => String::new(),
            None => format!("namespace!~{:?},", self.namespaces[..part.start].join("|")),
        };
        format!("{own}{}", self.selector)
    }
}

enum Trouble {
    TooLarge,
    Slow,
    Other,
}

impl Trouble {
    fn of(error: &Error) -> Self {
        let words = describe(error).to_lowercase();
        if error.is::<Elapsed>() || ["timed out", "timeout", "deadline"].iter().any(|it| words.contains(it)) {
            Self::Slow
        } else if TOO_LARGE.iter().any(|it| words.contains(it)) && !words.contains("429 too many requests") {
            Self::TooLarge
        } else {
            Self::Other
        }
    }
}
