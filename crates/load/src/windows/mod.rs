//! Folds a node's samples into its three windows.
//!
//! Samples may come twice, late or out of order. Memory does not depend on how many there are. The
//! fields are public so that a checkpoint can hold them; [`NodeWindows::restore`] checks what comes back.

mod mean;
mod peak;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use mean::{Bucket, Mean};
pub use peak::Peak;

use crate::policy::Windows;
use crate::{Figures, Fraction, NodeLoad, PerSignal, Sample, Signal, Source, Time};

/// One signal's history.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// The source in use.
    pub source: Source,
    /// The period of the newest sample.
    pub period: Duration,
    /// The start of the present run of samples. A gap of a whole `average` window starts a new run.
    pub since: Time,
    /// The `now` window.
    pub now: Mean,
    /// The `average` window.
    pub average: Mean,
    /// The averages that were full.
    pub peak: Peak,
}

impl Series {
    fn new(windows: &Windows, source: Source) -> Self {
        Self {
            source,
            period: Duration::ZERO,
            since: Time::MAX,
            now: Mean::new(windows.now, 10),
            average: Mean::new(windows.average, 30),
            peak: Peak::new(windows.peak),
        }
    }

    /// A few missed samples make a signal unknown. The constant allows for the way through the bus.
    fn expires_at(&self) -> Time {
        self.average.end + self.period.saturating_mul(3) + Duration::from_secs(5)
    }

    fn add(&mut self, sample: &Sample, value: Fraction) -> bool {
        if sample.source < self.source && sample.at <= self.expires_at() {
            return false;
        }
        let start = sample.at - sample.period;
        if start >= self.average.end + self.average.window {
            self.since = start;
        } else if sample.at + self.average.window > self.average.end {
            self.since = self.since.min(start);
        }
        let is_newest = sample.at > self.average.end;
        if is_newest {
            (self.source, self.period) = (sample.source, sample.period);
        }
        let changed =
            self.now.add(sample.at, sample.period, value) | self.average.add(sample.at, sample.period, value);

        // An average of a few samples is no average, and would let a boot mark the node for an hour.
        let end = self.average.end;
        let full = self
            .average
            .read()
            .filter(|(_, covered)| *covered >= 0.5 && end.since(self.since) >= self.average.window);
        self.peak.add(end, full.map_or(Fraction::ZERO, |(average, _)| average));
        changed || is_newest
    }

    fn figures(&self) -> Option<Figures> {
        let (average, _) = self.average.read()?;
        Some(Figures {
            now: self.now.read().map(|(now, _)| now),
            average,
            peak: self.peak.read().max(average),
        })
    }
}

/// The history of every signal of one node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeWindows(PerSignal<Option<Box<Series>>>);

impl NodeWindows {
    /// Takes in a sample, and returns whether it told anything new.
    pub fn add(&mut self, windows: &Windows, sample: &Sample) -> bool {
        let mut changed = false;
        for (signal, &value) in sample.values.known() {
            let series = self.0[signal].get_or_insert_with(|| Box::new(Series::new(windows, sample.source)));
            changed |= series.add(sample, value);
        }
        changed
    }

    /// The time of the newest sample.
    pub fn sampled_at(&self) -> Option<Time> {
        self.0.known().map(|(_, series)| series.average.end).max()
    }

    /// The figures as of the newest sample. A signal that has stopped while others go on is left out.
    pub fn load(&self) -> Option<NodeLoad> {
        let sampled_at = self.sampled_at()?;
        let live = || self.0.known().filter(|(_, series)| series.expires_at() >= sampled_at);
        Some(NodeLoad {
            sampled_at,
            expires_at: live().map(|(_, series)| series.expires_at()).max()?,
            signals: live().filter_map(|(signal, series)| Some((signal, series.figures()?))).collect(),
        })
    }

    /// Each signal's history, for a checkpoint.
    pub fn series(&self) -> impl Iterator<Item = (Signal, &Series)> {
        self.0.known().map(|(signal, series)| (signal, &**series))
    }

    /// Changes the lengths of the windows, keeping what they hold as far as it fits.
    pub fn refit(&mut self, windows: &Windows) {
        *self = Self::restore(windows, self.series().map(|(signal, series)| (signal, series.clone())));
    }

    /// Rebuilds the windows from a checkpoint, which may have been made with other window lengths.
    pub fn restore(windows: &Windows, stored: impl IntoIterator<Item = (Signal, Series)>) -> Self {
        let restore = |stored: &Series| {
            let mut series = Series::new(windows, stored.source);
            (series.period, series.since) = (stored.period.min(Sample::MAX_PERIOD), stored.since);
            series.now.absorb(&stored.now);
            series.average.absorb(&stored.average);
            series.peak.absorb(&stored.peak);
            Box::new(series)
        };
        Self(stored.into_iter().map(|(signal, series)| (signal, restore(&series))).collect())
    }
}
