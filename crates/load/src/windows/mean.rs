//! A time-weighted mean over a sliding window, in constant memory.

use std::time::Duration;

use crate::time::millis;
use crate::{Fraction, Time};

/// A bucket is divided into this many ticks, one for each bit of [`Bucket::covered`].
const TICKS: i64 = u16::BITS as i64;

/// Part of a window.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bucket {
    /// A bit for each tick that some sample has covered. A tick counts once, however often it is sent.
    pub covered: u16,
    /// The sum of the covered ticks' values.
    pub sum: f32,
}

/// A ring of buckets that ends at the newest sample.
#[derive(Clone, Debug, PartialEq)]
pub struct Mean {
    /// The length of the window.
    pub window: Duration,
    /// The end of the newest sample.
    pub end: Time,
    /// The bucket with absolute number `n` is at `n % len`. One more than the window needs, because the
    /// newest is still filling.
    pub buckets: Box<[Bucket]>,
}

impl Mean {
    pub(super) fn new(window: Duration, buckets: usize) -> Self {
        Self { window, end: Time::default(), buckets: vec![Bucket::default(); buckets + 1].into() }
    }

    fn ring(&self) -> i64 {
        self.buckets.len() as i64
    }

    fn ticks_in_window(&self) -> i64 {
        (self.ring() - 1) * TICKS
    }

    /// The tick that holds `time`.
    fn tick(&self, time: Time) -> i64 {
        time.millis() * self.ticks_in_window() / millis(self.window)
    }

    fn slot(&self, bucket: i64) -> usize {
        bucket.rem_euclid(self.ring()) as usize
    }

    /// Records that the signal was at `value` for the `span` up to `end`. Returns whether any of that
    /// time was new.
    pub(super) fn add(&mut self, end: Time, span: Duration, value: Fraction) -> bool {
        let last = self.tick(end);
        if end > self.end {
            let (from, to) = (self.tick(self.end) / TICKS, last / TICKS);
            for bucket in (from + 1).max(to - self.ring() + 1)..=to {
                self.buckets[self.slot(bucket)] = Bucket::default();
            }
            self.end = end;
        }
        let oldest_kept = (self.tick(self.end) / TICKS - self.ring() + 1) * TICKS;
        let first = (self.tick(end - span) + 1).min(last).max(oldest_kept).max(0);
        let mut any_new = false;
        for number in first / TICKS..=last / TICKS {
            let start = number * TICKS;
            let bucket = &mut self.buckets[self.slot(number)];
            let new = ticks(first - start, last - start) & !bucket.covered;
            bucket.covered |= new;
            bucket.sum += new.count_ones() as f32 * value.get() as f32;
            any_new |= new != 0;
        }
        any_new
    }

    /// The mean of the covered part of the window, and the share of the window that this is.
    pub(super) fn read(&self) -> Option<(Fraction, f64)> {
        let last = self.tick(self.end);
        let first = last - self.ticks_in_window() + 1;
        let (mut sum, mut count) = (0.0, 0);
        for number in first.div_euclid(TICKS)..=last / TICKS {
            let bucket = self.buckets[self.slot(number)];
            let inside = (bucket.covered & ticks(first - number * TICKS, TICKS)).count_ones();
            if inside > 0 {
                // The oldest bucket is partly outside the window, and counts in proportion.
                sum += f64::from(bucket.sum) * f64::from(inside) / f64::from(bucket.covered.count_ones());
                count += inside;
            }
        }
        let count = f64::from(count);
        (count > 0.0).then(|| (Fraction::clamped(sum / count), count / self.ticks_in_window() as f64))
    }

    /// Takes over what another ring holds, whatever its window.
    pub(super) fn absorb(&mut self, other: &Self) {
        if other.window == self.window && other.ring() == self.ring() {
            self.clone_from(other);
        } else if other.ring() > 1 && other.ring() < 256 && millis(other.window) > 0 {
            let width = other.window / (other.ring() - 1) as u32;
            let newest = other.tick(other.end) / TICKS;
            for number in (newest - other.ring() + 1).max(0)..=newest {
                let bucket = other.buckets[other.slot(number)];
                if bucket.covered != 0 {
                    let start = Time::from_millis(number * millis(other.window) / (other.ring() - 1));
                    let end = (start + width).min(other.end);
                    let value = f64::from(bucket.sum) / f64::from(bucket.covered.count_ones());
                    self.add(end, end.since(start), Fraction::clamped(value));
                }
            }
        }
    }
}

/// The bits from `first` to `last`, as far as they lie within a bucket.
fn ticks(first: i64, last: i64) -> u16 {
    let below = |tick: i64| (1_u32 << tick.clamp(0, TICKS)) - 1;
    (below(last + 1) & !below(first)) as u16
}
