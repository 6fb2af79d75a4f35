//! The highest value within a sliding window, in constant memory.

use std::time::Duration;

use crate::time::millis;
use crate::{Fraction, Time};

const BUCKETS: usize = 60;

/// A ring of maxima. A value is kept for the window, and for up to a sixtieth of it longer.
#[derive(Clone, Debug, PartialEq)]
pub struct Peak {
    /// The length of the window.
    pub window: Duration,
    /// The newest time seen.
    pub end: Time,
    /// The maximum of the bucket with absolute number `n` is at `n % len`.
    pub maxima: Box<[f32]>,
}

impl Peak {
    pub(super) fn new(window: Duration) -> Self {
        Self { window, end: Time::default(), maxima: vec![0.0; BUCKETS + 1].into() }
    }

    fn ring(&self) -> i64 {
        self.maxima.len() as i64
    }

    fn bucket(&self, time: Time) -> i64 {
        time.millis() * (self.ring() - 1) / millis(self.window)
    }

    fn slot(&self, bucket: i64) -> usize {
        bucket.rem_euclid(self.ring()) as usize
    }

    /// Moves the window on to `end`, and records `value` there.
    pub(super) fn add(&mut self, end: Time, value: Fraction) {
        let end = end.max(self.end);
        let (from, to) = (self.bucket(self.end), self.bucket(end));
        for bucket in (from + 1).max(to - self.ring() + 1)..=to {
            self.maxima[self.slot(bucket)] = 0.0;
        }
        self.end = end;
        let newest = &mut self.maxima[self.slot(to)];
        *newest = newest.max(value.get() as f32);
    }

    pub(super) fn read(&self) -> Fraction {
        Fraction::clamped(self.maxima.iter().copied().fold(0.0, f32::max).into())
    }

    /// Takes over what another ring holds, whatever its window.
    pub(super) fn absorb(&mut self, other: &Self) {
        if other.window == self.window && other.ring() == self.ring() {
            self.clone_from(other);
        } else if other.ring() > 1 && other.ring() < 256 && millis(other.window) > 0 {
            let newest = other.bucket(other.end);
            for number in (newest - other.ring() + 1).max(0)..=newest {
                let end = Time::from_millis((number + 1) * millis(other.window) / (other.ring() - 1) - 1);
                self.add(end.min(other.end), Fraction::clamped(other.maxima[other.slot(number)].into()));
            }
        }
    }
}
