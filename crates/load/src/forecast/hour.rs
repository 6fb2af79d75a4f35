//! Hours, and what is used in one.

use std::ops::{Add, Sub};

use super::{DAY, DAYS};
use crate::Time;

const MILLIS: i64 = 3_600_000;

/// One of the hours since 1970, in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hour(i64);

impl Hour {
    /// The hour that holds `time`.
    pub fn of(time: Time) -> Self {
        Self(time.millis() / MILLIS)
    }

    /// When it begins.
    pub fn start(self) -> Time {
        Time::from_millis(self.0 * MILLIS)
    }

    /// How many hours after `earlier` it is, unless it is before it.
    pub(crate) fn since(self, earlier: Self) -> Option<usize> {
        (self.0 - earlier.0).try_into().ok()
    }

    pub(super) fn of_day(self) -> usize {
        self.0.rem_euclid(DAY as i64) as usize
    }

    /// The same for every workload, so that their days line up.
    pub(super) fn weekday(self) -> usize {
        self.0.div_euclid(DAY as i64).rem_euclid(DAYS as i64) as usize
    }
}

impl Add<usize> for Hour {
    type Output = Self;

    fn add(self, hours: usize) -> Self {
        Self(self.0 + hours as i64)
    }
}

impl Sub<usize> for Hour {
    type Output = Self;

    fn sub(self, hours: usize) -> Self {
        Self(self.0 - hours as i64)
    }
}

/// One pod's use of one resource in one hour, in millicores or bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Band {
    /// Over the hour, and over the workload's pods.
    pub mean: f32,
    /// The standard deviation of the same.
    pub deviation: f32,
}

impl Band {
    /// A figure that is negative, or no number, counts as 0.
    pub fn new(mean: f32, deviation: f32) -> Self {
        Self { mean: mean.max(0.0), deviation: deviation.max(0.0) }
    }
}

/// Pools figures into one band.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moments {
    weight: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    /// Takes in one more.
    pub fn add(&mut self, band: Band, weight: f32) {
        let [mean, deviation, weight] = [band.mean, band.deviation, weight].map(f64::from);
        self.weight += weight;
        self.sum += weight * mean;
        self.squares += weight * (mean * mean + deviation * deviation);
    }

    /// `None` until something has been added.
    pub fn band(&self) -> Option<Band> {
        (self.weight > 0.0).then(|| {
            let mean = self.sum / self.weight;
            Band::new(mean as f32, (self.squares / self.weight - mean * mean).sqrt() as f32)
        })
    }
}

impl FromIterator<(Band, f32)> for Moments {
    fn from_iter<I: IntoIterator<Item = (Band, f32)>>(weighted: I) -> Self {
        let mut moments = Self::default();
        weighted.into_iter().for_each(|(band, weight)| moments.add(band, weight));
        moments
    }
}
